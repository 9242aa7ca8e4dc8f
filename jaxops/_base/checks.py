"""Argument checks. Every error reads "op: `argument` must <rule>, got <value>"."""

import reprlib
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer
from jax.export import is_symbolic_dim

from jaxops.errors import ArgumentError, ArgumentIndexError, ArgumentTypeError, TracedValueError

Ints = int | np.integer | Sequence[Any] | np.ndarray | Array
"""One integer or several: Python or NumPy ints, a list or tuple of them, or an integer array."""

_T = TypeVar("_T")


def describe(value: Any) -> str:
    """A short account of a value that is safe to give for a tracer or a huge list."""
    if isinstance(value, Tracer):
        return f"a traced {value.dtype} array of shape {value.shape}"
    if isinstance(value, np.ndarray | Array):
        return f"a {value.dtype} array of shape {value.shape}"
    return reprlib.repr(value)


def _message(op: str, name: str, rule: str, got: object) -> str:
    return f"{op}: `{name}` must {rule}, got {got}"


def value_error(op: str, name: str, rule: str, got: object) -> ArgumentError:
    return ArgumentError(_message(op, name, rule, got))


def type_error(op: str, name: str, rule: str, got: object) -> ArgumentTypeError:
    return ArgumentTypeError(_message(op, name, rule, got))


def index_error(op: str, name: str, rule: str, got: object) -> ArgumentIndexError:
    return ArgumentIndexError(_message(op, name, rule, got))


def traced_error(op: str, name: str, rule: str, got: object) -> TracedValueError:
    return TracedValueError(_message(op, name, rule, got))


def _is_object_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def unwrapped(value: Any) -> Any:
    """The array inside a wrapper such as Flax's `Param`, and any other value as it is."""
    plain = isinstance(value, Array | np.ndarray) or is_symbolic_dim(value) or not hasattr(value, "__jax_array__")
    return value if plain else unwrapped(value.__jax_array__())


def array(op: str, name: str, value: Any) -> Array:
    """`value` as something that jitted code accepts, with the dtype that JAX will give it."""
    if isinstance(value, Array):
        return value
    if _is_object_array(value) or is_symbolic_dim(value):  # sizes, of which some are symbolic
        items = np.array(value, object)
        if all(is_symbolic_dim(item) or isinstance(item, int | np.integer | Array) for item in items.flat):
            return jnp.array([jnp.asarray(item) for item in items.flat]).reshape(items.shape)
    elif not isinstance(value, np.ndarray) and hasattr(value, "__jax_array__"):
        return array(op, name, value.__jax_array__())
    if not isinstance(value, np.ndarray | np.generic | bool | int | float | complex):
        raise type_error(op, name, "be a JAX or NumPy array", describe(value))
    host = np.asarray(value)
    if not (jnp.issubdtype(host.dtype, jnp.number) or host.dtype == bool):
        raise type_error(op, name, "hold numbers or booleans", describe(value))
    require_fit(op, name, host, jax.dtypes.canonicalize_dtype(host.dtype))
    if isinstance(value, np.ndarray):
        # JAX may read the memory after we return, and remembers by identity the dtype that it gave an array.
        value = host.copy()
    try:
        return jnp.asarray(value)
    except TypeError:
        raise type_error(op, name, "have a dtype of JAX's, in native byte order", host.dtype) from None


def require_fit(op: str, name: str, values: np.ndarray, dtype: np.dtype) -> None:
    """Reject integers that `dtype` would wrap, as JAX does silently to int64 with x64 off."""
    if values.dtype == dtype or not (values.size and values.dtype.kind in "iu" and jnp.issubdtype(dtype, jnp.integer)):
        return
    limits = jnp.iinfo(dtype)
    for extreme in (int(values.min()), int(values.max())):
        if not limits.min <= extreme <= limits.max:
            hint = "; 64-bit integers need jax_enable_x64" if limits.bits == 32 else ""
            raise value_error(op, name, f"fit in {dtype}", f"{extreme}{hint}")


def arrays(op: str, name: str, values: Any) -> list[Array]:
    """A non-empty list or tuple of arrays, all of one dtype. Weak types take the others' dtype."""
    if not isinstance(values, list | tuple):
        raise type_error(op, name, "be a list or tuple of arrays", describe(values))
    if not values:
        raise value_error(op, name, "hold at least one array", values)
    items = [v if isinstance(v, Array) else array(op, f"{name}[{i}]", v) for i, v in enumerate(values)]
    if len({item.dtype for item in items}) == 1:
        return items

    weak = [jax.typeof(item).weak_type for item in items]
    with jax.numpy_dtype_promotion("standard"):
        dtype = jnp.result_type(*items) if all(weak) else items[weak.index(False)].dtype
        for i, item in enumerate(items):
            if item.dtype == dtype:
                continue
            if not (weak[i] and jnp.issubdtype(dtype, jnp.number) and jnp.result_type(dtype, item) == dtype):
                raise type_error(op, name, "have one dtype", f"{dtype}, but {item.dtype} at index {i}")
            if not isinstance(values[i], Tracer):
                require_fit(op, f"{name}[{i}]", np.asarray(values[i]), dtype)
    return [item.astype(dtype) for item in items]


def integers(op: str, name: str, value: Any, *, symbolic: bool = False) -> tuple[int, ...]:
    """An attribute of one or several integers, known while tracing. Sizes may be `symbolic`."""
    items = value if isinstance(value, list | tuple | range) else (value,)
    result: list[Any] = []
    for given in items:
        item: Any = given if type(given) is int else unwrapped(given)
        if type(item) is int or (symbolic and is_symbolic_dim(item)):
            result.append(item)
        elif _is_object_array(item) and item.ndim <= 1:
            result.extend(integers(op, name, item.ravel().tolist(), symbolic=symbolic))
        elif isinstance(item, Tracer) or is_symbolic_dim(item):
            rule = "be known while tracing (under jit, make it a static argument)"
            raise traced_error(op, name, rule, describe(item))
        elif isinstance(item, int) and not isinstance(item, bool):
            result.append(int(item))
        else:
            result.extend(np.asarray(integer_array(op, name, item)).ravel().tolist())
    return tuple(result)


def integer_array(op: str, name: str, value: Any) -> Any:
    """A 0-d or 1-D array of integers, traced or not, returned as it came."""
    value = unwrapped(value)
    is_array = isinstance(value, np.ndarray | np.generic | Array)
    if not (is_array and (jnp.issubdtype(value.dtype, jnp.integer) or value.shape == (0,))):
        raise type_error(op, name, "hold integers", describe(value))
    if value.ndim > 1:
        raise value_error(op, name, "be 0-d or 1-D", describe(value))
    return value


def integer(op: str, name: str, value: Any, *, symbolic: bool = False) -> int:
    if type(value) is int:
        return value
    values = integers(op, name, value, symbolic=symbolic)
    if len(values) != 1:
        raise type_error(op, name, "be one integer", describe(value))
    return values[0]


def axis(op: str, name: str, value: Any, rank: int) -> int:
    """One of `rank` positions, counted from either end, as a non-negative index."""
    index = integer(op, name, value)
    if not -rank <= index < rank:
        rule = f"lie in [{-rank}, {rank - 1}]" if rank else "name an axis, and a 0-d array has none"
        raise value_error(op, name, rule, index)
    return index % rank


def flag(op: str, name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise type_error(op, name, "be True or False", describe(value))
    return bool(value)


def choice(op: str, name: str, value: _T, options: Sequence[_T]) -> _T:
    if isinstance(value, np.ndarray | Array) or value not in options:
        raise value_error(op, name, f"be one of {', '.join(map(repr, options))}", describe(value))
    return value


def axes(op: str, name: str, value: Any, rank: int) -> tuple[int, ...]:
    """Distinct axes, as non-negative indices."""
    result = tuple(axis(op, name, item, rank) for item in integers(op, name, value))
    if len(set(result)) < len(result):
        raise value_error(op, name, "name each axis once", describe(value))
    return result


def at_least(op: str, name: str, value: Any, least: int) -> int:
    result = integer(op, name, value)
    if result < least:
        raise value_error(op, name, f"be at least {least}", result)
    return result


def pair(op: str, name: str, value: Any, least: int = 1) -> tuple[int, int]:
    """A height and a width, or one integer for both."""
    values = integers(op, name, value)
    if len(values) not in (1, 2):
        raise value_error(op, name, "be one integer or two", values)
    return at_least(op, name, values[0], least), at_least(op, name, values[-1], least)


def number(op: str, name: str, value: Any) -> Any:
    """A real scalar, as a Python number, which unlike a NumPy one does not promote bfloat16."""
    value = unwrapped(value)
    if isinstance(value, int | float):
        return value.item() if isinstance(value, np.generic) else value
    if isinstance(value, np.ndarray | np.generic | Array) and not isinstance(value, Tracer):
        item = np.asarray(value).item() if value.size == 1 else None
        if isinstance(item, int | float):
            return item
    if isinstance(value, Tracer):
        raise traced_error(op, name, "be a real number known while tracing", describe(value))
    raise type_error(op, name, "be a real number", describe(value))


def scalar(op: str, name: str, value: Any, dtype: np.dtype) -> Array:
    """A scalar that may be traced, converted to `dtype`."""
    value = unwrapped(value)
    if _is_object_array(value) and value.size == 1:
        value = value.item()
    if isinstance(value, Tracer) and value.size == 1:
        return value.reshape(()).astype(dtype)
    if is_symbolic_dim(value):
        return jnp.asarray(value).astype(dtype)
    if isinstance(value, np.ndarray | np.generic | Array) and value.size == 1 and jnp.iscomplexobj(value):
        value = value.item()
    value = value if isinstance(value, complex) else number(op, name, value)
    if isinstance(value, complex) and dtype.kind not in "cb":
        value = value.real
    if jnp.issubdtype(dtype, jnp.integer):
        if not abs(value) < 2**63:
            raise value_error(op, name, f"fit in {dtype}", value)
        require_fit(op, name, np.asarray(int(value)), dtype)
    with np.errstate(over="ignore"):
        return jnp.asarray(np.asarray(value).astype(dtype))


def floating(op: str, name: str, value: Any, rank: int | None = None) -> Array:
    result = array(op, name, value)
    if not jnp.issubdtype(result.dtype, jnp.floating):
        raise type_error(op, name, "have a floating dtype", result.dtype)
    return result if rank is None else of_rank(op, name, result, rank)


def numeric(op: str, name: str, value: Any) -> Array:
    result = array(op, name, value)
    if result.dtype == bool:
        raise type_error(op, name, "hold numbers", result.dtype)
    return result


def not_complex(op: str, name: str, value: Any) -> Array:
    result = array(op, name, value)
    if result.dtype.kind == "c":
        raise type_error(op, name, "not be complex", result.dtype)
    return result


def of_rank(op: str, name: str, value: Any, rank: int) -> Array:
    result = array(op, name, value)
    if result.ndim != rank:
        raise value_error(op, name, f"have {rank} dimensions", f"shape {result.shape}")
    return result

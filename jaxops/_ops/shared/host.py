"""What lets one body serve both JAX's arrays and NumPy's, which hold sizes while tracing."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import Tracer
from jax.export import is_symbolic_dim

from jaxops._base import checks
from jaxops._base.sizes import is_static
from jaxops._base.traits import OnHost


class HostSizes(np.ndarray):
    """What `shape` gives, and what follows from it: a NumPy array, of dtype object where a size is symbolic."""

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return host_sizes(found) if isinstance(found, np.ndarray) else np.int64(found) if type(found) is int else found


class _SymbolicSizes(HostSizes):
    """JAX takes no array of objects, so this becomes one of its own as an operand, an argument or a result."""

    def __jax_array__(self) -> Array:
        return checks.array("shape", "its result", np.asarray(self))

    def astype(self, dtype: Any, *_: Any, **__: Any) -> Any:
        return self if np.dtype(dtype).kind in "iO" else self.__jax_array__().astype(dtype)


jax.tree_util.register_pytree_node(_SymbolicSizes, lambda x: ([x.__jax_array__()], None), lambda _, leaves: leaves[0])


def as_host_array(values: Any, dtype: Any = np.int64) -> np.ndarray:
    """`values` as a NumPy array, which has dtype object only while one of them is symbolic."""
    array = np.asarray(values, object if is_symbolic_dim(values) else None)
    if array.dtype == object and all(isinstance(item, int | np.integer) for item in array.flat):
        return array.astype(dtype)
    return array


def host_sizes(values: Any) -> Any:
    """`values` as `HostSizes`, which stand wherever an array does."""
    array = as_host_array(values)
    return array.view(_SymbolicSizes if array.dtype == object else HostSizes)


def is_size(value: Any) -> bool:
    return isinstance(value, HostSizes | np.integer) or is_symbolic_dim(value)


def is_known(value: Any) -> bool:
    return not isinstance(checks.unwrapped(value), Tracer)


def as_count(value: Any, *, truncate: bool = False) -> Any:
    """A known float as an int, where Paddle takes one for a count: if it is whole, or any with `truncate`."""
    number = checks.unwrapped(value)
    if isinstance(number, np.ndarray | np.generic | Array) and is_known(number) and number.size == 1:
        number = number.item()
    takes = isinstance(number, float) and (math.isfinite(number) if truncate else number.is_integer())
    return int(number) if takes else value


def names_no_axis(axis: Any) -> bool:
    """To `squeeze` and `prod` an empty list means all axes, but an empty tensor none."""
    return isinstance(axis, Array | np.ndarray) and axis.size == 0


def operand(op: str, name: str, value: Any) -> Any:
    """As `checks.array`, but sizes stay on the host, so that the result can still be a shape."""
    return host_sizes(value) if is_size(value) else checks.array(op, name, value)


def namespace(x: Any) -> Any:
    return np if isinstance(x, np.ndarray | np.generic) else jnp


def _has_plain_sizes(arguments: Any) -> bool:
    """NumPy's arrays can hold symbolic sizes, but not have them, or be cut at them."""
    return all(is_static([leaf, *getattr(leaf, "shape", ())]) for leaf in jax.tree.leaves(arguments, is_size))


def with_x_shape(out: Array, x: Array) -> tuple[Array, Array]:
    """Paddle passes a shape to a grad op as an empty array, `XShape`."""
    return out, namespace(x).zeros((0, *x.shape), x.dtype)


def index_dtype(x: Any, dtype: Any = np.int64) -> np.dtype:
    """Paddle's dtype on the host, and the one that JAX uses for it on the device."""
    return np.dtype(dtype) if namespace(x) is np else jax.dtypes.canonicalize_dtype(dtype)


def numpy_function(function: Callable[..., Any], kinds: str = "biufO") -> OnHost:
    """`OnHost` by a NumPy `function`, if its arrays have one dtype of these kinds, or are all integers."""

    def numpy_impl(**arguments: Any) -> Any:
        dtypes = {x.dtype for x in jax.tree.leaves(arguments) if isinstance(x, np.ndarray)}
        if not all(d.kind in kinds and (len(dtypes) == 1 or d.kind in "iO") for d in dtypes):
            return None
        with np.errstate(all="ignore"):
            out = function(**arguments)
        return None if out is None else as_host_array(out)

    return OnHost(numpy_impl)


def on_sizes(function: Callable[..., Any], *values: Any) -> Any:
    """`function` of sizes, which stays on the host so that it can be a shape. None for any other operands."""
    if not (any(map(is_size, values)) and all(is_size(v) or type(v) is int for v in values)):
        return None
    arrays = [as_host_array(v) for v in values]
    if not all(x.dtype.kind in "iO" for x in arrays):
        return None
    out = function(*arrays)
    return None if out is None else host_sizes(out)


def takes_numpy(when: Callable[..., bool] = lambda **_: True) -> Callable[[Callable[..., Any]], OnHost]:
    """`OnHost` for a function that gives NumPy arrays when it gets them. It declines the calls that fail `when`."""

    def on_host(function: Callable[..., Any]) -> OnHost:
        def numpy_impl(**arguments: Any) -> Any:
            results = function(**arguments) if _has_plain_sizes(arguments) and when(**arguments) else None
            return None if isinstance(results, Array) else jax.tree.map(as_host_array, results)

        return OnHost(numpy_impl)

    return on_host


def numpy_ufunc(ufunc: Callable[..., Any], kinds: str = "f") -> OnHost:
    """`numpy_function` for an op of `x` alone."""
    return numpy_function(lambda x: ufunc(x), kinds)

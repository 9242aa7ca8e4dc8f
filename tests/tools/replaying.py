"""What the checks that repeat Paddle's calls share: how to make one, and how to judge a difference."""

import inspect
import operator
import re
from collections import Counter

import jax
import numpy as np

import jaxops
from jaxops._base.entry import ENTRY_POINTS
from tests.cases import FAMILY_OF_NAME
from tests.helpers import ROOT

_MODULES = ("nn", "fft", "linalg", "signal", "vision", "audio", "geometric")
_OF_DTYPES = ("finfo", "iinfo", "get_default_dtype")  # no array goes in or comes out


def public_functions(of_dtypes=False):
    """Those that compute. `load` has a namesake in Paddle, but is no counterpart of it."""
    # `__all__` leaves out the names of Python's built-ins.
    names = [name for name in vars(jaxops) if name[0] != "_" and (of_dtypes or name not in _OF_DTYPES)]
    names += [f"{module}.{name}" for module in _MODULES for name in getattr(jaxops, module).__all__]
    functions = [(name, operator.attrgetter(name)(jaxops)) for name in names]
    entry_points = set(ENTRY_POINTS.values())
    found = [name for name, function in functions if inspect.isfunction(function) and function in entry_points]
    assert len(found) > 500, "the tests that go over them would pass on nothing"
    return found


def is_chosen(pattern, name):
    return bool(re.search(pattern, f"{FAMILY_OF_NAME.get(name)}:{name}"))


def replayed(name, args, kwargs):
    """The flat outputs of a call written for Paddle, which has no key."""
    function = operator.attrgetter(name)(jaxops)
    parameters = inspect.signature(function).parameters
    key = "dropout_key" if "dropout_key" in parameters else "key"
    keys = {key: jax.random.key(0)} if is_random(name, args, kwargs) else {}
    return jax.tree.leaves(function(*args, **kwargs, **keys))


def is_random(name, args, kwargs):
    parameters = inspect.signature(operator.attrgetter(name)(jaxops)).parameters
    given = {key: parameter.default for key, parameter in parameters.items()} | dict(zip(parameters, args)) | kwargs
    if "query" in parameters or "dropout_key" in parameters:  # attention's `key` is no random one
        return bool(given.get("dropout_p", given.get("dropout")) and given.get("training", True))
    return "key" in parameters and bool(given.get("training", True)) and not given.get("random_u")


def raised(error):
    return f"raises {type(error).__name__}: {' '.join(str(error).split())[:200]}"


def _brief(array):
    return " ".join(np.array2string(np.ravel(array), threshold=6, precision=5).split())


def difference(ours, theirs, tolerance):
    """How one output differs from Paddle's, or None. With no tolerance, its values do not count."""
    if not hasattr(ours, "dtype"):  # a size on the host, or another Python value
        return None if np.array_equal(ours, theirs) else f"value {ours!r} for Paddle's {theirs!r}"
    if ours.shape != theirs.shape:
        return f"shape {ours.shape} for Paddle's {theirs.shape}"
    if jax.dtypes.canonicalize_dtype(ours.dtype) != jax.dtypes.canonicalize_dtype(theirs.dtype):
        return f"dtype {ours.dtype} for Paddle's {theirs.dtype}"
    if tolerance is None or not theirs.size:
        return None
    if theirs.dtype.kind in "iub":
        same = np.array_equal(ours, theirs)
    else:
        tolerance = max(tolerance, 4 * float(jax.numpy.finfo(theirs.dtype).eps))
        wide, expected = (np.asarray(y).astype(np.promote_types(y.dtype, np.float64)) for y in (ours, theirs))
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1e-2)
        same = np.allclose(wide, expected, rtol=0, atol=tolerance * scale, equal_nan=True)
    return None if same else f"values {_brief(ours)} for Paddle's {_brief(theirs)}"


def differences(outputs, expected, tolerances):
    if len(outputs) != len(expected):
        return f"{len(outputs)} outputs for Paddle's {len(expected)}"
    found = map(difference, outputs, expected, tolerances)
    return "; ".join(f"output {n} has {text}" for n, text in enumerate(found) if text) or None


def undocumented(accepted):
    """Of the words that the families give for their differences, those that the manual does not have."""
    manual = (ROOT / "docs" / "differences.md").read_text(encoding="utf-8")
    manual += (ROOT / "docs" / "porting.md").read_text(encoding="utf-8").partition("## No counterpart")[2]
    return sorted({words for family in accepted.values() for words in family.values() if words not in manual})


def acceptance(accepted, name, line):
    """The pattern by which the function's family accepts this line of a report, if any."""
    return next((pattern for pattern in accepted[FAMILY_OF_NAME.get(name)] if re.search(pattern, line)), None)


def summary(counts: Counter, accepted):
    """Print the totals, and return the exit status."""
    for words in (missing := undocumented(accepted)):
        print(f"the manual has no row with the words {words!r}")
    print(", ".join(f"{count} {kind}" for kind, count in ({"failed": 0} | counts).items()))
    return bool(counts["failed"] or missing)

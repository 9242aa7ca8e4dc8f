"""The other half of `tests.tools.check_docstrings`: runs Paddle's examples, and pickles the calls that they make."""

import contextlib
import operator
import pickle
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import paddle

from tests.cases.table import Tensor
from tests.tools.oracle.forks import forked

_NAMESPACES = {"": "", "nn": ".nn.functional", "vision": ".vision.ops"}
_SKIPPED = re.compile(r"REQUIRES\(env:|download|https?://|paddle\.distributed|enable_static|set_device\(.gpu")
_FILE = "<example>"


def _place(name):
    namespace, _, last = name.rpartition(".")
    return operator.attrgetter("paddle" + _NAMESPACES.get(namespace, f".{namespace}"))(sys.modules[__name__]), last


def _portable(value):
    if isinstance(value, paddle.Tensor):
        dtype = _portable(value.dtype)
        return Tensor(np.array((value.astype("float32") if dtype == "bfloat16" else value).numpy()), dtype)
    if isinstance(value, paddle.dtype):
        return str(value).removeprefix("paddle.")
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_portable, value))
    if isinstance(value, dict):
        return {key: _portable(item) for key, item in value.items()}
    plain = isinstance(value, int | float | complex | str | range | slice | np.ndarray | np.generic | np.dtype | None)
    return value if plain or value in (np.float32, np.float64, np.int32, np.int64) else f"<{type(value).__name__}>"


def _watched(name, function, calls):
    def watched(*args, **kwargs):
        if sys._getframe(1).f_code.co_filename != _FILE:
            return function(*args, **kwargs)
        given = _portable((args, kwargs))  # before the call, which may write to them
        result = function(*args, **kwargs)
        calls.append((name, *given, _portable(result)))
        return result

    return watched


def _run(statements, names):
    calls, scope = [], {"paddle": paddle, "np": np}
    for name in names:
        setattr(*_place(name), _watched(name, getattr(*_place(name)), calls))
    paddle.seed(0)
    np.random.seed(0)
    for statement in statements:
        with contextlib.suppress(Exception):  # some show an error, and some are out of date
            exec(compile(statement, _FILE, "exec"), scope)
    return calls


def _examples(docstring):
    """The statements of each block. They are parsed one by one, as a few are malformed."""
    for block in re.split(r"\.\. code-block::.*", docstring or "")[1:]:
        statements = re.findall(r"^ *>>> .*(?:\n *\.\.\.(?: .*)?$)*", block, re.MULTILINE)
        sources = ["\n".join(line.lstrip()[4:] for line in statement.splitlines()) for statement in statements]
        if sources:
            yield None if _SKIPPED.search("\n".join(sources)) else sources


def main(path):
    """The file holds the names of our functions, and gets the calls of each example, or None if it did not run."""
    names = [name for name in pickle.loads(path.read_bytes()) if hasattr(*_place(name))]
    examples = [example for name in names for example in _examples(getattr(*_place(name)).__doc__)]
    paddle.to_tensor([1.0]).sum()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        results = [example and forked(_run, example, names, seconds=30) for example in examples]
    path.write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

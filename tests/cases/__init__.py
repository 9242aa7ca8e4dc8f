"""The one table of calls, good and rejected, that drives the checks of every op.

It has a folder for each family of ops. Any module there may define `CASES`, `INVALID_CALLS` and draws, and these:

- `UNCOMPARED`: for an op's output slot, written "op.Slot", why Paddle's value is no reference.
- `UNRECORDED`: for an op or a public function that has no row, why, and which test covers it.
- `ADDITIONS`: the slots and attributes, written "op.name", that Paddle's legacy description lacks.
- `SUBSTITUTES`: by a function's name, what the recorder calls in place of Paddle's function of that name.
- `EDGE_CASES`: more rows for the sweep over empty and 0-d inputs, and for nothing else.

These map a regular expression, which is sought in a line of a check's report on the family, to why that is no fault:

- `DOCSTRING_DIFFERENCES`, `EDGE_DIFFERENCES`: words of the row in the manual that states the difference.
- `EDGE_REJECTIONS`: why Paddle's answer to a call that we reject makes no sense.
"""

import importlib
import pkgutil
from collections import defaultdict

from tests.cases import dice

FAMILIES, INVALID_CALLS, UNCOMPARED, UNRECORDED = {}, [], {}, {}
ADDITIONS, SUBSTITUTES = set(), {}
FAMILY_OF_NAME, EDGE_CASES = {}, defaultdict(list)
DOCSTRING_DIFFERENCES, EDGE_DIFFERENCES, EDGE_REJECTIONS = defaultdict(dict), defaultdict(dict), defaultdict(dict)

for _found in pkgutil.walk_packages(__path__, f"{__name__}."):
    if _found.name.count(".") == 3:
        _module, _family = importlib.import_module(_found.name), _found.name.split(".")[2]
        _draws = [name for name, function in dice.DRAWS.items() if function.__module__ == _found.name]
        _cases = [*getattr(_module, "CASES", ()), *(dice.draw(name, seed) for name in _draws for seed in range(2))]
        FAMILIES.setdefault(_family, {}).update({case.key: case for case in _cases})
        INVALID_CALLS += getattr(_module, "INVALID_CALLS", ())
        ADDITIONS |= getattr(_module, "ADDITIONS", set())
        SUBSTITUTES |= getattr(_module, "SUBSTITUTES", {})
        UNCOMPARED |= getattr(_module, "UNCOMPARED", {})
        UNRECORDED |= getattr(_module, "UNRECORDED", {})
        EDGE_CASES[_family] += getattr(_module, "EDGE_CASES", ())
        DOCSTRING_DIFFERENCES[_family] |= getattr(_module, "DOCSTRING_DIFFERENCES", {})
        EDGE_DIFFERENCES[_family] |= getattr(_module, "EDGE_DIFFERENCES", {})
        EDGE_REJECTIONS[_family] |= getattr(_module, "EDGE_REJECTIONS", {})
        for _name in (*(case.name for case in _cases), *getattr(_module, "UNRECORDED", ())):
            FAMILY_OF_NAME.setdefault(_name, _family)

CASES = list({key: case for family in FAMILIES.values() for key, case in family.items()}.values())

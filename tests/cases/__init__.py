"""The one table of calls, good and refused, that drives the checks of every op.

It has a folder for each family of ops. Any module there may define `CASES`, `REFUSALS` and draws, and these:

- `UNCOMPARED`: for an op's output slot, written "op.Slot", why Paddle's value is no reference.
- `UNRECORDED`: for an op or a public function that has no row, why, and which test covers it.
- `ADDITIONS`: the slots and attributes, written "op.name", that Paddle's legacy description lacks.
- `SUBSTITUTES`: by a function's name, what the recorder calls in place of Paddle's function of that name.
"""

import importlib
import pkgutil

from tests.cases import dice

FAMILIES, REFUSALS, UNCOMPARED, UNRECORDED = {}, [], {}, {}
ADDITIONS, SUBSTITUTES = set(), {}

for _found in pkgutil.walk_packages(__path__, f"{__name__}."):
    if _found.name.count(".") == 3:
        _module = importlib.import_module(_found.name)
        _draws = [name for name, function in dice.DRAWS.items() if function.__module__ == _found.name]
        _cases = [*getattr(_module, "CASES", ()), *(dice.draw(name, seed) for name in _draws for seed in range(2))]
        FAMILIES.setdefault(_found.name.split(".")[2], {}).update({case.key: case for case in _cases})
        REFUSALS += getattr(_module, "REFUSALS", ())
        ADDITIONS |= getattr(_module, "ADDITIONS", set())
        SUBSTITUTES |= getattr(_module, "SUBSTITUTES", {})
        UNCOMPARED |= getattr(_module, "UNCOMPARED", {})
        UNRECORDED |= getattr(_module, "UNRECORDED", {})

CASES = list({key: case for family in FAMILIES.values() for key, case in family.items()}.values())

"""Call every public function with empty and 0-d inputs: `python -m tests.tools.check_edges`.

It must answer as Paddle did when it was recorded, or reject in our style. To differ from Paddle, or to
reject what Paddle answers, it needs an entry in its family's `EDGE_DIFFERENCES` or `EDGE_REJECTIONS`.
"""

import argparse
import functools
import re
import sys
from collections import Counter

import jax
import jax.numpy as jnp

from tests import helpers
from tests.cases import EDGE_DIFFERENCES, EDGE_REJECTIONS, FAMILIES, edges
from tests.tools import replaying

_OUR_STYLE = re.compile(r"[\w.]+: `[^`]+` must .+, got ", re.DOTALL)


@functools.cache
def recording(family):
    return edges.read(helpers.RECORDED / f"{family}_edges.json.gz")


def _outputs(case, row, computed):
    """Values are computed only if asked, but the checks of arguments see concrete arrays either way."""
    arrays = [jax.device_put(x) for x in case.arrays()]

    def function(*arrays):
        return replaying.replayed(case.name, *case.filled(arrays))

    def with_gradients(*arrays):
        outputs, pull = jax.vjp(lambda *xs: [y for y in function(*xs) if jnp.issubdtype(y.dtype, jnp.inexact)], *arrays)
        return pull(outputs)

    outputs = function(*arrays) if computed or not case.traceable else jax.eval_shape(lambda: function(*arrays))
    if case.traceable and case.specs:
        is_row = any(row.key in family for family in FAMILIES.values())
        differentiable = is_row and any(name[0] == "g" for name in helpers.answer(row))
        jax.eval_shape(with_gradients if differentiable else function, *arrays)
    return outputs


def judged(family, key, quick=False):
    """A verdict on the call, and a line for the report. If `quick`, a call is only traced unless it has values."""
    case, row = edges.edges(family)[key]
    if key not in recording(family):
        return "failed", f"{case}: not recorded; run `python -m tests.tools.oracle.record {family}`"
    answered = recording(family)[key] is not None
    expected = [edges.unpacked(*output) for output in recording(family)[key] or ()]
    try:
        outputs = _outputs(case, row, not quick or any(y.size for y, _ in expected))
    except Exception as error:
        if not (isinstance(error, ValueError | TypeError) and _OUR_STYLE.match(str(error))):
            return "failed", f"{case}: {replaying.raised(error)}"
        if not answered:
            return "rejected by both", f"{case}: {error}"
        line = f"{case}: rejected, where Paddle gives {[y.shape for y, _ in expected]}: {error}"
        accepted = any(replaying.acceptance(known, case.name, line) for known in (EDGE_REJECTIONS, EDGE_DIFFERENCES))
        return "rejected with reason" if accepted else "failed", line
    if not answered:
        return "answered by us alone", f"{case}: {[jnp.shape(y) for y in outputs]}"
    tolerance = None if replaying.is_random(case.name, case.args, case.kwargs) else max(case.tolerance, 1e-4)
    tolerances = [tolerance if is_set else None for _, is_set in expected]
    if not (found := replaying.differences(outputs, [y for y, _ in expected], tolerances)):
        return "agree", str(case)
    line = f"{case}: {found}"
    return "accepted" if replaying.acceptance(EDGE_DIFFERENCES, case.name, line) else "failed", line


def unswept():
    swept = {case.name for family in FAMILIES for case, _ in edges.edges(family).values()}
    return [name for name in replaying.public_functions() if name not in swept]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help='the functions whose "family:name" it matches')
    parser.add_argument("--quick", action="store_true", help="only trace the calls that have no values to compare")
    parser.add_argument("--verbose", action="store_true", help="print every call's verdict")
    options = parser.parse_args()
    counts = Counter()
    for family in FAMILIES:
        for key, (case, _) in edges.edges(family).items():
            if replaying.is_chosen(options.only, case.name):
                verdict, line = judged(family, key, options.quick)
                counts[verdict] += 1
                if verdict == "failed" or options.verbose:
                    print(verdict, line, flush=True)
        jax.clear_caches()
    if names := [name for name in unswept() if replaying.is_chosen(options.only, name)]:
        print("no call of", ", ".join(names))
    return replaying.summary(counts, EDGE_DIFFERENCES)


if __name__ == "__main__":
    sys.exit(main())

"""The one table of calls, good and refused, that drives the checks of every op."""

from tests.cases import core, descriptions, draws, functions

DRAWN = [draws.draw(name, seed) for name in draws.DRAWS for seed in range(2)]
CASES = list({case.key: case for case in core.CASES + functions.CASES + descriptions.CASES + DRAWN}.values())
REFUSALS = core.REFUSALS + functions.REFUSALS + descriptions.REFUSALS

"""The one table of calls, good and refused, that drives the checks of every op."""

from tests.cases import core

CASES = core.CASES
REFUSALS = core.REFUSALS

"""Tells when the two sides of a step do not stand for the same stretch of a program."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from warpwatch.analysis.compare.measurement import Reading
from warpwatch.analysis.compare.steps.accounting import middle_runs
from warpwatch.schema.answers.comparison import Cause
from warpwatch.schema.run import FEWEST_PERIODS

# The name of the cause that says so.
OTHER_STEPS = "other steps"


@dataclass
class _Side:
    name: str
    whole: Reading
    readings: Sequence[Reading]

    @cached_property
    def launches(self) -> Counter[str]:
        """Each kernel's launches in the step, over all of its shapes."""
        launches, wanted = Counter[str](), (self.whole.run.id, self.whole.step["name"], "kernel")
        for each in self.readings:
            if (each.run.id, each.step.get("name"), each.step.get("part")) == wanted:
                launches[each.series.key[0]] += each.step.get("launches", 1)
        return launches


def why_incomparable(
    base: Sequence[Reading], head: Sequence[Reading], before: Sequence[Reading], after: Sequence[Reading]
) -> Cause | None:
    """``base`` and ``head`` are a step's wall time or GPU time. ``before`` and ``after`` hold its kernels."""
    bases = [_Side("base", each, before) for each in middle_runs(base)]
    heads = [_Side("head", each, after) for each in middle_runs(head)]
    for old, new in product(bases, heads):
        if why := _why(old, new) or _why(new, old):
            return Cause(kind="method", name=OTHER_STEPS, text=f"not comparable: {why}")
    return None


def _why(one: _Side, other: _Side) -> str | None:
    step, other_step = one.whole.step, other.whole.step
    is_marked = all(each.get("marked", True) for each in (step, other_step))
    if not is_marked and _holds_several(one.launches, other.launches):
        return (
            f"one step of the {one.name} holds several steps of the {other.name}. "
            "Mark the step with warpwatch.bench.region or an NVTX range"
        )
    for period in sorted({*step.get("periods", ())} - {*other_step.get("periods", ())}, reverse=True):
        if other_step["steps"] <= FEWEST_PERIODS * period:
            return (
                f"the {one.name} has work that recurs every {period} steps, and the {other.name} is too "
                f"short to show whether it does too. Record at least {(FEWEST_PERIODS + 1) * period} steps"
            )
    return None


def _holds_several(longer: Counter[str], shorter: Counter[str]) -> bool:
    """More layers or more micro-batches leave some kernel as it was, such as the embedding or the update."""
    usual = [name for name, launches in shorter.items() if launches >= 1]
    common = [name for name in usual if longer[name]]
    return 2 * len(common) > len(usual) and all(longer[name] >= 2 * shorter[name] for name in common)

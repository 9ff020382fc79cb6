"""Withholds the verdict on a step whose two sides do not stand for the same stretch of a program."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from warpwatch.analysis.compare.measurement import Fields, Reading
from warpwatch.analysis.compare.steps.accounting import JudgedPair, middle_runs
from warpwatch.schema.answers.comparison import Cause
from warpwatch.schema.run import FEWEST_PERIODS

# The name of the cause that says so.
OTHER_STEPS = "other steps"


class _Side(NamedTuple):
    """``launches`` has each kernel's launches in the step, over all of its shapes."""

    name: str
    step: Fields
    launches: Counter[str]


def withhold_if_incomparable(judged: JudgedPair, before: Sequence[Reading], after: Sequence[Reading]) -> None:
    """``judged`` is a step's wall time or GPU time. ``before`` and ``after`` hold its kernels too."""
    pair = judged.pair
    if pair.verdict not in ("slower", "faster"):
        return
    for base, head in product(_sides("base", judged.base, before), _sides("head", judged.head, after)):
        if why := _why(base, head) or _why(head, base):
            pair.verdict, pair.ratio, pair.interval, pair.noise = "unsure", None, None, None
            pair.causes = [Cause(kind="method", name=OTHER_STEPS, text=f"not comparable: {why}")]
            return


def _sides(name: str, wholes: Sequence[Reading], readings: Sequence[Reading]) -> list[_Side]:
    sides = []
    for whole in middle_runs(wholes):
        launches, wanted = Counter[str](), (whole.run.id, whole.step["name"], "kernel")
        for each in readings:
            if (each.run.id, each.step.get("name"), each.step.get("part")) == wanted:
                launches[each.series.key[0]] += each.step.get("launches", 1)
        sides.append(_Side(name, whole.step, launches))
    return sides


def _why(one: _Side, other: _Side) -> str | None:
    is_marked = all(each.step.get("marked", True) for each in (one, other))
    if not is_marked and _holds_several(one.launches, other.launches):
        return (
            f"one step of the {one.name} holds several steps of the {other.name}. "
            "Mark the step with warpwatch.bench.region or an NVTX range"
        )
    for period in sorted({*one.step.get("periods", ())} - {*other.step.get("periods", ())}, reverse=True):
        if other.step["steps"] <= FEWEST_PERIODS * period:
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

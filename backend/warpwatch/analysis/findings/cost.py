"""How a fault's cost is estimated, and how a cost becomes a severity."""

from collections.abc import Mapping
from typing import NamedTuple

from warpwatch.schema.answers.findings import Code, Finding

HIGH = 0.2
NEGLIGIBLE = 0.03
# A unit this busy is the bottleneck. If no unit is, the kernel is bound by latency.
BOTTLENECK = 0.6
# The share of its peak that a unit can reach in practice.
ATTAINABLE = 0.85
# The overhead of a launch under a profiler. No fix to the kernel can save this time.
LAUNCH_NS = 4000
# Units overlap, but not perfectly: their times combine as this norm, between their sum and their maximum.
OVERLAP = 4


class Fault(NamedTuple):
    """``cost`` is the share of the kernel's time that a fix would save, or None if that is unknown."""

    code: Code
    cost: float | None
    evidence: str
    advice: str


def saving(busy: Mapping[str, float], relief: Mapping[str, float]) -> float:
    """Returns the share of the time that is saved if each unit's load falls by its ``relief``."""
    before = _combined(list(busy.values()))
    after = _combined([max(share - relief.get(unit, 0), 0) for unit, share in busy.items()])
    return (before - after) / max(before, BOTTLENECK)


def _combined(shares: list[float]) -> float:
    return float(sum(share**OVERLAP for share in shares) ** (1 / OVERLAP))


def share_beyond_launch(time_ns: float, launches: int = 1) -> float:
    return max(1 - launches * LAUNCH_NS / time_ns, 0)


def rate_fault(fault: Fault, weight: float = 1) -> Finding | None:
    """Rates a fault, or returns None if it is negligible. ``weight`` is the kernel's share of its call."""
    cost = None if fault.cost is None else round(min(fault.cost * weight, 0.99), 2)
    if (weight if cost is None else cost) < NEGLIGIBLE:
        return None
    return Finding(
        code=fault.code,
        severity="high" if cost is not None and cost >= HIGH else "low",
        cost=cost,
        evidence=fault.evidence,
        advice=fault.advice,
    )

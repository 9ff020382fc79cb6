"""Repeats a burst of samples until the bursts agree or the budget ends. It knows nothing of devices.

A card near its power cap changes its clock within a burst, and now and then loses 10% for a whole one.
So one burst can look settled and be far from the next.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from statistics import median

# A matmul on an H100 reads up to 4% faster after this rest than after none, and 2% faster again after 1 s.
REST_S = 0.1
PARTS = 5
AGREEMENT = 0.01
# Events tick in steps of 32 ns, and a few of those are more than 1% of a short kernel.
AGREEMENT_NS = 200


def _levels(burst: Sequence[float]) -> list[float]:
    parts = min(PARTS, len(burst))
    return [median(burst[len(burst) * i // parts : len(burst) * (i + 1) // parts]) for i in range(parts)]


def _agree(bursts: Sequence[Sequence[float]]) -> bool:
    """Whether every part of every burst ran at one speed. Whole bursts' medians meet by chance too often."""
    levels = [level for burst in bursts for level in _levels(burst)]
    return len(bursts) > 1 and max(levels) - min(levels) <= max(AGREEMENT * min(levels), AGREEMENT_NS)


def in_bursts(
    burst: Callable[[], list[float]],
    budget_s: float,
    *,
    rested: bool,
    brief_ns: float = 0,
    clock: Callable[[], float] = time.monotonic,
    sleep: Callable[[float], None] = time.sleep,
) -> list[float]:
    """The samples of all the bursts, in order. Calls shorter than ``brief_ns`` get a single burst."""
    start = clock()
    bursts = [burst()]
    if median(bursts[0]) < brief_ns:
        return bursts[0]
    rest_s = min(REST_S, clock() - start) if rested else 0
    while not _agree(bursts) and clock() - start + rest_s < budget_s:
        sleep(rest_s)
        bursts.append(burst())
    return [sample for each in bursts for sample in each]

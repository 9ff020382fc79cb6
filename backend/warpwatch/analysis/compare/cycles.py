"""Compares two results by SM cycles, where a throttled GPU's changing clock blurs their times."""

import math
from collections.abc import Sequence
from statistics import median

from warpwatch.analysis.compare.measurement import Reading
from warpwatch.analysis.compare.noise import pooled_error
from warpwatch.schema.answers.comparison import Cause
from warpwatch.units.formatting import ARROW

# The name of the cause that a pair has if it was judged by cycles.
CYCLES = "cycles"
# The deviation that is assumed for one run. Large matmuls repeat several times better than this.
DEVIATION = 0.002
# Part of any kernel waits for memory, and takes more cycles at a higher clock. This much is allowed for.
MEMORY_SHARE = 0.15
SAME_CLOCK = 0.005


def log_cycles(side: Sequence[Reading]) -> list[float]:
    """Another process's work would be counted too, so a contended run is left out."""
    return [math.log(count) for each in side if (count := _cycles(each))]


def cycle_change(base: Sequence[Reading], head: Sequence[Reading]) -> tuple[float, float, float] | None:
    """Returns the log ratio of the cycles, its standard error, and how far the clocks could have moved it."""
    if not [each for each in (*base, *head) if "throttled" in each.flags]:
        return None
    sides = log_cycles(base), log_cycles(head)
    if not all(sides) or base[-1].run.machine.device != head[-1].run.machine.device:
        return None
    error = pooled_error([(side, DEVIATION) for side in sides])
    old, new = (
        median(math.log(count / each.time_ns) for each in side if (count := _cycles(each)) and each.time_ns)
        for side in (base, head)
    )
    shift = median(sides[1]) - median(sides[0])
    # A kernel whose time no run saw following the clock may wait for memory all the time.
    is_clock_bound = any(each.detail.get("clocks", {}).get("clock_bound") for each in (*base, *head))
    if not is_clock_bound and abs(new - old) > SAME_CLOCK:
        return None
    # A higher clock can only add cycles, so it cannot explain a change in the other direction.
    return shift, error, max(MEMORY_SHARE * (new - old) * math.copysign(1, shift), 0)


def cycles_cause(base: Sequence[Reading], head: Sequence[Reading]) -> Cause:
    old, new = (round(math.exp(median(log_cycles(side)))) for side in (base, head))
    text = f"judged by SM cycles, since the GPU throttled: {old:,} {ARROW} {new:,}"
    return Cause(kind="clocks", name=CYCLES, text=text, before=old, after=new)


def _cycles(reading: Reading) -> int | None:
    count: int | None = reading.detail.get("clocks", {}).get("cycles")
    return count if reading.time_ns and "contended" not in reading.flags else None

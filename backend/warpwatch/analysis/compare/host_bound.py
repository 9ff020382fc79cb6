"""Compares two results by their kernels' traced times, where the host's wandering speed blurs their own."""

import math
from collections.abc import Sequence
from statistics import median

from warpwatch.analysis.compare.measurement import Reading
from warpwatch.analysis.compare.noise import host_deviation, kernels_deviation, pooled_error
from warpwatch.schema.answers.comparison import Cause, Pair
from warpwatch.units.formatting import ARROW, duration

# The name of the cause that a pair has if it was judged by its kernels.
BY_KERNELS = "host_bound"


def is_by_kernels(causes: Sequence[Cause]) -> bool:
    return BY_KERNELS in [cause.name for cause in causes]


def call_ratio(pair: Pair) -> float | None:
    """Returns the ratio of the calls' own times, also for a pair that was judged by its kernels."""
    old, new = pair.base and pair.base.time_ns, pair.head and pair.head.time_ns
    return new / old if old and new and is_by_kernels(pair.causes) else pair.ratio


def log_kernel_times(side: Sequence[Reading]) -> list[float]:
    return [math.log(time_ns) for each in side if (time_ns := each.traced_ns)]


def kernel_change(base: Sequence[Reading], head: Sequence[Reading]) -> tuple[float, float] | None:
    """Returns the log ratio of the kernels' times, and its standard error, if the host holds a side up."""
    old, new = base[-1], head[-1]
    if not any(map(host_deviation, (*base, *head))) or not old.traced_ns or not new.traced_ns:
        return None
    # With other launches or waits, the host has other work too, so the kernels are not the whole change.
    if len({(each.launches, "host_wait" in each.detail) for each in (old, new)}) > 1:
        return None
    before, after = log_kernel_times(base), log_kernel_times(head)
    error = pooled_error([(before, kernels_deviation(old)), (after, kernels_deviation(new))])
    return median(after) - median(before), error


def kernels_cause(base: Sequence[Reading], head: Sequence[Reading]) -> Cause:
    old, new = (math.exp(median(log_kernel_times(side))) for side in (base, head))
    text = f"judged by its kernels, since the GPU waits for the host: {duration(old)} {ARROW} {duration(new)}"
    return Cause(kind="kernel_time", name=BY_KERNELS, text=text, before=old, after=new)

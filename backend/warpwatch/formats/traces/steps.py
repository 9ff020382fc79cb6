"""Cuts one GPU's activities into steps, by the program's own ranges or else by what repeats."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise

from warpwatch.formats.traces.names import stable_name
from warpwatch.formats.traces.numbered_ranges import without_counters, without_numbers
from warpwatch.formats.traces.period import step_starts
from warpwatch.formats.traces.periodic import in_whole_periods
from warpwatch.formats.traces.timeline import Activity, Range, Step

STEP = "step"
_PROFILER_STEP = "ProfilerStep#"
# PyTorch, its compiler and its distributed wrappers add these ranges by themselves.
_AUTOMATIC = re.compile(
    r"Optimizer\.|enumerate\(DataLoader|(nccl|gloo):|FSDP|FullySharded|DistributedDataParallel"
    r"|Torch-Compiled|## "
)
# Ranges that hold less of the GPU's time mark a detail of the step, and not the step.
_LEAST_COVERED = 0.5


def find_steps(
    activities: Sequence[Activity], ranges: Sequence[Range], *, has_ended: bool = False
) -> dict[str, list[Step]]:
    """Returns the steps by name, without warm-up or a cut one. ``activities`` are in launch order."""
    cutter = _Cutter(activities)
    numbered = [each._replace(name=STEP) for each in ranges if each.name.startswith(_PROFILER_STEP)]
    own = [
        each for each in ranges if not (_AUTOMATIC.match(each.name) or each.name.startswith(_PROFILER_STEP))
    ]
    steps = cutter.in_ranges(numbered)
    if not steps:
        outermost = _outermost(own)
        names = without_counters(cutter.in_ranges(outermost))
        steps = cutter.in_ranges([each._replace(name=names.get(each.name) or STEP) for each in outermost])
        covered_ns = sum(each.time_ns for same in steps.values() for step in same for each in step.activities)
        # What precedes the first range is the program's start, which may be long.
        first_ns = min((each.start_ns for each in own), default=0)
        if covered_ns <= _LEAST_COVERED * sum(e.time_ns for e in activities if e.launched_ns >= first_ns):
            steps = cutter.by_period(has_ended)
    return {name: _steady(same) for name, same in steps.items()}


class _Cutter:
    """A step starts when the host and the GPU have both finished the work before it, and ends likewise.

    The host's range alone would be too short in a program whose host runs ahead of the GPU.
    """

    def __init__(self, activities: Sequence[Activity]) -> None:
        self._activities = activities
        self._launched_ns = [each.launched_ns for each in activities]
        # When the GPU had finished all that was launched before each activity.
        self._done_ns = list(accumulate((each.end_ns for each in activities), max, initial=-math.inf))

    def in_ranges(self, ranges: Sequence[Range]) -> dict[str, list[Step]]:
        steps = defaultdict(list)
        for name, start_ns, end_ns in sorted(ranges, key=lambda each: each.start_ns):
            first, stop = (bisect_left(self._launched_ns, each) for each in (start_ns, end_ns))
            if first < stop:
                steps[name].append(self._step(first, stop, start_ns, end_ns))
        return steps

    def by_period(self, has_ended: bool) -> dict[str, list[Step]]:
        names = [stable_name(each.name) for each in self._activities]
        starts, is_own = step_starts(names, [each.time_ns for each in self._activities], has_ended)
        steps = [self._step(first, stop, -math.inf, -math.inf) for first, stop in pairwise(starts)]
        steps = [each._replace(is_marked=False, cut_at="" if is_own else names[starts[0]]) for each in steps]
        # The first one has no step before it to start from.
        return {STEP: steps[1:] or steps} if steps else {}

    def _step(self, first: int, stop: int, host_start_ns: float, host_end_ns: float) -> Step:
        own = list(self._activities[first:stop])
        earliest_ns, free_ns = min(each.start_ns for each in own), max(host_start_ns, self._done_ns[first])
        start_ns = min(free_ns, earliest_ns) if math.isfinite(free_ns) else earliest_ns
        return Step(own, max(host_end_ns, *(each.end_ns for each in own)) - start_ns)


def _outermost(ranges: Sequence[Range]) -> list[Range]:
    """A range that occurs once and holds repeated ones, such as an epoch, gives way to those."""
    by_name = defaultdict(list)
    for each in ranges:
        by_name[without_numbers(each.name)].append(each)
    repeated = sorted(each.start_ns for same in by_name.values() if len(same) > 1 for each in same)
    outermost: list[Range] = []
    for each in sorted(ranges, key=lambda each: (each.start_ns, -each.end_ns)):
        holds_repeats = bisect_left(repeated, each.start_ns) < bisect_left(repeated, each.end_ns)
        is_container = len(by_name[without_numbers(each.name)]) == 1 and holds_repeats
        if not is_container and (not outermost or each.start_ns >= outermost[-1].end_ns):
            outermost.append(each)
    return outermost


def _steady(steps: list[Step]) -> list[Step]:
    counts = [len(step.activities) for step in steps]
    # Autotuning and one-time setup show as leading steps with more launches than any later one.
    usual = max(counts[len(counts) // 2 :])
    warm_up = next(index for index, count in enumerate(counts) if count <= usual)
    # An exception or a profiler's full buffer leaves a last step with fewer launches than any other.
    is_cut = counts[-1] < min(counts[warm_up:-1], default=0)
    return in_whole_periods(steps[:-1] if is_cut else steps, warm_up)

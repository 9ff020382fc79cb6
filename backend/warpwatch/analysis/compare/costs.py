"""Compares what a result costs beside its time, which is its compile time, host time and peak memory."""

from collections.abc import Mapping

from warpwatch.analysis.compare.causes.kernel_diff import KernelChanges
from warpwatch.analysis.compare.measurement import Reading
from warpwatch.schema.alerts import upgrades_between
from warpwatch.schema.answers.comparison import CostChange
from warpwatch.schema.levels import COMPILE_TIME, HOST_TIME, LEVELS, PEAK_MEMORY, Cost, Level, levels_of

# torch's allocator rounds each block up to 512 bytes.
LEAST_MEMORY_BYTES = 1024

_PEAK_MEMORY = LEVELS.index(PEAK_MEMORY)
_ON_THE_HOST: list[tuple[Cost, Level, int]] = [
    ("compile_time", COMPILE_TIME, LEVELS.index(COMPILE_TIME)),
    ("host_time", HOST_TIME, LEVELS.index(HOST_TIME)),
]


def cost_changes(
    base: Reading, head: Reading, threshold: float, limits: Mapping[Cost, float]
) -> list[CostChange]:
    """``limits`` has the thresholds for costs, in percent. ``threshold`` is that of time, as a share."""
    if base.detail == head.detail:
        return []
    before, after, found = levels_of(base.detail), levels_of(head.detail), []
    for cost, level, index in _ON_THE_HOST:
        old, new = before[index], after[index]
        if old and new and old != new:
            low, high = (max(each, level.floor) for each in sorted((old, new)))
            factor = 1 + limits[cost] / 100 if cost in limits else level.factor
            if high > factor * low and not only_the_host_differs(level, base, head):
                found.append(_change(cost, old, new, level.words(old, new), limits))
    old, new = before[_PEAK_MEMORY], after[_PEAK_MEMORY]
    if old is not None and new is not None:
        share = min(threshold, limits.get("peak_memory", 1000) / 100)
        if abs(new - old) >= max(LEAST_MEMORY_BYTES, share * old):
            found.append(_change("peak_memory", old, new, PEAK_MEMORY.words(old, new), limits))
    return found


def only_the_host_differs(level: Level, base: Reading, head: Reading) -> bool:
    """Whether a time on the host can have changed only with the host, since the same code did the work."""
    if level not in (COMPILE_TIME, HOST_TIME) or upgrades_between(base.run.software, head.run.software):
        return False
    if level is COMPILE_TIME:
        return KernelChanges(base, head).same_binary
    old, new = base.run.commit, head.run.commit
    return bool(old and new and old.sha == new.sha and not (old.dirty or new.dirty))


def _change(cost: Cost, before: float, after: float, text: str, limits: Mapping[Cost, float]) -> CostChange:
    return CostChange(
        cost=cost,
        verdict="more" if after > before else "less",
        before=before,
        after=after,
        text=text,
        over_threshold=cost in limits and after > before * (1 + limits[cost] / 100),
    )

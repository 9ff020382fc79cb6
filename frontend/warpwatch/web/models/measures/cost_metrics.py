"""The costs that a history chart can show beside time, which are compile time, peak memory and host time."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from warpwatch.analysis.series.points import median_of_known
from warpwatch.schema.levels import COMPILE_TIME, HOST_TIME, LEVELS, PEAK_MEMORY, levels_of
from warpwatch.web.models.measures.metrics import DetailMetric, Metric

_UNITS = ((COMPILE_TIME, "ms", 1e6), (PEAK_MEMORY, "MiB", 2**20), (HOST_TIME, "µs", 1e3))


def cost_metrics(details: Mapping[tuple[UUID, int], Sequence[Mapping[str, Any]]]) -> list[Metric]:
    """Returns the costs that any point has. A point's value is the median of its runs'."""
    levels = {point: list(map(levels_of, pooled)) for point, pooled in details.items()}
    metrics: list[Metric] = []
    for level, unit, scale in _UNITS:
        index = LEVELS.index(level)
        medians = {point: median_of_known([each[index] for each in own]) for point, own in levels.items()}
        if values := {point: value / scale for point, value in medians.items() if value is not None}:
            metrics.append(DetailMetric(level.name, f"{level.label.capitalize()} ({unit})", values))
    return metrics

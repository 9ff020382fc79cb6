"""The kernel metrics that a history chart can show, which are resource usage and any profiler counter."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from warpwatch.analysis.compare.causes.kernel_diff import is_beyond_noise
from warpwatch.schema.api import Point
from warpwatch.schema.profiles import DURATION, KERNEL_TIME
from warpwatch.units import formatting
from warpwatch.web.models.measures import counters
from warpwatch.web.models.measures.metrics import DetailMetric

Kernels = Sequence[Mapping[str, Any]]

RESOURCES = {
    "registers": "Registers a thread",
    "spill_bytes": "Spilled bytes a thread",
    "shared_bytes": "Shared memory (bytes)",
    "occupancy": "Occupancy in theory (%)",
}


@dataclass(frozen=True)
class KernelMetric(DetailMetric):
    """A metric whose ``key`` is in RESOURCES or names a counter. Unlike a rate, its value can be 0."""

    key: str

    def figure(self, point: Point) -> str:
        value = self.of(point)
        return formatting.UNKNOWN if value is None else counters.format_value(self.key, float(value))

    def is_step(self, before: float, after: float) -> bool:
        """Resources are exact. A counter must move as far as it must to be a cause in a comparison."""
        return before != after if self.key in RESOURCES else is_beyond_noise(self.key, before, after)


def offered(kernels: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Maps the available metrics' keys to labels. Resources come first, then the known counters."""
    found = {key: None for kernel in kernels for key in _figures(kernel)}
    resources = {key: label for key, label in RESOURCES.items() if key in found}
    return resources | counters.labels(key for key in found if key not in resources)


def kernel_metric(
    key: str, label: str, points: Mapping[tuple[UUID, int], Sequence[Kernels]], kernel: str | None
) -> KernelMetric:
    """Builds the metric.

    Only some of a point's runs take counters, so the first that has a value supplies it.
    """
    values = {}
    for point, pooled in points.items():
        found = (_combine(key, [k for k in kernels if kernel in (None, k["name"])]) for kernels in pooled)
        values[point] = next((value for value in found if value is not None), None)
    return KernelMetric("value", label, values, key)


def _figures(kernel: Mapping[str, Any]) -> dict[str, float]:
    own = {key: kernel.get(key) for key in RESOURCES} | {
        "occupancy": kernel.get("occupancy", {}).get("percent")
    }
    own[KERNEL_TIME] = kernel.get("time_ns")
    return {**kernel.get("counters", {}), **{key: value for key, value in own.items() if value is not None}}


def _combine(key: str, kernels: Kernels) -> float | None:
    """Combines several kernels' values.

    A resource takes the worst value, a ``.sum`` counter the total, and any other counter the value of the
    longest kernel.
    """
    known = [figures for figures in map(_figures, kernels) if key in figures]
    if not known:
        return None
    if key in RESOURCES:
        return (min if key == "occupancy" else max)(figures[key] for figures in known)
    if key.endswith(".sum"):
        return sum(figures[key] for figures in known)
    return max(known, key=lambda figures: figures.get(DURATION, 0))[key]

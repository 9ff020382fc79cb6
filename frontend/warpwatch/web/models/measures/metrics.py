"""The metrics that a chart can show, which are GB/s, TFLOPS, time, an imported rate, and the error."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal
from uuid import UUID

from warpwatch.analysis.kernels.roofline import ceilings_for
from warpwatch.analysis.series.points import cost, scale_of
from warpwatch.schema.api import Point
from warpwatch.schema.run import Ceilings, Precision
from warpwatch.units import formatting

MetricName = Literal["gbps", "tflops", "time", "value", "error", "compile_time", "peak_memory", "host_time"]

# GPUs become compute-bound at tens to hundreds of FLOPs per byte. Elementwise kernels stay near one.
_COMPUTE_BOUND_FLOPS_PER_BYTE = 20


@dataclass(frozen=True)
class Metric:
    name: MetricName
    label: str

    def of(self, point: Point) -> float | None:
        if self.name == "value":
            return point.value if point.unit == self.label else None
        if self.name == "error":
            return point.max_error
        return {"gbps": point.gbps, "tflops": point.tflops, "time": point.time_ns}[self.name]

    def figure(self, point: Point) -> str:
        """Formats the value for a table whose heading names the unit. A time always includes its unit."""
        formats = {"time": formatting.duration, "error": formatting.error}
        return formats.get(self.name, formatting.number)(self.of(point))

    def with_unit(self, point: Point) -> str:
        if self.name == "error":
            return f"{self.label}: {self.figure(point)}"
        return self.figure(point) + ("" if self.name == "time" else f" {self.label}")

    def ceiling(self, ceilings: Ceilings | None, precision: Precision | None) -> float | None:
        ceilings = ceilings_for(ceilings, precision)
        return {"gbps": ceilings.copy_gbps, "tflops": ceilings.matmul_tflops}.get(self.name)

    def ceiling_name(self, precision: Precision | None) -> str:
        if self.name == "gbps":
            return "copy"
        return f"estimated {formatting.precision(precision)} matmul" if precision else "dense matmul"


@dataclass(frozen=True)
class DetailMetric(Metric):
    """A metric that points do not carry. Its ``values`` come from their results, by run and position."""

    values: Mapping[tuple[UUID, int], float | None] = field(compare=False)

    def of(self, point: Point) -> float | None:
        return self.values.get((point.run_id, point.result))

    def with_unit(self, point: Point) -> str:
        return f"{self.label}: {self.figure(point)}"


GBPS, TFLOPS, TIME = Metric("gbps", "GB/s"), Metric("tflops", "TFLOPS"), Metric("time", "Time")
# Only a history offers this one, so `metrics_of` leaves it out. Unlike a rate, its value can be 0.
ERROR = Metric("error", "Largest error")


def metrics_of(points: Iterable[Point]) -> list[Metric]:
    """Lists the metrics that these points have, the most informative first. The list is never empty."""
    known = list(points)
    intense = any(
        point.tflops * 1000 >= _COMPUTE_BOUND_FLOPS_PER_BYTE * point.gbps
        for point in known
        if point.tflops and point.gbps
    )
    metrics = [TFLOPS, GBPS, TIME] if intense else [GBPS, TFLOPS, TIME]
    if unit := next((p.unit for p in known if p.unit and not p.gbps and not p.tflops), None):
        metrics.append(Metric("value", unit))
    return [metric for metric in metrics if any(map(metric.of, known))] or [TIME]


def choose_metric(metrics: list[Metric], name: MetricName | None) -> Metric:
    return next((metric for metric in metrics if metric.name == name), metrics[0])


def speedup(point: Point, base: Point) -> float | None:
    """Says how many times as fast as ``base`` the point is, or gives None if the two share no metric."""
    if point.time_ns and base.time_ns:
        return base.time_ns / point.time_ns
    for metric in (GBPS, TFLOPS):
        if (rate := metric.of(point)) and (base_rate := metric.of(base)):
            return rate / base_rate
    own, other = cost(point), cost(base)
    return other / own if own and other and scale_of(point) == scale_of(base) else None

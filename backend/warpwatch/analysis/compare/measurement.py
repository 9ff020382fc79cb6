"""A light form of a result, so that a comparison can load thousands straight from the store's rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, Self

from warpwatch.schema.kernel import SourceLine
from warpwatch.schema.run import Flag, Result, Run, Status
from warpwatch.schema.values import Scalar, params_key
from warpwatch.units.table import dimension_of

Fields = Mapping[str, Any]

_NO_FIELDS: Fields = MappingProxyType({})
_DETAIL = {
    "message",
    "flags",
    "clocks",
    "peak_memory_bytes",
    "kernels",
    "uncertainty",
    "precision",
    "max_error",
    "step",
    "host_ns",
    "host_wait",
}


@dataclass(slots=True)
class SeriesKey:
    """Results pair up by ``key``: benchmark, params and provider. ``timing`` is method, cache and target."""

    key: tuple[str, str, str]
    params: Mapping[str, Scalar]
    timing: tuple[str | None, ...]
    method: str | None = field(init=False)

    def __post_init__(self) -> None:
        self.method = self.timing[0]

    @classmethod
    def of(cls, benchmark: str, params: Mapping[str, Scalar], provider: str, *timing: str | None) -> Self:
        return cls((benchmark, params_key(params), provider), params, timing)


@dataclass(slots=True)
class Reading:
    """``detail`` holds a result's other fields as its document does, without those at their defaults."""

    run: Run
    position: int | None
    series: SeriesKey
    status: Status
    samples_ns: Sequence[float]
    detail: Fields
    time_ns: float | None
    value: float | None
    unit: str | None
    size_bytes: int | None
    flops: int | None
    # The store keeps a kernel's source apart, and gives a digest that this turns into its lines.
    load_source: Callable[[str], list[SourceLine]] | None = None
    # The spread of the samples. The store fills it in, since that is much faster for a whole run at once.
    spread_ns: float | None = None
    # These parts of the detail are read many times for each pair, which would be slow through properties.
    flags: Sequence[Flag] = field(init=False)
    kernels: Sequence[Fields] = field(init=False)
    uncertainty: Fields = field(init=False)
    step: Fields = field(init=False)

    def __post_init__(self) -> None:
        detail = self.detail
        self.flags, self.kernels = detail.get("flags", ()), detail.get("kernels", ())
        self.uncertainty, self.step = detail.get("uncertainty", _NO_FIELDS), detail.get("step", _NO_FIELDS)

    @classmethod
    def of(cls, run: Run, result: Result, position: int | None = None) -> Self:
        figures = result.time_ns, result.value, result.unit, result.bytes, result.flops
        detail = result.model_dump(include=_DETAIL, exclude_defaults=True)
        timing = result.method, result.cache, result.target
        series = SeriesKey.of(result.benchmark, result.params, result.provider, *timing)
        return cls(run, position, series, result.status, result.samples_ns, detail, *figures)

    def source_of(self, kernel: Fields) -> list[SourceLine]:
        source = kernel.get("source", ())
        if self.load_source and source:
            return self.load_source(source)
        return [SourceLine.model_validate(line) for line in source]

    @property
    def arch(self) -> str | None:
        return self.series.timing[2] or self.run.machine.arch

    @property
    def traced_ns(self) -> float | None:
        """The time that a call's kernels took in a trace, if each of them has one."""
        times = [kernel.get("time_ns") for kernel in self.kernels]
        return sum(filter(None, times)) if times and all(times) else None

    @property
    def launches(self) -> int:
        return sum(kernel.get("launches") or 1 for kernel in self.kernels)

    def cost(self, other: "Reading") -> tuple[float, str]:
        """Returns the logarithm of a figure that grows as an ok result slows, and the figure's dimension.

        A rate of bytes or FLOPs becomes a time if this result or the other one declares how many there are.
        """
        if self.time_ns:
            return math.log(self.time_ns), "ns"
        dimension, scale, is_rate = dimension_of(self.unit or "")
        amount = math.log((self.value or 1) * scale)
        work = {"B/s": self.size_bytes or other.size_bytes, "FLOP/s": self.flops or other.flops}.get(
            dimension
        )
        if work:
            return math.log(work * 1e9) - amount, "ns"
        return -amount if is_rate else amount, dimension


def readings_of(runs: Sequence[Run]) -> list[Reading]:
    return [Reading.of(run, result, index) for run in runs for index, result in enumerate(run.results)]

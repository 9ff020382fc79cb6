"""Reads nvbench's JSON, in any of its three schemas, and returns a run for each device.

A result's time is the mean GPU time of the cold measurement: the file holds no samples. A state that was only
measured in batches, or only on the CPU, gives that time instead.
"""

import math
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from warpwatch.formats.base.builder import RunBuilder, errors_at, scalar, short_name
from warpwatch.formats.base.errors import quoted
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.text import Source
from warpwatch.formats.values.uncertainty import uncertainty
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.run import Result
from warpwatch.schema.values import Scalar, params_key, storable_text

TOOL = "nvbench"
SIGNATURE_KEYS = {"devices"}

# Since schema 1.0 a summary is identified by a tag. Before that it had only a name.
_TIMES = (
    (("nv/cold/time/gpu/mean", "Average GPU Time (Cold)"), {"method": "events", "cache": "cold"}),
    (("nv/batch/time/gpu/mean", "Average GPU Time (Batch)"), {"method": "events", "cache": "warm"}),
    (("nv/cpu_only/time/cpu/mean",), {"method": "wall"}),
)
_BYTE_RATE = ("nv/cold/bw/global/bytes_per_second", "Average Global Memory Throughput")
_SAMPLES = ("nv/cold/sample_size", "Number of Samples (Cold)")
# nvbench calls the relative standard deviation "noise". A batch has none.
_NOISE = {
    "nv/cold/time/gpu/mean": ("nv/cold/time/gpu/stdev/relative", "GPU Relative Standard Deviation (Cold)"),
    "nv/cpu_only/time/cpu/mean": ("nv/cpu_only/time/cpu/stdev/relative",),
}
_COUNTER = "nv/cupti/"


def _listed(entries: object) -> object:
    """Normalise to a list. One schema writes a dictionary keyed by name, and an empty list is null."""
    if isinstance(entries, dict):
        return [
            {**entry, "name": name} if isinstance(entry, dict) else entry for name, entry in entries.items()
        ]
    return [] if entries is None else entries


class _Value(BaseModel):
    name: str
    type: str = ""
    value: Any = None


_Values = Annotated[list[_Value], BeforeValidator(_listed)]


class _Summary(BaseModel):
    tag: str | None = None
    name: str | None = None
    data: _Values = []
    values: _Values = []
    value: dict[str, Any] = {}

    @property
    def number(self) -> float | None:
        given = next((each.value for each in (*self.data, *self.values) if each.name == "value"), "")
        try:
            number = float(self.value.get("value", given))
        except (TypeError, ValueError, OverflowError):
            return None
        return number if math.isfinite(number) else None


class _State(BaseModel):
    device: int | None = None
    axis_values: _Values = []
    summaries: Annotated[list[_Summary], BeforeValidator(_listed)] = []
    is_skipped: bool = False
    skip_reason: str | None = None


class _Benchmark(BaseModel):
    name: str
    states: Annotated[list[_State], BeforeValidator(_listed)] = []


class _NvbenchDevice(BaseModel):
    id: int
    name: str
    sm_version: int | None = None
    number_of_sms: int | None = None
    l2_cache_size: int | None = None
    global_memory_size: int | None = None
    global_memory_bus_bandwidth: float | None = None


class _NvbenchFile(BaseModel):
    devices: Annotated[list[_NvbenchDevice], BeforeValidator(_listed)] = []
    benchmarks: Annotated[list[_Benchmark], BeforeValidator(_listed)]


def read_json(source: Source, document: dict[str, Any], options: Options) -> list[RunBuilder]:
    file = _NvbenchFile.model_validate(document)
    by_device: dict[int | None, dict[tuple[str, str], Result]] = {}
    for benchmark in file.benchmarks:
        for state in benchmark.states:
            with errors_at(source, None, quoted(benchmark.name)):
                result = _result(benchmark.name, state)
            results = by_device.setdefault(state.device, {})
            earlier = results.setdefault((result.benchmark, params_key(result.params)), result)
            if earlier is not result:
                # Benchmarks may share a name, and then each fills in the states that the others skip.
                if earlier.status != "ok":
                    results[result.benchmark, params_key(result.params)] = result
                elif (earlier.method, earlier.cache) == (result.method, result.cache):
                    earlier.samples_ns += result.samples_ns
    devices: dict[int | None, _NvbenchDevice] = {device.id: device for device in file.devices}
    return [_builder(devices.get(number), list(results.values())) for number, results in by_device.items()]


def _builder(device: _NvbenchDevice | None, results: list[Result]) -> RunBuilder:
    if device is None:
        return RunBuilder(TOOL, results)
    machine = {
        "arch": f"sm_{device.sm_version // 10}" if device.sm_version else None,
        "sm_count": device.number_of_sms,
        "l2_bytes": device.l2_cache_size,
        "memory_bytes": device.global_memory_size,
        "bandwidth_gbps": (device.global_memory_bus_bandwidth or 0) / 1e9 or None,
    }
    return RunBuilder(TOOL, results, device.name, machine)


def _result(name: str, state: _State) -> Result:
    case: dict[str, Any] = {
        "benchmark": short_name(name),
        "params": {short_name(axis.name): _param(axis) for axis in state.axis_values},
    }
    numbers = {
        each.tag or each.name or "": number for each in state.summaries if (number := each.number) is not None
    }

    def first(names: tuple[str, ...]) -> float:
        return next((numbers[name] for name in names if name in numbers), 0)

    # nvbench writes percentages as fractions.
    counters = {
        tag.removeprefix(_COUNTER): number * (100 if ".pct" in tag else 1)
        for tag, number in numbers.items()
        if tag.startswith(_COUNTER) and "__" in tag
    }
    kernels = [Kernel(name=storable_text(name), counters=counters)] if counters else []
    for names, timing in _TIMES if not state.is_skipped else ():
        if (seconds := first(names)) > 0:
            size, count = first(_BYTE_RATE) * seconds, first(_SAMPLES)
            case |= {"bytes": round(size) if 1 <= size < 2**63 else None, **timing}
            notes = [f"The mean of {count:,.0f} samples."] if count else []
            # The earliest schema, which lists a summary's "values", gives the noise in percent.
            noise = first(_NOISE.get(names[0], ())) / (100 if state.summaries[0].values else 1)
            samples = count or first(("nv/cpu_only/sample_size",))
            case["uncertainty"] = uncertainty(spread=noise, samples=samples)
            return Result(**case, samples_ns=[seconds * 1e9], notes=notes, kernels=kernels)
    reason = storable_text(state.skip_reason or "the file gives it no time")
    # nvbench marks a state as skipped if its benchmark threw an exception.
    status = "error" if reason.startswith("Unexpected error") else "skipped"
    return Result(**case, status=status, message=reason, method="events", cache="cold")


def _param(axis: _Value) -> Scalar:
    """Later schemas write numbers as strings, so that no parser rounds them."""
    try:
        return scalar({"int64": int, "float64": float}[axis.type](axis.value))
    except (KeyError, TypeError, ValueError, OverflowError):
        return scalar(axis.value)

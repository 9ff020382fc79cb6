"""Reads the trace that PyTorch's profiler writes with ``export_chrome_trace``."""

import math
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import groupby
from typing import Annotated, Any

from pydantic import BaseModel, Field

from warpwatch.formats.base.builder import RunBuilder, errors_at
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.text import Source
from warpwatch.formats.traces.program import program_results
from warpwatch.formats.traces.timeline import Activity, Range, Resources

TOOL = "torch-profiler"

# Releases before 1.13 wrote the categories in other words.
_ON_GPU = {"kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset"}
_LAUNCHES = {"cuda_runtime", "cuda_driver", "runtime"}
_OPERATORS = {"cpu_op", "operator"}
_RANGES = {"user_annotation"}
_USED = _ON_GPU | _LAUNCHES | _OPERATORS | _RANGES
_DTYPES = {
    "c10::BFloat16": "bf16",
    "c10::Half": "fp16",
    "float": "fp32",
    "double": "fp64",
    "long int": "int64",
    "int": "int32",
    "signed char": "int8",
    "unsigned char": "uint8",
}
_LATEST_S = 2**33


class _Arguments(BaseModel):
    external_id: Annotated[int | None, Field(alias="External id")] = None
    correlation: int | None = None
    device: int = 0
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    registers: Annotated[int | None, Field(alias="registers per thread")] = None
    shared_bytes: Annotated[int | None, Field(alias="shared memory")] = None
    dims: Annotated[list[Any], Field(alias="Input Dims")] = []
    strides: Annotated[list[Any], Field(alias="Input Strides")] = []
    types: Annotated[list[str], Field(alias="Input type")] = []


class _Event(BaseModel):
    """Its times are in microseconds."""

    cat: str
    name: Annotated[str, Field(min_length=1)]
    ts: Annotated[float, Field(ge=0, le=1e17)]
    dur: Annotated[float, Field(ge=0, le=1e15)]
    args: _Arguments = _Arguments()


class _Device(BaseModel):
    id: int = 0
    name: str | None = None
    major: Annotated[int | None, Field(alias="computeMajor")] = None
    minor: Annotated[int, Field(alias="computeMinor")] = 0
    sm_count: Annotated[int | None, Field(alias="numSms")] = None
    memory_bytes: Annotated[int | None, Field(alias="totalGlobalMem")] = None


class _Distributed(BaseModel):
    rank: int = 0
    world_size: int = 1


class _Trace(BaseModel):
    events: Annotated[list[Any], Field(alias="traceEvents")]
    devices: Annotated[list[_Device], Field(alias="deviceProperties")] = []
    distributed: Annotated[_Distributed, Field(alias="distributedInfo")] = _Distributed()
    base_ns: Annotated[int, Field(alias="baseTimeNanoseconds", ge=0, lt=2**63)] = 0
    cuda_runtime_version: int | None = None


def accepts(document: dict[str, Any]) -> bool:
    return "traceEvents" in document


def read_json(source: Source, document: dict[str, Any], options: Options) -> list[RunBuilder]:
    """Returns a run for each model of GPU that the trace has kernels on."""
    trace = _Trace.model_validate(document)
    events = []
    for index, event in enumerate(trace.events):
        if _is_used(event):
            with errors_at(source, None, f"traceEvents[{index}]"):
                events.append(_Event.model_validate(event))
    if not any(each.cat.lower() == "kernel" for each in events):
        cause = "the trace holds no GPU kernel; profile with torch.profiler.ProfilerActivity.CUDA"
        raise source.error(None, cause)
    # A double cannot hold the nanoseconds of a date, so times count from the first event.
    origin_us = min(each.ts for each in events)
    by_device = defaultdict(list)
    for index, activity in _activities(events, origin_us):
        by_device[index].append(activity)
    ranges = [
        Range(each.name, *_span_ns(each, origin_us))
        for each in events
        if each.cat in _RANGES or each.name.startswith("ProfilerStep#")
        if each.cat.lower() not in _ON_GPU
    ]
    builders: dict[str | None, RunBuilder] = {}
    for index, activities in sorted(by_device.items()):
        device = next((each for each in trace.devices if each.id == index), _Device())
        rank = f"rank {trace.distributed.rank}"
        # The name of a recorded process has its rank already.
        place = [rank] * (
            trace.distributed.world_size > 1 and rank not in (options.benchmark or "").split(", ")
        )
        place += [f"GPU {index}"] * (len(by_device) > 1)
        results, notes, _ = program_results(activities, ranges, options.benchmark, ", ".join(place))
        builder = builders.setdefault(device.name, _builder(trace, device, origin_us))
        builder.results += results
        builder.notes += notes
    return list(builders.values())


def _is_used(event: object) -> bool:
    if not (isinstance(event, dict) and event.get("ph") == "X" and str(event.get("cat")).lower() in _USED):
        return False
    # Work that had not ended when the profiler stopped has no times.
    return (event.get("ts"), event.get("dur")) != (0, 0)


def _span_ns(event: _Event, origin_us: float) -> tuple[float, float]:
    start_ns = round((event.ts - origin_us) * 1000)
    return start_ns, start_ns + round(event.dur * 1000)


def _activities(events: list[_Event], origin_us: float) -> Iterator[tuple[int, Activity]]:
    launches = {each.args.correlation: each for each in events if each.cat.lower() in _LAUNCHES}
    operators = {each.args.external_id: each for each in events if each.cat.lower() in _OPERATORS}
    # Until a launch is in the trace, the work was queued before the profiler started.
    launched_ns = -math.inf
    for event in sorted((each for each in events if each.cat.lower() in _ON_GPU), key=lambda each: each.ts):
        given = event.args
        operator = operators.get(given.external_id) if given.external_id else None
        start_ns, end_ns = _span_ns(event, origin_us)
        # Some releases miss the driver's launches, such as Triton's. That work goes with the work before it.
        if given.correlation and (launch := launches.get(given.correlation)):
            launched_ns = _span_ns(launch, origin_us)[0]
        warps = -(-math.prod(given.block) // 32) if given.block else None
        activity = Activity(
            event.name,
            start_ns,
            end_ns,
            launched_ns if launches else start_ns,
            Resources(given.grid, warps, given.registers, given.shared_bytes),
            # Inductor wraps each of its kernels in an operator of the same name, number included.
            operator.name if operator and operator.name != event.name else "",
            _inputs(operator.args) if operator else "",
        )
        yield given.device, activity


def _inputs(operator: _Arguments) -> str:
    """Describes an operator's tensors, as in ``bf16[8192,2048].T``. A matrix's layout decides its kernel."""
    described = []
    for index, (dtype, dims) in enumerate(zip(operator.types, operator.dims, strict=False)):
        if dims:
            strides = operator.strides[index] if index < len(operator.strides) else []
            is_transposed = isinstance(strides, list) and strides[-2:-1] == [1] and strides[-1] not in (0, 1)
            name = "" if dtype == "TensorList" else _DTYPES.get(dtype, dtype.removeprefix("c10::"))
            described.append(name + str(dims).replace(" ", "") + ".T" * is_transposed)
    repeated = ((len(list(same)), words) for words, same in groupby(described))
    return ", ".join(f"{count} x {words}" if count > 1 else words for count, words in repeated)


def _builder(trace: _Trace, device: _Device, origin_us: float) -> RunBuilder:
    machine = device.model_dump(include={"sm_count", "memory_bytes"})
    if device.major and "NVIDIA" in (device.name or "NVIDIA").replace("Tesla", "NVIDIA"):
        machine["arch"] = f"sm_{device.major}{device.minor}"
    cuda = trace.cuda_runtime_version
    # Some releases count from the machine's start, and give no date.
    seconds = trace.base_ns / 1e9 + origin_us / 1e6
    return RunBuilder(
        TOOL,
        [],
        device=device.name,
        machine=machine,
        started_at=datetime.fromtimestamp(round(seconds, 3), UTC) if 1e9 < seconds < _LATEST_S else None,
        software={"cuda": f"{cuda // 1000}.{cuda % 1000 // 10}"} if cuda else {},
    )

"""Runs a call under a profiler: Nsight Compute, which started this process, or else torch's own."""

from __future__ import annotations

import contextlib
import json
import math
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import torch

from warpwatch.bench.device.accelerator import spin
from warpwatch.bench.device.compiled_kernel import identify
from warpwatch.bench.passes.context import PassContext
from warpwatch.bench.timing.buffer_rotation import CACHES_PER_ROTATION

Fields = dict[str, Any]
Event = Mapping[str, Any]

FEWEST_TRACED, MOST_TRACED, TRACING_S = 3, 21, 0.1
# A short kernel of this name runs before and after each traced call, to part it from what prepares the next.
_DIVIDER = "spin_kernel"


def profile_call(
    context: PassContext, label: str, reset: Callable[[], object], run: Callable[[], object]
) -> Fields:
    """Returns the fields of the result."""

    def prepare() -> None:
        reset()
        if label in context.plan.get("cold_ranges", ()):
            # Reading leaves clean lines in L2. Writing would leave lines that the call has to write back.
            floats = CACHES_PER_ROTATION * context.machine.cache_bytes // 4
            torch.empty(floats, device=context.machine.device).sum()
        context.machine.synchronize()

    is_traced = context.plan.get("traced")
    prepare()
    with (
        context.launches.recording(identify) as kernels,
        contextlib.nullcontext() if is_traced else in_range(label),
    ):
        run()
        context.machine.synchronize()
    fields = {"hashes": [kernel["binary_hash"] for kernel in kernels], "binaries": kernels}
    return fields | _trace(prepare, run) if is_traced else fields


@contextlib.contextmanager
def in_range(label: str) -> Iterator[None]:
    torch.cuda.profiler.start()
    # A range with a start and an end covers every thread, and autograd launches from one of its own.
    span = torch.cuda.nvtx.range_start(label)
    try:
        yield
    finally:
        torch.cuda.nvtx.range_end(span)
        torch.cuda.profiler.stop()


def _trace(prepare: Callable[[], None], run: Callable[[], object]) -> Fields:
    """It needs no permission, and has no counters. A launch's resources are only in the exported trace."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        calls, deadline = 0, time.monotonic() + TRACING_S
        while calls < FEWEST_TRACED or (calls < MOST_TRACED and time.monotonic() < deadline):
            prepare()
            spin(1000)
            run()
            torch.cuda.synchronize()
            spin(1000)
            calls += 1
        torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as scratch:
        trace.export_chrome_trace(str(file := Path(scratch, "trace.json")))
        return traced_fields(json.loads(file.read_bytes())["traceEvents"], calls)


def traced_fields(events: Iterable[Event], calls: int) -> Fields:
    """Returns the kernels of one call with their median times, and the GPU's time in each call."""
    parts: list[list[Event]] = [[]]
    on_gpu = (each for each in events if each.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"))
    for event in sorted(on_gpu, key=lambda each: each["ts"]):
        parts.append([]) if _DIVIDER in event["name"] else parts[-1].append(event)
    # A call that spins by itself cannot be told from the dividers.
    if len(parts) != 2 * calls + 1:
        return {"kernels": []}
    tallies = [_tally(call) for call in parts[1::2]]
    kernels = [
        kernel | {"time_ns": round(median(each[key]["time_ns"] for each in tallies if key in each), 1)}
        for key, kernel in tallies[-1].items()
    ]
    return {"kernels": kernels, "gpu_samples_ns": [_busy_ns(call) for call in parts[1::2]]}


def _tally(call: Sequence[Event]) -> dict[str, Fields]:
    """Has an entry for each kernel and grid, in launch order."""
    kernels: dict[str, Fields] = {}
    for event in (each for each in call if each["cat"] == "kernel"):
        launch = event["args"]
        kernel = {
            "name": event["name"],
            "grid": launch.get("grid"),
            "warps": math.ceil(math.prod(launch["block"]) / 32) if "block" in launch else None,
            "registers": launch.get("registers per thread"),
            "shared_bytes": launch.get("shared memory"),
        }
        tally = kernels.setdefault(repr(kernel), kernel | {"launches": 0, "time_ns": 0.0})
        tally["launches"] += 1
        tally["time_ns"] += event["dur"] * 1000
    return kernels


def _busy_ns(call: Sequence[Event]) -> float:
    return max(round(sum(each["dur"] for each in call) * 1000, 1), 1.0)

"""Surrounds one call with a profiler: Nsight Compute, which started this process, or else torch's own."""

from __future__ import annotations

import contextlib
import json
import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from warpwatch.bench.device.compiled_kernel import identify
from warpwatch.bench.passes.context import PassContext
from warpwatch.bench.timing.buffer_rotation import CACHES_PER_ROTATION

Fields = dict[str, Any]


@contextlib.contextmanager
def profiled(context: PassContext, label: str) -> Iterator[Fields]:
    """Yields the fields of the result, which are there on leaving."""
    fields: Fields = {}
    profiler = _traced(fields) if context.plan.get("traced") else in_range(label)
    if label in context.plan.get("cold_ranges", ()):
        # Reading leaves clean lines in L2. Writing would leave lines that the call has to write back.
        floats = CACHES_PER_ROTATION * context.machine.cache_bytes // 4
        torch.empty(floats, device=context.machine.device).sum()
    context.machine.synchronize()
    with context.launches.recording(identify) as kernels, profiler:
        yield fields
        context.machine.synchronize()
    fields["hashes"] = [kernel["binary_hash"] for kernel in kernels]
    fields["binaries"] = kernels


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


@contextlib.contextmanager
def _traced(fields: Fields) -> Iterator[None]:
    """It needs no permission, and has no counters. A launch's resources are only in the exported trace."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        yield
    with tempfile.TemporaryDirectory() as scratch:
        trace.export_chrome_trace(str(file := Path(scratch, "trace.json")))
        fields["kernels"] = traced_kernels(json.loads(file.read_bytes())["traceEvents"])


def traced_kernels(events: Iterable[Mapping[str, Any]]) -> list[Fields]:
    """One for each kernel and grid, in launch order."""
    kernels: dict[str, Fields] = {}
    for event in sorted((each for each in events if each.get("cat") == "kernel"), key=lambda e: e["ts"]):
        launch = event["args"]
        kernel = {
            "name": event["name"],
            "grid": launch.get("grid"),
            "warps": math.ceil(math.prod(launch["block"]) / 32) if "block" in launch else None,
            "registers": launch.get("registers per thread"),
            "shared_bytes": launch.get("shared memory"),
        }
        kernels.setdefault(repr(kernel), kernel | {"launches": 0})["launches"] += 1
    return list(kernels.values())

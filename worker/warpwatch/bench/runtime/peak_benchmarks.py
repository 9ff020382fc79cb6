"""The device's own limits, measured as two more benchmarks. The parent keeps the best rate of each."""

from __future__ import annotations

import torch

from warpwatch.bench.api import Benchmark, Case
from warpwatch.bench.collect.cases import CaseSpec
from warpwatch.bench.device.accelerator import runtime


def _copy(device: torch.device) -> Case:
    # A gibibyte each way where the GPU has room: long enough that a launch's ramp does not show.
    room = 2**27 if device.type == "cpu" else runtime().get_device_properties(device).total_memory // 16
    n = min(2**30, room) // 4
    if device.type == "cpu":
        # Into pages that are mapped already: a new tensor of this size would time the system's page faults.
        target = torch.zeros(n)
        return Case(inputs=lambda: (torch.randn(n),), providers={"memcpy": target.copy_}, bytes=2 * n * 4)
    return Case(
        inputs=lambda: (torch.randn(n, device=device),),
        # The driver's copy and a plain kernel's: either may be the faster.
        providers={"memcpy": torch.clone, "kernel": torch.neg},
        bytes=2 * n * 4,
    )


def _matmul(device: torch.device) -> Case:
    size, dtype = (1024, torch.float32) if device.type == "cpu" else (8192, torch.bfloat16)
    return Case(
        inputs=lambda: [torch.randn(size, size, device=device, dtype=dtype) for _ in range(2)],
        providers={"library": lambda a, b: a @ b.T},
        flops=2 * size**3,
    )


CEILINGS = {
    field: CaseSpec(Benchmark(function, f"ceiling {field}", {}, None, None, None, ()), {}, {})
    for field, function in {"copy_gbps": _copy, "matmul_tflops": _matmul}.items()
}

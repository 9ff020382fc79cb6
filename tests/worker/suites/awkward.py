"""The built-in kernels at sizes and values that the suite itself does not visit."""

from dataclasses import replace
from functools import partial

import torch

from warpwatch.bench import Case, benchmark
from warpwatch.suite.mxfp8 import fused
from warpwatch.suite.mxfp8.reference import dequantise, quantise
from warpwatch.suite.mxfp8.upcast import transposed_scales, upcast
from warpwatch.suite.mxfp8_matmul import matmul_case
from warpwatch.suite.softmax import softmax_case
from warpwatch.suite.softmax_kernels import fused_softmax, softmax_with
from warpwatch.suite.vector_add import add


@benchmark(n=[1, 1023, 98_430])
def awkward_add(n, device):
    return Case(
        inputs=lambda: (torch.randn(n, device=device), torch.randn(n, device=device)),
        providers={"triton": add},
        reference=torch.add,
        tolerance=0,
    )


def shapes(device):
    small = [(7, 1), (5, 300), (4, 16_385), (4, 20_000)]
    large = [(1823, 781), (33, 50_257), (2, 6_000_001)] if device.type == "cuda" else [(23, 781)]
    halves = small + large if device.type == "cuda" else [(7, 3), (5, 781), (4, 20_001)]
    # Packed rows use bf16 arithmetic, which the interpreter lacks.
    bf16 = halves if device.type == "cuda" else halves[:-1]
    by_dtype = {torch.float32: small + large, torch.bfloat16: bf16, torch.float16: halves}
    return [{"shape": shape, "dtype": dtype} for dtype, listed in by_dtype.items() for shape in listed]


@benchmark(cases=shapes)
def awkward_softmax(shape, dtype, device, kernel=fused_softmax):
    def inputs():
        x = torch.randn(shape, dtype=dtype, device=device)
        x[0] += 5000
        x[1, : shape[1] - 1] = -torch.inf
        # A row of nothing else has no softmax, and gives NaN as torch's does.
        x[2:3] = -torch.inf
        return (x,)

    return replace(softmax_case(*shape, dtype, device, triton=kernel), inputs=inputs)


@benchmark
def awkward_packed(device):
    kernel = partial(softmax_with, rows=1, block=8192, warps=4, line=16, packed=1, prefetch_mib=4)
    return awkward_softmax((400 if device.type == "cuda" else 4, 20_001), torch.float16, device, kernel)


@benchmark
def borrowed_cap(device):
    """An untuned model takes this from the H100, without its cluster."""
    kernel = partial(softmax_with, rows=1, block=2048, warps=2, line=1, maxnreg=48)
    return softmax_case(2, 32_768, torch.float32, device, triton=kernel)


@benchmark
def awkward_fused(device):
    """It is in fp32, which the interpreter can check. No dimension is a multiple of its tile."""
    tiles = {"rows": 16, "columns": 64, "depth": 128, "warps": 4, "stages": 2}
    run = partial(fused.matmul, arch=89, dtype=torch.float32, **tiles)
    providers = {"one launch": partial(run, splits=1), "three": partial(run, splits=2, upcast_first=1)}
    return replace(matmul_case(19, 70, 416, device), providers=providers, tolerance=1e-5)


@benchmark
def skinny_fused(device):
    tiles = {"rows": 16, "columns": 64, "depth": 256, "warps": 4, "stages": 4}
    providers = {"triton": partial(fused.matmul, arch=90, splits=1, **tiles)}
    return replace(matmul_case(16, 128, 1024, device), providers=providers)


@benchmark
def awkward_widen(device):
    def inputs():
        values, scales = quantise(torch.randn(5, 96, device=device))
        scales[0, :] = torch.tensor([10, 240, 255])
        return values, scales

    return Case(
        inputs=inputs,
        providers={"triton": upcast},
        reference=lambda *mx: dequantise(*mx, torch.float64),
        tolerance=0,
    )


@benchmark
def awkward_factors(device):
    return Case(
        inputs=lambda: (torch.randint(1, 255, (70, 3), dtype=torch.uint8, device=device),),
        providers={"triton": transposed_scales},
        reference=lambda scales: (scales.double() - 127).exp2().T,
        tolerance=0,
    )

"""The mxfp8 kernels at shapes and scales that the suite itself does not visit. They need a GPU."""

from functools import partial

import torch

from warpwatch.bench import Case, benchmark
from warpwatch.suite.mxfp8 import portable
from warpwatch.suite.mxfp8.reference import quantise
from warpwatch.suite.mxfp8.upcast import upcast
from warpwatch.suite.mxfp8_matmul import in_plain_torch, matmul, matmul_with

# Wide tiles, of which 4,100 x 4,300 makes some waves and a part of one.
WIDE = {"columns": 256, "stages": 4, "band": 8, "strip": 64, "overlap": 1}
PORTABLE = {"rows": 128, "columns": 128, "depth": 64, "warps": 8, "stages": 3}
FUSED = {"rows": 32, "columns": 64, "depth": 256, "warps": 4, "stages": 3}
SPECIALISED = FUSED | {"specialised": 1, "warps": 8, "stages": 4, "splits": 1}
SPLIT = {"rows": 64, "columns": 128, "depth": 128, "splits": 2, "upcast_first": 1}
FP8 = SPECIALISED | {"depth": 512, "stages": 3, "fp8": 1, "overlap": 1}


def operand(rows, depth, device, shift=0):
    spread = torch.randint(-6, 7, (rows, depth // 32, 1), device=device).exp2()
    values, scales = quantise((torch.randn(rows, depth // 32, 32, device=device) * spread).flatten(1))
    return values, (scales.int() + shift).to(torch.uint8)


def upcast_bytes(a, a_scales, b, b_scales):
    return upcast(a.view(torch.uint8), a_scales) @ upcast(b.view(torch.uint8), b_scales).T


def product(inputs):
    providers = {f"{ctas}cta": partial(matmul, ctas=ctas) for ctas in (1, 2)}
    providers |= {f"{ctas}cta wide": partial(matmul_with, ctas=ctas, **WIDE) for ctas in (1, 2)}
    # The paths that other cards take.
    providers |= {f"sm_{arch}": partial(portable.matmul, arch=arch, **PORTABLE) for arch in (80, 89, 120)}
    providers["fused"] = partial(matmul_with, splits=1, **FUSED)
    providers["fused, split"] = partial(matmul_with, splits=2, upcast_first=1, **FUSED)
    providers["specialised"] = partial(matmul_with, **SPECIALISED)
    providers["specialised, split"] = partial(matmul_with, **SPECIALISED | SPLIT)
    providers["fp8"] = partial(matmul_with, **FP8)
    providers["fp8, split"] = partial(matmul_with, **FP8 | {"rows": 128, "depth": 256, "splits": 2})
    providers["upcast bytes"] = upcast_bytes
    return Case(inputs=inputs, providers=providers, reference=in_plain_torch, tolerance=5e-3)


@benchmark(shape=[(1, 1, 96), (300, 263, 96), (4100, 4300, 96), (130, 70, 4128)])
def shapes(shape, device):
    m, n, k = shape
    return product(lambda: (*operand(m, k, device), *operand(n, k, device)))


@benchmark(shift=[-105, 105])
def far_scales(shift, device):
    """Factors from 2^-120 to 2^106, which fp16 could not hold."""
    return product(lambda: (*operand(300, 96, device, shift), *operand(263, 96, device, -shift)))


@benchmark
def not_a_number(device):
    def inputs():
        a, a_scales, b, b_scales = *operand(300, 96, device), *operand(263, 96, device)
        a.view(torch.uint8)[1, 5] = b.view(torch.uint8)[2, 40] = 0x7F
        a_scales[3, 1] = b_scales[4, 2] = 255
        a_scales[5, 0] = b_scales[6, 1] = 0
        return a, a_scales, b, b_scales

    return product(inputs)

"""The mxfp8 matmul benchmarks, which compare our kernels with cuBLAS on square and on skinny shapes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import triton

from warpwatch.bench import Case, Skip, benchmark

from .mxfp8 import fused, portable
from .mxfp8.reference import GROUP, dequantise, quantise
from .mxfp8.upcast import as_loadable, upcast
from .tuned import architecture, triton_release, tuned

SKINNY_ROWS, SKINNY_SIZE = (16, 32, 64, 128), 8192


def has_gluon_kernel() -> bool:
    return architecture() // 10 in (9, 10)


def require_gluon_kernel(ctas: int) -> None:
    if not has_gluon_kernel():
        raise Skip("it needs the clusters and the wgmma of sm_90, or the tcgen05 of sm_100 and sm_103")
    first = (3, 6) if (architecture(), ctas) == (90, 1) else (3, 9)
    if triton_release() < first:
        raise Skip(f"it needs the Gluon of Triton {first[0]}.{first[1]}, and this is {triton.__version__}")


def gluon_with(*operands: torch.Tensor, ctas: int, band: int, strip: int, **choice: int) -> torch.Tensor:
    """The files in configurations/ store ``group_m`` as ``band``, and ``subtile_n`` as ``strip``."""
    require_gluon_kernel(ctas)
    from .mxfp8 import pipeline, sm90, sm100

    kernels = sm90 if architecture() == 90 else sm100
    product: torch.Tensor = kernels.matmul(
        *operands, pipeline.Tiling(ctas, group_m=band, subtile_n=strip, **choice)
    )
    return product


def matmul_with(*operands: torch.Tensor, ctas: int = 1, **choice: Any) -> torch.Tensor:
    """Runs one configuration. Only the Gluon kernels have a ``band``, and only the fused one ``splits``."""
    if "band" in choice:
        return gluon_with(*operands, ctas=ctas, **choice)
    if architecture() < 80:
        raise Skip("it needs the bf16 tensor cores of an NVIDIA GPU from Ampere on")
    if choice.get("specialised"):
        if architecture() != 90:
            raise Skip("it needs the wgmma of sm_90")
        require_gluon_kernel(1)
    if "splits" in choice:
        return fused.matmul(*operands, arch=architecture(), **choice)
    return portable.matmul(*operands, arch=architecture(), **choice)


def matmul(*operands: torch.Tensor, ctas: int) -> torch.Tensor:
    """Computes A @ B.T. The operands are A's values, A's scales, B's values and B's scales."""
    size = min(len(operands[0]), len(operands[2]))
    if ctas == 1 and not has_gluon_kernel():
        return matmul_with(*operands, **tuned("mxfp8_portable", size))
    return matmul_with(*operands, ctas=ctas, **tuned("mxfp8", size, ctas=ctas))


def skinny_matmul(*operands: torch.Tensor) -> torch.Tensor:
    return matmul_with(*operands, **tuned("mxfp8_skinny", len(operands[0])))


def library(*operands: torch.Tensor) -> torch.Tensor:
    """The baseline, which is cuBLAS after the same upcast kernel.

    Eager torch would upcast far more slowly.
    """
    if operands[0].is_cuda and architecture() >= 80:
        a, b = (as_loadable(each, architecture()) for each in operands[::2])
        return upcast(a, operands[1]) @ upcast(b, operands[3]).T
    return in_plain_torch(*operands, dtype=torch.bfloat16)


def in_plain_torch(*operands: torch.Tensor, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    a, a_scales, b, b_scales = operands
    return dequantise(a, a_scales, dtype) @ dequantise(b, b_scales, dtype).T


def operand(size: int, device: torch.device, depth: int | None = None) -> tuple[torch.Tensor, torch.Tensor]:
    groups = (depth or size) // GROUP
    # Groups differ in magnitude by up to 16 times, so that a misplaced scale gives a wrong result.
    spread = torch.randint(-2, 3, (size, groups, 1), device=device).exp2()
    return quantise((torch.randn(size, groups, GROUP, device=device) * spread).flatten(1))


def matmul_case(
    M: int, N: int, K: int, device: torch.device, **providers: Callable[..., torch.Tensor]
) -> Case:
    return Case(
        inputs=lambda: (*operand(M, device, K), *operand(N, device, K)),
        providers={**providers, "torch": library},
        reference=in_plain_torch,
        # Rounding the output to bf16 costs up to 2^-8.
        tolerance=5e-3,
        bytes=(M + N) * (K + K // GROUP) + 2 * M * N,
        flops=2 * M * N * K,
    )


def sizes(device: torch.device) -> list[dict[str, int]]:
    return [{"size": 2**power} for power in (range(9, 15) if device.type != "cpu" else range(8, 11))]


@benchmark(cases=sizes, sweep="size", quick={"size": [512, 2048, 8192]}, tags=["compute"])
def mxfp8_matmul(size: int, device: torch.device) -> Case:
    """A @ B.T of square mxfp8 matrices, to bf16. The time includes dequantising both operands.

    Except on Hopper, 1cta and 2cta are kernels that their authors have never run on the GPU itself.
    """
    providers = {"1cta": partial(matmul, ctas=1), "2cta": partial(matmul, ctas=2)}
    return matmul_case(size, size, size, device, **providers)


def skinny_shapes(device: torch.device) -> list[dict[str, int]]:
    size = 1024 if device.type == "cpu" else SKINNY_SIZE
    return [{"M": rows, "N": size, "K": size} for rows in SKINNY_ROWS]


@benchmark(cases=skinny_shapes, sweep="M", quick={"M": [16]}, tags=["memory"])
def mxfp8_skinny(M: int, N: int, K: int, device: torch.device) -> Case:
    """A @ B.T of mxfp8 matrices, where A has few rows, as in decoding. Reading B is its main work."""
    return matmul_case(M, N, K, device, triton=skinny_matmul)

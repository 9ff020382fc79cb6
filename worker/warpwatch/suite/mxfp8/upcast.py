"""Upcasts mxfp8 to bf16. This is exact within bf16's range, because bf16 has more mantissa bits than e4m3."""

import torch
import triton
import triton.language as tl

from .reference import GROUP


@triton.jit
def decode_scale(scale: tl.tensor) -> tl.tensor:
    # An e8m0 scale is an fp32 exponent field, except that 0 means the subnormal 2^-127 and 255 means NaN.
    bits = (scale.to(tl.int32) << 23) | tl.where((scale == 0) | (scale == 255), 1 << 22, 0)
    return bits.to(tl.float32, bitcast=True)


@triton.jit
def decode_values(values: tl.tensor) -> tl.tensor:
    """Converts e4m3 values to fp32, also if they are given as bytes."""
    if values.dtype == tl.uint8:
        # These bits in fp16's places make a number 256 times too small, subnormal values included.
        bits = values.to(tl.uint16)
        half = (((bits & 0x7F) << 7) | ((bits & 0x80) << 8)).to(tl.uint16).to(tl.float16, bitcast=True)
        decoded = tl.where((bits & 0x7F) == 0x7F, float("nan"), half.to(tl.float32) * 256)
    else:
        decoded = values.to(tl.float32)
    return decoded


def as_loadable(values: torch.Tensor, arch: int) -> torch.Tensor:
    """Triton refuses the e4m3 type before Ada, so there the kernels take its bytes."""
    return values if arch >= 89 else values.view(torch.uint8)


@triton.jit
def widen_groups(
    values: tl.tensor,
    scales: tl.tensor,
    target: tl.tensor,
    groups: int,
    GROUPS: tl.constexpr,
    GROUP: tl.constexpr,
    INTERLEAVED: tl.constexpr,
    OVERLAPPED: tl.constexpr,
) -> None:
    group = tl.program_id(0).to(tl.int64) * GROUPS + tl.arange(0, GROUPS)[:, None]
    offsets = group * GROUP + tl.arange(0, GROUP)[None, :]
    scale = decode_scale(tl.load(scales + group, group < groups))
    product = (decode_values(tl.load(values + offsets, group < groups)) * scale).to(target.dtype.element_ty)
    if INTERLEAVED:
        product = product.reshape(GROUPS, GROUP // 16, 4, 2, 2).permute(0, 1, 3, 2, 4).reshape(GROUPS, GROUP)
    tl.store(target + offsets, product, group < groups)
    if OVERLAPPED and tl.program_id(0) == tl.num_programs(0) - 1:
        # The last program waits for the previous kernel, so that the next kernel, which waits only for this
        # one, starts after both have ended.
        tl.extra.cuda.gdc_wait()


def upcast_into(
    target: torch.Tensor,
    values: torch.Tensor,
    scales: torch.Tensor,
    interleaved: bool = False,
    overlapped: bool = False,
) -> None:
    """Writes the scaled values into ``target`` as bf16.

    With ``interleaved``, every 8 pairs of values along a row are written in the order 0, 2, 4, 6, 1, 3, 5, 7.
    With ``overlapped``, the kernel uses programmatic dependent launch to start while the previous kernel
    runs, so it must not read that kernel's output.
    """
    groups, options = scales.numel(), {"launch_pdl": True} if overlapped else {}
    widen_groups[(triton.cdiv(groups, 128),)](
        values, scales, target, groups, 128, GROUP, interleaved, overlapped, **options
    )


def upcast(values: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    upcast_into(target := torch.empty_like(values, dtype=torch.bfloat16), values, scales)
    return target


@triton.jit
def transpose_scales(
    scales: tl.tensor, decoded: tl.tensor, rows: int, groups: int, stride: int, SIDE: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64) * SIDE + tl.arange(0, SIDE)[:, None]
    group = tl.program_id(1).to(tl.int64) * SIDE + tl.arange(0, SIDE)[None, :]
    mask = (row < rows) & (group < groups)
    scale = decode_scale(tl.load(scales + row * groups + group, mask))
    tl.store(decoded + group * stride + row, scale.to(decoded.dtype.element_ty), mask)


def transposed_scales(scales: torch.Tensor) -> torch.Tensor:
    """Decodes the scales to bf16 with a row for each group, since TMA cannot load two bytes of a row."""
    rows, groups = scales.shape
    decoded = aligned_rows(groups, rows, scales.device)
    grid = triton.cdiv(rows, 64), triton.cdiv(groups, 64)
    transpose_scales[grid](scales, decoded, rows, groups, decoded.stride(0), SIDE=64)
    return decoded


def aligned_rows(rows: int, columns: int, device: torch.device) -> torch.Tensor:
    """Allocates a bf16 matrix whose rows start at multiples of 16 bytes, as TMA requires."""
    return torch.empty(rows, triton.cdiv(columns, 8) * 8, dtype=torch.bfloat16, device=device)[:, :columns]

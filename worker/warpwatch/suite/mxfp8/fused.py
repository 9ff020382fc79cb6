"""The mxfp8 matmul for small and skinny shapes, which never writes an upcast copy of B to memory.

It computes the transposed product, B @ A.T. That makes B the operand that the MMA takes from registers, where
it is upcast, and lets a tile have as few as 16 rows of A.
"""

import math

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from .reference import GROUP
from .upcast import as_loadable, decode_scale, decode_values

GROUP_SIZE = tl.constexpr(GROUP)


@triton.jit
def upcast_permuted(
    values: tl.tensor, scales: tl.tensor, dtype: tl.constexpr, SPAN: tl.constexpr = 64
) -> tl.tensor:
    """Upcasts a tile, and permutes every ``SPAN`` values along K. Both operands get the same permutation.

    The MMA gives each thread separate pairs of values. After the permutation, a thread's pairs come from
    consecutive bytes, which are loaded together and share one scale.
    """
    ROWS: tl.constexpr = values.shape[0]
    DEPTH: tl.constexpr = values.shape[1]
    groups = decode_values(values).to(dtype).reshape(ROWS, DEPTH // GROUP_SIZE, GROUP_SIZE)
    scaled = groups * decode_scale(scales).to(dtype).reshape(ROWS, DEPTH // GROUP_SIZE, 1)
    return scaled.reshape(ROWS, DEPTH // SPAN, 4, SPAN // 8, 2).permute(0, 1, 3, 2, 4).reshape(ROWS, DEPTH)


@triton.jit
def load_a(
    a: tl.tensor,
    scales: tl.tensor,
    starts: tl.tensor,
    BLOCK_K: tl.constexpr,
    dtype: tl.constexpr,
    SPAN: tl.constexpr = 64,
) -> tl.tensor:
    """Loads and upcasts ``BLOCK_K`` values from each of the offsets ``starts``."""
    values = tl.load(a + starts + tl.arange(0, BLOCK_K)[None, :])
    # Triton pipelines only loads of four bytes or more for each thread, so the scales are read as words.
    PER_WORD: tl.constexpr = 4 * GROUP_SIZE
    offsets = starts // PER_WORD + tl.arange(0, BLOCK_K // PER_WORD)[None, :]
    words = tl.load(scales.to(tl.pointer_type(tl.int32)) + offsets)
    return upcast_permuted(
        values, (words[:, :, None] >> 8 * tl.arange(0, 4)[None, None, :]) & 255, dtype, SPAN
    )


@triton.jit
def upcast_ahead(
    a: tl.tensor,
    scales: tl.tensor,
    target: tl.tensor,
    size: int,
    BLOCK_K: tl.constexpr,
    SPAN: tl.constexpr,
    OVERLAPPED: tl.constexpr,
) -> None:
    if OVERLAPPED:
        gdc_launch_dependents()
    # Offsets past the end do the last piece again.
    pieces = tl.program_id(0).to(tl.int64) * 16 + tl.arange(0, 16)[:, None]
    starts = tl.minimum(pieces, size // BLOCK_K - 1) * BLOCK_K
    tile = load_a(a, scales, starts, BLOCK_K, target.dtype.element_ty, SPAN)
    tl.store(target + starts + tl.arange(0, BLOCK_K)[None, :], tile)


@triton.jit
def matmul_fused(
    a: tl.tensor,
    a_scales: tl.tensor,
    b: tl.tensor,
    b_scales: tl.tensor,
    c: tl.tensor,
    M: int,
    N: int,
    K: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    SPLITS: tl.constexpr,
    DTYPE: tl.constexpr,
    OVERLAPPED: tl.constexpr,
) -> None:
    """A is already upcast if it has no scales. With ``SPLITS``, ``c`` has a matrix for each part of K."""
    if OVERLAPPED:
        gdc_launch_dependents()
        gdc_wait()
    columns = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)[:, None]
    rows, split = tl.program_id(1).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M), tl.program_id(2)
    # Rows past the end read the last row again. Their products are never stored.
    a_rows, b_rows = tl.minimum(rows, M - 1)[:, None], tl.minimum(columns, N - 1)
    k, groups = tl.arange(0, BLOCK_K)[None, :], tl.arange(0, BLOCK_K // GROUP_SIZE)[None, :]
    STEPS: tl.constexpr = K // BLOCK_K // SPLITS
    acc = tl.zeros((BLOCK_N, BLOCK_M), tl.float32)
    for step in range(STEPS):
        block = split * STEPS + step
        if a_scales is None:
            a_tile = tl.load(a + a_rows * K + block * BLOCK_K + k)
        else:
            a_tile = load_a(a, a_scales, a_rows * K + block * BLOCK_K, BLOCK_K, DTYPE)
        # Read as bytes, B's scales let Triton load B straight into the MMA's layout.
        scales = tl.load(b_scales + b_rows * (K // GROUP_SIZE) + block * (BLOCK_K // GROUP_SIZE) + groups)
        b_tile = upcast_permuted(tl.load(b + b_rows * K + block * BLOCK_K + k), scales, DTYPE)
        acc = tl.dot(b_tile, a_tile.T, acc)
        if OVERLAPPED and a_scales is None:
            # Using the result makes Triton wait for it here. If an MMA from registers were in flight at the
            # loop's end, the ptxas of Triton 3.6 would serialise all of them.
            acc = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=f,f", [acc], tl.float32, True, 1)
    offsets = (split.to(tl.int64) * M + rows[None, :]) * N + columns
    tl.store(c + offsets, acc.to(c.dtype.element_ty), (rows[None, :] < M) & (columns < N))


@triton.jit
def sum_splits(
    parts: tl.tensor,
    c: tl.tensor,
    size: int,
    SPLITS: tl.constexpr,
    BLOCK: tl.constexpr,
    OVERLAPPED: tl.constexpr,
) -> None:
    if OVERLAPPED:
        gdc_wait()
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    pointers, total = parts + offsets, tl.zeros((BLOCK,), tl.float32)
    for _ in tl.static_range(SPLITS):
        total += tl.load(pointers, offsets < size)
        pointers += size
    tl.store(c + offsets, total.to(c.dtype.element_ty), offsets < size)


def _padded(values: torch.Tensor, scales: torch.Tensor, K: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The kernel has no masks along K, so an operand that is too short is copied and padded with zeros."""
    if not (missing := K - values.shape[1]):
        return values, scales
    pad = torch.nn.functional.pad
    return pad(values.view(torch.uint8), (0, missing)).view(values.dtype), pad(scales, (0, missing // GROUP))


def matmul(
    *operands: torch.Tensor,
    arch: int,
    rows: int,
    columns: int,
    depth: int,
    warps: int,
    stages: int,
    splits: int,
    upcast_first: int = 0,
    specialised: int = 0,
    fp8: int = 0,
    overlap: int = 0,
    dtype: torch.dtype = torch.bfloat16,
) -> torch.Tensor:
    """Multiplies in tiles of ``rows`` by ``columns`` by ``depth``, where ``depth`` is at least 128.

    By default this is one launch. ``splits`` above 1 shares K among that many programs, whose results a
    further launch adds up. With ``upcast_first``, an earlier launch upcasts A, so that not every program has
    to. From Hopper on, these launches overlap through programmatic dependent launch. ``specialised`` chooses
    Hopper's own kernel, whose consumers always have eight warps. With ``fp8``, that kernel
    is the one that multiplies in FP8, and ``overlap`` lets it be launched while the kernel before it ends.
    ``dtype`` is that of the upcast values and the output, and can be fp32 for Triton's interpreter, which has
    no bf16 arithmetic.
    """
    # TMA needs rows of scales that are a multiple of 16 bytes long.
    multiple = math.lcm(depth * splits, 16 * GROUP if specialised else 1)
    K = triton.cdiv(operands[0].shape[1], multiple) * multiple
    (a, a_scales), (b, b_scales) = _padded(operands[0], operands[1], K), _padded(operands[2], operands[3], K)
    M, N, overlapped = len(a), len(b), arch >= 90 and (splits > 1 or bool(upcast_first))
    left: tuple[torch.Tensor, torch.Tensor | None] = as_loadable(a, arch), a_scales
    if upcast_first:
        upcast_a = torch.empty_like(a, dtype=dtype)
        span = 128 if specialised else 64
        upcast_ahead[(triton.cdiv(M * K, 16 * 128),)](*left, upcast_a, M * K, 128, span, overlapped)
        left = upcast_a, None
    c = torch.empty(M, N, dtype=dtype, device=a.device)
    parts = c.new_empty(splits, M, N, dtype=torch.float32) if splits > 1 else c
    if specialised:
        from . import sm90_fp8, sm90_fused

        arguments = *left, b, b_scales, parts, (rows, columns, depth), stages, splits
        if fp8:
            sm90_fp8.launch(*arguments, overlap)
        else:
            sm90_fused.launch(*arguments)
    else:
        matmul_fused[(triton.cdiv(N, columns), triton.cdiv(M, rows), splits)](
            *(*left, as_loadable(b, arch), b_scales, parts, M, N, K, rows, columns, depth, splits),
            DTYPE=tl.bfloat16 if dtype == torch.bfloat16 else tl.float32,
            OVERLAPPED=overlapped,
            num_warps=warps,
            num_stages=stages,
            launch_pdl=overlapped and bool(upcast_first),
        )
    if splits > 1:
        sum_splits[(triton.cdiv(M * N, 1024),)](
            parts, c, M * N, splits, 1024, overlapped, launch_pdl=overlapped
        )
    return c

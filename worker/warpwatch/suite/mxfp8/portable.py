"""The mxfp8 matmul in plain Triton, for the NVIDIA GPUs from Ampere on that the Gluon kernels do not cover.

A GPU with a block-scaled MMA reaches it through ``tl.dot_scaled``. The others upcast each tile to bf16.
"""

import torch
import triton
import triton.language as tl

from .reference import GROUP
from .upcast import as_loadable, decode_scale, decode_values


@triton.jit
def upcast_tile(values: tl.tensor, scales: tl.tensor, GROUP: tl.constexpr) -> tl.tensor:
    groups = decode_values(values).reshape(values.shape[0], values.shape[1] // GROUP, GROUP)
    return (groups * decode_scale(scales)[:, :, None]).to(tl.bfloat16).reshape(values.shape)


@triton.jit
def matmul_portable(
    a: tl.tensor,
    a_scales: tl.tensor,
    b: tl.tensor,
    b_scales: tl.tensor,
    c: tl.tensor,
    M: int,
    N: int,
    K: int,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    GROUP_M: tl.constexpr,
    GROUP: tl.constexpr,
    BLOCK_SCALED: tl.constexpr,
) -> None:
    tiles_m, tiles_n = tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N)
    tile_m, tile_n = tl.swizzle2d(
        tl.program_id(0) // tiles_n, tl.program_id(0) % tiles_n, tiles_m, tiles_n, GROUP_M
    )
    rows = tile_m.to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)
    columns = tile_n.to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N)
    # Rows past the end read the last row again. Their products are never stored.
    a_rows, b_rows = tl.minimum(rows, M - 1)[:, None], tl.minimum(columns, N - 1)[:, None]
    acc, groups = tl.zeros((BLOCK_M, BLOCK_N), tl.float32), K // GROUP
    for first in range(0, K, BLOCK_K):
        k = first + tl.arange(0, BLOCK_K)[None, :]
        group = first // GROUP + tl.arange(0, BLOCK_K // GROUP)[None, :]
        a_tile, b_tile = tl.load(a + a_rows * K + k, k < K, 0.0), tl.load(b + b_rows * K + k, k < K, 0.0)
        a_scale = tl.load(a_scales + a_rows * groups + group, group < groups, 127)
        b_scale = tl.load(b_scales + b_rows * groups + group, group < groups, 127)
        if BLOCK_SCALED:
            acc = tl.dot_scaled(a_tile, a_scale, "e4m3", b_tile.T, b_scale, "e4m3", acc)
        else:
            acc = tl.dot(upcast_tile(a_tile, a_scale, GROUP), upcast_tile(b_tile, b_scale, GROUP).T, acc)
    inside = (rows < M)[:, None] & (columns < N)[None, :]
    tl.store(c + rows[:, None] * N + columns[None, :], acc.to(c.dtype.element_ty), inside)


def matmul(
    *operands: torch.Tensor, arch: int, rows: int, columns: int, depth: int, warps: int, stages: int
) -> torch.Tensor:
    """Runs the path that ``arch`` takes, with tiles of ``rows`` by ``columns`` by ``depth``."""
    a, a_scales, b, b_scales = operands
    (M, K), N = a.shape, len(b)
    c = torch.empty(M, N, dtype=torch.bfloat16, device=a.device)
    loadable = as_loadable(a, arch), a_scales, as_loadable(b, arch), b_scales
    matmul_portable[(triton.cdiv(M, rows) * triton.cdiv(N, columns),)](
        *loadable, c, M, N, K, rows, columns, depth, 8, GROUP, arch >= 100, num_warps=warps, num_stages=stages
    )
    return c

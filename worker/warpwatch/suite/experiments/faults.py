"""Pairs of kernels: one with a single fault, and the same work mended. Each is named for its finding."""

from collections.abc import Callable
from functools import partial

import torch
import triton
import triton.language as tl

from warpwatch.bench import Case, benchmark

from ..softmax_kernels import fused_softmax, softmax_rows
from .softmax_ways import of_width

Kernel = Callable[[torch.Tensor], torch.Tensor]


def rewriting(device: torch.device, reference: Kernel, faulty: Kernel, mended: Kernel) -> Case:
    """A square fp32 matrix, read once and written once."""
    side = 4096 if device.type == "cuda" else 128
    return Case(
        inputs=lambda: (torch.randn(side, side, device=device),),
        providers={"faulty": faulty, "mended": mended},
        reference=reference,
        tolerance=0,
        bytes=2 * side * side * 4,
    )


@triton.jit
def transpose_tiles(
    source: tl.tensor, target: tl.tensor, side: int, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> None:
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    tl.store(target + columns * side + rows, tl.load(source + rows * side + columns))


def transpose(x: torch.Tensor, rows: int, columns: int) -> torch.Tensor:
    y, side = torch.empty_like(x), len(x)
    columns = min(columns, side)
    transpose_tiles[(side // columns, side // rows)](x, y, side, rows, columns)
    return y


@benchmark(tags=["faults"])
def fault_uncoalesced_stores(device: torch.device) -> Case:
    """A transpose. A program with one row writes a column, 4 bytes a sector. A square tile fills them."""
    return rewriting(
        device, torch.t, partial(transpose, rows=1, columns=1024), partial(transpose, rows=64, columns=64)
    )


@triton.jit
def negate_blocks(source: tl.tensor, target: tl.tensor, blocks: int, BLOCK: tl.constexpr) -> None:
    for block in range(tl.program_id(0), blocks, tl.num_programs(0)):
        places = block * BLOCK + tl.arange(0, BLOCK)
        tl.store(target + places, -tl.load(source + places))


def negate(x: torch.Tensor, programs: int | None = None) -> torch.Tensor:
    y, blocks = torch.empty_like(x), x.numel() // 1024
    negate_blocks[(programs or blocks,)](x, y, blocks, 1024)
    return y


@benchmark(tags=["faults"])
def fault_small_grid(device: torch.device) -> Case:
    """Eight programs loop over a matrix while the other SMs idle. Mended, each block has a program."""
    return rewriting(device, torch.neg, partial(negate, programs=8), negate)


def whole_row_softmax(x: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    softmax_rows[(len(x),)](x, y, *x.shape, 1, x.shape[1], num_warps=8)
    return y


@benchmark(tags=["faults"])
def fault_local_memory(device: torch.device) -> Case:
    """A softmax row of 256 KiB is as large as an SM's registers, and spills. Mended, programs share it."""
    return of_width(65_536, device, {"faulty": whole_row_softmax, "mended": fused_softmax})


@triton.jit
def sum_blocks(source: tl.tensor, total: tl.tensor, REDUCE: tl.constexpr, BLOCK: tl.constexpr) -> None:
    lanes = tl.arange(0, BLOCK)
    values = tl.load(source + tl.program_id(0) * BLOCK + lanes)
    if REDUCE:
        tl.atomic_add(total, tl.sum(values), sem="relaxed")
    else:
        tl.atomic_add(total + tl.zeros_like(lanes), values, sem="relaxed")


def atomic_sum(x: torch.Tensor, reduce: bool) -> torch.Tensor:
    total = x.new_zeros(())
    sum_blocks[(x.numel() // 8192,)](x, total, reduce, 8192, num_warps=8)
    return total


@benchmark(tags=["faults"])
def fault_atomic_contention(device: torch.device) -> Case:
    """A sum with an atomic add for each element. Mended, a program reduces its block and adds once."""
    n = 2**23 if device.type == "cuda" else 2**14
    return Case(
        # Zeros and ones, fewer than 2^24: fp32 sums them exactly in any order.
        inputs=lambda: (torch.rand(n, device=device).round(),),
        providers={"faulty": partial(atomic_sum, reduce=False), "mended": partial(atomic_sum, reduce=True)},
        reference=lambda x: x.double().sum(),
        tolerance=0,
        bytes=n * 4,
        flops=n,
    )

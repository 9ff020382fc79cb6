"""A fused softmax that reads each row once. A program takes whole rows, or several programs share a row."""

import os

import torch
import triton
import triton.language as tl

from .softmax_shared import LOG2_E, LOWEST, prefetch
from .tuned import tuned

# Each poll takes about a microsecond, and a row's programs start within a few microseconds of each other.
MAX_POLLS = tl.constexpr(128)
# The number of elements that each lane loads at a time when a program scans a row alone.
SCAN_STEP = tl.constexpr(4)
INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
if INTERPRETED:
    # The interpreter runs programs one after another, so polling is useless. Its loop iterations are also
    # slow.
    MAX_POLLS, SCAN_STEP = tl.constexpr(1), tl.constexpr(512)


@triton.jit
def softmax_rows(
    source: tl.tensor,
    target: tl.tensor,
    M: int,
    N: int,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
    AHEAD: tl.constexpr = 0,
) -> None:
    if AHEAD:
        prefetch(source, tl.program_id(0).to(tl.int64) * ROWS * N + AHEAD, ROWS * N, tl.cast(M, tl.int64) * N)
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    offsets, mask = rows * N + columns, (rows < M) & (columns < N)
    # Lanes past the row read as minus infinity, which adds nothing to the sum.
    tile = tl.load(source + offsets, mask, -float("inf")).to(tl.float32)
    exps = tl.exp(tile - tl.max(tile, 1, keep_dims=True))
    tl.store(target + offsets, exps * (1 / tl.sum(exps, 1, keep_dims=True)), mask)


@triton.jit
def scan_row(row: tl.tensor, N: int, BLOCK: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Computes a row's maximum and its sum of exponentials by online softmax, within one program."""
    maximum, total = tl.full((), LOWEST, tl.float32), 0.0
    for first in range(0, N, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        chunk = tl.load(row + columns, columns < N, -float("inf")).to(tl.float32)
        new_maximum = tl.maximum(maximum, tl.max(chunk))
        total = total * tl.exp(maximum - new_maximum) + tl.sum(tl.exp(chunk - new_maximum))
        maximum = new_maximum
    return maximum, total


@triton.jit
def combine_parts(
    partials: tl.tensor,
    maximum: tl.tensor,
    total: tl.tensor,
    row: tl.tensor,
    N: int,
    PARTS: tl.constexpr,
    LANES: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Publishes this part's maximum and sum, and combines them with those of the row's other parts.

    Both values go in one 64-bit word, so no fence is needed. A published word is never 0, because a maximum
    of 0 comes with a sum of at least 1. The kernel does not depend on the order in which programs are
    scheduled: the wait is bounded, and a program that times out scans the whole row itself.
    """
    word = maximum.to(tl.uint32, bitcast=True).to(tl.int64) << 32 | total.to(tl.uint32, bitcast=True).to(
        tl.int64
    )
    tl.atomic_xchg(partials + tl.program_id(0), word, sem="relaxed")
    # Only one thread reads each word. Two threads could see it at different times and disagree on the loop's
    # exit.
    parts = tl.arange(0, LANES)
    pointers = partials + tl.program_id(0) // PARTS * PARTS + parts
    words, missing, polls = tl.zeros((LANES,), tl.int64), tl.full((), 1, tl.int32), tl.full((), 0, tl.int32)
    while (missing > 0) & (polls < MAX_POLLS):
        words = tl.load(pointers, parts < PARTS, 1, volatile=True)
        missing = tl.max((words == 0).to(tl.int32))
        polls += 1
    if missing > 0:
        row_max, row_sum = scan_row(row, N, SCAN_STEP * LANES)
    else:
        maxima = tl.where(parts < PARTS, (words >> 32).to(tl.int32).to(tl.float32, bitcast=True), LOWEST)
        totals = tl.where(parts < PARTS, words.to(tl.int32).to(tl.float32, bitcast=True), 0.0)
        row_max = tl.max(maxima)
        row_sum = tl.sum(totals * tl.exp(maxima - row_max))
    return row_max, row_sum


@triton.jit
def exp_of_packed(values: tl.tensor, maximum: tl.tensor) -> tl.tensor:
    """Computes exp(values - maximum) from 16-bit values, so that no fp32 copy of them is kept for later."""
    # The compiler cannot tell that this is 1, so it cannot share the conversion with another use.
    one = tl.where(maximum >= LOWEST, 1.0, maximum).to(values.dtype)
    # exp2 saves the three instructions that exp spends on subnormal results.
    return tl.exp2(((values * one).to(tl.float32) - maximum) * LOG2_E)


@triton.jit
def softmax_parts(
    source: tl.tensor,
    target: tl.tensor,
    partials: tl.tensor,
    N: int,
    PARTS: tl.constexpr,
    BLOCK: tl.constexpr,
    LINE: tl.constexpr,
    LANES: tl.constexpr,
    AHEAD: tl.constexpr,
    PACKED: tl.constexpr,
) -> None:
    start, part = (tl.program_id(0) // PARTS).to(tl.int64) * N, tl.program_id(0) % PARTS
    if AHEAD:
        size = (tl.num_programs(0) // PARTS).to(tl.int64) * N
        prefetch(source, start + part * BLOCK + AHEAD, tl.minimum(N - part * BLOCK, BLOCK), size)
    if LINE > 1:
        # The row's first part also takes the unaligned elements before the first whole line and after the
        # last.
        first, last = (start + LINE - 1) // LINE * LINE, (start + N) // LINE * LINE
        # Rounding again tells the compiler that the mask is constant within a line, so loads stay vectorised.
        length = (last - first).to(tl.int32) // LINE * LINE
        lanes = tl.arange(0, 2 * LINE)
        edge_offsets = tl.where(lanes < LINE, start + lanes, last + lanes - LINE)
        edge_mask = (lanes + part * 2 * LINE < 2 * LINE) & (
            edge_offsets < tl.where(lanes < LINE, first, start + N)
        )
        edge = tl.load(source + edge_offsets, edge_mask, -float("inf")).to(tl.float32)
    else:
        first, length = start, N
    columns = part * BLOCK + tl.arange(0, BLOCK)
    loaded = tl.load(source + first + columns, columns < length, -float("inf"))
    body = loaded.to(tl.float32)
    maximum = tl.maximum(tl.max(body), LOWEST)
    if LINE > 1:
        maximum = tl.maximum(maximum, tl.max(edge))
    exps = exp_of_packed(loaded, maximum) if PACKED else tl.exp(body - maximum)
    total = tl.sum(exps)
    if LINE > 1:
        total += tl.sum(tl.exp(edge - maximum))
    if PARTS > 1:
        row_max, row_sum = combine_parts(partials, maximum, total, source + start, N, PARTS, LANES)
    else:
        row_max, row_sum = maximum, total
    if PACKED:
        tl.store(target + first + columns, exp_of_packed(loaded, row_max) * (1 / row_sum), columns < length)
    else:
        tl.store(target + first + columns, exps * (tl.exp(maximum - row_max) / row_sum), columns < length)
    if LINE > 1:
        tl.store(target + edge_offsets, tl.exp(edge - row_max) / row_sum, edge_mask)


def softmax_with(
    x: torch.Tensor,
    rows: int,
    block: int,
    warps: int,
    line: int,
    prefetch_mib: int = 0,
    packed: int = 0,
    cluster: int = 0,
    prefetch_after: int = 0,
    **options: int,
) -> torch.Tensor:
    """Runs one configuration. A program takes ``rows`` rows that each fit in ``block``, or one block of a
    row.

    Narrow rows are grouped, because programs for single rows could not be launched fast enough to saturate
    memory. Rows of an odd width are read in aligned lines of ``line`` elements, and their unaligned ends
    separately. ``packed`` keeps 16-bit values as they were loaded, and computes their exponentials twice, so
    that an SM holds more of the programs that are waiting. From Hopper on, a program can prefetch what lies
    ``prefetch_mib`` ahead of its part. With ``cluster``, the programs of a row form a cluster, unless they
    are too many for one. With ``prefetch_after``, such a program issues its own loads before its prefetch.
    ``options`` go to the compiler of that kernel alone, since a register cap that suits it makes the plain
    one spill.
    """
    height, width = x.shape
    y, parts = torch.empty_like(x), triton.cdiv(width, block)
    ahead = prefetch_mib * 2**20 // x.element_size()
    if INTERPRETED:
        # The interpreter runs no PTX, and has no bf16 arithmetic.
        ahead, cluster, packed = 0, 0, packed and x.dtype != torch.bfloat16
    if cluster and parts > 1:
        from . import softmax_cluster

        if softmax_cluster.has_room(parts, warps):
            softmax_cluster.launch(x, y, parts, warps, line, ahead, prefetch_after, packed, **options)
            return y
    if parts == 1 and (line == 1 or width < 2 * line):
        softmax_rows[(triton.cdiv(height, rows),)](x, y, height, width, rows, block, ahead, num_warps=warps)
    else:
        partials = torch.zeros(height * parts, dtype=torch.int64, device=x.device) if parts > 1 else None
        lanes = max(32 * warps, triton.next_power_of_2(parts))
        softmax_parts[(height * parts,)](
            x, y, partials, width, parts, block, line, lanes, ahead, packed, num_warps=warps
        )
    return y


def fused_softmax(x: torch.Tensor) -> torch.Tensor:
    """Softmax along the rows of a contiguous matrix of fp32, bf16 or fp16, computed in fp32."""
    width = x.shape[1]
    return softmax_with(x, **tuned("softmax", width, bits=8 * x.element_size(), aligned=width % 16 == 0))

"""Fused softmax that reads each row once: whole rows in a program, or one row shared by several."""

import os

import torch
import triton
import triton.language as tl

from .tuned import tuned

# A part that holds only minus infinity takes this for its maximum, so that no subtraction gives NaN.
LOWEST = tl.constexpr(-3.4028234e38)
# Each poll takes about a microsecond, and a row's programs start within a few of each other.
MOST_POLLS = tl.constexpr(128)
# How many elements each lane takes at a time, where a program scans a row by itself.
SCAN_STEP = tl.constexpr(4)
if os.environ.get("TRITON_INTERPRET") == "1":
    # The interpreter runs programs one after another, so no peer ever comes, and its steps are slow.
    MOST_POLLS, SCAN_STEP = tl.constexpr(1), tl.constexpr(512)


@triton.jit
def softmax_rows(
    source: tl.tensor, target: tl.tensor, M: int, N: int, ROWS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    places, inside = rows * N + columns, (rows < M) & (columns < N)
    # Lanes past the row read as minus infinity, which adds nothing to the sum.
    tile = tl.load(source + places, inside, -float("inf")).to(tl.float32)
    powers = tl.exp(tile - tl.max(tile, 1, keep_dims=True))
    tl.store(target + places, powers * (1 / tl.sum(powers, 1, keep_dims=True)), inside)


@triton.jit
def scan_row(row: tl.tensor, N: int, BLOCK: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """A row's maximum, and its sum of powers relative to that, with no help from other programs."""
    peak, total = tl.full((), LOWEST, tl.float32), 0.0
    for first in range(0, N, BLOCK):
        columns = first + tl.arange(0, BLOCK)
        piece = tl.load(row + columns, columns < N, -float("inf")).to(tl.float32)
        higher = tl.maximum(peak, tl.max(piece))
        total = total * tl.exp(peak - higher) + tl.sum(tl.exp(piece - higher))
        peak = higher
    return peak, total


@triton.jit
def combine_parts(
    board: tl.tensor,
    peak: tl.tensor,
    total: tl.tensor,
    row: tl.tensor,
    N: int,
    PARTS: tl.constexpr,
    LANES: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Post this part's maximum and sum, and gather the row's.

    Both go in one 64-bit word, so no fence is needed. It is never 0: a maximum of 0 comes with a sum of 1
    or more. Progress rests on no order of scheduling: the wait is bounded, and a program whose peers do
    not come scans the row itself.
    """
    word = peak.to(tl.uint32, bitcast=True).to(tl.int64) << 32 | total.to(tl.uint32, bitcast=True).to(
        tl.int64
    )
    tl.atomic_xchg(board + tl.program_id(0), word, sem="relaxed")
    # No word is read by two threads, which could see it at different times and disagree on the loop.
    peers = tl.arange(0, LANES)
    posts = board + tl.program_id(0) // PARTS * PARTS + peers
    words, absent, polls = tl.zeros((LANES,), tl.int64), tl.full((), 1, tl.int32), tl.full((), 0, tl.int32)
    while (absent > 0) & (polls < MOST_POLLS):
        words = tl.load(posts, peers < PARTS, 1, volatile=True)
        absent = tl.max((words == 0).to(tl.int32))
        polls += 1
    if absent > 0:
        row_peak, row_total = scan_row(row, N, SCAN_STEP * LANES)
    else:
        peaks = tl.where(peers < PARTS, (words >> 32).to(tl.int32).to(tl.float32, bitcast=True), LOWEST)
        totals = tl.where(peers < PARTS, words.to(tl.int32).to(tl.float32, bitcast=True), 0.0)
        row_peak = tl.max(peaks)
        row_total = tl.sum(totals * tl.exp(peaks - row_peak))
    return row_peak, row_total


@triton.jit
def softmax_parts(
    source: tl.tensor,
    target: tl.tensor,
    board: tl.tensor,
    N: int,
    PARTS: tl.constexpr,
    BLOCK: tl.constexpr,
    LINE: tl.constexpr,
    LANES: tl.constexpr,
) -> None:
    start, part = (tl.program_id(0) // PARTS).to(tl.int64) * N, tl.program_id(0) % PARTS
    if LINE > 1:
        # The row's first part takes what lies before its first whole line and after its last.
        first, last = (start + LINE - 1) // LINE * LINE, (start + N) // LINE * LINE
        # Dividing again tells the compiler that the mask is the same over a line, so loads stay wide.
        length = (last - first).to(tl.int32) // LINE * LINE
        lanes = tl.arange(0, 2 * LINE)
        ends = tl.where(lanes < LINE, start + lanes, last + lanes - LINE)
        at_end = (lanes + part * 2 * LINE < 2 * LINE) & (ends < tl.where(lanes < LINE, first, start + N))
        rim = tl.load(source + ends, at_end, -float("inf")).to(tl.float32)
    else:
        first, length = start, N
    columns = part * BLOCK + tl.arange(0, BLOCK)
    body = tl.load(source + first + columns, columns < length, -float("inf")).to(tl.float32)
    peak = tl.maximum(tl.max(body), LOWEST)
    if LINE > 1:
        peak = tl.maximum(peak, tl.max(rim))
    powers = tl.exp(body - peak)
    total = tl.sum(powers)
    if LINE > 1:
        total += tl.sum(tl.exp(rim - peak))
    if PARTS > 1:
        row_peak, row_total = combine_parts(board, peak, total, source + start, N, PARTS, LANES)
    else:
        row_peak, row_total = peak, total
    tl.store(target + first + columns, powers * (tl.exp(peak - row_peak) / row_total), columns < length)
    if LINE > 1:
        tl.store(target + ends, tl.exp(rim - row_peak) / row_total, at_end)


def softmax_with(
    x: torch.Tensor, rows: int, block: int, warps: int, line: int, **options: int
) -> torch.Tensor:
    """A program takes ``rows`` rows that each fit in a ``block``, or one block of one row.

    Narrow rows go together, as a program for each would be launched more slowly than memory can feed it.
    Rows of an odd width are read in aligned lines of ``line`` elements, with their ragged ends apart.
    ``options`` go to the compiler: a cap on registers lets an SM hold more of the programs that wait.
    """
    height, width = x.shape
    y, parts = torch.empty_like(x), triton.cdiv(width, block)
    if parts == 1 and (line == 1 or width < 2 * line):
        softmax_rows[(triton.cdiv(height, rows),)](x, y, height, width, rows, block, num_warps=warps)
    else:
        board = torch.zeros(height * parts, dtype=torch.int64, device=x.device) if parts > 1 else None
        lanes = max(32 * warps, triton.next_power_of_2(parts))
        softmax_parts[(height * parts,)](
            x, y, board, width, parts, block, line, lanes, num_warps=warps, **options
        )
    return y


def fused_softmax(x: torch.Tensor) -> torch.Tensor:
    """Softmax along the rows of a contiguous matrix of fp32, bf16 or fp16, computed in fp32."""
    width = x.shape[1]
    return softmax_with(x, **tuned("softmax", width, bits=8 * x.element_size(), aligned=width % 16 == 0))

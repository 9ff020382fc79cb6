"""A softmax in which the warps of one cluster share a row, and talk through distributed shared memory.

Each warp keeps a piece of the row in its registers, and sends its maximum and its sum to every CTA's mailbox.
Nothing has to be cleared beforehand, and the hardware starts the CTAs of a cluster together. It needs Hopper.
"""

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from .softmax_shared import LOG2_E, LOWEST, prefetch

MOST_CTAS, MOST_WARPS = 16, 128
# A mailbox is an mbarrier, followed by a word for each of the cluster's warps.
OPEN_MAILBOX = gl.constexpr("""{
    .shared .align 8 .b64 mailbox[129];
    .reg .pred first;
    .reg .b32 thread;
    mov.u32 thread, %tid.x;
    setp.eq.u32 first, thread, 0;
    @first mbarrier.init.shared::cta.b64 [mailbox], 1;
    fence.mbarrier_init.release.cluster;
    barrier.cluster.arrive.relaxed.aligned;
    mov.u32 $0, mailbox;
}""")
# Lane n writes to CTA n. No CTA can end before all have written to it, so no write comes too late.
SEND_AND_WAIT = gl.constexpr("""{
    .reg .pred first, sends, done;
    .reg .b32 thread, lane, ctas, remote, slot;
    mov.u32 thread, %tid.x;
    mov.u32 lane, %laneid;
    mov.u32 ctas, %cluster_nctarank;
    setp.eq.u32 first, thread, 0;
    setp.lt.u32 sends, lane, ctas;
    barrier.cluster.wait.aligned;
    @first mbarrier.arrive.expect_tx.shared::cta.b64 _, [$1], $5;
    @sends mapa.shared::cluster.u32 remote, $1, lane;
    add.u32 slot, remote, $2;
    @sends st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.f32 [slot], {$3, $4}, [remote];
waiting:
    mbarrier.try_wait.parity.acquire.cluster.shared::cta.b64 done, [$1], 0;
    @!done bra waiting;
    mov.u32 $0, $1;
}""")
# These widen two values to fp32. $3 is always 0.
WIDEN_BF16 = gl.constexpr("""{
    .reg .b32 shift, high;
    add.u32 shift, $3, 0x10000;
    add.u32 high, $3, 0xffff0000;
    mul.lo.u32 $0, $2, shift;
    and.b32 $1, $2, high;
}""")
WIDEN_FP16 = gl.constexpr("""{
    .reg .b32 pair;
    .reg .b16 low, high;
    xor.b32 pair, $2, $3;
    mov.b32 {low, high}, pair;
    cvt.f32.f16 $0, low;
    cvt.f32.f16 $1, high;
}""")
READ_WORD = gl.constexpr("ld.volatile.shared.v2.f32 {$0, $1}, [$2];")


@gluon.constexpr_function
def by_warp(vector: int, warps: int, ctas: int) -> gl.BlockedLayout:
    """Gives each warp of the cluster one row of a tensor."""
    cluster = [[2**bit, 0] for bit in range(ctas.bit_length() - 1)]
    return gl.BlockedLayout([1, vector], [1, 32], [warps, 1], [1, 0], cga_layout=cluster)


@gluon.jit
def exp(values: gl.tensor) -> gl.tensor:
    return gl.exp2(values * LOG2_E)


@gluon.jit
def widen(values: gl.tensor, zero: gl.tensor) -> gl.tensor:
    ASSEMBLY: gl.constexpr = WIDEN_BF16 if values.dtype == gl.bfloat16 else WIDEN_FP16
    return gl.inline_asm_elementwise(ASSEMBLY, "=r,=r,r,r,r", [values, zero[:, None]], gl.float32, True, 2)


@gluon.jit
def split_columns(values: gl.tensor, WIDTH: gl.constexpr) -> gl.tuple:
    if values.shape[1] > WIDTH:
        one, other = gl.split(values.reshape(values.shape[0], 2, values.shape[1] // 2).permute(0, 2, 1))
        chunks = split_columns(one, WIDTH) + split_columns(other, WIDTH)
    else:
        chunks = (values,)
    return chunks


@gluon.jit
def reduce_pieces(values: gl.tensor, WIDTH: gl.constexpr, MAX: gl.constexpr) -> gl.tensor:
    """Gives each piece's maximum or sum, chunk by chunk. Triton 3.9's own order takes many more registers."""
    chunks = split_columns(values, WIDTH)
    reduced = chunks[0]
    for index in gl.static_range(1, len(chunks)):
        reduced = gl.maximum(reduced, chunks[index]) if MAX else reduced + chunks[index]
    reduced = gl.max(reduced, 1) if MAX else gl.sum(reduced, 1)
    return gl.convert_layout(reduced, gl.SliceLayout(1, values.type.layout), assert_trivial=True)


@gluon.jit
def combine_pieces(
    mailbox: gl.tensor, maximum: gl.tensor, total: gl.tensor, LAYOUT: gl.constexpr
) -> gl.tuple:
    """Returns the whole row's maximum and sum to every warp."""
    PIECES: gl.constexpr = maximum.shape[0]
    own = 8 + 8 * gl.arange(0, PIECES, maximum.type.layout)
    sent = [mailbox, own, maximum, total, gl.full((PIECES,), 8 * PIECES, gl.int32, own.type.layout)]
    filled = gl.inline_asm_elementwise(SEND_AND_WAIT, "=r,r,r,f,f,r", sent, gl.int32, False, 1)
    filled = gl.convert_layout(filled, gl.SliceLayout(1, LAYOUT), assert_trivial=True)
    words = filled[:, None] + 8 + 8 * gl.arange(0, PIECES, gl.SliceLayout(0, LAYOUT))[None, :]
    maxima, totals = gl.inline_asm_elementwise(
        READ_WORD, "=f,=f,r", [words], (gl.float32, gl.float32), False, 1
    )
    row_max = gl.max(maxima, 1)
    return row_max, gl.sum(totals * exp(maxima - row_max[:, None]), 1)


@gluon.jit
def prefetch_part(
    source: gl.tensor, pieces: gl.tensor, N: gl.constexpr, SPAN: gl.constexpr, AHEAD: gl.constexpr
) -> None:
    if AHEAD:
        first = gl.program_id(0).to(gl.int64) * N + pieces * SPAN + AHEAD
        prefetch(source, first, gl.num_warps() * SPAN, gl.num_programs(0).to(gl.int64) * N)


@gluon.jit
def softmax_cluster(
    source: gl.tensor,
    target: gl.tensor,
    N: gl.constexpr,
    SPAN: gl.constexpr,
    BLOCK: gl.constexpr,
    LINE: gl.constexpr,
    AHEAD: gl.constexpr,
    AFTER: gl.constexpr,
    PACKED: gl.constexpr,
) -> None:
    """Each warp takes ``SPAN`` elements, in a block of ``BLOCK``."""
    PIECES: gl.constexpr = gl.num_warps() * gl.num_ctas()
    VECTOR: gl.constexpr = 128 // source.dtype.element_ty.primitive_bitwidth
    WIDE: gl.constexpr = by_warp(VECTOR, gl.num_warps(), gl.num_ctas())
    NARROW: gl.constexpr = by_warp(1, gl.num_warps(), gl.num_ctas())
    pieces = gl.arange(0, PIECES, gl.SliceLayout(1, WIDE))
    start = gl.program_id(0).to(gl.int64) * N
    prefetch_part(source, pieces, N, SPAN, 0 if AFTER else AHEAD)
    mailbox = gl.inline_asm_elementwise(OPEN_MAILBOX, "=r,r", [pieces], gl.int32, False, 1)
    if LINE > 1:
        # As in softmax_parts, the first warp also takes the unaligned elements at both ends of the row.
        first, last = (start + LINE - 1) // LINE * LINE, (start + N) // LINE * LINE
        length = (last - first).to(gl.int32) // LINE * LINE
        lanes = gl.arange(0, 2 * LINE, gl.SliceLayout(0, NARROW))[None, :]
        is_first = gl.arange(0, PIECES, gl.SliceLayout(1, NARROW))[:, None] == 0
        edge_offsets, is_first = gl.broadcast(gl.where(lanes < LINE, start, last - LINE) + lanes, is_first)
        edge_mask = is_first & (edge_offsets < gl.where(lanes < LINE, first, start + N))
        edge = gl.load(source + edge_offsets, edge_mask, -float("inf")).to(gl.float32)
    else:
        first, length = start, N
    within = gl.arange(0, BLOCK, gl.SliceLayout(0, WIDE))[None, :]
    columns = pieces[:, None] * SPAN + within
    mask = (within < SPAN) & (columns < length)
    loaded = gl.load(source + first + columns, mask, -float("inf"))
    prefetch_part(source, pieces, N, SPAN, AHEAD if AFTER else 0)
    maximum = gl.maximum(reduce_pieces(loaded.to(gl.float32), 32 * VECTOR, MAX=True), LOWEST)
    if LINE > 1:
        maximum = gl.maximum(
            maximum, gl.convert_layout(gl.max(edge, 1), pieces.type.layout, assert_trivial=True)
        )
    exps = exp((loaded if loaded.dtype == gl.float32 else widen(loaded, pieces * 0)) - maximum[:, None])
    total = reduce_pieces(exps, 32 * VECTOR, MAX=False)
    if LINE > 1:
        edge_max = gl.convert_layout(maximum, gl.SliceLayout(1, NARROW), assert_trivial=True)
        total += gl.convert_layout(
            gl.sum(exp(edge - edge_max[:, None]), 1), total.type.layout, assert_trivial=True
        )
    row_max, row_sum = combine_pieces(mailbox, maximum, total, NARROW)
    if LINE > 1:
        gl.store(target + edge_offsets, exp(edge - row_max[:, None]) / row_sum[:, None], edge_mask)
    row_max = gl.convert_layout(row_max, total.type.layout, assert_trivial=True)
    row_sum = gl.convert_layout(row_sum, total.type.layout, assert_trivial=True)
    if PACKED:
        # The compiler cannot tell that this is 0, so it cannot keep the widened values from before.
        again = widen(loaded, (row_max < LOWEST).to(gl.int32))
        result = gl.exp2(gl.fma(again - row_max[:, None], LOG2_E, -gl.log2(row_sum)[:, None]))
    else:
        result = exps * (exp(maximum - row_max) / row_sum)[:, None]
    gl.store(target + first + columns, result.to(loaded.dtype), mask)
    # Triton 3.9 would end with a barrier that waits for these stores. The mailboxes need none.
    gl.inline_asm_elementwise("mov.u32 $0, $1; exit;", "=r,r", [pieces], gl.int32, False, 1)


def has_room(parts: int, warps: int) -> bool:
    return parts <= MOST_CTAS and triton.next_power_of_2(parts) * warps <= MOST_WARPS


def launch(
    x: torch.Tensor,
    y: torch.Tensor,
    parts: int,
    warps: int,
    line: int,
    ahead: int,
    after: int,
    packed: int,
    **options: int,
) -> None:
    (height, width), ctas = x.shape, triton.next_power_of_2(parts)
    # A piece is a whole number of the 512 bytes that a warp loads at once.
    step = 512 // x.element_size()
    span = triton.cdiv(width, ctas * warps * step) * step
    arguments = x, y, width, span, triton.next_power_of_2(span), line, ahead, after, packed
    softmax_cluster[(height,)](*arguments, num_warps=warps, num_ctas=ctas, **options)

"""The skinny mxfp8 matmul on Hopper's FP8 tensor cores, with no upcast. It computes B @ A.T.

An FP8 wgmma is 32 values deep, which is one scale group. So each group gets a wgmma of its own, and a second
one in TF32 multiplies each of B's scales by each of A's. One fp32 instruction then scales and adds a result.
That work grows with the rows of A, and beats upcasting B only if they are few.

Two consumer warpgroups each take half of every stage along K, and add up their results at the end. If a tile
has more rows of A than one of them can hold, they take half of the rows instead.
"""

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from .pipeline import Descriptor, Shared, allocate_barriers, allocate_stages, reinterpret
from .sm90_fused import (
    SCALES_DEPTH,
    WARPGROUP_ROWS,
    allocate_swizzled,
    load_step,
    operand_descriptors,
    producer,
    store_product,
)
from .upcast import decode_scale

# A consumer's share of a stage, in scale groups. This is also the depth of a wgmma in TF32.
GROUPS = gl.constexpr(8)
# A consumer keeps five accumulators, and has the registers for this many rows of A.
MOST_ROWS = 64
A_SCALES = gl.constexpr(gl.BlockedLayout([1, 4], [16, 2], [4, 1], [1, 0]))
# This is how a wgmma in TF32 takes its left operand from registers.
B_SCALES = gl.constexpr(
    gl.DistributedLinearLayout(
        [[8, 0], [0, 4]], [[0, 1], [0, 2], [1, 0], [2, 0], [4, 0]], [[16, 0], [32, 0]], [], [64, 8]
    )
)
FMA = gl.constexpr("fma.rn.f32 $0, $1, $2, $3;")


@gluon.jit
def load_scales(words: Shared, half: gl.tensor, LAYOUT: gl.constexpr) -> gl.tensor:
    """A stage holds the scales of 16 groups. This decodes their first or their second half."""
    codes = reinterpret(words, gl.uint8, [words.shape[0], 16], gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
    own = codes.slice(0, GROUPS, 1).load(LAYOUT)
    if half == 1:
        own = codes.slice(GROUPS, GROUPS, 1).load(LAYOUT)
    return decode_scale(own)


@gluon.jit
def multiply_stage(
    operands: gl.tuple,
    table: Shared,
    half: gl.tensor,
    acc: gl.tensor,
    pairs: gl.tuple,
    never: gl.tensor,
    FIRST: gl.constexpr,
) -> gl.tuple:
    """Adds a stage's groups from ``FIRST`` on. One group is multiplied while the one before it is added.

    A group's product and scales go to one of two ``pairs`` of accumulators. ptxas cannot tell that ``never``
    is false, so it keeps those in their registers. Otherwise it takes new ones until it has to spill.
    """
    a, a_words, b, b_words = operands
    groups = gl.arange(0, GROUPS, gl.SliceLayout(0, B_SCALES))[None, :]
    running = ()  # type: gl.tuple
    for group in gl.static_range(GROUPS + 1):
        if group < GROUPS:
            product, scales = pairs[group % 2]
            a_group, b_group = a.slice(32 * (FIRST + group), 32, 1), b.slice(32 * (FIRST + group), 32, 1)
            started = hopper.warpgroup_mma(
                b_group, a_group.permute((1, 0)), product, use_acc=never, is_async=True
            )
            if group == 0:
                table.store(load_scales(a_words, half, A_SCALES))
                b_scales = load_scales(b_words, half, B_SCALES)
                fence_async_shared()
            own = gl.where(groups == group, b_scales, 0.0)
            own = gl.convert_layout(own, gl.DotOperandLayout(0, scales.type.layout, 1), assert_trivial=True)
            scaling = hopper.warpgroup_mma(own, table.permute((1, 0)), scales, use_acc=never, is_async=True)
            running += ((started, scaling),)
        if group > 0:
            product, scales = hopper.warpgroup_mma_wait(2 * (group < GROUPS), deps=running[group - 1])
            pairs = ((product, scales), pairs[1]) if group % 2 else (pairs[0], (product, scales))
            terms = [product, gl.convert_layout(scales, acc.type.layout, assert_trivial=True), acc]
            # LLVM would move a plain fma behind the later wgmmas, which overwrite its operands.
            acc = gl.inline_asm_elementwise(FMA, "=f,f,f,f", terms, gl.float32, False, 1)
    return acc, pairs


@gluon.jit
def consumer(
    buffers: gl.tuple, barriers: gl.tuple, output: gl.tuple, PLAN: gl.constexpr, INDEX: gl.constexpr
) -> gl.tuple:
    """With rows of its own, a consumer stores its product. Otherwise it leaves it for the first to add."""
    a, b, tables, sums = buffers
    full, empty = barriers
    c, M, row, column = output
    STEPS: gl.constexpr = PLAN[0]
    STAGES: gl.constexpr = full.shape[0]
    TILES: gl.constexpr = a[0].shape[0] // STAGES
    ROWS: gl.constexpr = a[0].shape[1]
    SHAPE: gl.constexpr = [b[0].shape[1], ROWS]
    acc = gl.zeros(SHAPE, gl.float32, gl.NVMMADistributedLayout([3, 0], [4, 1], [16, ROWS, 32]))
    scales = gl.zeros(SHAPE, gl.float32, gl.NVMMADistributedLayout([3, 0], [4, 1], [16, ROWS, GROUPS]))
    pairs = (acc, scales), (acc, scales)
    for step in range(STEPS):
        stage = step % STAGES
        slot, half = TILES * stage + INDEX % TILES, INDEX if TILES == 1 else gl.program_id(2) * STEPS + step
        operands = a[0].index(slot), a[1].index(slot), b[0].index(stage), b[1].index(stage)
        mbarrier.wait(full.index(stage), (step // STAGES) & 1)
        acc, pairs = multiply_stage(
            operands, tables[INDEX], half % 2, acc, pairs, M < 0, GROUPS * (INDEX // TILES)
        )
        mbarrier.arrive(empty.index(stage))
    if TILES > 1:
        store_product((c, M, row + INDEX * ROWS, column), acc, PLAN[1], 0)
    elif INDEX > 0:
        sums.store(acc)
    return (acc,)


@gluon.jit(do_not_specialize=["M"])
def matmul_fp8(
    a: Descriptor,
    a_scales: Descriptor,
    b: Descriptor,
    b_scales: Descriptor,
    c: gl.tensor,
    M: int,
    N: gl.constexpr,
    STEPS: gl.constexpr,
    STAGES: gl.constexpr,
    TILES: gl.constexpr,
) -> None:
    ROWS: gl.constexpr = a.block_type.shape[0]
    BLOCK_N: gl.constexpr = b.block_type.shape[0]
    row, column = gl.program_id(1) * TILES * ROWS, gl.program_id(0) * BLOCK_N
    a_buffers = allocate_stages(a, TILES * STAGES), allocate_stages(a_scales, TILES * STAGES)
    b_buffers = allocate_stages(b, STAGES), allocate_stages(b_scales, STAGES)
    full = allocate_barriers(STAGES, 2, False)
    barriers = full, allocate_barriers(STAGES, 2, False)
    # Only the launch overlaps the kernel before this one. Nothing is read until that kernel has finished.
    gdc_wait()
    gdc_launch_dependents()
    # The first loads need not wait until the warps have taken their roles.
    load_step((b, b_scales), b_buffers, full, column, 0, STEPS)
    load_step((a, a_scales), a_buffers, full, row, 0, STEPS)
    tables = (
        allocate_swizzled(gl.float32, 1, ROWS, GROUPS).index(0),
        allocate_swizzled(gl.float32, 1, ROWS, GROUPS).index(0),
    )
    # Consumers with rows of their own add nothing up, so another buffer stands in for the sums.
    sums = tables[0] if TILES > 1 else allocate_swizzled(gl.float32, 1, BLOCK_N, ROWS).index(0)
    buffers, output = (a_buffers, b_buffers, tables, sums), (c, M, row, column)
    PLAN: gl.constexpr = (STEPS, N)
    (acc,) = gl.warp_specialize(
        [
            (consumer, (buffers, barriers, output, PLAN, gl.constexpr(0))),
            (consumer, (buffers, barriers, output, PLAN, gl.constexpr(1))),
            (producer, ((b, b_scales), b_buffers, barriers, column, gl.constexpr(1), STEPS)),
            (producer, ((a, a_scales), a_buffers, barriers, row, gl.constexpr(1), STEPS)),
        ],
        [4, 1, 1],
        [232, 24, 24],
    )
    if TILES == 1:
        store_product(output, acc + sums.load(acc.type.layout), N, 0)


def launch(
    a: torch.Tensor,
    a_scales: torch.Tensor | None,
    b: torch.Tensor,
    b_scales: torch.Tensor,
    parts: torch.Tensor,
    tile: tuple[int, int, int],
    stages: int,
    splits: int,
    overlap: int,
) -> None:
    (rows, columns, depth), (M, K), N = tile, a.shape, len(b)
    tiles = 1 if rows <= MOST_ROWS else 2
    if (
        a_scales is None
        or rows > 2 * MOST_ROWS
        or (columns, depth * tiles) != (WARPGROUP_ROWS, SCALES_DEPTH.value)
    ):
        raise ValueError(
            "the FP8 kernel upcasts nothing, and its tiles have 64 columns, "
            "with up to 64 rows and a depth of 512, or with 128 rows and a depth of 256"
        )
    matmul_fp8[(triton.cdiv(N, columns), triton.cdiv(M, rows), splits)](
        *operand_descriptors(a, a_scales, rows // tiles, depth),
        *operand_descriptors(b, b_scales, columns, depth),
        *(parts, M, N, K // depth // splits, stages, tiles),
        num_warps=4,
        launch_pdl=bool(overlap),
    )

"""The fused mxfp8 matmul as a warp-specialised kernel for Hopper. Like the plain one, it computes B @ A.T.

Two producer warps load B and A through TMA. Each consumer warpgroup upcasts 64 rows of B in its registers.
Two consumers hide one another's waits. They either take different rows of B, or take turns along K and
add up their results at the end.
"""

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from .pipeline import Descriptor, Shared, allocate_barriers, allocate_stages, descriptor, start_load

# The rows of B that one wgmma takes.
WARPGROUP_ROWS = 64
CONSUMERS = 2
# Four neighbouring threads hold one scale group each, so K is permuted within this many values.
SPAN = gl.constexpr(128)
# TMA loads at least 16 bytes of a row. So a stage holds four words of scales, which cover this many values.
SCALES_DEPTH = gl.constexpr(512)


@gluon.jit
def load_step(
    operand: gl.tuple, buffers: gl.tuple, full: Shared, row: gl.tensor, step: gl.tensor, STEPS: gl.constexpr
) -> None:
    values, scales = operand
    tiles, words = buffers
    STAGES: gl.constexpr = full.shape[0]
    TILES: gl.constexpr = tiles.shape[0] // STAGES
    SCALED: gl.constexpr = tiles.dtype != gl.bfloat16
    stage, k = step % STAGES, (gl.program_id(2) * STEPS + step) * tiles.shape[2]
    barrier = full.index(stage)
    mbarrier.expect(barrier, TILES * (values.block_type.nbytes + SCALED * scales.block_type.nbytes))
    for tile in gl.static_range(TILES):
        top, slot = row + tile * tiles.shape[1], TILES * stage + tile
        start_load(values, [top, k], barrier, tiles.index(slot))
        if SCALED:
            start_load(scales, [top, k // SCALES_DEPTH * 4], barrier, words.index(slot))


@gluon.jit
def producer(
    operand: gl.tuple,
    buffers: gl.tuple,
    barriers: gl.tuple,
    row: gl.tensor,
    FIRST: gl.constexpr,
    STEPS: gl.constexpr,
) -> None:
    full, empty = barriers
    STAGES: gl.constexpr = full.shape[0]
    if buffers[0].dtype == gl.bfloat16:
        # The previous launch is still upcasting A. The loads of B need not wait for it.
        gdc_wait()
    for step in range(FIRST, STEPS):
        # The first wait on each empty barrier is for phase 1, and so returns at once.
        mbarrier.wait(empty.index(step % STAGES), (step // STAGES + 1) & 1)
        load_step(operand, buffers, full, row, step, STEPS)


@gluon.constexpr_function
def group_layout(rows: int, depth: int, width: int, for_mma: bool) -> gl.DistributedLinearLayout:
    """Lays out ``width`` values for each row and scale group of a tile, so that one thread holds them all.

    For the MMA, a warp takes 16 rows. Otherwise it takes 8, so that fewer rows keep all four warps busy.
    """
    within = [[0, 0, 2**bit] for bit in range(width.bit_length() - 1)]
    lanes = [[0, 1, 0], [0, 2, 0], [1, 0, 0], [2, 0, 0], [4, 0, 0]]
    rest = [[2**bit, 0, 0] for bit in range(3, rows.bit_length() - 1)]
    rest += [[0, 2**bit, 0] for bit in range(2, (depth // 32).bit_length() - 1)]
    warps = rest[1:3] if for_mma else rest[:2]
    registers = within + [each for each in rest if each not in warps]
    return gl.DistributedLinearLayout(registers, lanes, warps, [], [rows, depth // 32, width])


@gluon.jit
def scales_of(words: Shared, block: gl.tensor, GROUPS: gl.constexpr, LAYOUT: gl.constexpr) -> gl.tensor:
    """Picks the scales of one block of K from a stage's words, and decodes them as ``decode_scale`` does."""
    groups = gl.arange(0, GROUPS, gl.SliceLayout(0, gl.SliceLayout(2, LAYOUT)))[None, :]
    places = gl.arange(0, 4, gl.SliceLayout(0, gl.SliceLayout(1, LAYOUT)))[None, :]
    is_wanted = ((block * (GROUPS // 4) + groups // 4) % 4)[:, :, None] == places[:, None, :]
    word = gl.sum(gl.where(is_wanted, words.load(gl.SliceLayout(1, LAYOUT))[:, None, :], 0), 2)
    scales = (word >> 8 * (groups % 4)) & 255
    bits = (scales << 7) | gl.where((scales == 0) | (scales == 255), 1 << 6, 0)
    return bits.to(gl.int16).to(gl.bfloat16, bitcast=True)


@gluon.jit
def upcast_tile(buffers: gl.tuple, slot: gl.tensor, block: gl.tensor, FOR_MMA: gl.constexpr) -> gl.tensor:
    """Upcasts a tile, and permutes K so that the pairs which the MMA wants from a thread are its own."""
    tiles, words = buffers
    ROWS: gl.constexpr = tiles.shape[1]
    DEPTH: gl.constexpr = tiles.shape[2]
    GROUPS: gl.constexpr = DEPTH // 32
    LAYOUT: gl.constexpr = group_layout(ROWS, DEPTH, 32, FOR_MMA)
    FLAT: gl.constexpr = gl.zeros((ROWS, GROUPS, 32), gl.int8, LAYOUT).reshape(ROWS, DEPTH).type.layout
    scales = scales_of(words.index(slot), block, GROUPS, group_layout(ROWS, DEPTH, 4, FOR_MMA))
    scales = gl.convert_layout(scales, gl.SliceLayout(2, LAYOUT), assert_trivial=True)
    values = tiles.index(slot).load(FLAT).reshape(ROWS, GROUPS, 32)
    values = gl.convert_layout(values, LAYOUT, assert_trivial=True)
    # Convert through fp32, because the direct conversion runs at a quarter of the rate.
    scaled = values.to(gl.float16).to(gl.float32).to(gl.bfloat16) * scales[:, :, None]
    return scaled.reshape(ROWS, DEPTH // SPAN, 4, 16, 2).permute(0, 1, 3, 2, 4).reshape(ROWS, DEPTH)


@gluon.jit
def store_product(output: gl.tuple, acc: gl.tensor, N: gl.constexpr, TILE: gl.constexpr) -> None:
    c, M, row, left = output
    product, column = acc.to(c.dtype.element_ty), left + TILE * acc.shape[0]
    if product.dtype == gl.bfloat16:
        # A thread's values lie in different rows of C, and would be stored two bytes at a time.
        product = gl.convert_layout(product, gl.BlockedLayout([8, 1], [8, 4], [1, 4], [0, 1]))
    columns = gl.arange(0, acc.shape[0], gl.SliceLayout(1, product.type.layout))[:, None]
    rows = gl.arange(0, acc.shape[1], gl.SliceLayout(0, product.type.layout))[None, :]
    corner = c + (gl.program_id(2).to(gl.int64) * M + row) * N + column
    gl.store(corner + rows.to(gl.int64) * N + columns, product, (rows < M - row) & (columns < N - column))


@gluon.jit
def multiply(buffers: gl.tuple, barriers: gl.tuple, PLAN: gl.constexpr, INDEX: gl.constexpr) -> gl.tensor:
    """Runs one consumer's steps, and returns its accumulator."""
    a, b, upcast_a, _ = buffers
    full, empty = barriers
    STEPS: gl.constexpr = PLAN[0]
    TURNS: gl.constexpr = PLAN[1]
    STAGES: gl.constexpr = full.shape[0]
    TILES: gl.constexpr = b[0].shape[0] // STAGES
    BLOCK_M: gl.constexpr = a[0].shape[1]
    BLOCK_N: gl.constexpr = b[0].shape[1]
    ACC_LAYOUT: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, BLOCK_M, 16])
    acc = gl.zeros((BLOCK_N, BLOCK_M), gl.float32, ACC_LAYOUT)
    for step in range(INDEX // TILES, STEPS, TURNS):
        stage, block = step % STAGES, gl.program_id(2) * STEPS + step
        mbarrier.wait(full.index(stage), (step // STAGES) & 1)
        if a[0].dtype == gl.bfloat16:
            a_tile = a[0].index(stage)
        else:
            a_tile = upcast_a.index(INDEX)
            a_tile.store(upcast_tile(a, stage, block, False))
            fence_async_shared()
        b_tile = upcast_tile(b, TILES * stage + INDEX % TILES, block, True)
        b_tile = gl.convert_layout(b_tile, gl.DotOperandLayout(0, ACC_LAYOUT, 2), assert_trivial=True)
        in_flight = hopper.warpgroup_mma(b_tile, a_tile.permute((1, 0)), acc, is_async=True)
        acc = hopper.warpgroup_mma_wait(0, deps=(in_flight,))
        mbarrier.arrive(empty.index(stage))
    return acc


@gluon.jit
def consumer(
    buffers: gl.tuple, barriers: gl.tuple, output: gl.tuple, PLAN: gl.constexpr, INDEX: gl.constexpr
) -> gl.tuple:
    """With rows of its own, a consumer stores its product. Otherwise it leaves it for the first to add."""
    acc = multiply(buffers, barriers, PLAN, INDEX)
    if PLAN[1] == 1:
        store_product(output, acc, PLAN[2], INDEX)
    elif INDEX > 0:
        buffers[3].index(0).store(acc)
    return (acc,)


@gluon.jit
def allocate_swizzled(
    dtype: gl.constexpr, COUNT: gl.constexpr, ROWS: gl.constexpr, COLUMNS: gl.constexpr
) -> Shared:
    LAYOUT: gl.constexpr = gl.NVMMASharedLayout.get_default_for([ROWS, COLUMNS], dtype)
    return gl.allocate_shared_memory(dtype, [COUNT, ROWS, COLUMNS], LAYOUT)


@gluon.jit
def matmul_streaming(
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
    TURNS: gl.constexpr,
) -> None:
    gdc_launch_dependents()
    BLOCK_M: gl.constexpr = a.block_type.shape[0]
    BLOCK_N: gl.constexpr = b.block_type.shape[0]
    b_buffers = allocate_stages(b, TILES * STAGES), allocate_stages(b_scales, TILES * STAGES)
    # A buffer that this configuration does not use is stood in for by another.
    a_tiles = allocate_stages(a, STAGES)
    a_words, upcast_a, sums = a_tiles, a_tiles, a_tiles
    if a.dtype != gl.bfloat16:
        a_words = allocate_stages(a_scales, STAGES)
        upcast_a = allocate_swizzled(gl.bfloat16, TILES * TURNS, BLOCK_M, a.block_type.shape[1])
    if TURNS > 1:
        sums = allocate_swizzled(gl.float32, 1, BLOCK_N, BLOCK_M)
    barriers = allocate_barriers(STAGES, 2, False), allocate_barriers(STAGES, TILES, False)
    row, column = gl.program_id(1) * BLOCK_M, gl.program_id(0) * TILES * BLOCK_N
    buffers, output = ((a_tiles, a_words), b_buffers, upcast_a, sums), (c, M, row, column)
    PLAN: gl.constexpr = (STEPS, TURNS, N)
    (acc,) = gl.warp_specialize(
        [
            (consumer, (buffers, barriers, output, PLAN, gl.constexpr(0))),
            (consumer, (buffers, barriers, output, PLAN, gl.constexpr(1))),
            (producer, ((b, b_scales), buffers[1], barriers, column, gl.constexpr(0), STEPS)),
            (producer, ((a, a_scales), buffers[0], barriers, row, gl.constexpr(0), STEPS)),
        ],
        [4, 1, 1],
        [232, 24, 24],
    )
    if TURNS > 1:
        store_product(output, acc + sums.index(0).load(acc.type.layout), N, 0)


def operand_descriptors(
    values: torch.Tensor, scales: torch.Tensor, rows: int, depth: int
) -> tuple[object, ...]:
    return descriptor(values, [rows, depth]), descriptor(scales.view(torch.int32), [rows, 4])


def launch(
    a: torch.Tensor,
    a_scales: torch.Tensor | None,
    b: torch.Tensor,
    b_scales: torch.Tensor,
    parts: torch.Tensor,
    tile: tuple[int, int, int],
    stages: int,
    splits: int,
) -> None:
    """Works on tiles of rows by columns by depth. An upcast A has no scales."""
    (rows, columns, depth), (M, K), N = tile, a.shape, len(b)
    tiles = columns // WARPGROUP_ROWS
    turns = CONSUMERS // tiles
    # A consumer that shared a stage with another turn's could mistake one phase of its barrier for another.
    if tiles not in (1, CONSUMERS) or stages % turns:
        raise ValueError(f"two consumers cannot share {columns} columns and {stages} stages")
    matmul_streaming[(triton.cdiv(N, columns), triton.cdiv(M, rows), splits)](
        *operand_descriptors(a, b_scales if a_scales is None else a_scales, rows, depth),
        *operand_descriptors(b, b_scales, WARPGROUP_ROWS, depth),
        *(parts, M, N, K // depth // splits, stages, tiles, turns),
        num_warps=4,
        launch_pdl=a_scales is None,
    )

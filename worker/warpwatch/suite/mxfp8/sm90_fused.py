"""The fused mxfp8 matmul as a warp-specialised kernel for Hopper. Like the plain one, it computes B @ A.T.

Two producer warps load B and A through TMA. Each consumer warpgroup upcasts 64 rows of B in its registers.
Several consumers hide one another's waits: they take different rows of B, or take turns along K and add up
their results at the end.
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
# Four neighbouring threads hold one scale group each, so K is permuted within this many values.
SPAN = gl.constexpr(128)


@gluon.jit
def producer(
    source: Descriptor, buffers: Shared, scales: Descriptor, words: Shared, barriers: gl.tuple, row: gl.tensor, STEPS: gl.constexpr
) -> None:
    full, empty = barriers
    STAGES: gl.constexpr = full.shape[0]
    TILES: gl.constexpr = buffers.shape[0] // STAGES
    if source.dtype == gl.bfloat16:
        # The previous launch is still upcasting A. The loads of B need not wait for it.
        gdc_wait()
    for step in range(STEPS):
        stage, k = step % STAGES, (gl.program_id(2) * STEPS + step) * buffers.shape[2]
        mbarrier.wait(empty.index(stage), (step // STAGES + 1) & 1)
        mbarrier.expect(full.index(stage), TILES * (source.block_type.nbytes + scales.block_type.nbytes * (source.dtype != gl.bfloat16)))
        for tile in gl.static_range(TILES):
            top = row + tile * buffers.shape[1]
            start_load(source, [top, k], full.index(stage), buffers.index(TILES * stage + tile))
            if source.dtype != gl.bfloat16:
                start_load(scales, [top, k // 512 * 4], full.index(stage), words.index(TILES * stage + tile))


@gluon.constexpr_function
def group_layout(rows: int, depth: int, for_mma: bool, width: int = 32) -> gl.DistributedLinearLayout:
    """The layout of a tile as rows, groups and 32 values, in which each thread holds whole groups.

    For the MMA, a warp takes 16 rows. Otherwise it takes 8, so that fewer rows keep all four warps busy.
    """
    rest = [[2**bit, 0, 0] for bit in range(3, rows.bit_length() - 1)]
    rest += [[0, 2**bit, 0] for bit in range(2, (depth // 32).bit_length() - 1)]
    warps = rest[1:3] if for_mma else rest[:2]
    return gl.DistributedLinearLayout(
        [[0, 0, 2**bit] for bit in range(width.bit_length() - 1)] + [each for each in rest if each not in warps],
        [[0, 1, 0], [0, 2, 0], [1, 0, 0], [2, 0, 0], [4, 0, 0]],
        warps,
        [],
        [rows, depth // 32, width],
    )


@gluon.jit
def upcast_tile(tile: Shared, lines: Shared, block: gl.tensor, FOR_MMA: gl.constexpr) -> gl.tensor:
    """Upcasts a tile, and permutes K so that the pairs which the MMA wants from a thread are its own."""
    ROWS: gl.constexpr = tile.shape[0]
    DEPTH: gl.constexpr = tile.shape[1]
    LAYOUT: gl.constexpr = group_layout(ROWS, DEPTH, FOR_MMA)
    FOUR: gl.constexpr = group_layout(ROWS, DEPTH, FOR_MMA, 4)
    wanted = (block * (DEPTH // 128) + gl.arange(0, DEPTH // 32, gl.SliceLayout(0, gl.SliceLayout(2, FOUR))) // 4) % 4
    four = gl.arange(0, 4, gl.SliceLayout(0, gl.SliceLayout(1, FOUR)))
    words = gl.sum(gl.where(wanted[None, :][:, :, None] == four[None, :][:, None, :], lines.load(gl.SliceLayout(1, FOUR))[:, None, :], 0), 2)
    words = gl.convert_layout(words, gl.SliceLayout(2, LAYOUT), assert_trivial=True)
    flat: gl.constexpr = gl.zeros((ROWS, DEPTH // 32, 32), gl.int8, LAYOUT).reshape(ROWS, DEPTH).type.layout
    values = gl.convert_layout(tile.load(flat).reshape(ROWS, DEPTH // 32, 32), LAYOUT, assert_trivial=True)
    scales = (
        words >> 8 * (gl.arange(0, DEPTH // 32, gl.SliceLayout(0, words.type.layout)) % 4)[None, :]
    ) & 255
    # As in `decode_scale`, 0 means the subnormal 2^-127 and 255 means NaN.
    bits = (scales << 7) | gl.where((scales == 0) | (scales == 255), 1 << 6, 0)
    decoded = bits.to(gl.int16).to(gl.bfloat16, bitcast=True)
    # Convert through fp32, because the direct conversion runs at a quarter of the rate.
    scaled = values.to(gl.float16).to(gl.float32).to(gl.bfloat16) * decoded[:, :, None]
    return scaled.reshape(ROWS, DEPTH // SPAN, 4, 16, 2).permute(0, 1, 3, 2, 4).reshape(ROWS, DEPTH)


@gluon.jit
def store_product(
    c: gl.tensor, acc: gl.tensor, row: gl.tensor, column: gl.tensor, M: gl.tensor, N: gl.constexpr
) -> None:
    product = acc.to(c.dtype.element_ty)
    if product.dtype == gl.bfloat16:
        # A thread's values lie in different rows of C, and would be stored two bytes at a time.
        product = gl.convert_layout(product, gl.BlockedLayout([8, 1], [8, 4], [1, 4], [0, 1]))
    columns = gl.arange(0, acc.shape[0], gl.SliceLayout(1, product.type.layout))[:, None]
    rows = gl.arange(0, acc.shape[1], gl.SliceLayout(0, product.type.layout))[None, :]
    corner = c + (gl.program_id(2).to(gl.int64) * M + row) * N + column
    gl.store(corner + rows.to(gl.int64) * N + columns, product, (rows < M - row) & (columns < N - column))


@gluon.jit
def consumer(
    tensors: gl.tuple, buffers: gl.tuple, barriers: gl.tuple, SHAPE: gl.constexpr, INDEX: gl.constexpr
) -> None:
    a_scales, b_scales, c, M = tensors
    a_tiles, b_tiles, upcast_a, sums = buffers
    full, empty, summed = barriers
    K: gl.constexpr = SHAPE[0]
    STEPS: gl.constexpr = SHAPE[1]
    TURNS: gl.constexpr = SHAPE[2]
    N: gl.constexpr = SHAPE[3]
    STAGES: gl.constexpr = full.shape[0]
    TILES: gl.constexpr = b_tiles.shape[0] // STAGES
    TURN: gl.constexpr = INDEX // TILES
    BLOCK_M: gl.constexpr = a_tiles.shape[1]
    BLOCK_N: gl.constexpr = b_tiles.shape[1]
    A_LAYOUT: gl.constexpr = group_layout(BLOCK_M, a_tiles.shape[2], False)
    B_LAYOUT: gl.constexpr = group_layout(BLOCK_N, b_tiles.shape[2], True)
    ACC_LAYOUT: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, BLOCK_M, 16])
    UPCASTS_A: gl.constexpr = a_tiles.dtype != gl.bfloat16
    row, column = gl.program_id(1) * BLOCK_M, (gl.program_id(0) * TILES + INDEX % TILES) * BLOCK_N
    first = gl.program_id(2) * STEPS
    acc = gl.zeros((BLOCK_N, BLOCK_M), gl.float32, ACC_LAYOUT)
    for step in range(TURN, STEPS, TURNS):
        stage = step % STAGES
        mbarrier.wait(full.index(stage), (step // STAGES) & 1)
        if UPCASTS_A:
            a = upcast_a.index(INDEX)
            a.store(upcast_tile(a_tiles.index(stage), a_scales.index(stage), first + step, False))
            fence_async_shared()
        else:
            a = a_tiles.index(stage)
        b = upcast_tile(b_tiles.index(TILES * stage + INDEX % TILES), b_scales.index(TILES * stage + INDEX % TILES), first + step, True)
        b = gl.convert_layout(b, gl.DotOperandLayout(0, ACC_LAYOUT, 2), assert_trivial=True)
        in_flight = hopper.warpgroup_mma(b, a.permute((1, 0)), acc, is_async=True)
        acc = hopper.warpgroup_mma_wait(0, deps=(in_flight,))
        mbarrier.arrive(empty.index(stage))
    if TURN > 0:
        sums.index(INDEX - TILES).store(acc)
        mbarrier.arrive(summed.index(0))
    else:
        if TURNS > 1:
            mbarrier.wait(summed.index(0), 0)
        for turn in gl.static_range(TURNS - 1):
            acc += sums.index(turn * TILES + INDEX).load(ACC_LAYOUT)
        store_product(c, acc, row, column, M, N)


@gluon.jit
def matmul_streaming(
    a: Descriptor,
    a_scales: Descriptor,
    b: Descriptor,
    b_scales: Descriptor,
    c: gl.tensor,
    M: int,
    N: gl.constexpr,
    K: gl.constexpr,
    STEPS: gl.constexpr,
    STAGES: gl.constexpr,
    TILES: gl.constexpr,
    TURNS: gl.constexpr,
) -> None:
    gdc_launch_dependents()
    BLOCK_M: gl.constexpr = a.block_type.shape[0]
    BLOCK_N: gl.constexpr = b.block_type.shape[0]
    CONSUMERS: gl.constexpr = TILES * TURNS
    a_tiles, b_tiles = allocate_stages(a, STAGES), allocate_stages(b, TILES * STAGES)
    # A buffer that this configuration does not use is given another's place.
    if a.dtype == gl.bfloat16:
        upcast_a = a_tiles
    else:
        SWIZZLED: gl.constexpr = gl.NVMMASharedLayout.get_default_for(a.block_type.shape, gl.bfloat16)
        upcast_a = gl.allocate_shared_memory(gl.bfloat16, [CONSUMERS] + a.block_type.shape, SWIZZLED)  # noqa: RUF005
    if TURNS == 1:
        sums = a_tiles
    else:
        SUMS: gl.constexpr = gl.NVMMASharedLayout.get_default_for([BLOCK_N, BLOCK_M], gl.float32)
        sums = gl.allocate_shared_memory(gl.float32, [CONSUMERS - TILES, BLOCK_N, BLOCK_M], SUMS)
    a_words, b_words = allocate_stages(a_scales, STAGES), allocate_stages(b_scales, TILES * STAGES)
    ring = allocate_barriers(STAGES, 2, False), allocate_barriers(STAGES, TILES, False)
    barriers = ring[0], ring[1], allocate_barriers(1, max(CONSUMERS - TILES, 1), False)
    tensors, buffers = (a_words, b_words, c, M), (a_tiles, b_tiles, upcast_a, sums)
    SHAPE: gl.constexpr = (K, STEPS, TURNS, N)
    row, column = gl.program_id(1) * BLOCK_M, gl.program_id(0) * TILES * BLOCK_N
    if CONSUMERS == 2:
        gl.warp_specialize(
            [
                (consumer, (tensors, buffers, barriers, SHAPE, gl.constexpr(0))),
                (consumer, (tensors, buffers, barriers, SHAPE, gl.constexpr(1))),
                (producer, (b, b_tiles, b_scales, b_words, ring, column, STEPS)),
                (producer, (a, a_tiles, a_scales, a_words, ring, row, STEPS)),
            ],
            [4, 1, 1],
            [232, 24, 24],
        )
    else:
        gl.warp_specialize(
            [
                (consumer, (tensors, buffers, barriers, SHAPE, gl.constexpr(0))),
                (consumer, (tensors, buffers, barriers, SHAPE, gl.constexpr(1))),
                (consumer, (tensors, buffers, barriers, SHAPE, gl.constexpr(2))),
                (consumer, (tensors, buffers, barriers, SHAPE, gl.constexpr(3))),
                (producer, (b, b_tiles, b_scales, b_words, ring, column, STEPS)),
                (producer, (a, a_tiles, a_scales, a_words, ring, row, STEPS)),
            ],
            [4, 4, 4, 1, 1],
            [112, 112, 112, 24, 24],
        )


def launch(
    a: torch.Tensor,
    a_scales: torch.Tensor | None,
    b: torch.Tensor,
    b_scales: torch.Tensor,
    parts: torch.Tensor,
    tile: tuple[int, int, int],
    stages: int,
    splits: int,
    consumers: int,
) -> None:
    """Runs two or four ``consumers`` on tiles of rows by columns by depth. A has no scales if it is upcast."""
    (rows, columns, depth), (M, K), N = tile, a.shape, len(b)
    tiles = columns // WARPGROUP_ROWS
    if stages % (turns := consumers // tiles):
        raise ValueError("Each stage must always go to the same consumers, which could else miss a phase.")
    matmul_streaming[(triton.cdiv(N, columns), triton.cdiv(M, rows), splits)](
        *(descriptor(a, [rows, depth]), descriptor((b_scales if a_scales is None else a_scales).view(torch.int32), [rows, 4])),
        *(descriptor(b, [WARPGROUP_ROWS, depth]), descriptor(b_scales.view(torch.int32), [WARPGROUP_ROWS, 4])),
        *(parts, M, N, K, K // depth // splits, stages, tiles, turns),
        num_warps=4,
        launch_pdl=a_scales is None,
    )

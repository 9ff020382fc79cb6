"""The skinny mxfp8 matmul on Hopper's FP8 tensor cores, with no upcast. It computes B @ A.T.

An FP8 wgmma is 32 values deep, which is one scale group. So each group gets a wgmma of its own, whose result
is scaled and added in fp32. That work grows with the rows of A, and beats upcasting B only if they are few.
Two consumer warpgroups each take half of every stage along K, and add up their results at the end.
"""

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier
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

# A consumer's share of a stage, in scale groups.
GROUPS = gl.constexpr(SCALES_DEPTH.value // 32 // 2)


@gluon.constexpr_function
def table_layout(rows: int, is_a: bool, groups: int = 0) -> gl.SharedLinearLayout:
    """Orders the scales of a group so that those which one thread needs lie together.

    In an accumulator, a thread has rows 0 and 8 of B, and rows 0, 1, 8, 9 and so on of A. With ``groups``,
    this is the layout of a whole table.
    """
    order = [1, 8] if is_a else [8]
    order += [2**bit for bit in range(rows.bit_length() - 1) if 2**bit not in order]
    if not groups:
        return gl.SharedLinearLayout([[row] for row in order])
    bases = [[0, row] for row in order] + [[2**bit, 0] for bit in range(groups.bit_length() - 1)]
    return gl.SharedLinearLayout(bases)


@gluon.jit
def allocate_tables(ROWS: gl.constexpr, COLUMNS: gl.constexpr) -> gl.tuple:
    """Allocates one consumer's tables of decoded scales, for A and for B."""
    a_table = gl.allocate_shared_memory(gl.float32, [GROUPS, ROWS], table_layout(ROWS, True))
    return a_table, gl.allocate_shared_memory(gl.float32, [GROUPS, COLUMNS], table_layout(COLUMNS, False))


@gluon.jit
def decode_scales(table: Shared, stage_words: Shared, IS_A: gl.constexpr, INDEX: gl.constexpr) -> None:
    """Decodes a consumer's scales once for all of its threads, to the values that ``decode_scale`` gives."""
    ROWS: gl.constexpr = table.shape[1]
    LAYOUT: gl.constexpr = gl.BlockedLayout([1, 1], [32, 1], [2, 2] if ROWS == 64 else [1, 4], [0, 1])
    words = stage_words.slice(INDEX * GROUPS // 4, GROUPS // 4, 1).load(LAYOUT)
    shifted = gl.join(gl.join(words << 23, words << 7), gl.join(words << 15, words >> 1))
    exponents = shifted.permute(1, 2, 3, 0).reshape(GROUPS, ROWS) & 0x7F800000
    scales = gl.maximum(exponents, 1 << 22).to(gl.float32, bitcast=True)
    # 255 has become infinity, and this makes it NaN.
    scales = gl.fma(scales, gl.zeros_like(scales), scales)
    reinterpret(table, gl.float32, table.shape, table_layout(ROWS, IS_A, GROUPS)).store(scales)


@gluon.jit
def consumer(buffers: gl.tuple, barriers: gl.tuple, PLAN: gl.constexpr, INDEX: gl.constexpr) -> gl.tuple:
    """Returns its accumulator. The second consumer also leaves it in shared memory for the first."""
    a, b, tables, sums = buffers
    a_table, b_table = tables[INDEX]
    full, empty = barriers
    STEPS: gl.constexpr = PLAN[0]
    AHEAD: gl.constexpr = PLAN[1] - 1
    STAGES: gl.constexpr = full.shape[0]
    ROWS: gl.constexpr = a[0].shape[1]
    COLUMNS: gl.constexpr = b[0].shape[1]
    ACC_LAYOUT: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, ROWS, 32])
    zeros = gl.zeros((COLUMNS, ROWS), gl.float32, ACC_LAYOUT)
    acc = zeros
    for step in range(STEPS):
        stage = step % STAGES
        mbarrier.wait(full.index(stage), (step // STAGES) & 1)
        products = ()  # type: gl.tuple
        for group in gl.static_range(-AHEAD, GROUPS):
            if group + AHEAD < GROUPS:
                a_group = a[0].index(stage).slice(32 * (INDEX * GROUPS + group + AHEAD), 32, 1)
                b_group = b[0].index(stage).slice(32 * (INDEX * GROUPS + group + AHEAD), 32, 1)
                products += (
                    hopper.warpgroup_mma(
                        b_group, a_group.permute((1, 0)), zeros, use_acc=False, is_async=True
                    ),
                )
            if group == 0:
                decode_scales(a_table, a[1].index(stage), True, INDEX)
                decode_scales(b_table, b[1].index(stage), False, INDEX)
            if group >= 0:
                a_scales = a_table.index(group).load(gl.SliceLayout(0, ACC_LAYOUT))
                b_scales = b_table.index(group).load(gl.SliceLayout(1, ACC_LAYOUT))
                product = hopper.warpgroup_mma_wait(len(products) - 1 - group, deps=(products[group],))
                acc = gl.fma(product, b_scales[:, None] * a_scales[None, :], acc)
        mbarrier.arrive(empty.index(stage))
    if INDEX > 0:
        sums.store(acc)
    return (acc,)


@gluon.jit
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
    IN_FLIGHT: gl.constexpr,
) -> None:
    BLOCK_M: gl.constexpr = a.block_type.shape[0]
    BLOCK_N: gl.constexpr = b.block_type.shape[0]
    row, column = gl.program_id(1) * BLOCK_M, gl.program_id(0) * BLOCK_N
    a_buffers = allocate_stages(a, STAGES), allocate_stages(a_scales, STAGES)
    b_buffers = allocate_stages(b, STAGES), allocate_stages(b_scales, STAGES)
    full = allocate_barriers(STAGES, 2, False)
    barriers = full, allocate_barriers(STAGES, 2, False)
    # Only the launch overlaps the kernel before this one. Nothing is read until that kernel has finished.
    gdc_wait()
    gdc_launch_dependents()
    # The first loads need not wait until the warps have taken their roles.
    load_step((b, b_scales), b_buffers, full, column, 0, STEPS)
    load_step((a, a_scales), a_buffers, full, row, 0, STEPS)
    tables = allocate_tables(BLOCK_M, BLOCK_N), allocate_tables(BLOCK_M, BLOCK_N)
    sums = allocate_swizzled(gl.float32, 1, BLOCK_N, BLOCK_M).index(0)
    buffers = a_buffers, b_buffers, tables, sums
    PLAN: gl.constexpr = (STEPS, IN_FLIGHT)
    (acc,) = gl.warp_specialize(
        [
            (consumer, (buffers, barriers, PLAN, gl.constexpr(0))),
            (consumer, (buffers, barriers, PLAN, gl.constexpr(1))),
            (producer, ((b, b_scales), b_buffers, barriers, column, gl.constexpr(1), STEPS)),
            (producer, ((a, a_scales), a_buffers, barriers, row, gl.constexpr(1), STEPS)),
        ],
        [4, 1, 1],
        [232, 24, 24],
    )
    store_product((c, M, row, column), acc + sums.load(acc.type.layout), N, 0)


def launch(
    a: torch.Tensor,
    a_scales: torch.Tensor | None,
    b: torch.Tensor,
    b_scales: torch.Tensor,
    parts: torch.Tensor,
    tile: tuple[int, int, int],
    stages: int,
    splits: int,
    in_flight: int,
    overlap: int,
) -> None:
    """Each consumer keeps ``in_flight`` wgmmas running, and each of those needs an accumulator."""
    (rows, columns, depth), (M, K), N = tile, a.shape, len(b)
    if a_scales is None or (columns, depth) != (WARPGROUP_ROWS, SCALES_DEPTH.value):
        raise ValueError("the FP8 kernel takes tiles of 64 columns and a depth of 512, and upcasts nothing")
    matmul_fp8[(triton.cdiv(N, columns), triton.cdiv(M, rows), splits)](
        *operand_descriptors(a, a_scales, rows, depth),
        *operand_descriptors(b, b_scales, columns, depth),
        *(parts, M, N, K // depth // splits, stages, in_flight),
        num_warps=4,
        launch_pdl=bool(overlap),
    )

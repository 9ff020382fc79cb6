"""What the mxfp8 kernels of all architectures share: the tiling, the tile swizzle and the pipeline."""

from dataclasses import dataclass
from typing import TypeAlias

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier, tma
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

Shared: TypeAlias = gl.shared_memory_descriptor
Descriptor: TypeAlias = tma.tensor_descriptor

# Triton 3.9 renamed these functions.
start_load = getattr(tma, "async_load", tma.async_copy_global_to_shared)
start_store = getattr(tma, "async_store", tma.async_copy_shared_to_global)
reinterpret = getattr(Shared, "reinterpret", None) or Shared._reinterpret

ROWS_PER_CTA = 128
# An H100's number of SMs, which is assumed when kernels are compiled without a GPU.
DEFAULT_SM_COUNT = 132
_DTYPES = {
    torch.bfloat16: gl.bfloat16,
    torch.float8_e4m3fn: gl.float8e4nv,
    torch.uint8: gl.uint8,
    torch.int32: gl.int32,
}


def descriptor(
    tensor: torch.Tensor, box: list[int], cluster_layout: list[list[int]] | None = None
) -> TensorDescriptor:
    layout = gl.NVMMASharedLayout.get_default_for(box, _DTYPES[tensor.dtype], cga_layout=cluster_layout)
    return TensorDescriptor.from_tensor(tensor, box, layout)


@dataclass(frozen=True)
class Tiling:
    """A kernel's configuration. Each CTA computes 128 rows of a tile that is ``columns`` wide.

    ``stages`` is the pipeline's depth, and ``group_m`` is the height of the tile swizzle, in tiles. The
    epilogue stores ``subtile_n`` columns at a time. With ``overlap``, Hopper starts its MMAs while B is still
    being upcast.
    """

    ctas: int
    columns: int
    stages: int
    group_m: int
    subtile_n: int
    overlap: int = 0

    @property
    def rows(self) -> int:
        return ROWS_PER_CTA * self.ctas

    def tiles(self, c: torch.Tensor) -> int:
        return int(triton.cdiv(c.shape[0], self.rows) * triton.cdiv(c.shape[1], self.columns))

    def programs(self, c: torch.Tensor) -> int:
        """The grid's size. The kernels are persistent, so each SM runs one CTA that loops over tiles."""
        sms: int = (
            torch.cuda.get_device_properties(c.device).multi_processor_count
            if c.is_cuda
            else DEFAULT_SM_COUNT
        )
        return min(self.tiles(c), sms // self.ctas)

    def descriptor(self, tensor: torch.Tensor, box: list[int], split: int | None) -> TensorDescriptor:
        """Builds a TMA descriptor.

        In a cluster of two, each CTA holds half of a box, split along the axis ``split``. If ``split`` is
        None, each holds the whole box.
        """
        pair = [[int(axis == split) for axis in range(len(box))]] if self.ctas == 2 else None
        return descriptor(tensor, box, pair)


@gluon.jit
def tile_coordinates(
    tile: gl.tensor,
    M: gl.tensor,
    N: gl.tensor,
    BLOCK_M: gl.constexpr,
    BLOCK_N: gl.constexpr,
    group_m: gl.tensor,
) -> gl.tuple:
    """Gives a tile's first row and column under the tile swizzle.

    Tiles run down a group of ``group_m`` tile rows before they move across, so that the tiles in flight share
    operands in L2. Every second group runs backwards, so it starts on the columns that are still in L2.
    """
    tiles_n = gl.cdiv(N, BLOCK_N)
    group, index = tile // (group_m * tiles_n), tile % (group_m * tiles_n)
    rows = gl.minimum(group_m, gl.cdiv(M, BLOCK_M) - group * group_m)
    column = gl.where(group % 2 == 0, index // rows, tiles_n - 1 - index // rows)
    return (group * group_m + index % rows) * BLOCK_M, column * BLOCK_N


@gluon.jit
def advance(stage: gl.tensor, phase: gl.tensor, STAGES: gl.constexpr) -> gl.tuple:
    """Moves to the pipeline's next stage, and flips the mbarrier phase when the stage wraps to 0."""
    wraps = stage == STAGES - 1
    return gl.where(wraps, 0, stage + 1), gl.where(wraps, phase ^ 1, phase)


@gluon.jit
def allocate_stages(of: Descriptor, STAGES: gl.constexpr) -> Shared:
    return gl.allocate_shared_memory(of.dtype, [STAGES] + of.block_type.shape, of.layout)  # noqa: RUF005


@gluon.jit
def allocate_barriers(STAGES: gl.constexpr, ARRIVALS: gl.constexpr, PAIRED: gl.constexpr) -> Shared:
    """Allocates an mbarrier for each stage.

    In a cluster of two, a paired barrier is in the first CTA's shared memory. Both CTAs arrive on it, and
    only the first waits on it.
    """
    if gl.num_ctas() == 1:
        barriers = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    else:
        barriers = gl.allocate_shared_memory(
            gl.int64, [STAGES, 1 if PAIRED else 2], mbarrier.MBarrierLayout([[0 if PAIRED else 1]])
        )
    for stage in gl.static_range(STAGES):
        mbarrier.init(barriers.index(stage), count=ARRIVALS)
    return barriers


@gluon.jit
def store_subtile(
    c: Descriptor, staging: Shared, subtile: gl.tensor, row: gl.tensor, column: gl.tensor
) -> None:
    tma.store_wait(0)
    staging.store(subtile)
    fence_async_shared()
    start_store(c, [row, column], staging)

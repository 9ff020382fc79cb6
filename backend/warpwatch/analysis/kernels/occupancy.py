"""How many blocks of a kernel one SM can hold, which resource is the limit, and the next step up."""

from dataclasses import dataclass, replace

from warpwatch.schema.answers.findings import OccupancyDetail, OccupancyStep
from warpwatch.schema.kernel import Kernel, Limit, Occupancy

KIB = 1024
# An SM has four partitions. Each has a quarter of the 65,536 registers, and a warp lives in one of them.
PARTITIONS = 4
REGISTERS_A_PARTITION = 16_384
REGISTER_UNIT = 256


@dataclass(frozen=True)
class SmLimits:
    warps: int
    blocks: int
    shared_bytes: int
    # A block's shared memory is rounded up to this unit, after the driver has added its own.
    shared_unit: int = 128
    reserved_bytes: int = KIB

    @property
    def shared_bytes_a_block(self) -> int:
        return self.shared_bytes - self.reserved_bytes


# The technical specifications by compute capability in NVIDIA's CUDA programming guide.
LIMITS = {
    "sm_75": SmLimits(warps=32, blocks=16, shared_bytes=64 * KIB, shared_unit=256, reserved_bytes=0),
    "sm_80": SmLimits(warps=64, blocks=32, shared_bytes=164 * KIB),
    "sm_86": SmLimits(warps=48, blocks=16, shared_bytes=100 * KIB),
    "sm_87": SmLimits(warps=48, blocks=16, shared_bytes=164 * KIB),
    "sm_89": SmLimits(warps=48, blocks=24, shared_bytes=100 * KIB),
    "sm_90": SmLimits(warps=64, blocks=32, shared_bytes=228 * KIB),
    "sm_100": SmLimits(warps=64, blocks=32, shared_bytes=228 * KIB),
    "sm_103": SmLimits(warps=64, blocks=32, shared_bytes=228 * KIB),
    "sm_110": SmLimits(warps=48, blocks=24, shared_bytes=228 * KIB),
    "sm_120": SmLimits(warps=48, blocks=24, shared_bytes=100 * KIB),
    "sm_121": SmLimits(warps=48, blocks=24, shared_bytes=100 * KIB),
}


def occupancy(arch: str | None, kernel: Kernel) -> Occupancy | None:
    """Returns None if the architecture or one of the kernel's resources is unknown."""
    detail = occupancy_detail(arch, kernel)
    return detail and Occupancy(
        blocks_per_sm=detail.blocks_per_sm, percent=detail.percent, limit=detail.limit
    )


def occupancy_detail(arch: str | None, kernel: Kernel) -> OccupancyDetail | None:
    sm = LIMITS.get((arch or "").rstrip("af"))
    if sm is None or not kernel.warps or not kernel.registers or kernel.shared_bytes is None:
        return None
    block = _Block(sm, kernel.warps, kernel.registers, kernel.shared_bytes)
    return OccupancyDetail(
        blocks_per_sm=block.resident,
        percent=block.percent,
        limit=min(block.allowed, key=block.allowed.__getitem__),
        blocks_by_limit=block.allowed,
        next_step=_one_more_block(block) or _another_size(block),
    )


def step_in_words(kernel: Kernel, step: OccupancyStep) -> str:
    needs = []
    if step.registers is not None and kernel.registers:
        needs.append(f"{step.registers} registers ({kernel.registers - step.registers} fewer)")
    if step.shared_bytes is not None and kernel.shared_bytes:
        less = kernel.shared_bytes - step.shared_bytes
        needs.append(f"{step.shared_bytes:,} B of shared memory ({less:,} fewer)")
    if step.warps is not None:
        needs.append(f"{step.warps} warps a block")
    return f"{step.percent:.3g}% with {' and '.join(needs)}"


@dataclass(frozen=True)
class _Block:
    sm: SmLimits
    warps: int
    registers: int
    shared_bytes: int

    @property
    def allowed(self) -> dict[Limit, int]:
        warps_by_registers = (
            REGISTERS_A_PARTITION // _round_up(self.registers * 32, REGISTER_UNIT) * PARTITIONS
        )
        # On a tie the earlier one is named: a full SM is limited by its threads, whatever else just fits.
        return {
            "threads": self.sm.warps // self.warps,
            "blocks": self.sm.blocks,
            "registers": warps_by_registers // self.warps,
            "shared_memory": self.sm.shared_bytes
            // _round_up(self.shared_bytes + self.sm.reserved_bytes or 1, self.sm.shared_unit),
        }

    @property
    def resident(self) -> int:
        return min(self.allowed.values())

    @property
    def percent(self) -> float:
        return round(100 * self.resident * self.warps / self.sm.warps, 2)


def _one_more_block(block: _Block) -> OccupancyStep | None:
    """Finds the most registers and shared memory with which at least one more block fits."""
    wanted = block.resident + 1
    if min(block.allowed["threads"], block.allowed["blocks"]) < wanted:
        return None
    warps_a_partition = -(-wanted * block.warps // PARTITIONS)
    registers = REGISTERS_A_PARTITION // warps_a_partition // REGISTER_UNIT * REGISTER_UNIT // 32
    sm = block.sm
    shared = sm.shared_bytes // wanted // sm.shared_unit * sm.shared_unit - sm.reserved_bytes
    leaner = replace(
        block, registers=min(registers, block.registers), shared_bytes=min(shared, block.shared_bytes)
    )
    return OccupancyStep(
        blocks_per_sm=leaner.resident,
        percent=leaner.percent,
        registers=registers if registers < block.registers else None,
        shared_bytes=shared if shared < block.shared_bytes else None,
    )


def _another_size(block: _Block) -> OccupancyStep | None:
    sizes = sorted((1, 2, 4, 8, 16, 32), key=lambda warps: abs(warps - block.warps))
    for other in (replace(block, warps=warps) for warps in sizes):
        if other.percent > block.percent:
            return OccupancyStep(blocks_per_sm=other.resident, percent=other.percent, warps=other.warps)
    return None


def _round_up(amount: int, unit: int) -> int:
    return -(-amount // unit) * unit

"""Faults in what a kernel asks of an SM: shared memory's banks, local memory, warps and blocks."""

import re
from collections.abc import Iterator

from warpwatch.analysis.findings.cost import ATTAINABLE, BOTTLENECK, Fault, saving, share_beyond_launch
from warpwatch.analysis.findings.phrases import how_busy
from warpwatch.analysis.findings.profile import SECTOR_BYTES, Profile
from warpwatch.analysis.kernels.occupancy import occupancy_detail, step_in_words
from warpwatch.schema.profiles import LOCAL_SECTORS_PERCENT
from warpwatch.units.formatting import duration, size

# Half of an SM's warps hide the memory's latency for nearly any kernel.
ENOUGH_OCCUPANCY, LOW_OCCUPANCY = 0.5, 0.35
SATURATED = 0.8
# Below this many FLOPs a byte, every GPU is memory bound.
MEMORY_BOUND_INTENSITY = 10

_MATMUL = re.compile(r"gemm|nvjet|cutlass|xmma|wmma|flash|fmha|sdpa", re.IGNORECASE)
_MMA = re.compile(r"\b(wgmma|mma|tcgen05\.mma)\.")
_COMMUNICATION = re.compile(r"nccl|nvshmem", re.IGNORECASE)
_LOCAL_PATTERNS = [
    f"smsp__sass_average_data_bytes_per_sector_mem_local_op_{each}.ratio" for each in ("ld", "st")
]
SPREAD_OVER_BANKS = (
    "Pad each row of the shared tile by one element (32 x 33), or swizzle the column with the row, so "
    "that a column spreads over the 32 banks. In a tree reduction, let the active threads be neighbours."
)
HOLD_LESS = (
    "Hold less in each thread: a smaller block, more warps, or a loop over pieces of the row. In CUDA, "
    "also look for an array with a run-time index, and for launch bounds that cap the registers."
)


def resource_faults(profile: Profile) -> Iterator[Fault]:
    yield from _bank_conflicts(profile)
    yield from _local_memory(profile)
    # A collective waits for the network, and uses few SMs on purpose so that other kernels can overlap it.
    if not _COMMUNICATION.search(profile.kernel.name):
        yield from _small_grid(profile)
        # If most SMs have no block at all, the occupancy of the others does not matter.
        if not (
            profile.blocks
            and profile.sm_range
            and profile.blocks < min(profile.sm_range[0], profile.sm_range[1] / 2)
        ):
            yield from _low_occupancy(profile)


def _conflicts(profile: Profile) -> float | None:
    """Counts bank conflicts. Excess wavefronts are preferred, since the counter also counts other waits."""
    waves, ideal = (profile.count(f"memory_l1_wavefronts_shared{end}") for end in ("", "_ideal"))
    if waves is not None and ideal is not None:
        return max(waves - ideal, 0)
    counter = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared"
    whole = profile.count("derived__memory_l1_wavefronts_shared_excessive", f"{counter}.sum")
    parts = [profile.count(f"{counter}_op_{operation}.sum") for operation in ("ld", "st")]
    return sum(filter(None, parts)) if whole is None else whole


def _bank_conflicts(profile: Profile) -> Iterator[Fault]:
    conflicts, cycles = _conflicts(profile), profile.sm_cycles
    if not conflicts or not cycles or not profile.time_ns:
        return
    # Each conflict holds one SM's shared memory for a cycle. SMs without a block have no part in that.
    if profile.blocks and profile.sm_range:
        cycles *= min(profile.blocks / profile.sm_range[1], 1)
    held = min(conflicts / cycles, 1)
    busy = profile.busy | {"L1": max(profile.l1 or 0, held)}
    assumed = "" if profile.sm_count or not profile.sm_range else f", taking {profile.sm_range[1]} SMs"
    yield Fault(
        "bank_conflicts",
        saving(busy, {"L1": held}) * share_beyond_launch(profile.time_ns, profile.launches),
        f"{conflicts:,.0f} bank conflicts hold shared memory for {held:.0%} of the SMs' cycles{assumed}."
        + how_busy(profile.busy, "L1", "DRAM", "SM"),
        SPREAD_OVER_BANKS,
    )


def _local_sectors(profile: Profile) -> tuple[float, str] | None:
    """Returns the sectors of local memory traffic, and a phrase for the evidence if part was assumed."""
    both = [profile.sectors(operation, "local") for operation in ("ld", "st")]
    if None not in both:
        return sum(filter(None, both)), ""
    if (total := profile.count("memory_l2_theoretical_sectors_local")) is not None:
        return total, ""
    if any(both):
        return 2 * sum(filter(None, both)), ", taking as much stored as loaded,"
    # A warp's 32-bit access is four sectors.
    requests = [profile.requests(operation, "local") for operation in ("ld", "st")]
    spilled = profile.count("derived__local_spilling_requests")
    if spilled is not None or any(each is not None for each in requests):
        return 4 * max(spilled or 0, sum(filter(None, requests))), ""
    return (0, "") if 0 in both else None


def _local_by_rule(profile: Profile, highest_cost: float) -> tuple[float | None, str] | None:
    """Returns the cost and the evidence, if one of Nsight Compute's rules reported local memory."""
    if share := profile.share(LOCAL_SECTORS_PERCENT):
        return min(
            share, highest_cost
        ), f"Local memory takes {share:.0%} of the sectors that L1 is asked for."
    if profile.count(*_LOCAL_PATTERNS):
        return None, "Nsight Compute saw scattered accesses to local memory, but gives no count."
    return None


def _local_memory(profile: Profile) -> Iterator[Fault]:
    kernel, result = profile.kernel, profile.result
    held = [f"{kernel.registers} registers"] if kernel.registers else []
    held += [f"{kernel.spill_bytes:,} B of local memory"] if kernel.spill_bytes else []
    a_thread = f" A thread has {' and '.join(held)}." if held else ""
    working = (profile.sm or 0) if profile.tensor is None else profile.tensor
    local = _local_sectors(profile)
    # The details page counts only spills. An array in local memory shows only in the text of its rules.
    if not (local and local[0]) and (reported := _local_by_rule(profile, 1 - working)):
        yield Fault("local_memory", reported[0], reported[1] + a_thread, HOLD_LESS)
        return
    if local is not None:
        moved = local[0] * SECTOR_BYTES
        other = max((profile.global_sectors or 0) * SECTOR_BYTES, (profile.dram_bytes or 0) - moved)
        evidence = f"Local memory moves {size(moved)}{local[1]}"
    elif kernel.spill_bytes:
        threads = 32 * (kernel.warps or 0) * (profile.blocks or 0) * profile.launches
        moved, other = 2 * kernel.spill_bytes * threads, result.bytes or 0
        if not profile.time_ns and (result.flops or 0) > MEMORY_BOUND_INTENSITY * other:
            other = 0
        evidence = f"Stored once and loaded once, the spills move {size(moved)}" if moved else "It spills"
    else:
        return
    if local and not moved:
        return
    # The cost is capped by the spills' share of the traffic, by the time that DRAM needs for them, and by the
    # time in which the tensor cores are idle.
    limits = [moved / (moved + other) if moved and other else None, profile.at_dram_rate(moved or None)]
    known = [limit for limit in limits if limit is not None]
    yield Fault(
        "local_memory",
        min(*known, 1 - working) if known else None,
        f"{evidence}{f' beside {size(other)} of other traffic' if moved and other else ''}.{a_thread}",
        HOLD_LESS,
    )


def _headroom(profile: Profile, time_ns: float, busy: dict[str, float]) -> float:
    """Returns the share of the time that is neither launch overhead nor needed by the busiest unit."""
    return share_beyond_launch(time_ns, profile.launches) - max(busy.values(), default=0) / ATTAINABLE


def _small_grid(profile: Profile) -> Iterator[Fault]:
    blocks, time_ns = profile.blocks, profile.time_ns
    if not blocks or not time_ns or not profile.sm_range or blocks >= profile.sm_range[0]:
        return
    fewest, sms = profile.sm_range
    # L1's utilisation covers only the active SMs, so it says nothing about the whole GPU.
    busy = {unit: share for unit, share in (profile.modelled | profile.busy).items() if unit != "L1"}
    cost = min(
        share_beyond_launch(time_ns, profile.launches) * (1 - blocks / sms), _headroom(profile, time_ns, busy)
    )
    sm_words = f"{sms} SMs, so" if fewest == sms else f"{fewest} to {sms} SMs, so up to"
    yield Fault(
        "small_grid",
        # Half of the SMs can saturate DRAM, so with that many a cost is given only if a counter supports it.
        cost if busy or 2 * blocks < fewest else None,
        f"The grid has {blocks:,} block{'s' * (blocks > 1)} for {sm_words} {1 - blocks / sms:.0%} of them "
        f"idle for {duration(time_ns)}." + how_busy(profile.busy, "DRAM", "SM"),
        f"Launch at least {sms} blocks: use smaller tiles, split the reduced axis among blocks (split-K), or "
        "batch several calls into one.",
    )


def _pipelines_itself(profile: Profile) -> bool:
    """Tensor-core kernels hide latency with copies in flight, and trade warps for large tiles."""
    if profile.tensor is not None and profile.sm:
        return profile.tensor >= profile.sm / 2
    return bool(_MATMUL.search(profile.kernel.name) or _MMA.search(profile.kernel.code.get("ptx", "")))


def _low_occupancy(profile: Profile) -> Iterator[Fault]:
    achieved, time_ns = profile.occupancy, profile.time_ns
    memory = profile.memory if profile.dram is None else profile.dram
    if not achieved or achieved > LOW_OCCUPANCY or not time_ns or memory is None or profile.sm is None:
        return
    caches = {unit: share for unit, share in profile.busy.items() if share >= SATURATED}
    busy = caches | {"DRAM": memory, "SM": profile.sm}
    cost = min(_headroom(profile, time_ns, busy), 1 - achieved / ENOUGH_OCCUPANCY)
    pipelined = _pipelines_itself(profile)
    # Busy SMs show that the few warps have enough independent work, as those of a tiled matmul do.
    if cost <= 0 or profile.sm >= BOTTLENECK or (pipelined and max(busy.values()) >= BOTTLENECK):
        return
    evidence, advice = _why_few_warps(profile, achieved)
    if pipelined:
        advice = f"For a tensor-core kernel, try more stages and other tile shapes first. {advice}"
    yield Fault(
        "low_occupancy",
        None if pipelined else cost,
        f"Achieved occupancy is {achieved:.0%}{evidence}." + how_busy(profile.busy, "DRAM", "SM"),
        advice,
    )


def _why_few_warps(profile: Profile, achieved: float) -> tuple[str, str]:
    kernel, detail = profile.kernel, occupancy_detail(profile.arch, profile.kernel)
    if detail is None:
        return "", "Use fewer registers or less shared memory a block, or launch more blocks."
    if achieved < 0.6 * detail.percent / 100:
        return (
            f", where its resources allow {detail.percent:.3g}%",
            "Launch more blocks or more warps a block, and give the blocks equal work: the SMs have room.",
        )
    cause, remedy = {
        "registers": (
            f"{kernel.registers} registers a thread",
            "Hold fewer values a thread: a smaller block",
        ),
        "shared_memory": (f"{kernel.shared_bytes:,} B of shared memory", "Use smaller tiles or fewer stages"),
        "blocks": ("the SM's limit on blocks", "Use more warps a block"),
        "threads": ("the SM's limit on threads", "Use a block size that divides the SM's warps"),
    }[detail.limit]
    step = f" The next step is {step_in_words(kernel, detail.next_step)}." if detail.next_step else ""
    return (
        f": with {cause}, an SM holds {detail.blocks_per_sm * (kernel.warps or 0)} warps",
        f"{remedy}.{step}",
    )

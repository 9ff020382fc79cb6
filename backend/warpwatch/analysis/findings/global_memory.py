"""Faults in how a kernel reaches global memory: scattered, narrow, or by atomics on a few addresses."""

from collections.abc import Iterator, Sequence

from warpwatch.analysis.findings.cost import (
    ATTAINABLE,
    BOTTLENECK,
    NEGLIGIBLE,
    Fault,
    saving,
    share_beyond_launch,
)
from warpwatch.analysis.findings.phrases import how_busy
from warpwatch.analysis.findings.profile import SECTOR_BYTES, Profile
from warpwatch.analysis.findings.sectors import COMPACT_SECTORS, SCALAR_SECTORS, Waste, wastes
from warpwatch.analysis.kernels.ir_summary import widths_in_words
from warpwatch.units.formatting import size

# L1 looks up four sectors in a cycle at best, and one where each lies in a line of its own.
SECTORS_A_CYCLE = 4
IDLE, HITTING = 0.35, 0.75

COALESCE = {
    "ld": (
        "Let neighbouring threads load neighbouring addresses: put the axis of stride 1 last in the block, "
        "keep an array for each field rather than an array of records, or load a square tile and transpose "
        "it on the chip."
    ),
    "st": (
        "Let neighbouring threads store to neighbouring addresses: gather on the load side, or write a tile "
        "whose rows are 32 bytes or more, transposed in shared memory (Triton does that for a 2-D block)."
    ),
}
_WIDEN = (
    "Load 16 bytes a thread. Triton does once it knows that pointers, strides and the mask's bound are "
    "multiples of 16: pad the size, mask only the last block, or say so with tl.multiple_of. "
    "In CUDA, use float4."
)


def access_faults(profile: Profile) -> Iterator[Fault]:
    found = wastes(profile)
    if any(each.operation == "ld" and _is_scalar(each) for each in found):
        scalar = [
            each for each in found if each.operation == "ld" or (each.per_request or 0) <= COMPACT_SECTORS
        ]
        found = [each for each in found if each not in scalar]
        yield _narrow(profile, scalar)
    elif not found:
        yield from _coalesced_scalar_loads(profile)
    for waste in found:
        yield _uncoalesced(profile, waste, found)
    yield from _paradox(profile, found)
    yield from _atomics(profile)


def _is_scalar(waste: Waste) -> bool:
    """Whether each thread loads its 16 bytes one element at a time, so that L1 serves the repeats."""
    compact = waste.used >= 0.24 if waste.per_request is None else waste.per_request <= COMPACT_SECTORS
    return compact and waste.excess_past_l1 < waste.excess / 4


def _cost(profile: Profile, fixed: Sequence[Waste]) -> float | None:
    """Estimates a fix's gain: subtracts the wasted work from each unit, and finds the bottleneck again."""
    busy, total = profile.busy, profile.global_sectors
    if not total or not profile.time_ns or not busy.keys() & {"DRAM", "L2", "L1"}:
        return None
    excess = sum(each.excess for each in fixed)
    relief = {}
    if cycles := profile.sm_cycles:
        busy.setdefault("L1", min(total / SECTORS_A_CYCLE / cycles, 1))
        relief["L1"] = min(busy["L1"] * excess / total, excess / cycles)
    wasted = sum(each.excess_past_l1 for each in fixed)
    reached = [profile.l2_sectors(each) for each in ("ld", "st")]
    past = max(total * (1 - (profile.l1_hits or 0)), sum(filter(None, reached)), wasted, 1)
    if (at_dram_rate := profile.at_dram_rate(past * SECTOR_BYTES)) is not None:
        busy.setdefault("L2", at_dram_rate)
    # TMA copies bypass L1, so L2's traffic may be far more than these sectors.
    l2_bytes = max(past * SECTOR_BYTES, (profile.count("lts__t_bytes.sum") or 0) / 2)
    relief["L2"] = busy.get("L2", 0) * wasted * SECTOR_BYTES / l2_bytes
    if moved := profile.dram_bytes:
        # A sector that is partly written must first be read.
        sectors = sum(each.excess_past_l1 * (2 if each.operation == "st" else 1) for each in fixed)
        needless = min(sectors * SECTOR_BYTES, max(moved - (past - wasted) * SECTOR_BYTES, 0))
        relief["DRAM"] = busy.get("DRAM", 0) * needless / moved
    else:
        relief["DRAM"] = busy.get("DRAM", 0) * wasted / past
    return saving(busy, relief) * share_beyond_launch(profile.time_ns, profile.launches)


def _usage(waste: Waste) -> str:
    noun = "Loads" if waste.operation == "ld" else "Stores"
    each = f", {waste.per_request:.1f} a request," if waste.per_request else ""
    return (
        f"{noun} touch {size(waste.sectors * SECTOR_BYTES)} of sectors{each} and use "
        f"{'' if waste.exact else 'about '}{waste.used:.1%} of those bytes."
    )


def _uncoalesced(profile: Profile, waste: Waste, found: Sequence[Waste]) -> Fault:
    cost, together = _cost(profile, [waste]), _cost(profile, found)
    if cost is not None and together is not None:
        # If the other direction remains a bottleneck, fixing one alone understates its part in the whole.
        cost = max(cost, together * waste.excess / sum(each.excess for each in found))
    return Fault(
        "uncoalesced_loads" if waste.operation == "ld" else "uncoalesced_stores",
        cost,
        _usage(waste) + how_busy(profile.busy, "DRAM", "L2", "L1"),
        COALESCE[waste.operation],
    )


def _narrow(profile: Profile, scalar: Sequence[Waste]) -> Fault:
    hits = "" if profile.l1_hits is None else f", with {profile.l1_hits:.0%} hits"
    evidence = f"{_usage(scalar[0])} L1 absorbs the repeats{hits}.{_ptx_loads(profile)}"
    # In a DRAM-bound kernel this may cost almost nothing, but it is reported since it matters at other sizes.
    cost = _cost(profile, scalar)
    dominant = sum(each.excess for each in scalar) >= (profile.global_sectors or 0) / 2
    return Fault("narrow_loads", None if dominant and (cost or 0) < NEGLIGIBLE else cost, evidence, _WIDEN)


def _ptx_loads(profile: Profile) -> str:
    return f" Loads in the PTX: {widths_in_words(loads)}." if (loads := profile.widths["ld"]) else ""


def _coalesced_scalar_loads(profile: Profile) -> Iterator[Fault]:
    """Reports scalar loads only if no unit is saturated, since coalesced ones can still saturate DRAM."""
    busy = profile.modelled | profile.busy
    if max(busy.get("DRAM", 0), busy.get("Tensor", 0), busy.get("SM", 0)) >= BOTTLENECK:
        return
    loads = profile.widths["ld"]
    sectors, requests = profile.sectors("ld"), profile.requests("ld")
    if loads and max(loads) <= 32 and sum(loads.values()) >= 8:
        yield Fault("narrow_loads", None, f"No load is a vector.{_ptx_loads(profile)}", _WIDEN)
    elif sectors and requests and sectors <= SCALAR_SECTORS * requests and busy.get("DRAM", 0) >= IDLE:
        evidence = f"A load request brings {sectors / requests:.1f} sectors, where vectors bring 16."
        yield Fault("narrow_loads", None, evidence + how_busy(busy, "DRAM", "SM"), _WIDEN)


def _paradox(profile: Profile, found: Sequence[Waste]) -> Iterator[Fault]:
    """Without scattered sectors, many hits and an idle DRAM only mean that the data fit in L2."""
    hits, dram = profile.l2_hits, profile.dram
    if hits is None or dram is None or hits < HITTING or dram > IDLE or (profile.sm or 0) > BOTTLENECK:
        return
    wasted = sum(each.excess_past_l1 for each in found)
    if wasted and wasted >= (profile.global_sectors or 0) / 3:
        cause = (
            "The hits are sectors asked for again and again, a few bytes at a time: "
            f"{size(wasted * SECTOR_BYTES)} cross from L2 unused."
        )
    elif profile.global_sectors is None and (l2 := profile.l2 or 0) >= ATTAINABLE:
        cause = f"L2 itself is {l2:.0%} busy. Unless the data simply fit in it, accesses are scattered."
    else:
        return
    yield Fault(
        "cache_hit_paradox",
        _cost(profile, found),
        f"L2 hits {hits:.0%} of the time, yet DRAM is only {dram:.0%} busy. {cause}",
        "Take the hit rate for the symptom. Reorder the work so that one warp uses a whole 128-byte line at "
        "once, by tiling or by swapping the axes; the hit rate will fall, and the time with it.",
    )


def _atomics(profile: Profile) -> Iterator[Fault]:
    """Atomics on one address queue at one slice of L2, however many there are."""
    metric = "lts__d_atomic_input_cycles_active.{}.pct_of_peak_sustained_elapsed"
    worst, mean = profile.share(metric.format("max")), profile.share(metric.format("avg"))
    if not worst or profile.dram is None or profile.sm is None or not profile.time_ns:
        return
    rest = {"DRAM": profile.dram, "SM": profile.sm}
    others = "" if mean is None else f", against {mean:.1%} for the average slice"
    yield Fault(
        "atomic_contention",
        saving(rest | {"atomics": worst / ATTAINABLE}, {"atomics": worst / ATTAINABLE})
        * share_beyond_launch(profile.time_ns, profile.launches),
        f"The atomic unit of the busiest L2 slice works {worst:.0%} of the time{others}."
        + how_busy(rest, "DRAM", "SM"),
        "Reduce first, within a warp by shuffles and within a block by a tree (tl.sum does both), and issue "
        "one atomic a block. For a histogram, keep a copy for each block and add the copies at the end.",
    )

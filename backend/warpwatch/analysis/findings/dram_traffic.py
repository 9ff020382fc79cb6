"""Finds DRAM traffic beyond what the work needs, from a benchmark's declared bytes or from counters."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from warpwatch.analysis.findings.cost import BOTTLENECK, Fault
from warpwatch.analysis.findings.profile import SECTOR_BYTES, Profile
from warpwatch.units.formatting import size

# Counters see some traffic that is not the kernel's, and DRAM moves pairs of sectors.
TOLERATED = 1.2
SHORTEST_CHAIN = 3

_EAGER = re.compile(r"\bat::.*(elementwise|reduce)_kernel|^(void )?(\w+_)?(elementwise|reduce)_kernel\b")
_FUSE = (
    "Fuse the kernels, by hand or with torch.compile, so that what lies between them stays on the chip "
    "instead of being written and read back."
)
_READ_ONCE = (
    "Read the input once: keep it in registers or shared memory between passes, share a wide row among "
    "several programs, or order the tiles so that a second read finds it in L2."
)


def against_model(call: Sequence[Profile]) -> Fault | None:
    """Compares the traffic of all of a call's kernels with the declared bytes. The cost is of the call."""
    modelled, moved = call[0].result.bytes, [each.dram_bytes for each in call]
    if not modelled or None in moved or (total := sum(filter(None, moved))) < TOLERATED * modelled:
        return None
    if may_stay_in_l2(call):
        return None
    cost = None
    if all(each.time_ns and each.dram is not None for each in call):
        waiting = sum((each.time_ns or 0) * _memory_bound(each) for each in call)
        cost = (1 - modelled / total) * waiting / sum(each.time_ns or 0 for each in call)
    movers = sum(each >= total / 20 for each in filter(None, moved))
    who = f"{len(call)} kernels move" if len(call) > 1 else "It moves"
    evidence = (
        f"{who} {size(total)} through DRAM, {total / modelled:.1f} times the {size(modelled)} that the "
        "benchmark declares."
    )
    return Fault("excess_traffic", cost, evidence, _FUSE if movers > 1 else _READ_ONCE)


def may_stay_in_l2(call: Sequence[Profile]) -> bool:
    """Whether the timed call may have found in L2 what the profiler saw go through DRAM.

    By default the profiler empties the caches before each kernel. A timed kernel finds there what the one
    before it wrote, and in a warm case also what the call before it used.
    """
    if all(each.kernel.traffic_as_timed for each in call):
        return False
    l2_bytes, result = call[0].run.machine.l2_bytes or 0, call[0].result
    shares_data = len(call) > 1 or call[0].launches > 1 or result.cache == "warm"
    return shares_data and max((each.dram_bytes or 0) / each.launches for each in call) <= l2_bytes


def _memory_bound(profile: Profile) -> float:
    """Returns the share of the kernel's time that would shrink with its traffic: 0 if it is compute bound."""
    dram, sm = profile.dram or 0, profile.sm or 0
    return 0 if sm > 1.5 * dram else min(dram / BOTTLENECK, 1)


def second_pass(profile: Profile) -> Iterator[Fault]:
    """Looks for an input that is read twice.

    Reading two inputs once moves the same bytes, but only a second pass hits lines that are still in L1. A
    small hit rate is therefore a hint. It is not proof, so the finding has no cost.
    """
    moved, hits = profile.dram_bytes, profile.l1_hits
    if not moved or hits is None or not 0.03 <= hits <= 0.2 or (profile.dram or 0) < BOTTLENECK:
        return
    stored = (profile.sectors("st") or profile.l2_sectors("st") or 0) * SECTOR_BYTES
    written = stored or profile.count("dram__bytes_write.sum")
    if not written:
        return
    read = profile.count("dram__bytes_read.sum") or moved - written
    if 1.4 <= read / written <= 3.5:
        yield Fault(
            "excess_traffic",
            None,
            f"It reads {size(read)} from DRAM to write {size(written)}, and L1 hits {hits:.0%}: some lines "
            "are asked for again. If the input is as large as the output, it is read more than once.",
            _READ_ONCE,
        )


def unfused_chains(launches: Sequence[Profile]) -> dict[int, Fault]:
    """Finds consecutive elementwise and reducing PyTorch kernels over tensors of one size, by index.

    A profile does not say that each feeds the next, so no cost is given.
    """
    faults: dict[int, Fault] = {}
    eager = groupby(enumerate(launches), lambda each: _is_eager(each[1]))
    for members in (list(group) for is_eager, group in eager if is_eager):
        moved = [profile.dram_bytes or 0 for _, profile in members]
        total, largest = sum(moved), max(moved)
        # One kernel launched over and over is a benchmark's loop, not a chain.
        distinct = len({profile.kernel.name for _, profile in members})
        if len(members) >= SHORTEST_CHAIN and distinct > 1 and min(moved) >= largest / 4:
            evidence = (
                f"{len(members)} of PyTorch's elementwise and reducing kernels in a row move {size(total)} "
                f"through DRAM, {total / largest:.1f} times the {size(largest)} of one pass. If each feeds "
                f"the next, fusing them saves up to {1 - largest / total:.0%}."
            )
            faults |= {index: Fault("excess_traffic", None, evidence, _FUSE) for index, _ in members}
    return faults


def _is_eager(profile: Profile) -> bool:
    return bool(_EAGER.search(profile.kernel.name[:200])) and (profile.dram_bytes or 0) >= 1e6

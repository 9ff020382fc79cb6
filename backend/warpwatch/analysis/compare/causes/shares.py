"""Estimates from counters how much of a change in time each fault and each kernel accounts for."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from warpwatch.analysis.compare.causes.credit import credit_kernel
from warpwatch.analysis.compare.causes.kernel_diff import KernelChanges, is_beyond_noise, kernel_words
from warpwatch.analysis.compare.causes.ranking import share_of, slows_down
from warpwatch.analysis.compare.causes.work import ProfiledSide
from warpwatch.analysis.compare.measurement import Fields, Reading
from warpwatch.analysis.findings.cost import BOTTLENECK
from warpwatch.analysis.findings.dram_traffic import may_stay_in_l2
from warpwatch.analysis.findings.explain import explain
from warpwatch.analysis.findings.profile import Profile
from warpwatch.schema.answers.comparison import Cause
from warpwatch.schema.answers.findings import Code, Finding
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.profiles import DURATION
from warpwatch.schema.run import Result
from warpwatch.units.formatting import ARROW, duration, size

# The estimates are rough, so a fault whose effect changed by less is not reported.
LEAST_FACTOR = 1.1
# Each of these faults shows as a difference that is listed anyway, so that difference gets its share.
_LISTED_AS: dict[Code, str] = {
    "local_memory": "spill_bytes",
    "low_occupancy": "percent",
    "small_grid": "grid",
    "atomic_contention": "atomics",
    "narrow_loads": "global_loads",
    "bank_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
}
# Their cost is the time that no busy unit accounts for. It moves with any change, so it is no evidence alone.
_RESIDUAL: tuple[Code, ...] = ("low_occupancy", "small_grid")
# The first is a symptom of uncoalesced accesses. DRAM traffic is compared directly.
_LEFT_OUT: tuple[Code, ...] = ("cache_hit_paradox", "excess_traffic")


@dataclass(frozen=True)
class _CountedSide:
    """A result with counters. The slower side's time is 1, and the other's is in proportion."""

    reading: Reading
    result: Result
    time: float

    @classmethod
    def of(cls, reading: Reading, time: float) -> "_CountedSide":
        # Listings are left out, since a stored result has only their digests.
        kernels = [
            Kernel.model_validate({**kernel, "code": {}, "source": reading.source_of(kernel)})
            for kernel in reading.kernels
        ]
        result = Result.model_construct(
            benchmark=reading.series.key[0],
            samples_ns=[reading.time_ns] if reading.time_ns else [],
            bytes=reading.size_bytes,
            flops=reading.flops,
            cache="warm" if "warm" in reading.series.timing else None,
            precision=reading.detail.get("precision"),
            kernels=kernels,
        )
        return cls(reading, result, time)

    def findings(self) -> dict[Code, list[tuple[str, Finding]]]:
        """Returns the findings that have a cost, each with its kernel's name."""
        found = defaultdict(list)
        for explanation in explain(self.reading.run, [(0, self.result)]):
            for finding in explanation.findings:
                if finding.cost and finding.code not in _LEFT_OUT:
                    found[finding.code].append((explanation.kernel, finding))
        return found

    @property
    def profiles(self) -> list[Profile]:
        return [Profile(self.reading.run, self.result, kernel) for kernel in self.result.kernels]


def with_shares(
    causes: list[Cause], base: Reading, head: Reading, kernels: KernelChanges, ratio: float
) -> list[Cause]:
    """Gives causes their shares, and adds those that only counters show. Both sides must have counters."""
    if not kernels_ns(base) or not kernels_ns(head):
        return causes
    slowed = ratio > 1
    slow, fast = (head, base) if slowed else (base, head)
    sides = _CountedSide.of(slow, 1), _CountedSide.of(fast, min(ratio, 1 / ratio))
    found = [*_faults(*sides, slowed=slowed, name_kernel=len(slow.kernels) > 1)]
    # Scattered accesses and spills are the reason for their own traffic.
    if not any(each.name in ("uncoalesced_loads", "uncoalesced_stores", "local_memory") for each in found):
        found += _traffic(*sides, slowed=slowed)
    causes = [*causes]
    for each in found:
        name = next((name for code, name in _LISTED_AS.items() if code == each.name), None)
        listed = next((old for old in causes if name and (old.name, old.kernel) == (name, each.kernel)), None)
        if listed and (name == "grid" or slows_down(listed) == slowed):
            listed.share, listed.location = each.share, listed.location or each.location
        elif each.name not in _RESIDUAL:
            causes.append(each)
    same_triton = base.run.software.get("triton") == head.run.software.get("triton")
    for old, new, weight in _weighted(base, head, kernels, ratio):
        both = ProfiledSide(old, base.source_of(old)), ProfiledSide(new, head.source_of(new))
        credit_kernel(causes, *both, kernels.named(new), weight, same_triton=same_triton)
    return _by_kernel(causes, base, head, kernels, ratio)


def kernels_ns(side: Reading) -> float | None:
    """Returns the profiled time of a call's kernels, if all of them have one."""
    times = list(map(_profiled_ns, side.kernels))
    return sum(times) if times and all(times) else None


def _weighted(
    base: Reading, head: Reading, kernels: KernelChanges, ratio: float
) -> Iterator[tuple[Fields, Fields, float]]:
    """Yields the pairs of kernels that moved with the call, each with its share."""
    before, after = kernels_ns(base) or 1, kernels_ns(head) or 1
    if _profiles_show(before, after, ratio):
        for old, new in kernels.matches:
            if share := share_of(_profiled_ns(new) - _profiled_ns(old), after - before):
                yield old, new, share


def _profiles_show(before_ns: float, after_ns: float, ratio: float) -> bool:
    """A profiled duration is rough. It can share out a change only if the profiles show most of that."""
    return math.log(after_ns / before_ns) / math.log(ratio) >= 0.5


def _slowdown_from(findings: Sequence[tuple[str, Finding]]) -> float:
    return 1 / max(1 - sum(finding.cost or 0 for _, finding in findings), 0.01)


def _faults(slow: _CountedSide, fast: _CountedSide, *, slowed: bool, name_kernel: bool) -> Iterator[Cause]:
    of_fast = fast.findings()
    for code, found in slow.findings().items():
        # A fault that takes the same part of both sides' times explains nothing, however large that part is.
        factor = _slowdown_from(found) / _slowdown_from(of_fast[code])
        if factor >= LEAST_FACTOR and (share := share_of(1 - 1 / factor, slow.time - fast.time)):
            kernel, worst = max(found, key=lambda each: each[1].cost or 0)
            trends = (
                ("loses time to", "loses more time to")
                if slowed
                else ("no longer loses time to", "loses less time to")
            )
            subject = kernel_words(kernel) if name_kernel else "it"
            text = f"{subject} {trends[bool(of_fast[code])]} {code.replace('_', ' ')}"
            location = worst.location and worst.location.model_copy(update={"in_base": not slowed})
            yield Cause(kind="finding", text=text, name=code, kernel=kernel, share=share, location=location)


def _traffic(slow: _CountedSide, fast: _CountedSide, *, slowed: bool) -> Iterator[Cause]:
    """Added bytes cost time in proportion, but only in the kernels that keep DRAM busy."""
    moved = [[each.dram_bytes for each in side.profiles] for side in (slow, fast)]
    more, fewer = (sum(filter(None, each)) for each in moved)
    if None in moved[0] + moved[1] or more <= fewer or not is_beyond_noise("bytes", fewer, more):
        return
    if may_stay_in_l2(slow.profiles):
        return
    times = [(each.time_ns or 0, (each.dram or 0) >= BOTTLENECK) for each in slow.profiles]
    bound = sum(time for time, is_bound in times if is_bound) / sum(time for time, _ in times)
    if share := share_of(bound * (1 - fewer / more), slow.time - fast.time):
        before, after = (fewer, more) if slowed else (more, fewer)
        text = f"DRAM traffic {size(before)} {ARROW} {size(after)}"
        yield Cause(
            kind="counter", text=text, name="dram__bytes.sum", before=before, after=after, share=share
        )


def _profiled_ns(kernel: Fields) -> float:
    return float(kernel.get("counters", {}).get(DURATION, 0))


def _by_kernel(
    causes: list[Cause], base: Reading, head: Reading, kernels: KernelChanges, ratio: float
) -> list[Cause]:
    """In a call of several kernels, finds those that moved. Differences in the others explain nothing."""
    before, after = (sum(map(_profiled_ns, side.kernels)) for side in (base, head))
    if len(base.kernels) == len(head.kernels) == 1 or not _profiles_show(before, after, ratio):
        return causes
    for group, old_ns, new_ns in _moved_together(kernels):
        own = [each for each in causes if each.kernel in group]
        if not (share := share_of(new_ns - old_ns, after - before)):
            for each in own:
                each.explains = each.share is not None
        elif len(listed := [each for each in own if each.kind == "kernels"]) == 1:
            listed[0].share = share
        elif len(group) == 1 and not any(each.share for each in own):
            (name,) = group
            text = f"{kernel_words(name)} takes {duration(old_ns)} {ARROW} {duration(new_ns)} in the profiles"
            causes.append(
                Cause(kind="kernel_time", text=text, kernel=name, before=old_ns, after=new_ns, share=share)
            )
    return causes


def _moved_together(kernels: KernelChanges) -> list[tuple[set[str], float, float]]:
    """Returns each kernel's name and its times. The kernels that came or went count as one."""
    times: dict[str, list[float]] = defaultdict(lambda: [0, 0])
    every = (*kernels.gone, *kernels.added, *(kernel for pair in kernels.matches for kernel in pair))
    # A traced time is a timing, and Nsight Compute's duration only comes near one.
    are_traced = all("time_ns" in kernel for kernel in every)
    for side, unmatched in enumerate((kernels.gone, kernels.added)):
        for kernel in (*(pair[side] for pair in kernels.matches), *unmatched):
            times[kernel["name"]][side] += kernel["time_ns"] if are_traced else _profiled_ns(kernel)
    replaced = {name for name, both in times.items() if not all(both)}
    groups = [{name} for name in times if name not in replaced] + [replaced] * bool(replaced)
    return [
        (group, sum(times[name][0] for name in group), sum(times[name][1] for name in group))
        for group in groups
    ]

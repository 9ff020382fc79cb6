"""Puts each kernel's faults together, weighs them, and names what bounds it."""

from collections.abc import Iterable, Iterator, Sequence

from warpwatch.analysis.findings.ascend import Task, ascend_faults, is_ascend
from warpwatch.analysis.findings.cost import BOTTLENECK, HIGH, Fault, rate_fault
from warpwatch.analysis.findings.dram_traffic import against_model, second_pass, unfused_chains
from warpwatch.analysis.findings.global_memory import access_faults
from warpwatch.analysis.findings.lines import line_faults, location_of
from warpwatch.analysis.findings.profile import Profile, kernel_time_ns, profiled_ns
from warpwatch.analysis.findings.resources import SATURATED, resource_faults
from warpwatch.analysis.kernels.occupancy import occupancy_detail
from warpwatch.analysis.kernels.stalls import samples_of, shares_by_reason
from warpwatch.schema.answers.findings import Bound, Explanation, Finding
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.run import Result, Run


def explain(run: Run, results: Iterable[tuple[int, Result]] | None = None) -> list[Explanation]:
    """Explains each kernel, in order. ``results`` limits this to consecutive results, with their indices."""
    calls = [
        (position, [Profile(run, result, kernel) for kernel in result.kernels])
        for position, result in (enumerate(run.results) if results is None else results)
        if result.kernels
    ]
    # Only in a profiler's file are consecutive results also consecutive launches.
    chains = unfused_chains([call[0] for _, call in calls]) if run.source == "ncu" else {}
    return [
        explanation
        for index, (position, call) in enumerate(calls)
        for explanation in _explain_call(position, call, chains.get(index))
    ]


def _explain_call(position: int, call: Sequence[Profile], chain: Fault | None) -> Iterator[Explanation]:
    result = call[0].result
    times = [profiled_ns(profile.kernel) or 0 for profile in call]
    weights = [each / sum(times) for each in times] if all(times) else [1.0] * len(call)
    traffic = against_model(call) if result.bytes else chain
    most_bytes = max(profile.dram_bytes or 0 for profile in call)
    for profile, weight in zip(call, weights, strict=True):
        kernel = profile.kernel
        if is_ascend(kernel):
            task = Task(result, kernel)
            faults, busy, bound = list(ascend_faults(task)), task.busy, task.bound
        else:
            faults = [*access_faults(profile), *resource_faults(profile)]
            faults += () if faults or profile.time_ns else line_faults(kernel.source)
            busy, bound = profile.busy, _bound(profile, faults)
        findings = [rate_fault(fault, weight) for fault in faults]
        # If uncoalesced accesses or spills explain the excess traffic, only they are reported.
        if len(call) > 1 or not _explains_traffic(faults):
            if traffic and (profile.dram_bytes or 0) >= most_bytes / 10:
                findings.append(rate_fault(traffic))
            elif not result.bytes:
                findings += map(rate_fault, second_pass(profile))
        yield Explanation(
            kernel=kernel.name,
            time_ns=kernel_time_ns(result, kernel),
            bound=bound,
            findings=sorted((_located(each, kernel) for each in findings if each), key=_costliest_first),
            busy={unit: round(100 * share, 2) for unit, share in busy.items()},
            stalls={
                reason: round(100 * share, 1)
                for reason, share in shares_by_reason(samples_of(kernel.counters)).items()
            },
            occupancy=occupancy_detail(profile.arch, kernel),
            result=position,
            benchmark=result.benchmark,
            params=result.params,
            provider=result.provider,
        )


def _located(finding: Finding, kernel: Kernel) -> Finding:
    finding.location = location_of(finding.code, kernel.source)
    return finding


def _costliest_first(finding: Finding) -> float:
    return -(finding.cost or 0)


def _explains_traffic(faults: Sequence[Fault]) -> bool:
    causes = ("uncoalesced_loads", "uncoalesced_stores", "local_memory")
    return any(fault.code in causes and (fault.cost or 0) >= HIGH for fault in faults)


def _bound(profile: Profile, faults: Sequence[Fault]) -> Bound:
    if any(fault.code == "cache_hit_paradox" and (fault.cost or 0) >= HIGH for fault in faults):
        return "latency"
    busy = profile.busy
    # The caches' figures run high in a kernel that streams, so they count only when saturated.
    # Tensor cores read their operands through L1, so it is as busy as they are.
    caches = ("L2",) if busy.get("Tensor", 0) >= SATURATED else ("L1", "L2")
    loads = [
        busy.get("DRAM"),
        profile.memory,
        *(busy[unit] for unit in caches if busy.get(unit, 0) >= SATURATED),
    ]
    memory = max((load for load in loads if load is not None), default=None)
    compute = max((busy[unit] for unit in ("SM", "Tensor") if unit in busy), default=None)
    if memory is None and compute is None:
        # The declared work is a lower bound. It can show that a unit is saturated, but not that it is idle.
        floor = profile.modelled
        unit = max(floor, key=floor.__getitem__, default="")
        return "unknown" if floor.get(unit, 0) < BOTTLENECK else "memory" if unit == "DRAM" else "compute"
    if max(memory or 0, compute or 0) < BOTTLENECK:
        return "unknown" if memory is None or compute is None else "latency"
    return "compute" if (compute or 0) > (memory or 0) else "memory"

"""Says in one sentence what bounds a result, how far it is from that bound, and what to do next."""

from collections.abc import Sequence

from warpwatch.analysis.kernels.roofline import ceilings_for
from warpwatch.analysis.series.rates import gbps, tflops
from warpwatch.schema.answers.findings import Explanation
from warpwatch.schema.run import Ceilings, Result
from warpwatch.units import formatting

# Above this share of a measured peak, little is left to gain.
_NEAR_THE_BOUND = 0.85
# The shortest kernels take about 2 us in a CUDA graph on an H100, whatever they do.
_LAUNCH_NS = 2000
_MEASURE = "`warpwatch run --counters`"
_UNTIMED = {
    "compiled": "It was only compiled, so nothing shows what bounds it; run it on a GPU to find out.",
    "profiled": "It was profiled and not timed, so its counters below are all that is known of it.",
    "skipped": "It was skipped, so it has no time; the message below says what it needs.",
    "wrong": "It failed its check, so its speed means nothing; fix the fault that is described below first.",
    "out_of_resources": "It does not fit on this GPU, so it has no time; try smaller tiles or fewer stages.",
    "error": "It raised an error, so it has no time; fix the error that is shown below first.",
    "timeout": "It did not finish in time; look for a hang, or raise the timeout if it only compiles slowly.",
}


def reason_for(result: Result, ceilings: Ceilings | None, explanations: Sequence[Explanation]) -> str:
    if result.status != "ok":
        return _UNTIMED[result.status]
    if result.step and result.step.part != "kernel":
        return _of_step(result)
    share, peak = _share_of_peak(result, ceilings_for(ceilings, result.precision))
    reach = f"reaches {formatting.percent(share)} of the measured {peak} peak" if share else ""
    unit = "memory" if peak == "copy" else "compute"
    findings = [each for found in explanations for each in found.findings if each.severity == "high"]
    if findings and share < _NEAR_THE_BOUND:
        worst = max(findings, key=lambda each: each.cost or 0)
        cost = f"about {formatting.percent(worst.cost)} of its time" if worst.cost else "time"
        advice = worst.advice.partition(". ")[0].rstrip(".")
        fault = worst.code.replace("_", " ")
        return f"It {reach + ', and ' * bool(reach)}loses {cost} to {fault}; {advice[0].lower()}{advice[1:]}."
    if share >= _NEAR_THE_BOUND:
        if result.cache == "warm" and peak == "copy":
            return f"It {reach} with its inputs in cache; time it cold to see how it does against memory."
        work = "moving fewer bytes" if peak == "copy" else "doing fewer operations, or in a lower precision,"
        return f"It is bound by {unit} and {reach}, so only {work} can make it much faster."
    if _is_launch_bound(result, share):
        so = f", so it only {reach}" * bool(reach)
        return f"It is so short that launching bounds it{so}; fuse kernels, or give each more work."
    if counted := [each for each in explanations if each.busy]:
        return _by_counters(max(counted, key=lambda each: each.time_ns or 0), reach)
    if not share:
        missing = "this run measured no peaks" if result.bytes or result.flops else "it has no bytes or FLOPs"
        return f"What bounds it is unknown, because {missing}; measure it with {_MEASURE} on a GPU."
    if result.method == "wall":
        return f"It was timed by the host's clock, and {reach}; time it on a GPU to see what bounds it there."
    return f"It should be bound by {unit}, but only {reach}; measure it with {_MEASURE} to see why."


def _share_of_peak(result: Result, ceilings: Ceilings) -> tuple[float, str]:
    """Returns the larger of its shares of the two peaks, which is 0 if neither is known."""
    rates = {"copy": gbps(result.bytes, result.time_ns), "matmul": tflops(result.flops, result.time_ns)}
    peaks = {"copy": ceilings.copy_gbps, "matmul": ceilings.matmul_tflops}
    shares = [(rate / peak, name) for name, rate in rates.items() if rate and (peak := peaks[name])]
    return max(shares, default=(0.0, ""))


def _is_launch_bound(result: Result, share: float) -> bool:
    """Whether its launches outweigh its work, and explain at least half of the rest of its time."""
    if not result.time_ns or result.method not in ("graph", "events", "trace"):
        return False
    launches = 1 if result.step else max(sum(each.launches or 1 for each in result.kernels), 1)
    floor_ns = launches * _LAUNCH_NS
    return 2 * floor_ns >= (1 - share) * result.time_ns and floor_ns > share * result.time_ns


def _by_counters(longest: Explanation, reach: str) -> str:
    unit = max(longest.busy, key=longest.busy.__getitem__)
    busiest = f"its busiest unit, {unit}, is at {longest.busy[unit]:.0f}% of its peak"
    state = f"it {reach}, and {busiest}" if reach else busiest
    if longest.bound == "latency":
        return (
            f"It is bound by latency: {state}; keep more work in flight, with more warps, stages or blocks."
        )
    if longest.bound == "unknown":
        return f"The counters do not show what bounds it: {state}; take a fuller set with {_MEASURE}."
    work = "move fewer bytes" if longest.bound == "memory" else "issue fewer instructions"
    return f"It is bound by {longest.bound}: {state}; to gain, it must {work}."


def _of_step(result: Result) -> str:
    idle = ((result.step and result.step.idle_ns) or 0) / (result.time_ns or 1)
    if idle > 1 - _NEAR_THE_BOUND:
        waits = f"The GPU waits for the host for {formatting.percent(idle)} of this step"
        return f"{waits}; look for calls such as `.item()`, or capture the step in a CUDA graph."
    return "This step is bound by its kernels; the run's page ranks them by their share of the time."

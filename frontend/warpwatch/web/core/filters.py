"""Formats numbers, times and labels for the templates. An unknown value is shown as a dash, never as 0."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from warpwatch.analysis.compare.verdicts import THRESHOLD_PERCENT
from warpwatch.formats.base.builder import is_undated
from warpwatch.schema.answers.comparison import REGRESSIONS, Verdict
from warpwatch.schema.api import RunSummary
from warpwatch.schema.jobs import OVERDUE, Worker
from warpwatch.schema.run import Result
from warpwatch.schema.values import Scalar
from warpwatch.units import formatting

UNDATED = "on an unknown date"

# The CSS class of each verdict that reports a change, worst first.
TONES: dict[Verdict, str] = {
    **dict.fromkeys(REGRESSIONS, "bad"),
    "missing": "warn",
    "failing": "warn",
    "faster": "good",
    "fixed": "good",
    "new": "info",
}

MEANINGS = {
    "events": "Timed with CUDA events, not in a graph, so the time may include launch overhead.",
    "wall": "Timed by the host's clock.",
    "warm": "The inputs stayed in cache, so the rate can exceed the DRAM bandwidth.",
    "unchecked": "The output was not checked against a reference.",
    "unsettled": "The time budget ended before the estimate settled.",
    "throttled": "The GPU lowered its clocks while this was timed.",
    "contended": "Another process used the GPU while this was timed.",
    "slow_machine": "The machine of this run was slow, so code that had not changed took longer too.",
    "above_bandwidth": "The rate is above what the GPU's memory can deliver.",
    "other_dtype": "It returns another dtype than the case's other providers, so its work may differ.",
    "out_of_bounds": "It reads outside its buffers. The answer was right, but such a read can crash.",
    "TF32": "Tensor cores multiplied float32 inputs in TF32, which is faster and less precise.",
    "fp8": "Tensor cores multiplied in fp8, which is faster and less precise than the inputs' format.",
    "planted": "Measured with a fault that was put in on purpose.",
    "compiled": "Compiled for a GPU that was not present, so it has resource usage but no time.",
    "profiled": "Profiled for counters, but not timed.",
    "skipped": "This hardware or release cannot run it.",
    "wrong": "It failed a check of its output or its memory accesses, so it has no time.",
    "out_of_resources": "The kernel needs more registers or memory than the GPU has.",
}


def lead_of(speedup: float) -> str:
    """Two providers are level if their speeds differ by less than the smallest change that matters."""
    if max(speedup, 1 / speedup) < 1 + THRESHOLD_PERCENT / 100:
        return "level"
    return "ahead" if speedup > 1 else "behind"


def param(value: Scalar) -> str:
    return f"{value:,}" if type(value) is int else str(value)


def moment(time: datetime) -> str:
    return UNDATED if is_undated(time) else f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def age(time: datetime) -> str:
    if is_undated(time):
        return UNDATED
    seconds = (datetime.now(UTC) - time).total_seconds()
    if seconds < -300:
        return f"dated {moment(time)}"
    for length, unit in ((86_400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= length:
            return f"{formatting.count(int(seconds // length), unit)} ago"
    return "just now"


def elapsed(start: datetime, end: datetime | None) -> str:
    """Formats the time from ``start`` to ``end``, or to now if there is no end."""
    minutes, seconds = divmod(max(0, round(((end or datetime.now(UTC)) - start).total_seconds())), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    )


def worker_state(worker: Worker) -> str:
    """A worker that has missed a report is overdue, and one that has been silent for a minute is lost."""
    if worker.state in ("idle", "busy") and datetime.now(UTC) - worker.last_seen_at > OVERDUE:
        return "overdue"
    return "lost" if worker.state == "silent" else worker.state


def release(software: Mapping[str, str]) -> str:
    return f"Triton {software['triton']}" if "triton" in software else ""


def cautions_of(result: Result) -> list[str]:
    """Lists the conditions that a reader should know about before trusting a result."""
    unusual = [each for each in (result.method, result.cache) if each in ("events", "warm")]
    return [*unusual, *result.flags] if result.status == "ok" else [*result.flags]


def recorded(runs: Iterable[RunSummary]) -> str:
    """Says where and when the runs that are labelled as recorded were measured. It is empty if none is."""
    found = [run for run in runs if "recorded" in run.labels]
    if not found:
        return ""
    first, last = (pick(run.started_at for run in found).date() for pick in (min, max))
    dates = f"on {first}" if first == last else f"from {first} to {last}"
    return f"on {' and '.join(sorted({run.device for run in found}))} {dates}"

"""Measures a suite with one prepared interpreter, and returns the run."""

from __future__ import annotations

import functools
import hashlib
import threading
import uuid
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpwatch.analysis.kernels.occupancy import LIMITS
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.profiles import KERNELS_ONLY
from warpwatch.schema.run import BenchmarkInfo, Machine, Run
from warpwatch.schema.values import storable_text
from warpwatch.worker.env.environments import Interpreter
from warpwatch.worker.env.runtime_copy import copy_runtime
from warpwatch.worker.host.gpu import Gpu, find_gpu, lock_device
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.extra.counter_pass import add_counters
from warpwatch.worker.measure.extra.extra_passes import ExtraPasses
from warpwatch.worker.measure.extra.interpreter_pass import check_in_interpreter
from warpwatch.worker.measure.extra.kernel_times import add_kernel_times
from warpwatch.worker.measure.extra.sanitizer_pass import NOT_SANITIZED, add_invalid_accesses
from warpwatch.worker.measure.launcher import Launcher
from warpwatch.worker.measure.partial_results import PartialResults
from warpwatch.worker.measure.passes import Progress, run_pass
from warpwatch.worker.measure.recent_peaks import RecentPeaks, is_small, keep_peaks, peaks_file, read_peaks
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.results import ceiling_notes, ceilings_of, results_of
from warpwatch.worker.measure.size_limit import within_size_limit
from warpwatch.worker.measure.standby import Standby

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Plan

BUDGET_S, QUICK_BUDGET_S = 1.5, 0.5
KEPT_LOGS = 100
MAX_FILE_NOTES = 200


class NothingSelectedError(WarpwatchError):
    """The files hold no case that the request selects."""


def measure(
    request: Request,
    interpreter: Interpreter,
    home: Path,
    progress: Progress,
    stop: threading.Event,
) -> Run | None:
    """If ``stop`` is set meanwhile, the run holds what was measured so far, or is None if nothing was."""
    if request.target not in LIMITS:
        raise WarpwatchError(f"the target {request.target!r} is unknown; there are {', '.join(LIMITS)}")
    run_id, standby, gpu = uuid.uuid4(), Standby.current(), gpu_for(request)
    kept = peaks_file(home, gpu, interpreter)
    try:
        with lock_device(gpu, request.locks, stop, progress.say) as lock:
            launcher = launcher_for(request, interpreter, home, stop, run_id)
            launcher = replace(launcher, locks=[lock], take_waiting=standby.take if standby else None)
            peaks = read_peaks(kept) if request.ceilings and is_small(request) else None
            run = run_passes(request, run_id, launcher, progress, peaks)
    except StoppedError:
        return None
    if run and not (peaks and peaks.note in run.notes):
        keep_peaks(kept, run)
    return run


def gpu_for(request: Request) -> Gpu:
    return standby.gpu if (standby := Standby.current()) else find_gpu(request.device)


def launcher_for(
    request: Request,
    interpreter: Interpreter,
    home: Path,
    stop: threading.Event,
    run_id: uuid.UUID | None = None,
) -> Launcher:
    caches = request.sandbox.caches if request.sandbox else home / "cache"
    caches /= hashlib.sha256(interpreter.environment.encode()).hexdigest()[:16]
    log = request.log or _new_log(home, run_id or uuid.uuid4())
    return Launcher(interpreter, copy_runtime(home), caches, log, stop, request.cwd, sandbox=request.sandbox)


def run_passes(
    request: Request, run_id: uuid.UUID, launcher: Launcher, progress: Progress, peaks: RecentPeaks | None
) -> Run | None:
    """The caller holds the device's lock. ``peaks`` are used again if they are of this machine."""
    started_at, stop, name = datetime.now(UTC), launcher.stop, launcher.interpreter.environment
    plan, partial, notes = _plan(request, launcher), PartialResults(), list(launcher.interpreter.notes)
    timing_pass = functools.partial(
        run_pass, launcher, partial=partial, phase="Measuring", progress=progress, timeout_s=request.timeout_s
    )
    complete = False
    try:
        timing_pass({**plan, "ceilings": False} if peaks else plan)
        if peaks and (hello := partial.hello) and not stop.is_set():
            if peaks.applies_to(Machine.model_validate(hello["machine"]), hello["software"]):
                notes.append(peaks.note)
            elif request.ceilings:
                # The cases are finished, so this measures only the peaks.
                timing_pass(plan)
        complete = not stop.is_set()
    except WarpwatchError as error:
        if not any(case.results for case in partial.cases.values() if case.ceiling is None):
            raise WarpwatchError(f"environment {name}: {error}") from None
        notes.append(f"The run ended early: {error}")
    if partial.hello is None:
        return None

    extra = ExtraPasses(launcher, plan, partial, progress, request.timeout_s)
    if not partial.hello["gpu"]:
        notes.append(
            f"No GPU: torch was timed on the CPU, and Triton kernels were compiled for {request.target}."
        )
        check_in_interpreter(extra)
    elif partial.hello.get("foreign"):
        notes.append("This is not an NVIDIA GPU, so it was timed with events and has no counters or clocks.")
    elif complete:
        # This comes first, because a result that it finds wrong needs no counters.
        if request.sanitize != "none":
            notes += add_invalid_accesses(extra, quick_only=request.sanitize == "quick")
        if request.counters:
            notes += add_counters(extra)
        if request.kernel_times:
            add_kernel_times(extra, only_waiting=not request.counters)
    if request.sanitize == "all" and (not partial.hello["gpu"] or partial.hello.get("foreign")):
        notes.append(f"{NOT_SANITIZED}: compute-sanitizer needs an NVIDIA GPU.")

    machine = Machine.model_validate(partial.hello["machine"])
    if not (results := results_of(partial, machine)):
        if stop.is_set():
            return None
        raise NothingSelectedError(_why_empty(request, partial))
    measured = {result.benchmark for result in results}
    return finished_run(
        request,
        partial.hello["software"],
        [*partial.hello["notes"], *notes, *partial.notes[:MAX_FILE_NOTES], *ceiling_notes(partial)],
        id=run_id,
        started_at=started_at,
        interrupted=not complete,
        machine=machine,
        environment=name,
        ceilings=peaks.ceilings if peaks and peaks.note in notes else ceilings_of(partial),
        benchmarks={
            benchmark: BenchmarkInfo(
                description=storable_text(info["description"] or "") or None, sweep=info["sweep"]
            )
            for benchmark, info in partial.benchmarks.items()
            if benchmark in measured
        },
        results=results,
    )


def finished_run(request: Request, software: dict[str, str], notes: Iterable[str], **fields: Any) -> Run:
    """Adds what the request knows to the ``fields`` that were measured."""
    run = Run(
        schema=1,
        project=request.project,
        finished_at=datetime.now(UTC),
        commit=request.commit,
        software=software | {"warpwatch": version("warpwatch")},
        selection=request.selection,
        notes=[storable_text(note) for note in notes],
        **fields,
    )
    return within_size_limit(run)


def _plan(request: Request, launcher: Launcher) -> Plan:
    return {
        "pass": "measure",
        "paths": [str(path.absolute()) for path in request.paths or [launcher.runtime.built_in_suite]],
        "import_roots": [str(root) for root in request.import_roots],
        "copy_of": [str(folder) for folder in request.copy_of] if request.copy_of else None,
        "packages": request.packages,
        "benchmarks": request.benchmarks,
        "cases": request.cases,
        "expression": request.expression,
        "providers": [name.removesuffix(KERNELS_ONLY) for name in request.providers],
        "quick": request.quick,
        "only": None,
        "experiment": request.experiment,
        "ceilings": request.ceilings,
        "budget_s": QUICK_BUDGET_S if request.quick else BUDGET_S,
        "device": request.device,
        "target": request.target,
        "target_shared_bytes": LIMITS[request.target].shared_bytes_a_block,
    }


def _new_log(home: Path, run_id: uuid.UUID) -> Path:
    """Returns a new file for what the measuring processes print, and deletes the oldest logs."""
    (folder := home / "logs").mkdir(parents=True, exist_ok=True)
    for old in sorted(folder.glob("*.log"))[:-KEPT_LOGS]:
        old.unlink(missing_ok=True)
    return folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{run_id}.log"


def _why_empty(request: Request, partial: PartialResults) -> str:
    if not partial.benchmarks:
        where = ", ".join(map(str, request.paths))
        return f"no benchmark was found in {where}; mark one with @benchmark or triton.testing.perf_report"
    if any(case.is_case for case in partial.cases.values()):
        return f"no selected case has a provider named {' or '.join(request.providers)}"
    wanted = f"matches -k {request.expression!r}" if request.expression else "is declared"
    if request.cases:
        wanted = "is among those that were asked for"
    elif request.benchmarks:
        wanted = f"belongs to a benchmark named or tagged {' or '.join(request.benchmarks)}"
    return f"no case {wanted}; the benchmarks are {', '.join(partial.benchmarks)}"

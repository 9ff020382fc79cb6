"""Measures the built-in suite with its GPU model's configurations, and tunes first if it has none."""

import hashlib
import json
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Run
from warpwatch.schema.values import storable_text
from warpwatch.suite.tables import file_name
from warpwatch.worker.env.environments import Interpreter
from warpwatch.worker.env.runtime_copy import copy_runtime
from warpwatch.worker.host.locks import file_lock
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.passes import Progress
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.runner import gpu_for, measure
from warpwatch.worker.tune.candidates import time_candidates
from warpwatch.worker.tune.files import configuration_files, kept_folder, tables_of
from warpwatch.worker.tune.winners import keep_winners


@dataclass
class BuiltInSuite:
    """The suite as one command or job measures it.

    The files are read only once. The sides of a comparison therefore have the same configurations, even if
    someone tunes meanwhile.
    """

    home: Path
    stop: threading.Event
    _files: dict[str, bytes] | None = None

    def measure(
        self, request: Request, interpreter: Interpreter, progress: Progress, may_tune: bool
    ) -> Run | None:
        notes = []
        if self._files is None and may_tune and _is_whole(request):
            try:
                self._tune_once(request, interpreter, progress)
            except StoppedError:
                return None
            except WarpwatchError as error:
                notes.append(storable_text(f"Tuning failed: {error}"))
        files = self._files = self._files or configuration_files(self.home)
        # The files travel inside the suite's copy, which a job's sandbox can read but cannot change.
        suite = copy_runtime(self.home, files).built_in_suite
        if run := measure(replace(request, paths=[suite]), interpreter, self.home, progress, self.stop):
            # As a version, a change of configuration is reported like any other change of software.
            tables = json.dumps(tables_of(run, files, request.target), sort_keys=True).encode()
            run.software["warpwatch"] += f"+tuning.{hashlib.sha256(tables).hexdigest()[:8]}"
            if run.machine.arch and file_name(run.machine.device) not in files:
                notes.append(
                    "The suite is not tuned for this GPU. A run of the whole suite tunes it, and so does "
                    f"`warpwatch tune --env {run.environment}`."
                )
            run.notes += notes
        return run

    def _tune_once(self, request: Request, interpreter: Interpreter, progress: Progress) -> None:
        if (gpu := gpu_for(request)).absent or self._is_tuned(gpu.name):
            return
        lock = (kept_folder(self.home) / file_name(gpu.name)).with_suffix(".lock")
        with file_lock(lock, self.stop, lambda: progress.say(f"Waiting for another {gpu.name} to be tuned")):
            if self._is_tuned(gpu.name):
                return
            progress.say(f"Tuning the suite for the {gpu.name}. This is done once, and takes some minutes.")
            tuning = Request("tuning", log=request.log, sandbox=request.sandbox, locks=request.locks)
            run = time_candidates(tuning, interpreter, self.home, progress, self.stop)
            # Half a result would count as tuned, and the rest would never follow.
            if run is None or self.stop.is_set():
                raise StoppedError("tuning was stopped")
            if run.interrupted:
                raise WarpwatchError(" ".join(run.notes))
            progress.say(f"Wrote {keep_winners(self.home, run, say=lambda line: None)}")

    def _is_tuned(self, device: str) -> bool:
        return file_name(device) in configuration_files(self.home)


def _is_whole(request: Request) -> bool:
    """Whoever narrows a run wants its answer soon, and bisections and diagnoses must not change the suite."""
    narrowing = request.expression, request.benchmarks, request.cases, request.providers
    return not request.quick and not any(narrowing)

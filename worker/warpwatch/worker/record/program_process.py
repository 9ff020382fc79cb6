"""Starts a recorded program with the tracer in its environment, and waits for it to end."""

from __future__ import annotations

import contextlib
import json
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from warpwatch.worker.host.gpu import Gpu
from warpwatch.worker.host.processes import POLL_S, outside_variables, supervised
from warpwatch.worker.measure.launcher import ExitReason, Launcher, ProcessExit, log_tail
from warpwatch.worker.measure.request import Command, Request
from warpwatch.worker.record.results import CLOCKS_FILE
from warpwatch.worker.record.tracer_library import build_tracer, find_cupti

if TYPE_CHECKING:
    from warpwatch.recorder.journal import Counting, RecorderSettings

# How long a program that is asked to stop may take to do so.
GRACE_S = 20.0
_STDERR = 2


@dataclass(frozen=True)
class Profiling:
    """The profiler's command that a program is started under, and how long the two may take."""

    command: list[str]
    counting: Counting
    limit_s: float
    # The name of the one Python process to profile. With none, the profiler starts the whole command.
    process: str | None


@dataclass(frozen=True)
class ProgramExit(ProcessExit):
    process_id: int
    took_s: float


@dataclass(frozen=True)
class ProgramRunner:
    request: Request
    launcher: Launcher
    gpu: Gpu

    def run(self, command: Command, folder: Path, profiling: Profiling | None = None) -> ProgramExit:
        """Leaves the recording in ``folder``. Under a profiler, nothing is traced or shown."""
        launcher, shown = self.launcher, None if profiling else self.request.show_output
        variables = self._variables(folder, profiling)
        around = profiling.command if profiling and not profiling.process else []
        argv = [*around, *map(self._in_copy, command.argv)]
        started = time.monotonic()
        deadline = started + (profiling.limit_s if profiling else math.inf)
        with self._monitoring(folder), launcher.log.open("ab") as log:
            logged_bytes = log.tell()
            output = {"stdout": None, "stderr": _STDERR, None: log.fileno()}[shown]
            with supervised(
                argv, output, variables, launcher.cwd, launcher.locks, launcher.sandbox
            ) as process:
                while (
                    process.poll() is None and not launcher.stop.wait(POLL_S) and time.monotonic() < deadline
                ):
                    pass
                reason: ExitReason = "died" if process.returncode else "done"
                if process.returncode is None:
                    reason = "stopped" if launcher.stop.is_set() else "hung"
                    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                        os.killpg(process.pid, signal.SIGINT)
                        process.wait(GRACE_S)
        printed = log_tail(launcher.log, logged_bytes)
        return ProgramExit(reason, process.returncode, printed, process.pid, time.monotonic() - started)

    def _in_copy(self, word: str) -> str:
        """An absolute path into the working tree would have both sides of a gate run the same file."""
        if not self.request.copy_of:
            return word
        original, copy = self.request.copy_of
        return word.replace(f"{original}{os.sep}", f"{copy}{os.sep}")

    def _variables(self, folder: Path, profiling: Profiling | None) -> dict[str, str]:
        request, runtime, interpreter = self.request, self.launcher.runtime, self.launcher.interpreter
        variables = outside_variables(request.sandbox)
        settings: RecorderSettings = {
            "packages": request.packages,
            "copy_of": [*map(str, request.copy_of)] if request.copy_of else None,
            "counting": profiling.counting if profiling else None,
            "profilers": {profiling.process: profiling.command} if profiling and profiling.process else {},
        }
        variables |= {"WARPWATCH_RECORDING": str(folder), "WARPWATCH_RECORDER": json.dumps(settings)}
        path = [
            runtime.recorder / "startup",
            runtime.folder,
            *request.import_roots,
            variables.get("PYTHONPATH"),
        ]
        variables["PYTHONPATH"] = os.pathsep.join(str(entry) for entry in path if entry)
        if request.sandbox:
            # Its default is in the job's temporary folder, so every job would compile anew.
            variables["TORCHINDUCTOR_CACHE_DIR"] = str(self.launcher.caches / "inductor")
        # By hand, the command finds the Python that it always finds, unless the environment names another.
        if request.sandbox or interpreter.python != sys.executable:
            variables["PATH"] = (
                f"{Path(interpreter.python).parent}{os.pathsep}{variables.get('PATH', os.defpath)}"
            )
        if profiling:
            # Nsight Compute prints its numbers as the locale says.
            variables["LC_ALL"] = "C.UTF-8"
        elif not self.gpu.absent:
            tracer = str(build_tracer(runtime, self.launcher.stop))
            variables |= dict.fromkeys(
                ("CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH", "WARPWATCH_TRACER"), tracer
            )
            variables |= {"WARPWATCH_CUPTI": str(cupti)} if (cupti := find_cupti()) else {}
        return variables

    @contextlib.contextmanager
    def _monitoring(self, folder: Path) -> Iterator[None]:
        if self.gpu.uuid is None:
            yield
            return
        command = [sys.executable, "-P", "-m", "warpwatch.recorder.monitor", self.gpu.uuid]
        with (folder / CLOCKS_FILE).open("wb") as file, supervised(command, file, outside_variables()):
            yield

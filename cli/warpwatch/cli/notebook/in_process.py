"""Makes a run as `warpwatch run` does, with the caller's own process in the place of a measuring process."""

from __future__ import annotations

import os
import sys
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from warpwatch.cli.notebook.measured_run import MeasuredRun
from warpwatch.cli.output.terminal import print_message
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Selection
from warpwatch.worker.env.environments import Interpreter
from warpwatch.worker.env.runtime_copy import RuntimeCopy
from warpwatch.worker.host.gpu import Gpu, lock_device
from warpwatch.worker.measure.launcher import Launcher, ProcessExit
from warpwatch.worker.measure.recent_peaks import peaks_file, read_peaks
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.runner import run_passes

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Checkpoint, Event, Plan, ProcessPlan

    # Takes a plan through its cases, and returns whether it got to their end.
    PassRunner = Callable[[ProcessPlan, Callable[[Event], None]], bool]

PROJECT = "notebook"


@dataclass(frozen=True)
class InProcessLauncher(Launcher):
    run_pass: PassRunner = field(kw_only=True)

    def run(
        self,
        plan: Plan,
        checkpoint: Checkpoint,
        on_event: Callable[[Event], None],
        timeout_s: float,
        wrapper: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
    ) -> ProcessExit:
        if wrapper or variables:
            raise WarpwatchError("It needs a process of its own, which `warpwatch run` gives it.")
        complete = self.run_pass({**plan, **checkpoint, "fifo": ""}, on_event)
        return ProcessExit("done" if complete else "restart", 0, "")


class _OnlyMessages:
    """A notebook's cell keeps all that is printed, so progress is not."""

    def say(self, message: str) -> None:
        print_message(message)

    def advance(self, phase: str, done: int, total: int, doing: str) -> None:
        pass


def measure_in_process(
    run_pass: PassRunner, gpu_uuid: str | None, benchmark: str, expression: str | None, quick: bool
) -> MeasuredRun:
    """It never measures the peaks, but takes those of a recent `warpwatch run`."""
    settings, stop, progress = Settings(), threading.Event(), _OnlyMessages()
    gpu, interpreter = Gpu("GPU" if gpu_uuid else "CPU", gpu_uuid), Interpreter("default", sys.executable)
    selection = Selection(benchmarks=[benchmark], expression=expression, quick=quick)
    request = Request(
        PROJECT,
        expression=expression,
        quick=quick,
        counters=False,
        kernel_times=False,
        ceilings=False,
        selection=selection,
    )
    unused = Path(os.devnull)
    launcher = InProcessLauncher(interpreter, RuntimeCopy(unused), unused, unused, stop, run_pass=run_pass)
    peaks = read_peaks(peaks_file(settings.home, gpu, interpreter))
    with lock_device(gpu, request.locks, stop, progress.say):
        run = run_passes(request, uuid.uuid4(), launcher, progress, peaks)
    assert run is not None
    return MeasuredRun(run)

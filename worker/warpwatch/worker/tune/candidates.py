"""Compiles the suite's candidate configurations in parallel, and then checks and times them."""

import threading
from dataclasses import replace
from pathlib import Path

from warpwatch.schema.run import Run
from warpwatch.worker.env.environments import Interpreter
from warpwatch.worker.env.runtime_copy import copy_runtime
from warpwatch.worker.host.gpu import find_gpu, lock_device
from warpwatch.worker.host.processes import run_to_end
from warpwatch.worker.measure.passes import Progress
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.runner import launcher_for, measure
from warpwatch.worker.tune.files import configuration_files


def time_candidates(
    request: Request, interpreter: Interpreter, home: Path, progress: Progress, stop: threading.Event
) -> Run | None:
    """The request gives the selection, and a job's sandbox and log. Raises StoppedError while it compiles."""
    runtime = copy_runtime(home, configuration_files(home))
    request = replace(request, paths=[runtime.candidates], device="gpu", counters=False, kernel_times=False)
    if not (gpu := find_gpu()).absent:
        launcher = launcher_for(request, interpreter, home, stop)
        command = [interpreter.python, "-m", "suite.tuning.precompile", "gpu", request.expression or ""]
        # Compiling on every core would disturb another measurement.
        with lock_device(gpu, request.locks, stop, progress.say) as lock:
            progress.say("Compiling the candidates")
            folder = runtime.built_in_suite.parent
            done = run_to_end(
                command, stop, launcher.variables(), folder, request.log, [lock], request.sandbox
            )
        if done.returncode:
            progress.say(f"They will be compiled one by one, because of this: {done.last_lines(1)}")
    return measure(request, interpreter, home, progress, stop)

"""Records a request's commands with one prepared interpreter, and returns the run."""

import platform
import threading
import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from warpwatch.analysis.kernels.occupancy import occupancy
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import EVERY_PROVIDER, Machine, Result, Run
from warpwatch.schema.values import storable_text
from warpwatch.worker.env.environments import Interpreter
from warpwatch.worker.host.credentials import redacted
from warpwatch.worker.host.gpu import find_gpu, gpu_is_expected, lock_device
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.passes import Progress, describe_exit
from warpwatch.worker.measure.request import Command, Request
from warpwatch.worker.measure.runner import finished_run, launcher_for
from warpwatch.worker.measure.size_limit import within_size_limit
from warpwatch.worker.record.counters import add_counters
from warpwatch.worker.record.program_process import ProgramRunner
from warpwatch.worker.record.results import Recording, read_recording

MOST_NOTES = 100


def record(
    request: Request, interpreter: Interpreter, home: Path, progress: Progress, stop: threading.Event
) -> Run | None:
    """If ``stop`` is set meanwhile, the run holds what was recorded so far, or is None if nothing was."""
    # Asking the standby would start its processes, whose imports would disturb the program.
    run_id, gpu = uuid.uuid4(), find_gpu(request.device)
    if gpu.absent and gpu_is_expected(request.device):
        raise WarpwatchError(f"recording needs an NVIDIA GPU, but {gpu.absent}")
    try:
        with lock_device(gpu, request.locks, stop, progress.say) as lock:
            started_at, launcher = datetime.now(UTC), launcher_for(request, interpreter, home, stop, run_id)
            runner = ProgramRunner(request, replace(launcher, locks=[lock]), gpu)
            recordings = [_record(runner, each, progress) for each in request.commands if not stop.is_set()]
    except StoppedError:
        return None
    if not (results := _unique([result for each in recordings for result in each.results])):
        return None
    described = next((each.machine for each in recordings if "device" in each.machine), {"device": gpu.name})
    machine = Machine.model_validate({"name": platform.node() or None, **described})
    for kernel in (kernel for result in results for kernel in result.kernels):
        kernel.occupancy = occupancy(machine.arch, kernel)
    software = {name: found for each in reversed(recordings) for name, found in each.software.items()}
    notes = dict.fromkeys([*interpreter.notes, *(note for each in recordings for note in each.notes)])
    return finished_run(
        request,
        software | ({"driver": machine.driver} if machine.driver else {}),
        list(notes)[:MOST_NOTES],
        id=run_id,
        started_at=started_at,
        interrupted=stop.is_set(),
        machine=machine,
        environment=interpreter.environment,
        results=results,
    )


def _record(runner: ProgramRunner, command: Command, progress: Progress) -> Recording:
    progress.advance("Recording", 0, 0, command.name)
    with runner.launcher.scratch() as scratch:
        ended = runner.run(command, Path(scratch))
        recording = read_recording(Path(scratch), command.name, has_ended=ended.reason == "done")
    interpreter = runner.launcher.interpreter
    try:
        interpreter.check_imported(recording.software)
    except WarpwatchError as error:
        raise WarpwatchError(f"environment {interpreter.environment}: {error}") from None
    if ended.reason == "died":
        message = f"The command {describe_exit(ended.returncode)}.\n{ended.output}"
        recording.results.append(_failure(command, message))
    elif ended.reason == "done" and not recording.results:
        causes = [f"There is no GPU: {runner.gpu.absent}."] if runner.gpu.absent else recording.notes
        message = " ".join([f"{command.name} launched no kernel and timed nothing.", *causes])
        recording.results.append(_failure(command, message))
    elif ended.reason == "done" and runner.request.counters and not runner.gpu.absent:
        cause = add_counters(runner, command, recording, ended, progress.say)
        if cause:
            recording.notes.append(redacted(f"No counters for {command.name}: {cause}"))
    return recording


def _failure(command: Command, message: str) -> Result:
    """It is a result and no exception, so that the other commands and the suite keep theirs."""
    message = storable_text(redacted(message.strip()))
    return Result(benchmark=command.name, provider=EVERY_PROVIDER, status="error", message=message)


def _unique(results: Sequence[Result]) -> list[Result]:
    """Two commands can run the same test. Its first result is kept."""
    first: dict[tuple[str | None, ...], Result] = {}
    return [each for each in results if first.setdefault(each.series_key, each) is each]


def combined(suite: Run, programs: Run) -> Run:
    """Makes one run of a project's suite and its recorded commands."""
    merged = {
        "finished_at": programs.finished_at,
        "interrupted": suite.interrupted or programs.interrupted,
        "software": programs.software | suite.software,
        "notes": list(dict.fromkeys([*suite.notes, *programs.notes]))[:256],
        "results": _unique([*suite.results, *programs.results]),
    }
    return within_size_limit(suite.model_copy(update=merged))

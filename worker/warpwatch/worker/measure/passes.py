"""Takes a suite through one pass, and starts a new measuring process after each crash or hang."""

from __future__ import annotations

import signal
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.values import params_label
from warpwatch.worker.measure.launcher import Launcher, ProcessExit
from warpwatch.worker.measure.partial_results import PartialResults

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Event, Plan, StepEvent


class Progress(Protocol):
    """Where messages and progress go: a terminal, or a job's log."""

    def say(self, message: str) -> None: ...

    def advance(self, phase: str, done: int, total: int, doing: str) -> None: ...


def run_pass(
    launcher: Launcher,
    plan: Plan,
    partial: PartialResults,
    *,
    phase: str,
    progress: Progress,
    timeout_s: float,
    wrapper: Callable[[], Sequence[str]] = tuple,
    variables: Mapping[str, str] | None = None,
) -> None:
    """Adds the pass's results to ``partial``. Raises if a process fails in a way that is no case's fault.

    ``wrapper`` is called before each process starts, and gives the command to start it under.
    """

    def on_event(event: Event) -> None:
        if event["event"] == "fatal":
            raise WarpwatchError(event["message"])
        if event["event"] == "hello":
            launcher.interpreter.check_imported(event["software"])
        if event["event"] == "step":
            # Interleaved timing switches between providers many times, which is not worth showing.
            step = partial.last_step
            if step is None or event["case"] != step["case"] or event["doing"] != "timing":
                _show_progress(progress, phase, plan, partial, event)
        partial.add_event(event)

    while True:
        command = wrapper()
        partial.last_step = None
        ended = launcher.run(plan, partial.checkpoint(), on_event, timeout_s, command, variables)
        if ended.reason == "done" or launcher.stop.is_set():
            return
        if ended.reason in ("died", "hung"):
            _record_crash(partial, partial.last_step, ended, timeout_s)


def _show_progress(
    progress: Progress, phase: str, plan: Plan, partial: PartialResults, step: StepEvent
) -> None:
    wanted = plan["only"] or partial.cases
    cases = [case for key, case in partial.cases.items() if case.is_case and key in wanted]
    case = partial.cases[step["case"]]
    label = " ".join(filter(None, [case.benchmark, params_label(case.params)]))
    doing = " ".join(filter(None, [step["doing"], step["provider"]]))
    progress.advance(phase, sum(each.finished for each in cases), len(cases), f"{label}: {doing}")


def _record_crash(
    partial: PartialResults, step: StepEvent | None, ended: ProcessExit, timeout_s: float
) -> None:
    """Records a failure for whatever the process was working on, so that the next one skips it."""
    hung = ended.reason == "hung"
    how = f"did not respond for {timeout_s:g} s and was ended" if hung else describe_exit(ended.returncode)
    if step is None:
        raise WarpwatchError(f"the measuring process {how} before its first benchmark:\n{ended.output}")
    key, provider, case = step["case"], step["provider"], partial.cases[step["case"]]
    if step["doing"] == "computing the reference" and ended.returncode == -signal.SIGKILL and not hung:
        # The system ends a process with SIGKILL when memory runs out. Try the case without its reference.
        if key not in partial.no_reference:
            partial.no_reference.append(key)
            return
    elif case.finished:
        # It died between two cases, of a fault that the earlier one left behind. The next process goes on.
        return
    message = f"The process {how} while {step['doing']}.\n{ended.output}".strip()
    # If the provider already has a result, fail the whole case. Otherwise it would be retried forever.
    culprit = None if provider in case.results else provider
    partial.record(key, culprit, {"status": "timeout" if hung else "error", "message": message})


def describe_exit(returncode: int) -> str:
    if returncode >= 0:
        return f"exited with status {returncode}"
    return f"was ended by signal {-returncode} ({signal.strsignal(-returncode)})"

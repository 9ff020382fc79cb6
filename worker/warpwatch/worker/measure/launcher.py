"""Starts one measuring process, reads its events, and ends its whole process group."""

from __future__ import annotations

import json
import os
import select
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal

from warpwatch.worker.env.environments import Interpreter
from warpwatch.worker.env.runtime_copy import RuntimeCopy
from warpwatch.worker.host.processes import POLL_S, guard, outside_variables, supervised
from warpwatch.worker.host.sandbox import Sandbox

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Checkpoint, Event, Plan, ProcessPlan

# Importing torch from a cold network disk can take longer than a strict timeout for kernels allows.
START_UP_S = 300.0
# The files in a process's scratch folder.
PLAN, EVENTS = "plan.json", "events"
# "done" means that the pass is complete, and "restart" that the process asked for a successor.
ExitReason = Literal["done", "restart", "died", "hung", "stopped"]


@dataclass(frozen=True)
class ProcessExit:
    """How a measuring process ended, with the last lines that it printed."""

    reason: ExitReason
    returncode: int
    output: str


@dataclass
class StartedProcess:
    """A measuring process, which is ended when the ``with`` block around it ends."""

    process: subprocess.Popen[bytes]
    events: int
    scratch: Path
    log: Path
    resources: ExitStack
    _plan_pipe: BinaryIO | None = None

    def __enter__(self) -> StartedProcess:
        return self

    def __exit__(self, *exception: object) -> None:
        self.resources.close()

    def is_waiting(self) -> bool:
        """Whether a process that was started ahead has done its imports, and is now reading its plan."""
        if self._plan_pipe is None:
            try:
                descriptor = os.open(self.scratch / PLAN, os.O_WRONLY | os.O_NONBLOCK)
            except OSError:
                # A named pipe cannot be opened in this way until it has a reader.
                return False
            os.set_blocking(descriptor, True)
            self._plan_pipe = self.resources.enter_context(os.fdopen(descriptor, "wb"))
        return self.process.poll() is None

    def send(self, plan: Plan, checkpoint: Checkpoint) -> None:
        assert self._plan_pipe is not None
        # If the process has just died, that is reported when its events are read.
        with suppress(BrokenPipeError), self._plan_pipe as pipe:
            pipe.write(_plan_file(self.scratch, plan, checkpoint))


@dataclass(frozen=True)
class Launcher:
    """Two launchers are equal if either could use a process that the other started."""

    interpreter: Interpreter
    runtime: RuntimeCopy
    caches: Path
    log: Path = field(compare=False)
    stop: threading.Event = field(compare=False)
    cwd: Path | None = None
    locks: Sequence[int] = field(default=(), compare=False)
    sandbox: Sandbox | None = None
    # Hands over a process that was started ahead, if there is one.
    take_waiting: Callable[[Launcher], StartedProcess | None] | None = field(default=None, compare=False)

    def scratch(self) -> tempfile.TemporaryDirectory[str]:
        """Makes a temporary folder that the measuring process may write to."""
        return tempfile.TemporaryDirectory(
            prefix="warpwatch-", dir=self.sandbox.scratch if self.sandbox else None
        )

    def variables(self) -> dict[str, str]:
        """Returns the environment variables of the measuring process."""
        inherited = outside_variables(self.sandbox)
        inherited.pop("TRITON_INTERPRET", None)
        path = [self.runtime.folder, self.interpreter.overlay, inherited.get("PYTHONPATH")]
        return {
            "TRITON_CACHE_DIR": str(self.caches / "triton"),
            "TORCHINDUCTOR_CACHE_DIR": str(self.caches / "inductor"),
            **inherited,
            "PYTHONPATH": os.pathsep.join(str(entry) for entry in path if entry),
            "PYTHONUNBUFFERED": "1",
            # torch.compile must compile in that process and launch through Triton, or the hooks miss it.
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "TORCHINDUCTOR_USE_STATIC_CUDA_LAUNCHER": "0",
        }

    def run(
        self,
        plan: Plan,
        checkpoint: Checkpoint,
        on_event: Callable[[Event], None],
        timeout_s: float,
        wrapper: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
    ) -> ProcessExit:
        """Runs one process to its end. It counts as hung once it has sent nothing for ``timeout_s``.

        ``wrapper`` is a command to start it under, such as a profiler. If ``on_event`` raises, the process
        is ended.
        """
        with ExitStack() as stack:
            # A wrapper or further variables take effect only when a process starts.
            waiting = self.take_waiting(self) if self.take_waiting and not (wrapper or variables) else None
            if waiting:
                stack.enter_context(guard(self.locks))(waiting.process)
                started = stack.enter_context(waiting)
                logged_bytes = started.log.stat().st_size
                started.send(plan, checkpoint)
            else:
                logged_bytes = self.log.stat().st_size if self.log.exists() else 0
                started = stack.enter_context(self._start((plan, checkpoint), wrapper, variables or {}))
            reason = self._read_events(started.process, started.events, on_event, timeout_s)
            if wrapper and reason in ("done", "restart"):
                self._wait_for_wrapper(started.process, timeout_s)
        return ProcessExit(reason, started.process.returncode, log_tail(started.log, logged_bytes))

    def start_ahead(self, device: str) -> StartedProcess:
        """Starts a process that does its imports, and then waits for a plan. The caller must close it."""
        return self._start(None, (), {}, device)

    def _start(
        self,
        work: tuple[Plan, Checkpoint] | None,
        wrapper: Sequence[str],
        variables: Mapping[str, str],
        *arguments: str,
    ) -> StartedProcess:
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(self.scratch()))
            os.mkfifo(scratch / EVENTS)
            if work:
                (scratch / PLAN).write_bytes(_plan_file(scratch, *work))
            else:
                os.mkfifo(scratch / PLAN)
            # Open it for writing too, so that it does not read as ended before the process has opened it.
            events = os.open(scratch / EVENTS, os.O_RDWR | os.O_NONBLOCK)
            stack.callback(os.close, events)
            script = [str(self.runtime.script), str(scratch / PLAN), *arguments]
            command = [*wrapper, self.interpreter.python, *script]
            environment = {**self.variables(), **variables}
            with self.log.open("ab") as log:
                process = stack.enter_context(
                    supervised(command, log, environment, self.cwd, self.locks, self.sandbox)
                )
            return StartedProcess(process, events, scratch, self.log, stack.pop_all())

    def _read_events(
        self, process: subprocess.Popen[bytes], pipe: int, on_event: Callable[[Event], None], timeout_s: float
    ) -> ExitReason:
        pending = b""
        deadline = time.monotonic() + max(timeout_s, START_UP_S)
        while True:
            exited = process.poll() is not None
            if select.select([pipe], [], [], 0 if exited else POLL_S)[0]:
                *lines, pending = (pending + os.read(pipe, 2**20)).split(b"\n")
                for line in lines:
                    event: Event = json.loads(line)
                    on_event(event)
                    if event["event"] in ("done", "fatal"):
                        return "done"
                    if event["event"] in ("restart", "uncapturable", "guard_fault"):
                        return "restart"
                    deadline = time.monotonic() + timeout_s
            elif exited:
                return "died"
            elif time.monotonic() > deadline:
                return "hung"
            if self.stop.is_set():
                return "stopped"

    def _wait_for_wrapper(self, process: subprocess.Popen[bytes], timeout_s: float) -> None:
        """A profiler writes its report only after the measuring process has exited."""
        deadline = time.monotonic() + timeout_s
        while process.poll() is None and time.monotonic() < deadline and not self.stop.wait(POLL_S):
            pass


def _plan_file(scratch: Path, plan: Plan, checkpoint: Checkpoint) -> bytes:
    process_plan: ProcessPlan = {**plan, **checkpoint, "fifo": str(scratch / EVENTS)}
    return json.dumps(process_plan).encode()


def log_tail(log: Path, start: int) -> str:
    with log.open("rb") as file:
        file.seek(max(start, log.stat().st_size - 16_000))
        text = file.read().decode(errors="replace")
    # Python's own crash report lists the innermost frame first, and ends with a long list of modules.
    before, fatal, report = text.partition("Fatal Python error")
    report = report[report.find("Current thread") :] if "Current thread" in report else report
    return "\n".join([*before.splitlines()[-12:], *(report.splitlines()[1:5] if fatal else [])]).strip()

"""Runs programs under supervision, so that they and their children never outlive this process."""

import contextlib
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.host.sandbox import Sandbox

POLL_S = 0.1
# This shell script kills a process group once its input closes. That happens when this process dies, even
# by SIGKILL.
_GUARD = 'read group && { read _; kill -s KILL -- "-$group"; }'


class StoppedError(WarpwatchError):
    """The work was asked to stop."""


@dataclass(frozen=True)
class Finished:
    returncode: int
    output: str

    def last_lines(self, count: int = 12) -> str:
        return "\n".join(self.output.strip().splitlines()[-count:])


def outside_variables(sandbox: Sandbox | None = None) -> dict[str, str]:
    """Returns the variables for another program. Warpwatch's own are left out, because they hold secrets."""
    if sandbox:
        return sandbox.variables()
    return {name: value for name, value in os.environ.items() if not name.startswith("WARPWATCH_")}


@contextlib.contextmanager
def supervised(
    command: Sequence[str],
    output: IO[bytes] | int | None,
    variables: Mapping[str, str],
    cwd: Path | None = None,
    locks: Sequence[int] = (),
    sandbox: Sandbox | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts a program, and kills its process group when the block ends. ``locks`` stay held until then.

    With no ``output``, the program has this process's own input and output.
    """
    with guard(locks) as watch:
        try:
            process = subprocess.Popen(
                sandbox.confined(command) if sandbox else command,
                stdin=subprocess.DEVNULL if output else None,
                stdout=output,
                stderr=output,
                env=variables,
                cwd=cwd,
                start_new_session=True,
            )
        except OSError as error:
            raise WarpwatchError(f"{command[0]} could not be started: {error.strerror}") from None
        try:
            watch(process)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextlib.contextmanager
def guard(locks: Sequence[int]) -> Iterator[Callable[[subprocess.Popen[bytes]], object]]:
    """Yields a function that names a process. If this one dies, ``locks`` stay held until that is killed."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD], stdin=subprocess.PIPE, env={}, start_new_session=True, pass_fds=locks
    ) as shell:
        assert shell.stdin is not None
        pipe = shell.stdin.fileno()
        try:
            yield lambda process: os.write(pipe, b"%d\n" % process.pid)
        finally:
            shell.kill()


def run_to_end(
    command: Sequence[str],
    stop: threading.Event,
    variables: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    log: Path | None = None,
    locks: Sequence[int] = (),
    sandbox: Sandbox | None = None,
) -> Finished:
    """Raises StoppedError once ``stop`` is set. With a log, the output is appended there as it comes."""
    with log.open("a+b") if log else tempfile.TemporaryFile() as output:
        start = output.tell()
        variables = {**outside_variables(sandbox), **(variables or {})}
        with supervised(command, output, variables, cwd, locks, sandbox) as process:
            while process.poll() is None:
                if stop.is_set():
                    raise StoppedError(f"{command[0]} was stopped")
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_S)
        output.seek(max(start, os.fstat(output.fileno()).st_size - 2**20))
        return Finished(process.returncode, output.read().decode(errors="replace"))

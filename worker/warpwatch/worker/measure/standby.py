"""Starts measuring processes before they are needed, so that their imports are not waited for one by one.

Each process still measures only once. It imports nothing of the user's until it gets its plan, so it cannot
hold stale code. No process is importing while another one measures.
"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextvars import ContextVar
from functools import cached_property

from warpwatch.worker.host.gpu import Gpu, find_gpu
from warpwatch.worker.measure.launcher import START_UP_S, Launcher, StartedProcess

# A process that waits holds a few hundred megabytes.
MOST_WAITING = 8
_READY_POLL_S = 0.02
_current: ContextVar[Standby | None] = ContextVar("standby", default=None)


class Standby:
    """Inside its ``with`` block, every run that one of these launchers would start takes a process from here.

    ``runs`` is the most runs that each launcher may be asked for before it is worth waiting again.
    """

    def __init__(self, launchers: Sequence[Launcher], device: str, runs: int) -> None:
        self._launchers, self._device = launchers, device
        self._started: list[list[StartedProcess]] = [[] for _ in launchers]
        side_by_side = min(MOST_WAITING, len(os.sched_getaffinity(0)) // 2)
        self._each = max(1, min(runs, side_by_side // len(launchers)))

    def __enter__(self) -> Standby:
        self._token = _current.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)
        everyone = [each for processes in self._started for each in processes]
        # Each takes a moment to die, so all are killed before any is waited for.
        for each in everyone:
            each.process.kill()
        for each in everyone:
            each.resources.close()

    @staticmethod
    def current() -> Standby | None:
        return _current.get()

    @cached_property
    def gpu(self) -> Gpu:
        """The GPU is looked for only once, because that starts the driver in yet another process."""
        # The first processes do their imports meanwhile.
        self.fill()
        return find_gpu(self._device)

    def fill(self) -> None:
        """Starts the processes that are missing, side by side, and does not wait for them."""
        for launcher, processes in zip(self._launchers, self._started, strict=True):
            while len(processes) < self._each:
                processes.append(launcher.start_ahead(self._device))

    def take(self, launcher: Launcher) -> StartedProcess | None:
        """Returns None if the process did not get ready. One that is started as usual will then say why."""
        processes = self._started[self._launchers.index(launcher)] if launcher in self._launchers else None
        if processes == []:
            self.fill()
        deadline = time.monotonic() + START_UP_S
        while self._any_is_importing() and time.monotonic() < deadline:
            if launcher.stop.wait(_READY_POLL_S):
                break
        if not processes:
            return None
        if (started := processes.pop(0)).is_waiting():
            return started
        started.resources.close()
        return None

    def _any_is_importing(self) -> bool:
        everyone = (each for processes in self._started for each in processes)
        return any(not each.is_waiting() and each.process.poll() is None for each in everyone)

"""Runs the programs of recording.py, recorded or by themselves, and keeps what they give.

All programs do their imports first, and then use the GPU in turn. A Python that started meanwhile would stall
the one that is measured, and a GPU at its power cap answers a stall with a higher clock.
"""

import contextlib
import fcntl
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from warpwatch.schema.run import Run

PROGRAMS = Path(__file__).resolve().with_name("programs")
RECORD = [sys.executable, "-m", "warpwatch.cli", "record", "--project=programs"]
IMPORTING = max(len(os.sched_getaffinity(0)) - 4, 2)


class Job:
    """A program that is recorded under ``name``, or else run by itself. It waits if it is ``in_turn``."""

    def __init__(self, bench, label, line, name, in_turn):
        self.bench, self.label, self.folder = bench, label, bench.scratch / label
        self.folder.mkdir()
        self.turn, self.monitors = self.folder / "turn", []
        self.turn.touch()
        command = [sys.executable, "in_turn.py", *line.split()]
        if name:
            command = [*RECORD, f"--name={name}", f"--out={bench.folder / label}.json", "--", *command]
        # The turns are taken here, so each job gets a lock of Warpwatch's to itself.
        variables = os.environ | {"WARPWATCH_LOCKS": str(self.folder)}
        # With warm caches, Inductor's workers would only have to be started and waited for.
        variables |= {"TURN": str(self.turn), "TORCHINDUCTOR_COMPILE_THREADS": "1"} if in_turn else {}
        with (self.folder / "out").open("w") as out, (self.folder / "err").open("w") as err:
            self.process = subprocess.Popen(
                command, cwd=PROGRAMS, env=variables, stdin=subprocess.PIPE, stdout=out, stderr=err, bufsize=0
            )
        self.keeper = threading.Thread(target=self._keep)
        self.keeper.start()

    def _keep(self):
        if not (status := self.process.wait()) or not self.bench.is_ending:
            printed, said = ((self.folder / each).read_text() for each in ("out", "err"))
            self.bench.keep(self.label, not status, printed, said)

    def wait_until_ready(self):
        while self.process.poll() is None and not self.turn.stat().st_size:
            time.sleep(0.1)
        # Each recording polls the driver for its clocks. Dozens that only wait would keep the driver busy.
        self.monitors = list(monitors_of(self.process.pid))
        self._signal_monitors(signal.SIGSTOP)

    def take_turn(self):
        """Returns when the program has ended. Warpwatch reads its recording while the next one starts."""
        self._signal_monitors(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError), self.turn.open() as turn:
            self.process.stdin.write(b"go\n")
            fcntl.flock(turn, fcntl.LOCK_EX)

    def _signal_monitors(self, number):
        for each in self.monitors:
            with contextlib.suppress(ProcessLookupError):
                os.kill(each, number)


def monitors_of(parent):
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_child = f"\nPPid:\t{parent}\n" in (folder / "status").read_text()
            if is_child and b"recorder.monitor" in (folder / "cmdline").read_bytes():
                yield int(folder.name)


class Bench:
    def __init__(self, folder, scratch):
        self.folder, self.scratch, self.missed = folder.resolve(), scratch, False
        self.folder.mkdir(parents=True, exist_ok=True)
        self.started, self.is_ending = time.monotonic(), False

    def has(self, label):
        return (self.folder / f"{label}.txt").exists()

    def keep(self, label, succeeded, printed, said):
        if succeeded:
            (self.folder / f"{label}.txt").write_text(printed)
            print(f"{time.monotonic() - self.started:4.0f} s  {label}", file=sys.stderr, flush=True)
        else:
            print(f"{label} failed:\n{printed[-1500:]}{said[-2500:]}", flush=True)

    def measure(self, warm_ups, wanted):
        """Each is a label, a command, and the name to record it under, or None to run it by itself.

        The warm-ups fill the compilers' caches, all at once. The others do their imports meanwhile.
        """
        if not (wanted := [each for each in wanted if not self.has(each[0])]):
            return
        jobs = {each[0]: Job(self, *each, in_turn=False) for each in warm_ups if not self.has(each[0])}
        warming, pool = list(jobs.values()), ThreadPoolExecutor(IMPORTING)

        def prepare(label, line, name):
            jobs[label] = Job(self, label, line, name, in_turn=True)
            jobs[label].wait_until_ready()

        try:
            list(pool.map(prepare, *zip(*wanted, strict=True)))
            for job in warming:
                job.keeper.join()
            for label, *_ in wanted:
                jobs[label].take_turn()
        except KeyboardInterrupt:
            self.is_ending = True
            raise
        finally:
            pool.shutdown(cancel_futures=True)
            # A program that is still waiting ends when its input does.
            for job in jobs.values():
                job.process.stdin.close()
            for job in jobs.values():
                job.keeper.join()

    def run(self, label):
        return Run.model_validate_json((self.folder / f"{label}.json").read_bytes())

    def figures(self, label):
        text = (self.folder / f"{label}.txt").read_text()
        return [float(each) for each in re.findall(r"^figure .* (\S+)$", text, re.MULTILINE)]

    def check(self, holds, words):
        self.missed |= not holds
        print(f"  {'met' if holds else 'MISSED':7}{words}")

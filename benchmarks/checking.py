"""Measures how much of the built-in suite's time goes to checking results.

    python benchmarks/checking.py [--quick]

The suite runs twice, and only the second run counts, so that its kernels come from Triton's cache.
"""

import argparse
import threading
import time
from collections import Counter

from warpwatch.schema.config.file import Environment
from warpwatch.schema.config.settings import Settings
from warpwatch.worker.env.environments import prepare_interpreter
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.runner import measure


class Stopwatch:
    """Adds up the time between the steps that the measuring process announces."""

    def __init__(self) -> None:
        self.seconds: Counter[str] = Counter()
        self._kind, self._since = "starting", time.monotonic()

    def say(self, message: str) -> None:
        print(message)

    def advance(self, phase: str, done: int, total: int, doing: str) -> None:
        now, step = time.monotonic(), doing.rpartition(": ")[2]
        self.seconds[self._kind] += now - self._since
        self._kind, self._since = "checking" if "checking" in step or "reference" in step else "other", now


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--runs", type=int, default=2)
    options = parser.parse_args()
    home, stop = Settings().home, threading.Event()
    interpreter = prepare_interpreter("default", Environment(), home, print, stop)
    for _ in range(options.runs):
        watch = Stopwatch()
        run = measure(
            Request("checking", quick=options.quick, counters=False), interpreter, home, watch, stop
        )
    assert run is not None
    checking, total = watch.seconds["checking"], watch.seconds.total()
    print(f"{run.machine.device}: {dict(Counter(result.status for result in run.results))}")
    print(f"Checking took {checking:.1f} s of {total:.1f} s, which is {checking / total:.0%}.")


if __name__ == "__main__":
    main()

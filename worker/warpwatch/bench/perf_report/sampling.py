"""Samples a closure that a file handed to ``do_bench``, and keeps a slow host out of its time.

It runs for as long as the file said, and at once. At the power cap an H100's speed depends on what it has
just done: a rest of 0.1 s gains up to 4%, and ten times the file's length heats some GPUs enough to lose 6%.
"""

from __future__ import annotations

import inspect
import time
from statistics import median
from unittest.mock import patch

import triton.testing

from warpwatch.bench.collect.timing_calls import MOST_SAMPLES, Timed
from warpwatch.bench.device.accelerator import runtime, spin
from warpwatch.bench.device.machine import Device
from warpwatch.bench.timing.timers import (
    CYCLES_PER_NS,
    LONGEST_LEAD_IN_NS,
    CaptureFailed,
    device_time_ns,
    wall_time_ns,
)

FEWEST_CALLS = 5
# The host's time for a flush and its events.
OWN_LAUNCHES_NS = 30_000
# The median bears this share of samples that hold some of Python's time.
MOST_LATE = 0.25
_OF_THE_LOOP = ("fn", "warmup", "rep", "grad_to_none")


def by_wall_clock(timed: Timed) -> list[float]:
    def call_ns() -> float:
        timed.reset()
        return wall_time_ns(timed.function)

    count = max(FEWEST_CALLS, min(int(timed.arguments["rep"] * 1e6 / call_ns()), MOST_SAMPLES))
    return [call_ns() for _ in range(count)]


def by_graph(timed: Timed, machine: Device) -> list[float]:
    machine.synchronize()
    try:
        return timed.sampled()[1]
    except Exception as error:
        raise CaptureFailed(str(error).strip().partition("\n")[0]) from error


def by_events(timed: Timed, notes: list[str], *, synchronizes: bool) -> list[float]:
    loop = _Loop(timed)
    samples_ns = loop.run(spin_ns=0)
    # Spinning keeps Python out of the time. It also rests the GPU, so it waits until Python is seen to lag.
    late, python_ns = loop.lag(len(samples_ns))
    if late <= MOST_LATE or synchronizes:
        return samples_ns
    host_ns = python_ns + OWN_LAUNCHES_NS
    # A call that outlasts the lead-in counts Python as the GPU.
    each_ns = min(loop.call_ns(host_ns) for _ in range(3))
    if not timed.in_graph and python_ns > each_ns:
        notes.append(
            f"Python takes about {python_ns / 1000:,.0f} us a call, longer than the GPU. "
            "That is not timed here, so the file's own table will read slower."
        )
    return loop.run(spin_ns=min(max(1.5 * host_ns - each_ns, 0), LONGEST_LEAD_IN_NS))


class _Loop:
    """Runs ``do_bench``, and steps in where that flushes L2, which is outside the time of any call."""

    def __init__(self, timed: Timed) -> None:
        self._timed, self._driver = timed, triton.runtime.driver.active
        self._flush = (lambda buffer: None) if timed.in_graph else self._driver.clear_cache
        self._buffer, self._flushed = self._driver.get_empty_cache_for_benchmark(), runtime().Event()
        # For each call, whether the GPU reached it before Python had queued it whole, and Python's time.
        self._calls: list[tuple[bool, int]] = []
        # The first flush loads its kernel, for 8 ms. Within do_bench, that would cut the series to a tenth.
        self._flush(self._buffer)

    def call_ns(self, host_ns: float = 0) -> float:
        def flushed_call() -> None:
            self._flush(self._buffer)
            self._timed.function()

        self._timed.reset()
        return device_time_ns(flushed_call, host_ns)

    def run(self, spin_ns: float) -> list[float]:
        left_ns = time.perf_counter_ns()

        def between_calls(_: object) -> None:
            nonlocal left_ns
            self._calls.append((self._flushed.query(), time.perf_counter_ns() - left_ns))
            if spin_ns:
                spin(spin_ns * CYCLES_PER_NS)
            self._flush(self._buffer)
            self._flushed.record()
            left_ns = time.perf_counter_ns()

        # A capture that failed is timed as do_bench would time it, but with no warm-up and no flush.
        asked = {"warmup": 0} | {
            name: value for name, value in self._timed.arguments.items() if name in _OF_THE_LOOP
        }
        asked["rep"] = max(asked["rep"], (FEWEST_CALLS + 0.5) * (self.call_ns() + spin_ns) / 1e6)
        with patch.multiple(
            self._driver, clear_cache=between_calls, get_empty_cache_for_benchmark=lambda: self._buffer
        ):
            return Timed(inspect.unwrap(triton.testing.do_bench), asked).sampled()[1]

    def lag(self, samples: int) -> tuple[float, float]:
        """Returns the share of late calls and Python's median time. Each is known at the next flush."""
        late, python_ns = zip(*self._calls[-max(samples - 1, 1) :], strict=True)
        return sum(late) / len(late), median(python_ns)

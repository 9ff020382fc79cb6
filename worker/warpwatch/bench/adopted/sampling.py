"""Samples a closure that a file handed to ``do_bench``, under the conditions that the file asked for.

Its buffers are its own and cannot rotate, so L2 is flushed before each call. A burst on a GPU is what
one call of ``do_bench`` would have run, for as long as the file said.
"""

from __future__ import annotations

import math

import torch

from warpwatch.bench.accelerator import runtime, spin
from warpwatch.bench.adopted.bursts import in_bursts
from warpwatch.bench.adopted.hooks import Timed
from warpwatch.bench.machine import Machine
from warpwatch.bench.rotation import CACHES_A_TURN
from warpwatch.bench.timers import CYCLES_A_NS, LONGEST_LEAD_IN_NS, CaptureBroke, device_time_ns, wall_time_ns
from warpwatch.bench.turns import MOST_SAMPLES

# What Triton writes between calls. The lines that it leaves dirty are part of the next call's time.
FLUSH_BYTES = 256 * 2**20
# The flush keeps so short a call from the power cap: a matmul of 46 µs draws 580 W of an H100's 700.
BRIEF_NS = 50_000
FEWEST_CALLS, MOST_CALLS = 5, 20_000
# The host's time for a flush and two events.
OWN_LAUNCHES_NS = 30_000


def _calls(duration_ms: float, each_ns: float, fewest: int) -> int:
    return max(fewest, min(int(duration_ms * 1e6 / each_ns), MOST_CALLS))


def _thinned(samples: list[float]) -> list[float]:
    return [max(round(each, 2), 1.0) for each in samples[:: math.ceil(len(samples) / MOST_SAMPLES)]]


def _plain_call_ns(timed: Timed) -> float:
    timed.reset()
    return wall_time_ns(timed.function)


def by_wall_clock(timed: Timed) -> list[float]:
    count = min(_calls(timed.rep_ms, _plain_call_ns(timed), FEWEST_CALLS), MOST_SAMPLES)
    return [_plain_call_ns(timed) for _ in range(count)]


def by_events(
    timed: Timed, machine: Machine, budget_s: float, *, rested: bool, flush: bool, synchronizes: bool
) -> list[float]:
    size = max(FLUSH_BYTES, CACHES_A_TURN * machine.cache_bytes) if flush else 0
    evictor = torch.empty(size // 4, dtype=torch.int32, device=machine.device)

    def flushed_call() -> None:
        timed.reset()
        evictor.zero_()
        timed.function()

    flushed_call()
    machine.synchronize()
    host_ns = 0.0 if synchronizes else _plain_call_ns(timed) + OWN_LAUNCHES_NS
    machine.synchronize()
    each_ns = device_time_ns(flushed_call, host_ns)
    # Where Python is the slower of the two, the GPU spins ahead of each call, or Python would be timed.
    spin_ns = min(max(1.5 * host_ns - each_ns, 0), LONGEST_LEAD_IN_NS)
    count = _calls(timed.rep_ms, each_ns + spin_ns, FEWEST_CALLS)
    spans = [[runtime().Event(enable_timing=True) for _ in range(2)] for _ in range(count)]

    def burst() -> list[float]:
        # With no flush, as do_bench warms up.
        for _ in range(_calls(timed.warmup_ms, each_ns + spin_ns, 1)):
            timed.reset()
            timed.function()
        for start, end in spans:
            timed.reset()
            if spin_ns:
                spin(spin_ns * CYCLES_A_NS)
            evictor.zero_()
            start.record()
            timed.function()
            end.record()
        # The last calls are still running, so these are the clocks that they ran at.
        machine.sensors.read()
        machine.synchronize()
        return [start.elapsed_time(end) * 1e6 for start, end in spans]

    return _thinned(in_bursts(burst, budget_s, rested=rested, brief_ns=BRIEF_NS if flush else 0))


def by_graph(timed: Timed, machine: Machine, budget_s: float, *, rested: bool) -> list[float]:
    """Triton's own capture, since that is the one that the file is known to survive."""

    def burst() -> list[float]:
        assert timed.in_graph is not None
        machine.synchronize()
        try:
            times_ms = timed.in_graph(
                timed.function, rep=timed.rep_ms, grad_to_none=timed.grad_to_none or None, return_mode="all"
            )
        except Exception as error:
            raise CaptureBroke(str(error).strip().partition("\n")[0]) from error
        machine.sensors.read()
        return [each * 1e6 for each in times_ms]

    return _thinned(in_bursts(burst, budget_s, rested=rested))

"""Samples a closure that a file handed to ``do_bench``, under the conditions that the file asked for.

Its buffers are its own and cannot rotate, so L2 is flushed before each call. It runs once, for as long as
the file said, and at once. At the power cap an H100's speed depends on what it has just done: a rest of 0.1 s
gains up to 4%, and ten times the file's length heats some GPUs enough to lose 6%.
"""

from __future__ import annotations

from dataclasses import dataclass
from statistics import median

import torch

from warpwatch.bench.collect.timing_calls import MOST_SAMPLES, Timed, stored_samples
from warpwatch.bench.device.accelerator import runtime, spin
from warpwatch.bench.device.machine import Device
from warpwatch.bench.timing.buffer_rotation import CACHES_PER_ROTATION
from warpwatch.bench.timing.timers import (
    CYCLES_PER_NS,
    LONGEST_LEAD_IN_NS,
    CaptureFailed,
    device_time_ns,
    wall_time_ns,
)

# What Triton writes between calls. The lines that it leaves dirty are part of the next call's time.
FLUSH_BYTES = 256 * 2**20
FEWEST_CALLS, MOST_CALLS = 5, 20_000
# The host's time for a flush and two events.
OWN_LAUNCHES_NS = 30_000
# The median bears this share of samples that hold some of Python's time.
MOST_LATE = 0.25


def _calls(duration_ms: float, each_ns: float, fewest: int) -> int:
    return max(fewest, min(int(duration_ms * 1e6 / each_ns), MOST_CALLS))


def _plain_call_ns(timed: Timed) -> float:
    timed.reset()
    return wall_time_ns(timed.function)


def by_wall_clock(timed: Timed) -> list[float]:
    count = min(_calls(timed.arguments["rep"], _plain_call_ns(timed), FEWEST_CALLS), MOST_SAMPLES)
    return [_plain_call_ns(timed) for _ in range(count)]


@dataclass(frozen=True)
class _Series:
    samples_ns: list[float]
    python_ns: float
    # The share of the calls that the GPU reached before Python had queued them whole.
    late: float


def by_events(
    timed: Timed, machine: Device, notes: list[str], *, flush: bool, synchronizes: bool
) -> list[float]:
    size = max(FLUSH_BYTES, CACHES_PER_ROTATION * machine.cache_bytes) if flush else 0
    evictor = torch.empty(size // 4, dtype=torch.int32, device=machine.device)

    def flushed_calls(count: int = 1) -> None:
        for _ in range(count):
            timed.reset()
            evictor.zero_()
            timed.function()

    # The first fill loads its kernel, for 8 ms. Within the estimate, that would cut the series to a tenth.
    evictor.zero_()
    each_ns = device_time_ns(lambda: flushed_calls(FEWEST_CALLS)) / FEWEST_CALLS
    series = _series(timed, machine, evictor, each_ns, spin_ns=0)
    # Spinning keeps Python out of the time. It also rests the GPU, so it waits until Python is seen to lag.
    if series.late > MOST_LATE and not synchronizes:
        host_ns = series.python_ns + OWN_LAUNCHES_NS
        # A call that outlasts the lead-in counts Python as the GPU.
        each_ns = min(device_time_ns(flushed_calls, host_ns) for _ in range(3))
        if flush and series.python_ns > each_ns:
            notes.append(
                f"Python takes about {series.python_ns / 1000:,.0f} us a call, longer than the GPU. "
                "That is not timed here, so the file's own table will read slower."
            )
        spin_ns = min(max(1.5 * host_ns - each_ns, 0), LONGEST_LEAD_IN_NS)
        series = _series(timed, machine, evictor, each_ns + spin_ns, spin_ns)
    # NVML's readings are up to 0.1 s old, so an earlier one could be of the line before.
    machine.sensors.read()
    return stored_samples(series.samples_ns)


def _series(timed: Timed, machine: Device, evictor: torch.Tensor, each_ns: float, spin_ns: float) -> _Series:
    count = _calls(timed.arguments["rep"], each_ns, FEWEST_CALLS)
    spans = [[runtime().Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    # With no flush, as do_bench warms up.
    for _ in range(_calls(timed.arguments.get("warmup", 0), each_ns, 1)):
        timed.reset()
        timed.function()
    python_ns, late = [], 0
    for start, end in spans:
        timed.reset()
        if spin_ns:
            spin(spin_ns * CYCLES_PER_NS)
        evictor.zero_()
        start.record()
        python_ns.append(wall_time_ns(timed.function))
        end.record()
        late += start.query()
    machine.synchronize()
    return _Series([start.elapsed_time(end) * 1e6 for start, end in spans], median(python_ns), late / count)


def by_graph(timed: Timed, machine: Device) -> list[float]:
    """Triton's own capture, since that is the one that the file is known to survive."""
    machine.synchronize()
    try:
        times_ms = timed.samples_ms()
    except Exception as error:
        raise CaptureFailed(str(error).strip().partition("\n")[0]) from error
    machine.sensors.read()
    return stored_samples(each * 1e6 for each in times_ms)

"""The three ways to take one sample: a CUDA graph, events around plain calls, and the wall clock."""

from __future__ import annotations

import contextlib
import time
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import torch

from warpwatch.bench.device.accelerator import is_nvidia, runtime, spin
from warpwatch.bench.invoke.calls import Call
from warpwatch.bench.timing.buffer_rotation import CACHES_PER_ROTATION, Rotation
from warpwatch.bench.timing.cycles import SHORTEST_CALL_NS, CycleCounter, Cycles, steady_cycles

# The GPU spins this long before the first event, while the host queues the work behind it.
LEAD_IN_NS = 150_000
LONGEST_LEAD_IN_NS = 50_000_000
CYCLES_PER_NS = 2
# The launch queue is finite. With more calls than this, the host could no longer run ahead of the GPU.
MOST_PLAIN_CALLS = 128
# The graphs whose capture began and did not end. A process that cannot be replaced must clean up after them.
unfinished_graphs: list[torch.cuda.CUDAGraph] = []


class CaptureFailed(Exception):
    """A failed capture leaves torch's allocator and generators in a state in which nothing can be timed."""


def device_time_ns(
    work: Callable[[], object], host_ns: float = 0, cycles: CycleCounter | None = None
) -> float:
    """The GPU's time for some work. The host's time to launch it, about ``host_ns``, is kept out."""
    start, end = (runtime().Event(enable_timing=True) for _ in range(2))
    spin(min(LEAD_IN_NS + 1.5 * host_ns, LONGEST_LEAD_IN_NS) * CYCLES_PER_NS)
    with cycles.counting() if cycles else contextlib.nullcontext():
        start.record()
        work()
        end.record()
    end.synchronize()
    return max(float(start.elapsed_time(end)) * 1e6, 1.0)


def wall_time_ns(work: Callable[[], object]) -> float:
    start = time.perf_counter_ns()
    work()
    return max(time.perf_counter_ns() - start, 1)


class TimingBuffers:
    """What the timers of one case share: the rotation, the buffer that flushes L2, and the graphs' memory."""

    def __init__(self, rotation: Rotation, cache_bytes: int, device: torch.device) -> None:
        self.rotation, self.device = rotation, device
        size = CACHES_PER_ROTATION * cache_bytes if rotation.flush else 0
        self._flush_buffer = torch.empty(size, dtype=torch.uint8, device=device)
        # Graphs run one at a time and their outputs are dead in between, so they can share addresses.
        self.graphs: list[torch.cuda.CUDAGraph] = []

    def prepare(self, calls: Sequence[Call]) -> None:
        if not self.rotation.repeatable:
            for call in calls:
                call.reset()
            self._flush_buffer.zero_()


class Timer:
    """Samples one provider. A sample goes through its calls, one for each set of inputs, ``passes`` times."""

    def __init__(self, buffers: TimingBuffers, calls: Sequence[Call], call_ns: float) -> None:
        self._buffers, self.calls, self._passes = buffers, calls, buffers.rotation.passes(call_ns)
        self._times_ns: list[float] = []
        self._counter = None
        if is_nvidia(buffers.device) and call_ns >= SHORTEST_CALL_NS:
            # Triton needs a C compiler to launch a kernel, and a suite of library calls may have none.
            with contextlib.suppress(Exception):
                self._counter = CycleCounter(buffers.device)

    def sample(self) -> float:
        """The time of one call, in nanoseconds."""
        self._buffers.prepare(self.calls)
        self._times_ns.append(self._time_ns())
        return self._times_ns[-1] / (self._passes * len(self.calls))

    def cycles(self, samples: int) -> Cycles | None:
        """Returns one call's SM cycles in the last samples, if they were steady."""
        if self._counter is None:
            return None
        cycles = steady_cycles(self._times_ns, self._counter.counts(), len(self._times_ns) - samples)
        return cycles and cycles._replace(median=cycles.median / (self._passes * len(self.calls)))

    def _time_ns(self) -> float:
        raise NotImplementedError

    def _run_calls(self, passes: int | None = None) -> Any:
        # Outputs are held for one rotation. Freed at once, they would all get one address, and stay in L2.
        held: deque[Any] = deque(maxlen=len(self.calls))
        for _ in range(passes or self._passes):
            for call in self.calls:
                held.append(call.run())
        return held[-1]


class GraphTimer(Timer):
    def __init__(self, buffers: TimingBuffers, calls: Sequence[Call], call_ns: float) -> None:
        super().__init__(buffers, calls, call_ns)
        # Lazy set-up, such as a cuBLAS workspace or a module's first call, must happen outside the capture.
        buffers.prepare(calls)
        self._run_calls(passes=1)
        torch.cuda.synchronize()
        torch.cuda.empty_cache()
        self._graph = torch.cuda.CUDAGraph()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                self._graph.capture_begin(pool=buffers.graphs[0].pool() if buffers.graphs else None)
                unfinished_graphs.append(self._graph)
                self.last_output = self._run_calls()
                self._graph.capture_end()
                unfinished_graphs.pop()
            except Exception as error:
                raise CaptureFailed(str(error).strip().partition("\n")[0]) from error
        buffers.graphs.append(self._graph)
        self.empty = any("Graph is empty" in str(warning.message) for warning in caught)

    def _time_ns(self) -> float:
        return device_time_ns(self._graph.replay, cycles=self._counter)


class EventTimer(Timer):
    def __init__(self, buffers: TimingBuffers, calls: Sequence[Call], call_ns: float, host_ns: float) -> None:
        super().__init__(buffers, calls, call_ns)
        self._passes = max(1, min(self._passes, MOST_PLAIN_CALLS // len(calls)))
        self._host_ns = host_ns * self._passes * len(calls)

    def _time_ns(self) -> float:
        return device_time_ns(self._run_calls, self._host_ns, self._counter)


class WallTimer(Timer):
    def _time_ns(self) -> float:
        return wall_time_ns(self._run_calls)

"""Runs the timing pass in the caller's own process, and leaves that process as it found it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import warnings
from collections.abc import Callable, Iterator
from typing import NoReturn
from unittest import mock

import torch
import triton

from warpwatch.bench.api import Benchmark
from warpwatch.bench.collect import keyword_filter
from warpwatch.bench.device.accelerator import runtime
from warpwatch.bench.device.compile_only import CompileOnlyDriver
from warpwatch.bench.device.machine import Device, NoGpu
from warpwatch.bench.device.triton_hooks import Launches
from warpwatch.bench.passes.context import PassContext
from warpwatch.bench.passes.ipc import Channel
from warpwatch.bench.passes.protocol import Event, FinalEvent, ProcessPlan
from warpwatch.bench.runtime.callers_tensors import protecting
from warpwatch.bench.runtime.main import measuring, say_hello, select_cases, visit_cases
from warpwatch.bench.timing.timers import unfinished_graphs

# torch may still refer to a graph whose capture failed, so it is never freed.
_abandoned_graphs: list[torch.cuda.CUDAGraph] = []


class _Left(BaseException):
    """Ends a pass where a measuring process would exit. No handler of a provider's errors catches it."""


class _Callback(Channel):
    def __init__(self, plan: ProcessPlan, on_event: Callable[[Event], None]) -> None:
        self._plan, self._on_event, self._benchmark = plan, on_event, ""

    def send(self, event: Event) -> None:
        if event["event"] == "benchmark":
            self._benchmark = event["benchmark"]
        elif event["event"] == "providers":
            # A read from a guard page would destroy the caller's CUDA context, so only guard bands are used.
            self._plan["guard_faults"][self._benchmark] = dict.fromkeys(event["fields"])
        self._on_event(event)

    def leave(self, event: FinalEvent) -> NoReturn:
        self.send(event)
        raise _Left


class ThisProcess:
    """Stands in for a measuring process. There is only one, since it hooks Triton and makes a stream."""

    def __init__(self) -> None:
        before = torch.cuda.current_stream(0) if torch.cuda.is_available() else None
        self.machine = Device("auto")
        self._stream = runtime().current_stream() if self.machine.nvidia else None
        if before:
            torch.cuda.set_stream(before)
        listener = triton.knobs.compilation.listener
        self._launches = Launches()
        self._listener, triton.knobs.compilation.listener = triton.knobs.compilation.listener, listener
        self.gpu_uuid = f"GPU-{runtime().get_device_properties(0).uuid}" if self.machine.nvidia else None

    def run(self, benchmark: Benchmark, plan: ProcessPlan, on_event: Callable[[Event], None]) -> bool:
        """Returns whether the pass is complete. If not, it can be run again from its checkpoint."""
        channel, machine = _Callback(plan, on_event), self.machine
        offline = None if machine.has_gpu else CompileOnlyDriver(plan["target"], plan["target_shared_bytes"])
        context = PassContext(plan, channel, machine, self._launches, offline)
        matches = keyword_filter.parse(plan["expression"]) if plan["expression"] else None
        with contextlib.suppress(_Left):
            if fault := self.fault():
                channel.leave({"event": "fatal", "message": fault})
            with protecting(benchmark) as protected, self._borrowed(offline):
                say_hello(context)
                visit_cases(context, select_cases(context, [protected], matches))
            return True
        return False

    def fault(self) -> str | None:
        """An illegal access breaks every later call. A capture that was left open breaks random numbers."""
        try:
            self.machine.synchronize()
            with keeping_random_state(self.machine):
                torch.rand(1, device=self.machine.device)
        except RuntimeError as error:
            cause = str(error).partition("\n")[0]
            return f"the GPU cannot be used again until Python restarts, because of an earlier error: {cause}"
        return None

    @contextlib.contextmanager
    def _borrowed(self, offline: CompileOnlyDriver | None) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            measuring.set()
            stack.callback(measuring.clear)
            stack.callback(gc.unfreeze)
            stack.enter_context(keeping_random_state(self.machine))
            stack.enter_context(mock.patch.dict(vars(triton.knobs.compilation), listener=self._listener))
            if offline:
                stack.enter_context(mock.patch.dict(vars(triton.runtime.driver)))
                offline.install()
            if self._stream:
                stack.callback(torch.cuda.set_stream, torch.cuda.current_stream())
                torch.cuda.set_stream(self._stream)
                # Waiting for the GPU orders this stream's work before whatever the caller does next.
                stack.callback(self.machine.fault)
                stack.callback(_end_failed_captures, self._stream)
            yield


@functools.cache
def _only_one() -> ThisProcess:
    return ThisProcess()


def this_process() -> ThisProcess:
    """Raises RuntimeError if a time that is taken here would not be true."""
    if measuring.is_set():
        raise RuntimeError(
            "measure was called while Warpwatch is measuring; in a benchmark file, call it only under "
            '`if __name__ == "__main__":`'
        )
    if triton.knobs.runtime.interpret:
        raise RuntimeError("TRITON_INTERPRET is set, and the interpreter's time says nothing about a kernel")
    if torch.cuda.is_initialized() and torch.cuda.current_device() != 0:
        raise RuntimeError("measure times the first GPU; choose another with CUDA_VISIBLE_DEVICES")
    try:
        process = _only_one()
    except NoGpu as error:
        cause = str(error).rpartition(". --device")[0] or error
        raise RuntimeError(f"{cause}. Set CUDA_VISIBLE_DEVICES=-1 to measure without one") from None
    if fault := process.fault():
        raise RuntimeError(fault)
    return process


@contextlib.contextmanager
def keeping_random_state(machine: Device) -> Iterator[None]:
    """Inputs are seeded, which must not change the random numbers that the caller gets afterwards."""
    # Seeding reaches every GPU, and not only the one that measures.
    of_host, of_gpus = torch.get_rng_state(), runtime().get_rng_state_all() if machine.has_gpu else []
    try:
        yield
    finally:
        torch.set_rng_state(of_host)
        if of_gpus:
            with contextlib.suppress(RuntimeError):
                runtime().set_rng_state_all(of_gpus)


def _end_failed_captures(stream: torch.cuda.Stream) -> None:
    """torch cleans up only after a capture that succeeds, so the failed one is swapped for an empty one."""
    while unfinished_graphs:
        _abandoned_graphs.append(graph := unfinished_graphs.pop())
        driver, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(stream.cuda_stream)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            driver.cuStreamEndCapture(handle, ctypes.byref(ctypes.c_void_p()))
            driver.cuStreamBeginCapture_v2(handle, 0)
            with contextlib.suppress(RuntimeError):
                graph.capture_end()

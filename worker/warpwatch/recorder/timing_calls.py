"""Makes a case of each timing call in a recorded program. The call runs, and answers, as it always does."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import os
import sys
import time
import timeit
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from statistics import median
from typing import Any

from warpwatch.bench.collect.timing_calls import Timed, is_tuning, stored_samples, take_over
from warpwatch.recorder import case_names, journal, peak_memory, perf_reports, tracer, triton_kernels
from warpwatch.recorder.own_profilers import give_way

# After the timing, the function is called again to learn its memory, its time on the host and its kernels.
TRACED_CALLS, HOST_CALLS, BUDGET_NS = 5, 20, 20e6
_numbers = itertools.count()
_is_timing = False


@dataclass
class _Case:
    name: journal.CaseName
    method: str
    cache: str
    call: Callable[[], object] | None
    reset: Callable[[], object] = lambda: None
    samples_ns: list[float] = field(default_factory=list)
    start_ns: int = field(default_factory=time.time_ns)


def hook_do_bench(testing: Any) -> None:
    take_over(testing, _answer)


def _answer(timed: Timed) -> Any:
    if not _is_a_case():
        with tracer.paused(), triton_kernels.unhooked(), peak_memory.left_out(), _uncounted():
            return timed.as_asked()
    name, method = case_names.of_function(timed.function), "graph" if timed.in_graph else "events"
    with _recording(case := _Case(name, method, timed.cache, timed.function, timed.reset)):
        returned, case.samples_ns = timed.sampled()
    return returned


@contextlib.contextmanager
def _uncounted() -> Iterator[None]:
    """Nsight Compute counts a kernel's first launch, which must not be of an autotuner's candidate."""
    if journal.settings()["counting"] != "steps" or not tracer.uses_cuda():
        yield
        return
    profiler = sys.modules["torch"].cuda.profiler
    profiler.stop()
    try:
        yield
    finally:
        profiler.start()


def hook_helion(module: Any) -> None:
    """Helion has a copy of ``do_bench``, and its examples time several functions alternately."""
    take_over(module, _answer)
    if (interleaved := getattr(module, "interleaved_bench", None)) is None:
        return

    @functools.wraps(interleaved)
    def interleaved_bench(fns: Sequence[Callable[[], object]], *args: Any, **kwargs: Any) -> Any:
        is_a_case, start_ns = _is_a_case(), time.time_ns()
        with _timing(), peak_memory.left_out():
            if is_a_case:
                tracer.detach()
            medians_ms = interleaved(fns, *args, **kwargs)
        for function, median_ms in zip(fns, medians_ms, strict=False) if is_a_case else ():
            case = _Case(case_names.of_function(function), "events", "cold", function, start_ns=start_ns)
            with _recording(case):
                case.samples_ns = stored_samples([median_ms])
        return medians_ms

    module.interleaved_bench = interleaved_bench


def hook_torch_timer(module: Any) -> None:
    def hooked(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def measure(timer: Any, *args: Any, **kwargs: Any) -> Any:
            if not _is_a_case():
                return original(timer, *args, **kwargs)
            task, call = timer._task_spec, None
            # A call would run the set-up too, whose kernels are not the statement's.
            if task.setup.strip() in ("", "pass") and isinstance(timer._timer, timeit.Timer):
                # PyTorch's own clock waits for the GPU, which would hide the time on the host.
                call = functools.partial(timeit.Timer(task.stmt, globals=timer._globals).timeit, 1)
            name = case_names.of_statement(task, timer._globals)
            with _recording(case := _Case(name, "wall", "warm", call)):
                measurement = original(timer, *args, **kwargs)
                case.samples_ns = stored_samples(each * 1000 for each in measurement.times)
            return measurement

        return measure

    for name in ("timeit", "blocked_autorange", "adaptive_autorange"):
        setattr(module.Timer, name, hooked(getattr(module.Timer, name)))


def hook_flashinfer(module: Any) -> None:
    def hooked(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def measure(*args: Any, **kwargs: Any) -> Any:
            if not _is_a_case():
                return original(*args, **kwargs)
            bound = inspect.signature(original).bind(*args, **kwargs)
            bound.apply_defaults()
            given, name = bound.arguments, original.__name__
            call = functools.partial(
                given["fn"], *given.get("input_args", ()), **given.get("input_kwargs") or {}
            )
            method = "graph" if given.get("use_cuda_graph") or name.endswith("cudagraph") else "events"
            # Without NVIDIA's package for CUPTI, FlashInfer uses one of its other methods.
            if (given.get("enable_cupti") or name.endswith("cupti")) and find_spec("cupti"):
                method = "trace"
                give_way("FlashInfer's use of CUPTI")
            # Its graphs are cold only if it was given tensors to rotate.
            is_cold = given.get("cold_l2_cache", True) if given.get("l2_flush") is None else given["l2_flush"]
            is_cold = is_cold and (method != "graph" or call.args or call.keywords)
            with _recording(
                case := _Case(case_names.of_function(call), method, "cold" if is_cold else "warm", call)
            ):
                samples_ms = original(*args, **kwargs)
                case.samples_ns = stored_samples(samples_ms)
            return samples_ms

        return measure

    for name in [name for name in vars(module) if name.startswith("bench_gpu_time")]:
        setattr(module, name, hooked(getattr(module, name)))


def _is_a_case() -> bool:
    test_file = os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0]
    own = (each for each in case_names.own_files() if test_file and each.endswith(test_file))
    return not _is_timing and not is_tuning(next(own, getattr(sys.modules["__main__"], "__file__", None)))


@contextlib.contextmanager
def _timing(*, traced: bool = False) -> Iterator[None]:
    """Timing calls within the block, such as an autotuner's, are no cases."""
    global _is_timing
    earlier, _is_timing = _is_timing, True
    try:
        if traced:
            yield
        else:
            with tracer.paused(), triton_kernels.unhooked():
                yield
    finally:
        _is_timing = earlier


@contextlib.contextmanager
def _recording(case: _Case) -> Iterator[None]:
    entry: journal.CaseEntry = {
        "entry": "case",
        "name": perf_reports.current or case.name,
        "method": case.method,
        "cache": case.cache,
        "samples_ns": [],
        "error": None,
        "host_ns": None,
        "peak_memory_bytes": None,
        "start_ns": case.start_ns,
        "end_ns": 0,
        "calls": [],
        "triton_keys": [],
        "nvtx_range": f"warpwatch-{next(_numbers)}",
    }
    try:
        with _timing():
            tracer.detach()
            with peak_memory.left_out():
                yield
            entry["end_ns"] = time.time_ns()
            if case.call and case.samples_ns and tracer.uses_cuda() and not journal.settings()["counting"]:
                # The program did not ask for these calls, so it must not fail because of one.
                with contextlib.suppress(Exception):
                    case.reset()
                    entry["peak_memory_bytes"] = peak_memory.of_call(case.call)
                    with peak_memory.left_out(is_ours=True):
                        entry["host_ns"] = _host_ns(case.call, case)
    except Exception as error:
        entry["error"] = f"{type(error).__name__}: {error}"
        raise
    finally:
        entry["end_ns"] = entry["end_ns"] or time.time_ns()
        entry["samples_ns"] = case.samples_ns
        if case.call and case.samples_ns:
            with _timing(traced=True), peak_memory.left_out(is_ours=True):
                _call_again(case.call, case, entry)
        if entry["samples_ns"] or entry["error"]:
            journal.write(entry)


def _call_again(call: Callable[[], object], case: _Case, entry: journal.CaseEntry) -> None:
    """The program did not ask for these calls, so it must not fail because of one."""
    with contextlib.suppress(Exception):
        if journal.settings()["counting"]:
            _count(call, case, entry["nvtx_range"])
        elif tracer.uses_cuda() and tracer.is_tracing():
            _trace_calls(call, case, entry)


def _repeats(case: _Case, most: int) -> range:
    """Ranks that communicate must make the same number of calls, whatever each of them measured."""
    if tracer.is_distributed():
        return range(2)
    return range(max(min(most, int(BUDGET_NS / median(case.samples_ns))), 1))


def _trace_calls(call: Callable[[], object], case: _Case, entry: journal.CaseEntry) -> None:
    import torch

    keys: set[str] = set()
    evictor = torch.empty(2**26 * (case.cache == "cold"), dtype=torch.int32, device="cuda")
    with triton_kernels.collecting(keys):
        for _ in _repeats(case, TRACED_CALLS):
            case.reset()
            evictor.zero_()
            tracer.synchronize()
            start_ns = time.time_ns()
            call()
            tracer.synchronize()
            entry["calls"].append((start_ns, time.time_ns()))
    entry["triton_keys"] = sorted(keys)


def _host_ns(call: Callable[[], object], case: _Case) -> int | None:
    """Returns the quickest launch, as for a benchmark, or None if the call waits for the GPU."""
    from warpwatch.bench.device.accelerator import recording_waits

    case.reset()
    with recording_waits() as waits:
        call()
    if waits:
        return None
    times_ns = []
    for _ in _repeats(case, HOST_CALLS):
        case.reset()
        # With a full queue, a launch would wait for the GPU too.
        tracer.synchronize()
        start_ns = time.perf_counter_ns()
        call()
        times_ns.append(time.perf_counter_ns() - start_ns)
    tracer.synchronize()
    return min(times_ns)


def _count(call: Callable[[], object], case: _Case, label: str) -> None:
    from warpwatch.bench.passes.profilers import in_range

    case.reset()
    with in_range(label):
        call()
        tracer.synchronize()

"""Makes a case of each timing call in a recorded program. The call runs, and answers, as it always does."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import median, quantiles
from typing import Any

from warpwatch.bench.collect.timing_calls import Timed, is_tuning, take_over
from warpwatch.recorder import case_names, journal, tracer, triton_kernels
from warpwatch.recorder.own_profilers import give_way

MOST_SAMPLES = 200
# After the timing, the function is called again under the tracer, to learn its kernels and their times.
TRACED_CALLS, TRACED_NS = 5, 20e6
_numbers = itertools.count()
_is_timing = False


@dataclass
class _Case:
    name: journal.CaseName
    method: str
    cache: str
    call: Callable[[], object] | None
    samples_ns: Sequence[float] = field(default_factory=list)


def hook_do_bench(testing: Any) -> None:
    def answer(timed: Timed) -> Any:
        if not _is_a_case():
            with tracer.paused(), triton_kernels.collecting(None):
                return timed.as_asked()

        def call() -> None:
            timed.reset()
            timed.function()

        way = ("graph", "warm") if timed.in_graph else ("events", "cold")
        with _recording(case := _Case(case_names.of_function(timed.function), *way, call)):
            samples_ms = timed.samples_ms()
            case.samples_ns = [each * 1e6 for each in samples_ms]
        asked = timed.arguments
        return testing._summarize_statistics(samples_ms, asked["quantiles"], asked["return_mode"])

    take_over(testing, answer)


def hook_torch_timer(module: Any) -> None:
    def hooked(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def measure(timer: Any, *args: Any, **kwargs: Any) -> Any:
            if not _is_a_case():
                return original(timer, *args, **kwargs)
            # A call runs the set-up too, whose kernels are not the statement's.
            call = None if timer._task_spec.setup.strip() not in ("", "pass") else lambda: timer._timeit(1)
            name = case_names.of_statement(timer._task_spec, timer._globals)
            with _recording(case := _Case(name, "wall", "warm", call)):
                measurement = original(timer, *args, **kwargs)
                case.samples_ns = [each * 1e9 for each in measurement.times]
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
            if given.get("enable_cupti") or name.endswith("cupti"):
                method = "trace"
                give_way("FlashInfer's use of CUPTI")
            # Its graphs are cold only if it was given tensors to rotate.
            is_cold = given.get("cold_l2_cache", True) if given.get("l2_flush") is None else given["l2_flush"]
            is_cold = is_cold and (method != "graph" or call.args or call.keywords)
            with _recording(
                case := _Case(case_names.of_function(call), method, "cold" if is_cold else "warm", call)
            ):
                samples_ms = original(*args, **kwargs)
                case.samples_ns = [float(each) * 1e6 for each in samples_ms]
            return samples_ms

        return measure

    for name in [name for name in vars(module) if name.startswith("bench_gpu_time")]:
        setattr(module, name, hooked(getattr(module, name)))


def _is_a_case() -> bool:
    test_file = os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0]
    own = (each for each in case_names.own_files() if test_file and each.endswith(test_file))
    return not _is_timing and not is_tuning(next(own, getattr(sys.modules["__main__"], "__file__", None)))


@contextlib.contextmanager
def _recording(case: _Case) -> Iterator[None]:
    global _is_timing
    entry: journal.CaseEntry = {
        "entry": "case",
        "name": case.name,
        "method": case.method,
        "cache": case.cache,
        "samples_ns": [],
        "error": None,
        "start_ns": time.time_ns(),
        "end_ns": 0,
        "calls": [],
        "triton_keys": [],
        "nvtx_range": f"warpwatch-{next(_numbers)}",
    }
    _is_timing = True
    try:
        with tracer.paused():
            yield
    except Exception as error:
        entry["error"] = f"{type(error).__name__}: {error}"
        raise
    finally:
        entry["end_ns"] = time.time_ns()
        if samples_ns := [max(round(each, 2), 1.0) for each in case.samples_ns if math.isfinite(each)]:
            entry["samples_ns"] = _thinned(samples_ns)
            if case.call and tracer.is_tracing():
                _trace_calls(case.call, case.cache, entry)
            elif case.call and journal.settings()["counting"]:
                _count(case.call, entry["nvtx_range"])
        _is_timing = False
        if entry["samples_ns"] or entry["error"]:
            journal.write(entry)


def _thinned(samples: list[float]) -> list[float]:
    """Keeps evenly spaced quantiles of many samples, so that the median stays the script's own."""
    if len(samples) <= MOST_SAMPLES:
        return samples
    return quantiles(samples, n=MOST_SAMPLES, method="inclusive")


def _trace_calls(call: Callable[[], object], cache: str, entry: journal.CaseEntry) -> None:
    import torch

    keys: set[str] = set()
    if not torch.cuda.is_initialized():
        return
    # The program did not ask for these calls, so it must not fail because of one.
    with contextlib.suppress(Exception), triton_kernels.collecting(keys):
        evictor = torch.empty(2**26 * (cache == "cold"), dtype=torch.int32, device="cuda")
        for _ in range(max(min(TRACED_CALLS, int(TRACED_NS / median(entry["samples_ns"]))), 1)):
            evictor.zero_()
            tracer.synchronize()
            start_ns = time.time_ns()
            call()
            tracer.synchronize()
            entry["calls"].append((start_ns, time.time_ns()))
    entry["triton_keys"] = sorted(keys)


def _count(call: Callable[[], object], label: str) -> None:
    from warpwatch.bench.passes.profilers import in_range

    with contextlib.suppress(Exception), in_range(label):
        call()
        tracer.synchronize()

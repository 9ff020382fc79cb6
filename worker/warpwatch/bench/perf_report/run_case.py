"""Takes one case of a report through a pass. Each line is timed where its function calls ``do_bench``.

There the closure has its own context: an autocast, a stream, a patched flag. So lines cannot take turns.
"""

from __future__ import annotations

import gc
import inspect
import itertools
import math
import time
import zlib
from collections.abc import Iterator, Mapping
from functools import lru_cache
from statistics import median
from typing import Any

import torch

from warpwatch.bench.api import Skip
from warpwatch.bench.collect.cases import CaseSpec
from warpwatch.bench.collect.timing_calls import Timed
from warpwatch.bench.device.compiled_kernel import describe
from warpwatch.bench.passes.context import PassContext
from warpwatch.bench.passes.profilers import profile_call
from warpwatch.bench.passes.timing_pass import timing_flags
from warpwatch.bench.passes.validation import ProviderUnderTest, observed
from warpwatch.bench.perf_report import sampling
from warpwatch.bench.perf_report.cpu_fallback import without_gpu
from warpwatch.bench.perf_report.hooks import Hooks, Listener
from warpwatch.bench.perf_report.reports import PerfReportBenchmark, ReportLine
from warpwatch.bench.perf_report.traced_float import Traced, origin_of
from warpwatch.bench.timing.timers import CaptureFailed

Fields = dict[str, Any]

# What a file's formula is given where nothing was timed. It yields the work, and is never stored.
UNIT_TIME_MS = 1.0
# Between two reports a file draws a plot, which takes from 20 to 150 ms, and the GPU rests.
PLOT_S = 0.1
UNCHECKED = "Not checked: a perf_report benchmark has no reference."
_UNROTATED = "Its buffers could not rotate"
# Describing a kernel rests the GPU for up to 10 ms just before its timing, which the file itself does not.
_describe_once = lru_cache(maxsize=64)(describe)


def visit(context: PassContext, hooks: Hooks, spec: CaseSpec) -> None:
    assert isinstance(spec.benchmark, PerfReportBenchmark)
    plan, key = context.plan, spec.key
    lines, reported = context.varied(spec.benchmark.lines_at(spec.params)), plan["reported"].get(key, ())
    if plan["only"]:
        steps = {
            name: lines[each["origin"]["line"]]
            for name, each in context.reruns(key).items()
            if each["origin"]
        }
    else:
        steps = {name: line for name, line in lines.items() if name in (plan["providers"] or lines)}
    way = _expected_way(context, spec.benchmark)
    context.channel.send({"event": "providers", "case": key, "fields": dict.fromkeys(steps, way)})
    for name, line in steps.items():
        if name not in reported:
            runner = _Visit(context, hooks, spec, name, line)
            doing, run = {
                "measure": ("running", runner.measure),
                "profile": ("counting", runner.profile),
                "sanitize": ("sanitizing", runner.sanitize),
            }[plan["pass"]]
            with context.attempt(key, name, doing):
                run()
            del runner, run
            # A failure's traceback holds the line's tensors, and the next line needs their memory.
            gc.collect()
    context.channel.send({"event": "finished", "case": key})


def _expected_way(context: PassContext, benchmark: PerfReportBenchmark) -> Fields:
    """For a line that fails before it times anything, so that it falls in the series that it interrupts."""
    if not context.machine.has_gpu:
        return {"method": "wall", "cache": "warm"}
    in_graph = b"do_bench_cudagraph(" in benchmark.file.read_bytes()
    method = "graph" if context.machine.nvidia else "events"
    return {"method": method, "cache": "warm"} if in_graph else {"method": "events", "cache": "cold"}


class _Visit:
    def __init__(
        self, context: PassContext, hooks: Hooks, spec: CaseSpec, name: str, line: ReportLine
    ) -> None:
        self._context, self._hooks, self._spec, self._name, self._line = context, hooks, spec, name, line
        self._calls: list[Fields] = []
        self._error: Exception | None = None

    def _call_function(self, listener: Listener) -> object:
        report = self._line.report
        torch.manual_seed(zlib.crc32(self._spec.key.encode()))
        own_file = getattr(getattr(inspect.unwrap(report.function), "__code__", None), "co_filename", None)

        def remembering(timed: Timed) -> float:
            try:
                return listener(timed)
            except Exception as error:
                self._error = error
                raise

        with (
            without_gpu(self._context.offline),
            report.surroundings.restored(),
            self._hooks.listening(remembering, own_file),
        ):
            return report.function(**self._line.arguments)

    def measure(self) -> None:
        context = self._context
        if self._line.place == (0, 0) and context.machine.has_gpu:
            time.sleep(PLOT_S)
        asked = context.offline.launches_asked if context.offline else 0
        returned = self._call_function(self._time)
        context.machine.synchronize()
        figure = _first_figure(returned)
        # Files catch their own failures, and plot a zero.
        if self._error is not None and (figure is None or not self._calls):
            raise self._error
        if self._calls:
            results = list(self._results(figure))
        elif figure is None:
            raise Skip(f"the function returned {str(returned)[:80]} and timed nothing")
        elif context.offline and context.offline.launches_asked > asked:
            raise Skip("the function times its Triton kernels by itself, which takes a GPU")
        else:
            notes = ["The function timed this by itself, without do_bench: only its figure is known."]
            fields = {"status": "ok", "method": None, "cache": None, "flags": ["unchecked"], "kernels": []}
            results = [(None, fields | {"notes": [*notes, UNCHECKED], "figure": self._figure(figure, None)})]
        for number, (call, fields) in enumerate(results, 1):
            name = self._name if number == 1 else f"{self._name} #{number}"
            context.report(self._spec.key, name, origin={"line": self._name, "call": call}, **fields)

    def _results(self, figure: float | None) -> Iterator[tuple[int | None, Fields]]:
        """The calls that the returned figure depends on, or all of them where that cannot be told."""
        calls, power = origin_of(figure)
        counted = sorted(calls) or list(range(len(self._calls)))
        for number, call in enumerate(counted, 1):
            fields = self._calls[call]
            time_ns = fields.pop("answered_ns")
            if len(counted) > 1:
                fields["notes"].append(
                    f"The file's figure draws on {len(counted)} timed calls. This is call {number}, "
                    "and it has no rate of its own."
                )
            elif figure is not None:
                fields["figure"] = self._figure(figure, power if calls else None) | {"time_ns": time_ns}
            yield call, fields

    def _figure(self, value: float, power: int | None) -> Fields:
        return {"value": float(value), "label": str(self._line.report.config.ylabel or ""), "power": power}

    def _time(self, timed: Timed) -> float:
        context, tested = self._context, ProviderUnderTest()
        context.step(self._spec.key, self._name, "compiling")
        # Before the first call: the file goes from its autotuning to its timing with no pause.
        context.machine.sensors.start()
        timed.reset()
        timed.function()
        timed.reset()
        with context.launches.recording(_describe_once) as kernels, observed(context, tested):
            timed.function()
        context.machine.synchronize()
        fields: Fields = tested.fields | {"kernels": kernels, "flags": ["unchecked"], "notes": [UNCHECKED]}
        if kernels and context.offline:
            fields |= {"status": "compiled", **context.compiled()}
            time_ns = UNIT_TIME_MS * 1e6
        else:
            context.step(self._spec.key, self._name, "timing")
            samples = self._sample(timed, tested, fields)
            # NVML's readings are up to 0.1 s old, so an earlier one could be of the line before.
            context.machine.sensors.read()
            clocks = context.machine.sensors.summary()
            fields |= {"status": "ok", "samples_ns": samples, "clocks": clocks}
            fields["flags"] += timing_flags(samples, clocks)
            time_ns = median(samples)
        self._calls.append(fields | {"answered_ns": time_ns})
        return Traced(time_ns / 1e6, frozenset([len(self._calls) - 1]), 1)

    def _sample(self, timed: Timed, tested: ProviderUnderTest, fields: Fields) -> list[float]:
        context, notes = self._context, fields["notes"]
        if not context.machine.has_gpu:
            notes.append(f"{_UNROTATED}, so they may have stayed in the cache.")
            return sampling.by_wall_clock(timed)
        flush = not timed.in_graph
        fields |= {"method": "events", "cache": timed.cache}
        notes.append(
            f"{_UNROTATED}, so L2 was flushed before each call, as do_bench does."
            if flush
            else f"{_UNROTATED}, and do_bench_cudagraph leaves them in L2 where they fit."
        )
        obstacle = context.uncapturable().get(self._name)
        if tested.synchronizes:
            notes.append("It waits for the GPU, so the time includes the host's work.")
        elif obstacle and not flush:
            notes.append(f"Timed with events: {obstacle}.")
        elif context.machine.nvidia and not flush:
            fields["method"] = "graph"
            try:
                return sampling.by_graph(timed, context.machine)
            except CaptureFailed as error:
                context.leave_uncapturable(self._spec.key, self._name, error)
        return sampling.by_events(timed, notes, synchronizes=tested.synchronizes)

    def profile(self) -> None:
        context, key = self._context, self._spec.key
        wanted = context.reruns(key)[self._name]
        context.launches.pin(wanted["autotune"])
        calls: list[Fields | None] = []

        def count(timed: Timed) -> float:
            timed.reset()
            timed.function()
            calls.append(None)
            if wanted["origin"] and len(calls) - 1 == wanted["origin"]["call"]:
                calls[-1] = profile_call(context, wanted["range"], timed.reset, timed.function)
            return UNIT_TIME_MS

        self._call_function(count)
        if (counted := next((each for each in calls if each is not None), None)) is None:
            raise self._error or Skip("under the profiler the function did not make the call that was timed")
        context.report(key, self._name, status="profiled", **counted)

    def sanitize(self) -> None:
        """Runs only the call that was timed, so that another call's fault is not blamed on this result."""
        context, key = self._context, self._spec.key
        wanted = context.reruns(key)[self._name]
        context.launches.pin(wanted["autotune"])
        numbers, ran = itertools.count(), []

        def run(timed: Timed) -> float:
            if wanted["origin"] and next(numbers) == wanted["origin"]["call"]:
                timed.reset()
                timed.function()
                ran.append(timed)
            return UNIT_TIME_MS

        self._call_function(run)
        context.machine.synchronize()
        if not ran:
            raise self._error or Skip("under the sanitizer the function did not make the call that was timed")
        context.report(key, self._name, status="profiled")


def _first_figure(returned: Any) -> float | None:
    """What the chart's line would show. Files mark a gap with None, zero, a negative number or NaN."""
    if isinstance(returned, Mapping):
        returned = list(returned.values())
    if isinstance(returned, (list, tuple)):
        return _first_figure(returned[0]) if returned else None
    try:
        figure = returned if isinstance(returned, float) else float(returned)
    except (TypeError, ValueError, RuntimeError):
        return None
    return figure if math.isfinite(figure) and figure > 0 else None

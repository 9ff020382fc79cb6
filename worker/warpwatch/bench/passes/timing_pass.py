"""The timing pass over one case. It checks each provider, and then times those that passed, interleaved."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence

import torch

from warpwatch.bench.api import Case
from warpwatch.bench.checking.consistency import blaming
from warpwatch.bench.checking.errors import Wrong
from warpwatch.bench.checking.guards import free_guard_pages
from warpwatch.bench.invoke.calls import Call, Inputs
from warpwatch.bench.invoke.tensors import only_poison, poison, tensors_in
from warpwatch.bench.passes.context import PassContext
from warpwatch.bench.passes.protocol import Fields
from warpwatch.bench.passes.validation import ProviderUnderTest, Validation
from warpwatch.bench.timing.buffer_rotation import CACHES_PER_ROTATION, plan_rotation
from warpwatch.bench.timing.cycles import SHORTEST_CALL_NS, Cycles
from warpwatch.bench.timing.interleave import (
    SHORTEST_FOR_SHORT_CALLS_S,
    SHORTEST_S,
    sample_interleaved,
    settled,
)
from warpwatch.bench.timing.timers import (
    CaptureFailed,
    EventTimer,
    GraphTimer,
    Timer,
    TimingBuffers,
    WallTimer,
    wall_time_ns,
)

MOST_HOST_SAMPLES, HOST_BUDGET_NS = 20, 10e6


def measure(context: PassContext, key: str, case: Case, names: Sequence[str]) -> None:
    validation = Validation(context, key, case)
    passed: dict[str, ProviderUnderTest] = {}
    for name in names:
        with context.attempt(key, name, "compiling and checking"):
            tested = validation.check(name)
            if context.offline and tested.fields["kernels"]:
                context.report(key, name, status="compiled", **tested.fields, **context.compiled())
            else:
                passed[name] = tested
    validation.finish()
    free_guard_pages()
    if passed:
        _flag_other_dtypes(passed, validation.inputs)
        context.step(key, None, "making buffers to rotate")
        _CaseTiming(context, key, validation, passed).run()


def _flag_other_dtypes(passed: dict[str, ProviderUnderTest], inputs: Inputs) -> None:
    """A provider that returns another dtype than the rest does other work, so its rate is not comparable."""
    given = {each.dtype for each in tensors_in(inputs.args)}
    votes = Counter(each.output_dtypes for each in passed.values())
    usual = max(votes, key=lambda dtypes: (votes[dtypes], given.issuperset(dtypes)))

    def named(dtypes: Sequence[torch.dtype]) -> str:
        return ", ".join(str(dtype).removeprefix("torch.") for dtype in dtypes)

    for tested in passed.values():
        if len(tested.output_dtypes) == len(usual) and tested.output_dtypes != usual:
            note = f"It returns {named(tested.output_dtypes)}, where other providers return {named(usual)}."
            tested.flag("other_dtype", note)


def timing_flags(samples: Sequence[float], clocks: Fields | None) -> list[str]:
    flags = {
        "unsettled": not settled(samples),
        "throttled": clocks and clocks["throttle_reasons"],
        "contended": clocks and clocks["other_processes"],
    }
    return [flag for flag, raised in flags.items() if raised]


class _CaseTiming:
    def __init__(
        self, context: PassContext, key: str, validation: Validation, passed: dict[str, ProviderUnderTest]
    ) -> None:
        self._context, self._key, self._validation, self._passed = context, key, validation, passed
        machine, first = context.machine, validation.inputs
        self._case = case = first.case
        first.clean()
        peak_bytes = max(each.fields.get("peak_memory_bytes", first.size_bytes) for each in passed.values())
        # A set costs its inputs, their saved copy, and what each provider's set-up and outputs hold.
        set_bytes = 2 * first.size_bytes + len(passed) * (first.size_bytes + peak_bytes)
        sets_that_fit = 1 + machine.free_bytes() // 2 // max(set_bytes, 1)
        fixed = sets_that_fit > 1 and Inputs(case).shares_memory_with(first)
        self._stays_cached = fixed and first.size_bytes < CACHES_PER_ROTATION * machine.cache_bytes
        rotation = plan_rotation(
            input_bytes=first.size_bytes,
            cache_bytes=machine.cache_bytes,
            sets_that_fit=sets_that_fit,
            calls_ns=[each.call_ns for each in passed.values()],
            overwrites=bool(case.overwrites),
            warm=fixed or case.cache == "warm",
        )
        # The set whose answer is known goes last, so that a graph's last output can be checked.
        self._sets = [*(Inputs(case) for _ in range(rotation.sets - 1)), first]
        self._buffers = TimingBuffers(rotation, machine.cache_bytes, machine.device)

    def run(self) -> None:
        context, timers = self._context, {}
        for name in self._passed:
            with context.attempt(self._key, name, "preparing to time"):
                timers[name] = self._timer(name)
        samplers = {name: functools.partial(self._sample, name, timer) for name, timer in timers.items()}
        is_short = all(
            isinstance(timer, GraphTimer) and self._passed[name].call_ns < SHORTEST_CALL_NS
            for name, timer in timers.items()
        )
        sensors, shortest_s = context.machine.sensors, SHORTEST_FOR_SHORT_CALLS_S if is_short else SHORTEST_S
        sensors.start()
        samples = sample_interleaved(samplers, context.plan["budget_s"], sensors.read, shortest_s=shortest_s)
        clocks = sensors.summary()
        for name, taken in samples.items():
            with context.attempt(self._key, name, "checking"):
                self._time_the_host(self._passed[name], timers[name].calls[-1])
                self._check_again(name, timers[name].calls[-1])
                self._report(name, taken, clocks, timers[name].cycles(len(taken)))

    def _report(self, name: str, samples: list[float], clocks: Fields | None, cycles: Cycles | None) -> None:
        fields = self._passed[name].fields
        fields["flags"] += timing_flags(samples, clocks)
        if clocks and cycles:
            clocks = clocks | {"cycles": round(cycles.median), "clock_bound": cycles.clock_bound}
        if self._stays_cached and self._case.cache == "cold":
            fields["cache"] = "warm"
            fields["notes"].append("The buffers could not rotate: inputs makes no new tensors.")
        rounded = [round(sample, 2) or sample for sample in samples]
        self._context.report(self._key, name, status="ok", samples_ns=rounded, clocks=clocks, **fields)

    def _time_the_host(self, tested: ProviderUnderTest, call: Call) -> None:
        """Takes the quickest of several launches, since whatever else the host does can only add to one."""
        if not self._context.machine.has_gpu or tested.synchronizes:
            return
        times_ns = []
        for _ in range(
            max(2, min(MOST_HOST_SAMPLES, int(HOST_BUDGET_NS / (tested.call_ns + tested.host_ns))))
        ):
            call.reset()
            times_ns.append(wall_time_ns(call.run))
        self._context.machine.synchronize()
        tested.fields["host_ns"] = float(min(times_ns))

    def _check_again(self, name: str, call: Call) -> None:
        """A provider may stop working after some number of calls, which would then be what was timed."""
        if self._case.reference is not None:
            call.reset()
            poison(call.allocated(call.run()))
            call.reset()
            with blaming("it was right at first, but not after it had been timed"):
                self._validation.judge(call, call.run(), self._passed[name])

    def _sample(self, name: str, timer: Timer) -> float | None:
        with self._context.attempt(self._key, name, "timing"):
            return timer.sample()
        return None

    def _timer(self, name: str) -> Timer:
        context, tested, provider = self._context, self._passed[name], self._case.provider(name)
        calls = [Call(provider, inputs) for inputs in self._sets]
        if not context.machine.has_gpu:
            return WallTimer(self._buffers, calls, tested.call_ns)
        obstacle = context.uncapturable().get(name)
        if obstacle and "unjoined" in obstacle:
            raise Wrong(f"it returned without joining a stream that it had launched work on: {obstacle}")
        if tested.synchronizes:
            obstacle = "it waits for the GPU, so the time includes the host's work"
        if provider.graph and context.machine.nvidia and obstacle is None:
            try:
                timer = GraphTimer(self._buffers, calls, tested.call_ns)
            except CaptureFailed as error:
                context.leave_uncapturable(self._key, name, error)
            if (obstacle := self._fault_in_replay(timer, tested)) is None:
                return timer
        tested.fields["method"] = "events"
        if obstacle:
            tested.fields["notes"].append(f"Timed with events: {obstacle}.")
        return EventTimer(self._buffers, calls, tested.call_ns, tested.host_ns)

    def _fault_in_replay(self, timer: GraphTimer, tested: ProviderUnderTest) -> str | None:
        """Work that a capture missed would be timed as free."""
        last, returned, timer.last_output = timer.calls[-1], timer.last_output, None
        written = last.allocated(returned)
        self._context.machine.synchronize()
        poison(written)
        if not timer.empty:
            timer.sample()
        if only_poison(written) and all(each.is_cuda for each in written):
            raise Wrong(
                "a CUDA graph of it leaves the output unwritten, so its work is on a stream that it does not "
                "join, or its output is cached"
            )
        if timer.empty:
            return "a graph of it holds no work"
        try:
            self._validation.judge(last, returned, tested)
        except Wrong as error:
            return f"a graph of it gives another answer than a plain call ({error})"
        return None

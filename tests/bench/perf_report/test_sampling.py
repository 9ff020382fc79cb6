"""The order of what a perf_report line asks of a GPU, played out on a card whose times are generated."""

import contextlib
import itertools
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import pytest
import torch
import triton.testing

from warpwatch.bench.collect.cases import expand
from warpwatch.bench.device.machine import Device
from warpwatch.bench.device.nvml import Sensors
from warpwatch.bench.passes.context import PassContext
from warpwatch.bench.perf_report import run_case, sampling
from warpwatch.bench.perf_report.hooks import Hooks
from warpwatch.bench.perf_report.reports import benchmarks_of
from warpwatch.bench.timing import timers

FLUSH_MS, CALL_MS = 0.07, 0.25
SCRIPT = """
from triton.testing import *

@perf_report(Benchmark(["n"], [1, 2], "line", ["events", "graph"], [], "", {}, ylabel="GB/s"))
def rate(n, line):
    do_bench(card.other, warmup=1, rep=1)
    return 1 / (do_bench if line == "events" else do_bench_cudagraph)(card.work, rep=8.1)
"""


class Card:
    """Two clocks: Python queues work at host_ms, and the card has finished what is queued at now_ms."""

    def __init__(self):
        self.now_ms, self.host_ms, self.log, self.captures = 0.0, 0.0, [], True
        self.python_us = itertools.repeat(1)
        # With this, Triton's own do_bench runs on the card.
        self.driver = SimpleNamespace(
            get_device_interface=lambda: SimpleNamespace(Event=self.event, synchronize=self.wait),
            get_empty_cache_for_benchmark=object,
            clear_cache=lambda buffer: self.spend("flush", FLUSH_MS),
        )

    def spend(self, name, time_ms):
        self.log.append(name)
        self.now_ms = max(self.now_ms, self.host_ms) + time_ms

    def work(self):
        self.host_ms += next(self.python_us) / 1000
        self.spend("work", CALL_MS)

    def other(self):
        self.spend("other", 1)

    def wait(self):
        self.log.append("wait")
        self.host_ms = max(self.now_ms, self.host_ms)

    def spun_for_samples(self):
        return "spin flush work spin flush work" in " ".join(self.log)

    def event(self, enable_timing=False):
        event = SimpleNamespace(at_ms=0, synchronize=self.wait)
        event.elapsed_time = lambda end: end.at_ms - event.at_ms
        event.record = lambda: setattr(event, "at_ms", max(self.now_ms, self.host_ms))
        event.query = lambda: event.at_ms <= self.host_ms
        return event

    def do_bench_cudagraph(self, fn, rep=20, grad_to_none=None, quantiles=None, return_mode="mean"):
        if not self.captures:
            raise RuntimeError("operation not permitted when stream is capturing")
        return [CALL_MS] * 10

    def profile_call(self, context, label, reset, run):
        self.log.append(label)
        run()
        self.log.append("end")
        return {"hashes": []}


class Left(BaseException):
    pass


@pytest.fixture
def card():
    return Card()


@pytest.fixture
def visit(card, monkeypatch):
    """Takes one of the script's cases through a pass, and gives each line's fields."""
    clock = SimpleNamespace(perf_counter_ns=lambda: card.host_ms * 1e6)
    for owner, name, value in (
        (torch, "get_device_module", lambda: torch.cuda),
        (torch.cuda, "Event", card.event),
        (torch.cuda, "_sleep", lambda cycles: card.spend("spin", cycles / 2e6)),
        (triton.runtime.driver, "_active", card.driver),
        (timers, "time", clock),
        (sampling, "time", clock),
        (run_case, "observed", lambda *_: contextlib.nullcontext()),
        (run_case, "time", SimpleNamespace(sleep=lambda rest_s: card.spend("rest", rest_s * 1000))),
        (run_case, "profile_call", card.profile_call),
        (triton.testing, "do_bench_cudagraph", card.do_bench_cudagraph),
        # The hooks replace these for good.
        (triton.testing, "do_bench", triton.testing.do_bench),
        (triton.testing, "_summarize_statistics", triton.testing._summarize_statistics),
        (triton.testing, "Mark", type("Mark", (triton.testing.Mark,), {})),
    ):
        monkeypatch.setattr(owner, name, value)
    hooks, machine, file = Hooks(has_gpu=True), Device("cpu"), Path(__file__).resolve()
    vars(machine).update(has_gpu=True, nvidia=True, synchronize=card.wait, cache_bytes=4)
    exec(SCRIPT, {"__file__": __file__, "card": card})
    specs = expand(*benchmarks_of(file, hooks.scripts[file].reports()), machine.device)

    def leave(event):
        raise Left(event["event"], event["provider"])

    def run(only=None, uncapturable=(), case=0, providers=()):
        events, spec = [], specs[case]
        channel = SimpleNamespace(send=events.append, leave=leave)
        launches = SimpleNamespace(recording=lambda _: contextlib.nullcontext([]), pin=len)
        plan = {
            "pass": "profile" if only else "measure",
            "only": only and {spec.key: only},
            "reported": {},
            "providers": providers,
            "uncapturable": {spec.benchmark.name: dict(uncapturable)},
        }
        run_case.visit(PassContext(plan, channel, machine, launches, None, spec.benchmark.name), hooks, spec)
        return {said["provider"]: said["fields"] for said in events if said["event"] == "result"}

    return run


@pytest.mark.parametrize("python_us", [1, 2000])
def test_a_sample_is_one_call_after_a_flush_and_never_holds_the_flush_the_spin_or_python(
    visit, card, python_us
):
    card.python_us = itertools.repeat(python_us)
    fields = visit()["events"]
    assert (fields["method"], fields["cache"], set(fields["samples_ns"])) == ("events", "cold", {250_000})
    figure = {"value": pytest.approx(4), "label": "GB/s", "power": -1, "time_ns": 250_000}
    assert fields["figure"] == figure
    slow_host = python_us > CALL_MS * 1000
    assert card.spun_for_samples() == slow_host
    assert len(fields["samples_ns"]) in (range(5, 10) if slow_host else [8.1 // (FLUSH_MS + CALL_MS)])


@pytest.mark.parametrize(
    ("python_us", "spins", "said"),
    [
        ([900, *[40] * 9], False, None),
        # Python keeps ahead with little to spare, as in an autotuned matmul.
        ([230], False, None),
        ([2000, 700, 650], True, "about 700 us"),
    ],
)
def test_the_card_spins_only_where_python_lags_and_that_is_told(visit, card, python_us, spins, said):
    card.python_us = itertools.cycle(python_us)
    fields = visit()["events"]
    told = [note for note in fields["notes"] if note.startswith("Python")]
    assert card.spun_for_samples() == spins
    assert [said in note for note in told] == ([True] if said else [])
    assert median(fields["samples_ns"]) == 250_000


def test_loading_the_flushs_kernel_does_not_shorten_the_first_line(visit, card, monkeypatch):
    flush_ms = itertools.chain([10], itertools.repeat(FLUSH_MS))
    card.driver.clear_cache = lambda buffer: card.spend("flush", next(flush_ms))
    monkeypatch.setattr(card, "other", lambda: card.spend("other", 0.01))
    visit(providers=["events"])
    first = card.log.count("other")
    visit(providers=["events"])
    assert card.log.count("other") == 2 * first


def test_a_closure_that_waits_for_the_card_is_sampled_once_with_its_python(visit, card, monkeypatch):
    @contextlib.contextmanager
    def observed(context, entrant):
        yield
        entrant.synchronizes = True

    monkeypatch.setattr(run_case, "observed", observed)
    card.python_us = itertools.repeat(2000)
    fields = visit()["events"]
    assert min(fields["samples_ns"]) > 1_000_000
    assert fields["notes"][-1] == "It waits for the GPU, so the time includes the host's work."


def test_nothing_is_asked_of_the_sensors_between_the_first_call_and_the_samples(visit, card, monkeypatch):
    monkeypatch.setattr(Sensors, "start", lambda sensors: card.log.append("start"))
    visit()
    assert card.log[:3] == ["rest", "start", "other"]


def test_the_sensors_are_read_once_the_calls_have_finished(visit, card, monkeypatch):
    monkeypatch.setattr(Sensors, "read", lambda sensors: card.log.append("read"))
    visit()
    assert "flush work wait read" in " ".join(card.log)


def test_the_card_rests_before_a_report_and_never_within_it(visit, card):
    visit()
    visit(case=1)
    assert (card.log[0], card.log.count("rest")) == ("rest", 1)


def test_a_graph_is_warm_and_falls_back_to_events_in_a_new_child(visit, card):
    assert [visit()["graph"][name] for name in ("method", "cache")] == ["graph", "warm"]
    card.captures = False
    with pytest.raises(Left, match="'uncapturable', 'graph'"):
        visit()
    fields = visit(uncapturable={"graph": "it failed"})["graph"]
    assert (fields["method"], fields["cache"]) == ("events", "warm")
    assert fields["notes"][-1] == "Timed with events: it failed."


def test_the_profiler_sees_only_the_call_that_was_timed(visit, card):
    origin = visit()["events"]["origin"]
    card.log.clear()
    results = visit(only={"events": {"autotune": {}, "range": "range", "origin": origin}})
    assert results == {"events": {"status": "profiled", "hashes": []}}
    assert card.log == ["other", "work", "range", "work", "end", "wait"]

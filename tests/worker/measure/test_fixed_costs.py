"""Processes that start ahead and peaks that are kept change no result. The times are generated."""

import json
import os
import threading
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from measuring_fixtures import Silent

from warpwatch.schema.run import Selection
from warpwatch.worker.env.environments import Interpreter
from warpwatch.worker.measure import recent_peaks
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.runner import launcher_for, measure
from warpwatch.worker.measure.standby import Standby

# It writes down what it does, and takes its torch's version and its peaks' time from a file.
PYTHON = """
import json, os, sys, time
def note(what):
    with open(JOURNAL, "a") as file:
        print(what, os.getpid(), os.path.basename(os.getcwd()), file=file)
note("starts")
if os.path.exists("fails_ahead") and len(sys.argv) > 3:
    sys.exit(1)
time.sleep(0.2 * os.path.exists("imports_slowly"))
note("waits")
plan, machine = json.load(open(sys.argv[2])), json.load(open(MACHINE))
note("measures")
pipe = os.open(plan["fifo"], os.O_WRONLY)
def send(event, **fields):
    os.write(pipe, json.dumps({"event": event, **fields}).encode() + b"\\n")
send("hello", machine={"device": "Generated GPU"}, software={"torch": machine["torch"]}, gpu=True, notes=[])
peaks = {"copy_gbps": {"bytes": 1000, "flops": None}, "matmul_tflops": {"bytes": None, "flops": 1000}}
for name, work in {"add": {}, **(peaks if plan["ceilings"] else {})}.items():
    if name not in plan["finished"]:
        send("case", case=name, benchmark=name, params={}, **({"ceiling": name} if work else {}))
        send("providers", case=name, fields={"triton": work})
        send("result", case=name, provider="triton", fields={"status": "ok", "samples_ns": [machine["ns"]]})
        send("finished", case=name)
send("done")
"""


@pytest.fixture
def host(tmp_path, program, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    journal, machine, stop = tmp_path / "journal", tmp_path / "machine.json", threading.Event()
    python = program("python", PYTHON, JOURNAL=str(journal), MACHINE=str(machine))
    arguments = (Interpreter("default", python), tmp_path / "home")

    class Host:
        def request(self, side="head", **fields):
            (tmp_path / side).mkdir(exist_ok=True)
            return Request("tests", cwd=tmp_path / side, device="cpu", counters=False, **fields)

        def measure(self, request, ns=1, torch="2.11"):
            machine.write_text(json.dumps({"ns": ns, "torch": torch}))
            return measure(request, *arguments, Silent(), stop)

        def standby(self, *requests):
            return Standby([launcher_for(each, *arguments, stop) for each in requests], "cpu", runs=4)

        def journal(self):
            return [line.split() for line in journal.read_text().splitlines()]

    return Host()


def test_each_run_has_a_fresh_process_of_its_side_and_none_imports_meanwhile(host):
    base, head = host.request("base"), host.request("head")
    (head.cwd / "imports_slowly").touch()
    with host.standby(base, head):
        times = [
            host.measure(side, ns).results[0].time_ns
            for ns, side in enumerate([base, head, head, base, base], 1)
        ]
    journal = host.journal()
    measured = [(process, side) for what, process, side in journal if what == "measures"]
    assert times == [1, 2, 3, 4, 5]
    assert [side for _, side in measured] == ["base", "head", "head", "base", "base"]
    assert len(set(measured)) == 5
    steps = [what for what, *_ in journal]
    before = [steps[:index] for index, what in enumerate(steps) if what == "measures"]
    assert [(each.count("starts"), each.count("waits")) for each in before] == [(4, 4)] * 4 + [(8, 8)]
    assert [process for _, process, _ in journal if Path("/proc", process).exists()] == []


def test_a_run_of_neither_side_also_waits_for_their_imports(host):
    head = host.request("head")
    (head.cwd / "imports_slowly").touch()
    with host.standby(head):
        host.measure(host.request("other"))
    assert [(what, side) for what, _, side in host.journal()][-3:] == [
        (what, "other") for what in ("starts", "waits", "measures")
    ]


def test_a_process_that_dies_ahead_is_replaced_by_a_usual_one(host):
    request = host.request()
    (request.cwd / "fails_ahead").touch()
    with host.standby(request):
        assert host.measure(request, ns=7).results[0].time_ns == 7


def test_only_a_small_run_takes_recent_peaks_and_it_says_so(host, monkeypatch):
    whole = host.request()
    small = replace(whole, selection=Selection(quick=True))

    def peak(request, **machine):
        run = host.measure(request, **machine)
        return run.ceilings.copy_gbps, any("of an earlier run" in note for note in run.notes)

    assert peak(small, ns=1) == (1000, False)
    assert peak(small, ns=2) == (1000, True)
    assert peak(whole, ns=4) == (250, False)
    assert peak(small, ns=5) == (250, True)
    assert peak(replace(small, ceilings=False)) == (None, False)
    assert peak(small, ns=10, torch="2.12") == (100, False)
    monkeypatch.setattr(recent_peaks, "KEPT_FOR", timedelta(0))
    assert peak(small, ns=20, torch="2.12") == (50, False)

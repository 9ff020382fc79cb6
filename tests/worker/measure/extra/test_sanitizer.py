"""What compute-sanitizer finds lands on the right result, and no result is called clean without proof.

But for the last test, the tool is a stand-in. Its reports are written by hand, in the tool's format.
"""

from pathlib import Path

import pytest

from warpwatch.cli.output.run_table import print_summary
from warpwatch.schema.config.file import Environment
from warpwatch.worker.doctor import check_sanitizer
from warpwatch.worker.measure.extra.sanitizer import find_sanitizer, read_report
from warpwatch.worker.measure.extra.sanitizer_pass import add_invalid_accesses


def record(kind="read", at="add+0x1a0 in kernels.py:18", size="16 bytes", space="global"):
    lines = [
        f"Invalid __{space}__ {kind} of size {size}",
        f"    at {at}",
        "    by thread (3,0,0) in block (2048,0,0)",
        "    Access to 0x7f1c00800030 is out of bounds",
        "    and is 49 bytes after the nearest allocation at 0x7f1c00000000 of size 8,388,608 bytes",
        "",
    ]
    return "".join(f"========= {line}\n" for line in lines)


CANARY = record(at="warpwatch_canary+0x50 in canary.py:18", size="4 bytes")
UNSUPPORTED = '========= Error: Device not supported. Please refer to the "Supported Devices" section\n'
TEMPLATE = "void at::native::<unnamed>::copy<float, long>(T1 *, long)"


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        ("add+0xec0 in kernels.py:43", ("add", "kernels.py", 43)),
        ("0xda0 in /src/my kernels/moe.py:175:add", ("add", "moe.py", 175)),
        (f"{TEMPLATE}+0x70 in copy.cu:8", (TEMPLATE, "copy.cu", 8)),
        (f"{TEMPLATE}+0x70", (TEMPLATE, None, None)),
        (f"0x2400 in {TEMPLATE}", (TEMPLATE, None, None)),
    ],
)
def test_the_kernel_and_its_line_are_read_in_the_old_and_the_new_format(at, expected):
    (access,) = read_report(record(at=at)).accesses
    assert (access.kernel, access.file, access.line) == expected


def test_the_threads_that_make_one_access_are_counted_and_writes_come_first():
    report = read_report(record() * 3 + record("write", size="4", space="shared") + record()[:70])
    assert [(each.kind, each.space, each.size_bytes, each.count) for each in report.accesses] == [
        ("write", "shared", 4, 1),
        ("read", "global", 16, 3),
    ]


TOOL = """
import os, subprocess, sys
_, log, *command = sys.argv[sys.argv.index("--log-file"):]
print("started", file=open(sys.argv[0] + ".starts", "a"), flush=True)
open(log, "w").write("========= COMPUTE-SANITIZER\\n" + PREAMBLE)
status = subprocess.call(command, env=os.environ | {"MEMCHECK_LOG": log})
with open(log, "a") as file:
    file.write("========= Error: process didn't terminate successfully\\n" if status else LAST_RECORD)
errors = open(log).read().count("Invalid __")
open(log, "a").write(f"========= ERROR SUMMARY: {errors} errors\\n")
"""
# SCRIPT gives each provider what memcheck writes about it, and how its call ends.
MEASURING_PROCESS = """
import json, os, sys, time
plan = json.load(open(sys.argv[2]))
pipe = open(plan["fifo"], "w", buffering=1)
def send(event, **fields):
    print(json.dumps({"event": event, **fields}), file=pipe)
send("hello", machine={"device": "Stand-in", "arch": "sm_90"}, software={}, gpu=True, notes=[])
for key in ("small", "large"):
    send("case", case=key, benchmark=key, params={}, quick=key == "small")
    send("providers", case=key, fields=dict.fromkeys(SCRIPT, {"method": "graph", "cache": "cold"}))
    for name in plan["only"].get(key, []) if plan["only"] else SCRIPT:
        if name in plan["reported"].get(key, []):
            continue
        send("step", case=key, provider=name, doing="working")
        fields = {"status": "ok", "samples_ns": [50.0], "kernels": [], "flags": [], "notes": []}
        written, end = SCRIPT[name] if key == "small" else ("", "returns")
        if name in FAILED:
            fields = FAILED[name]
        if plan["pass"] == "sanitize":
            assert os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] == "1"
            print(written, end="", file=open(os.environ["MEMCHECK_LOG"], "a"), flush=True)
            fields = {"status": "profiled"} if end == "returns" else {"status": "error", "message": "failed"}
            if end == "aborts":
                os._exit(134)
            if end == "hangs":
                time.sleep(60)
        send("result", case=key, provider=name, fields=fields)
        if plan["pass"] == "sanitize" and end == "faults":
            send("restart")
            os._exit(0)
send("done")
"""
CLEAN = ("", "returns")


@pytest.fixture
def install_tool(program, tmp_path, monkeypatch):
    """Installs the stand-in tool, and returns a function that counts how often it was started."""

    def install(preamble="", last_record=CANARY):
        tool = program("compute-sanitizer", TOOL, PREAMBLE=preamble, LAST_RECORD=last_record)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
        return lambda: Path(f"{tool}.py.starts").read_text().count("started")

    return install


@pytest.fixture
def sanitized(measured, program):
    def run(failed=None, sanitize="all", timeout_s=60, **script):
        python = program("python", MEASURING_PROCESS, SCRIPT=script, FAILED=failed or {})
        return measured(environment=Environment(python=python), sanitize=sanitize, timeout_s=timeout_s)

    return run


def test_each_finding_lands_on_its_result_and_costs_one_process(install_tool, sanitized, one, capsys):
    starts = install_tool()
    run = sanitized(
        first=CLEAN,
        reader=(record() * 16, "faults"),
        between=CLEAN,
        writer=(record("write", "add+0x10 in kernels.py:19"), "aborts"),
        last=CLEAN,
    )
    reader, writer = one(run, "small", "reader"), one(run, "small", "writer")
    assert (reader.status, reader.time_ns, reader.flags) == ("ok", 50, ["out_of_bounds"])
    assert [each.model_dump() for each in reader.invalid_accesses] == [
        {"kind": "read", "space": "global", "size_bytes": 16, "kernel": "add"}
        | {"file": "kernels.py", "line": 18, "count": 16}
    ]
    assert (writer.status, writer.samples_ns, writer.flags) == ("wrong", [], [])
    assert writer.message.endswith("an invalid 16-byte write of global memory in add at kernels.py:19")
    others = [each for each in run.results if each not in (reader, writer)]
    assert [(each.status, each.invalid_accesses, each.flags) for each in others] == [("ok", [], [])] * 8
    assert (starts(), run.notes) == (3, [])
    print_summary(run)
    printed = capsys.readouterr().out
    assert "small reader: an invalid 16-byte read of global memory in add at kernels.py:18\n" in printed
    assert "sanitizer: no invalid access in 8 of 10 checked\n" in printed


def test_a_failed_result_keeps_its_message_and_gains_the_line(install_tool, sanitized, one):
    install_tool()
    failed = {
        "wrong": {"status": "wrong", "message": "it wrote 64 elements past the end"},
        "crashed": {"status": "error", "message": "an illegal memory access was encountered"},
        "typo": {"status": "error", "message": "NameError"},
    }
    run = sanitized(failed, **dict.fromkeys(failed, (record("write"), "faults")))
    results = [one(run, "small", name) for name in failed]
    assert [each.model_dump(include={"status", "message"}) for each in results] == list(failed.values())
    assert [each.invalid_accesses and each.invalid_accesses[0].line for each in results] == [18, 18, None]


@pytest.mark.parametrize("end", ["raises", "faults", "aborts", "hangs"])
def test_a_provider_that_fails_under_the_tool_costs_only_its_own_check(install_tool, sanitized, one, end):
    install_tool()
    run = sanitized(first=CLEAN, odd=("", end), last=CLEAN, timeout_s=2)
    odd = one(run, "small", "odd")
    assert (odd.status, odd.invalid_accesses, odd.notes[0][:14]) == ("ok", None, "Not sanitized:")
    assert [each.invalid_accesses for each in run.results if each is not odd] == [[]] * 5


def test_jobs_check_only_the_quick_cases(install_tool, sanitized):
    install_tool()
    run = sanitized(sanitize="quick", only=CLEAN)
    assert {each.benchmark: each.invalid_accesses for each in run.results} == {"small": [], "large": None}


@pytest.mark.parametrize("second", [CLEAN, (record("write"), "faults")])
def test_a_refused_gpu_gives_a_note_and_no_verdict(install_tool, sanitized, second):
    starts = install_tool(UNSUPPORTED)
    run = sanitized(first=CLEAN, second=second)
    (note,) = run.notes
    assert note.startswith("Not sanitized: compute-sanitizer could not check this run: Device not supported.")
    assert [(each.status, each.invalid_accesses, each.flags) for each in run.results] == [
        ("ok", None, [])
    ] * 4
    assert starts() == 1


def test_a_tool_that_misses_the_deliberate_read_proves_nothing_clean(install_tool, sanitized):
    install_tool(last_record="")
    run = sanitized(only=CLEAN)
    assert [each.invalid_accesses for each in run.results] == [None, None]
    assert "missed a deliberate invalid read" in run.notes[0]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        (record("write"), "cannot be traced to one provider"),
        ("========= Internal Sanitizer Error: Unable to allocate enough memory\n", "Unable to allocate"),
    ],
)
def test_an_error_that_ends_no_process_blames_and_clears_nobody_in_it(
    install_tool, sanitized, written, cause
):
    install_tool()
    run = sanitized(sanitize="quick", reader=(record(), "faults"), odd=(written, "returns"), last=CLEAN)
    reader, *others = run.results[:3]
    assert (len(reader.invalid_accesses), reader.notes) == (1, [])
    assert [(each.status, each.invalid_accesses) for each in others] == [("ok", None)] * 2
    assert all(cause in each.notes[0] for each in others)


def test_doctor_says_whether_the_tool_is_there(install_tool, tmp_path, monkeypatch):
    install_tool()
    assert (check_sanitizer().state, check_sanitizer().found) == ("ok", str(tmp_path / "compute-sanitizer"))
    monkeypatch.setattr("warpwatch.worker.doctor.find_sanitizer", lambda: None)
    assert (check_sanitizer().state, check_sanitizer().found) == (
        "limited",
        "compute-sanitizer was not found",
    )


SUITE = """
import os, torch
from triton.testing import Benchmark, do_bench, perf_report
from warpwatch.bench import Case, benchmark

def stray(x):
    if log := os.environ.get("MEMCHECK_LOG"):
        print(RECORD, file=open(log, "a"), flush=True)
        os._exit(134)
    return -x

@benchmark(n=[1, 2, 3, 4])
def negate(n, device):
    return Case(inputs=lambda: (torch.ones(n),), providers={"torch": torch.neg})

@perf_report(Benchmark(["n"], [8], "kind", ["both"], ["Both"], "report", {}, ylabel="ms"))
def report(n, kind):
    x = torch.ones(n)
    return do_bench(lambda: -x, rep=1, warmup=1) + do_bench(lambda: stray(x), rep=1, warmup=1)
"""


def test_the_real_measuring_process_runs_quick_cases_and_single_calls(
    install_tool, measured, tmp_path, monkeypatch
):
    install_tool()
    (suite := tmp_path / "suite.py").write_text(f"RECORD = {record()!r}\n{SUITE}")
    # With no GPU, the interpreter's pass is the only extra one, so the sanitizer's takes its place.
    monkeypatch.setattr(
        "warpwatch.worker.measure.runner.check_in_interpreter",
        lambda passes: add_invalid_accesses(passes, quick_only=True),
    )
    monkeypatch.setattr("warpwatch.worker.measure.runner.BUDGET_S", 0.02)
    run = measured(suite, quick=False)
    found = [each.invalid_accesses and len(each.invalid_accesses) for each in run.results]
    assert dict(zip([(each.params["n"], each.provider) for each in run.results], found, strict=True)) == {
        (1, "torch"): [],
        (2, "torch"): None,
        (3, "torch"): [],
        (4, "torch"): [],
        (8, "both"): [],
        (8, "both #2"): 1,
    }


@pytest.mark.gpu
def test_the_real_tool_names_the_line_of_a_stray_read_and_clears_the_others(measured, one):
    if find_sanitizer() is None:
        pytest.skip("compute-sanitizer is not installed")
    # This input ends on a page boundary, where the next allocation could hide the overrun.
    run = measured("reported.py", device="gpu", expression="dtypes or n=2097152", sanitize="all")
    if refusals := [note for note in run.notes if "Device not supported" in note]:
        assert [each.invalid_accesses for each in run.results] == [None] * 5
        pytest.skip(refusals[0])
    notes = [run.notes, *(each.notes for each in run.results)]
    source = (Path(__file__).parents[2] / "suites" / "reported.py").read_text().splitlines()
    line = next(number for number, text in enumerate(source, 1) if "tl.load(" in text)
    stray = one(run, "reads", "past_the_end")
    found = {(each.kind, each.kernel, each.file, each.line) for each in stray.invalid_accesses or []}
    assert found == {("read", "double_kernel", "reported.py", line)}, notes
    assert (stray.status, stray.flags.count("out_of_bounds")) == ("ok", 1)
    others = [(each.status, each.invalid_accesses) for each in run.results if each is not stray]
    assert others == [("ok", [])] * 4, notes

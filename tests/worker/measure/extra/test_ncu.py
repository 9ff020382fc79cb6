"""Nsight Compute's report becomes counters; without it, the run goes on and says why.

The measuring process and the profiler are stand-ins, so that no GPU is needed.
"""

import csv
import io
import json

import pytest

from warpwatch.formats.ncu.binary_report import find_ncu
from warpwatch.schema.config.file import Environment
from warpwatch.worker.measure.extra import ncu

COLUMNS = [
    *("ID", "Process ID", "Process Name", "Host Name"),
    "thread Domain:Push/Pop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg",
    "Id:Domain:Start/Stop_Range:PL_Type:PL_Value:CLR_Type:Color:Msg_Type:Msg",
    *("Kernel Name", "Context", "Stream", "Block Size", "Grid Size", "Device", "CC"),
    *("Section Name", "Metric Name", "Metric Unit", "Metric Value"),
]
PREAMBLE = (
    "==WARNING== Note: Running with unmodified GPU clocks.\n"
    "==PROF== Connected to process 852 (/usr/bin/python3)\n"
)
DENIED = PREAMBLE + "==ERROR== ERR_NVGPUCTRPERM - The user does not have permission to access counters.\n"
READ, HITS = "dram__bytes_read.sum", "lts__t_sector_hit_rate.pct"
TEMPLATE = "void at::reduce_kernel<512, 1, at::ReduceOp<float, 4>>(T3)"


def launch(number, name, metrics, grid="(16384, 1, 1)", block="(128, 1, 1)"):
    span = "" if number is None else f' 7:"<default domain>:warpwatch-{number}:none:none:none:none" '
    start = ["852", "python3", "127.0.0.1", "", span, name, "1", "7", block, grid, "0", "9.0"]
    return [[*start, "Command line profiler metrics", metric, "", value] for metric, value in metrics.items()]


def report(*launches):
    rows = [[index, *row] for index, each in enumerate(launches) for row in each]
    csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n").writerows([COLUMNS, *rows])
    return PREAMBLE + text.getvalue()


def test_kernels_are_grouped_by_range_in_launch_order():
    ranges = ncu.read_report(
        report(
            launch(1, TEMPLATE, {READ: "134,224,128"}, grid="(72, 4, 1)", block="(32, 16, 1)"),
            launch(None, "outside_any_range", {READ: "1"}),
            launch(1, "add", {READ: "0", HITS: "33.50"}),
            launch(1, "add", {READ: "5"}, grid="(1, 1, 1)"),
            launch(10, "add", {READ: "7"}),
        )
    )
    assert list(ranges) == ["warpwatch-1", "warpwatch-10"]
    assert [(each.name, each.grid, each.threads, each.counters()) for each in ranges["warpwatch-1"]] == [
        (TEMPLATE, [72, 4, 1], 512, {READ: 134_224_128}),
        ("add", [16384, 1, 1], 128, {READ: 0, HITS: 33.5}),
        ("add", [1, 1, 1], 128, {READ: 5}),
    ]


def counters(*launches):
    (kernel,) = ncu.read_report(report(*(launch(0, "add", each) for each in launches)))["warpwatch-0"]
    return kernel.counters()


def test_over_several_launches_sums_add_up_and_rates_are_weighted_by_time():
    pooled = counters(
        {ncu.DURATION: "1,000", READ: "10", HITS: "100"}, {ncu.DURATION: "3,000", READ: "30", HITS: "20"}
    )
    assert pooled == {ncu.DURATION: 4000, READ: 40, HITS: 40}


@pytest.mark.parametrize("gap", ["n/a", "nan", "inf", ""])
def test_a_counter_that_one_launch_lacks_is_left_out_and_never_zero(gap):
    assert counters({READ: "10", HITS: "50"}, {READ: gap, HITS: "50"}) == {HITS: 50}


def test_a_report_cut_off_anywhere_gives_no_false_figure():
    whole = report(launch(0, "add", {HITS: "50", READ: "134,224,128"}))
    seen = {
        kernel.counters().get(READ)
        for end in range(len(whole) + 1)
        for kernel in ncu.read_report(whole[:end]).get("warpwatch-0", [])
    }
    assert seen == {None, 134_224_128}


CHILD = """
import json, sys
plan = json.load(open(sys.argv[2]))
pipe = open(plan["fifo"], "w", buffering=1)
def send(event, **fields):
    print(json.dumps({"event": event, **fields}), file=pipe)
add = {"name": "add", "registers": 26, "warps": 4, "shared_bytes": 0, "binary_hash": "9c1e"}
add["source"] = [{"file": "ops/add.py", "line": line, "text": ""} for line in (7, 8)]
placed = [["LDG", "global_loads", ["add.py", 7]], ["FADD", "other", ["add.py", 8]]]
providers = {"triton": [add], "torch": [], "retuned": [add], "idle": []}
send("hello", machine={"device": "Stand-in", "arch": "sm_90"}, software={}, gpu=True, notes=[])
send("case", case="add", benchmark="add", params={})
timing = {name: {"method": "graph", "cache": "warm" if name == WARM else "cold"} for name in providers}
send("providers", case="add", fields=timing)
for name, kernels in providers.items():
    if name not in plan["reported"].get("add", []):
        send("step", case="add", provider=name, doing="working")
        fields = {"status": "ok", "samples_ns": [50.0], "kernels": kernels, "flags": [], "notes": []}
        if plan["pass"] == "profile":
            if CRASHES:
                sys.exit(1)
            hashes = ["other" if name == "retuned" else each["binary_hash"] for each in kernels]
            fields = {"status": "profiled", "hashes": hashes}
            fields["binaries"] = [each | {"instructions": placed} for each in kernels]
            if plan.get("traced"):
                seen = [{"name": "add", "registers": 1}] if kernels else [{"name": "gemm", "registers": 168}]
                fields["kernels"] = [each | {"launches": 1} for each in seen]
        send("result", case="add", provider=name, fields=fields)
send("done")
"""
PROFILER = """
import subprocess, sys
if sys.argv[1] == "--query-metrics":
    sys.exit(print(HAS))
if "--import" in sys.argv:
    sys.exit(not open(sys.argv[-1], "w").write(PAGE))
if PAGE and "--export" in sys.argv:
    open(sys.argv[sys.argv.index("--export") + 1], "w").close()
print(*sys.argv, file=open(sys.argv[0] + ".commands", "a"), flush=True)
_, log, *command = sys.argv[sys.argv.index("--log-file"):]
print("started", file=open(sys.argv[0] + ".starts", "a"), flush=True)
if LACKS and LACKS in sys.argv[sys.argv.index("--metrics") + 1]:
    open(log, "w").write(f"==ERROR== Failed to find metric {LACKS}")
    sys.exit(1)
status = subprocess.call(command) if STARTS_CHILD else 1
is_traffic_pass = "hit_rate" not in sys.argv[sys.argv.index("--metrics") + 1]
open(log, "w").write(TRAFFIC if is_traffic_pass else REPORT)
sys.exit(status)
"""


@pytest.fixture
def counted(measured, program, monkeypatch):
    """A run of the stand-in measuring process, under a profiler that writes this report."""

    def run(written, starts_child=True, crashes=False, lacks=None, has="", warm=None, page="", traffic=""):
        profiler = written and program(
            "ncu",
            PROFILER,
            REPORT=written,
            STARTS_CHILD=starts_child,
            LACKS=lacks,
            HAS=has,
            PAGE=page,
            TRAFFIC=traffic,
        )
        monkeypatch.setattr("warpwatch.worker.measure.extra.counter_pass.find_ncu", lambda: profiler)
        python = program("python", CHILD, CRASHES=crashes, WARM=warm)
        made = measured(environment=Environment(python=python), counters=True)
        assert [(each.status, each.time_ns) for each in made.results] == [("ok", 50)] * 4
        assert not made.interrupted
        return made

    return run


def test_each_result_gets_the_counters_of_its_own_range(counted, one):
    resources = {ncu.REGISTERS: "48", ncu.SHARED[0]: "16", ncu.SHARED[1]: "1,024"}
    run = counted(
        report(
            launch(0, "add", {READ: "100"}),
            *[launch(1, TEMPLATE, {READ: "200", **resources})] * 2,
            launch(2, "add", {READ: "300"}),
        )
    )
    assert run.notes == []
    (own,), (library,) = (one(run, "add", provider).kernels for provider in ("triton", "torch"))
    assert (own.binary_hash, own.registers, own.counters) == ("9c1e", 26, {READ: 100})
    assert (library.name, library.launches, library.counters) == (TEMPLATE, 2, {READ: 400})
    assert (library.registers, library.shared_bytes, library.occupancy.percent) == (48, 1040, 62.5)
    retuned = one(run, "add", "retuned")
    assert retuned.kernels[0].counters == {}
    assert retuned.notes == ["No counters: under the profiler it ran other kernels than were timed."]
    assert one(run, "add", "idle").notes == ["No counters: no kernel ran"]


def test_without_ncu_the_run_goes_on_and_says_so(counted):
    assert counted(None).notes == [
        "No counters: Nsight Compute (ncu) was not found on PATH or in the CUDA toolkit."
    ]


@pytest.mark.parametrize("written", [None, DENIED])
def test_without_counters_the_kernels_that_are_not_tritons_are_still_named(counted, one, written):
    run = counted(written)
    kernels = [kernel for provider in ("triton", "torch") for kernel in one(run, "add", provider).kernels]
    assert [(each.name, each.registers, each.counters) for each in kernels] == [
        ("add", 26, {}),
        ("gemm", 168, {}),
    ]


@pytest.mark.parametrize("manner", [{}, {"starts_child": False}, {"crashes": True}], ids=json.dumps)
def test_without_permission_the_run_goes_on_says_how_to_get_it_and_asks_once(counted, tmp_path, manner):
    (note,) = counted(DENIED, **manner).notes
    assert note.startswith("No counters: this user may not read the GPU's counters (ERR_NVGPUCTRPERM)")
    assert "NVreg_RestrictProfilingToAdminUsers=0" in note
    assert (tmp_path / "ncu.py.starts").read_text() == "started\n"


def test_a_profiler_that_lacks_one_of_the_further_metrics_still_gives_the_essential(counted, one):
    run = counted(report(launch(0, "add", {READ: "100"})), lacks=ncu.SECTORS[0])
    assert run.notes == [f"Fewer counters were taken: Failed to find metric {ncu.SECTORS[0]}"]
    assert one(run, "add", "triton").kernels[0].counters == {READ: 100}


def test_any_other_error_of_ncu_is_passed_on_once(counted):
    run = counted("==ERROR== Failed to find metric dram__bytes\n" * 2, starts_child=False)
    assert run.notes == ["No counters: Failed to find metric dram__bytes"]


def test_a_warm_case_is_counted_without_emptying_the_caches(counted, one, tmp_path):
    run = counted(report(launch(0, "add", {READ: "100"})), warm="triton")
    commands = (tmp_path / "ncu.py.commands").read_text().splitlines()
    assert ["--cache-control none" in each for each in commands] == [False, True, True]
    # Replaying displaces what the cache held, so the last pass counts only what needs no replay.
    assert "SourceCounters" not in commands[-1]
    assert one(run, "add", "triton").kernels[0].counters == {READ: 100}


def source_page(*opcodes):
    header = (
        '"Address","Source","Instructions Executed","L2 Theoretical Sectors Global Excessive","stall_long_sb"'
    )
    rows = [f'"0x{n}0","  @P0 {opcode}.E R1","{n + 1}0","{n}","5"' for n, opcode in enumerate(opcodes)]
    return "\n".join(['"Kernel Name","add",', header, *rows, ""])


def test_each_line_gets_the_counters_of_its_instructions_in_all_launches(counted, one):
    run = counted(report(*[launch(0, "add", {READ: "1"})] * 2), page=source_page("LDG", "FADD", "NOP") * 2)
    lines = [each.counters for each in one(run, "add", "triton").kernels[0].source]
    assert [(each.executed, each.excess_sectors, each.stalls) for each in lines] == [
        ({"global_loads": 20}, 0, {"long_scoreboard": 10}),
        ({"other": 40}, 2, {"long_scoreboard": 10}),
    ]


@pytest.mark.parametrize(
    "page", [source_page("FADD", "LDG"), source_page("LDG"), source_page("LDG", "FADD") * 2]
)
def test_a_source_page_of_other_code_or_other_launches_puts_no_counter_on_a_line(counted, one, page):
    (kernel,) = one(counted(report(launch(0, "add", {READ: "1"})), page=page), "add", "triton").kernels
    assert (kernel.counters, [each.counters for each in kernel.source]) == ({READ: 1}, [None, None])


def test_the_traffic_of_several_launches_is_counted_again_with_the_caches_left_alone(counted, one, tmp_path):
    flushed = {READ: "100", HITS: "0", "sm__cycles_elapsed.sum": "9"}
    run = counted(
        report(launch(0, "add", flushed), launch(1, "first", flushed), launch(1, "second", flushed)),
        traffic=report(
            *(
                launch(0, name, dict.fromkeys(ncu.TRAFFIC, read))
                for name, read in (("first", "100"), ("second", "2"))
            )
        ),
    )
    second, alone = one(run, "add", "torch").kernels[1], one(run, "add", "triton").kernels[0]
    assert (second.traffic_as_timed, second.counters) == (
        True,
        dict.fromkeys(ncu.TRAFFIC, 2) | {"sm__cycles_elapsed.sum": 9},
    )
    assert (alone.traffic_as_timed, alone.counters[READ]) == (None, 100)
    assert "--cache-control none" in (tmp_path / "ncu.py.commands").read_text().splitlines()[1]


def test_a_gpu_with_the_other_spelling_of_dram_bytes_is_asked_for_that(counted, one):
    has = "gpu__time_duration Counter ns\ndram__bytes_op_read Counter byte"
    run = counted(report(launch(0, "add", {"dram__bytes_op_read.sum": "100"})), lacks=READ, has=has)
    assert (run.notes, one(run, "add", "triton").kernels[0].counters) == ([], {READ: 100})


def test_a_gpu_that_counts_no_dram_bytes_still_gives_the_rest(counted, one):
    run = counted(report(launch(0, "add", {HITS: "50"})), lacks="dram", has="gpu__time_duration Counter ns")
    assert run.notes == ["This GPU has no counters of the bytes that DRAM moves."]
    assert one(run, "add", "triton").kernels[0].counters == {HITS: 50}


def test_ncu_is_found_on_the_path_and_else_in_the_toolkit(tmp_path, monkeypatch):
    for folder in ("on-path", "toolkit/bin"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "ncu").touch(0o755)
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "toolkit"))
    monkeypatch.setenv("PATH", str(tmp_path / "on-path"))
    assert find_ncu() == str(tmp_path / "on-path/ncu")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert find_ncu() == str(tmp_path / "toolkit/bin/ncu")

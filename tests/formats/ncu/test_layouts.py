"""Nsight Compute's layouts."""

import lzma
import os

import pytest

from warpwatch.formats.base.errors import FormatError
from warpwatch.formats.base.options import Options
from warpwatch.formats.detect import read_bytes, read_path
from warpwatch.formats.ncu import binary_report

LONG = '"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"\n'
DURATION = "gpu__time_duration.sum"
OCCUPANCY = "sm__warps_active.avg.pct_of_peak_sustained_active"


def long(*rows):
    return LONG + "".join('"' + row.replace("|", '","') + '"\n' for row in rows)


@pytest.mark.parametrize(
    ("name", "times_ns"),
    [
        ("ncu_long.csv", [46_368, 204_128]),
        ("ncu_details.csv", [46_020, 201_790]),
        ("ncu_wide.csv", [46_016, 201_792]),
        ("ncu_transposed.csv", [46_016, 201_792]),
    ],
)
def test_each_layout_gives_the_launches_in_order(read, name, times_ns):
    [run] = read.file(name)
    assert (run.source, run.machine.arch) == ("ncu", "sm_90")
    assert [(result.benchmark, result.params) for result in run.results] == [
        ("add_kernel", {"launch": 1}),
        ("add_kernel", {"launch": 2}),
        ("softmax_row_kernel", {"launch": 1}),
    ]
    assert [result.time_ns for result in run.results[::2]] == times_ns
    [kernel] = run.results[2].kernels
    assert (kernel.grid, kernel.warps, kernel.registers, kernel.shared_bytes) == ([1024, 1, 1], 8, 255, 32)
    assert kernel.counters[OCCUPANCY] == pytest.approx(12.38, abs=0.005)


def test_the_raw_page_describes_the_gpu(read):
    [run] = read.file("ncu_wide.csv")
    assert (run.machine.device, run.machine.sm_count, run.machine.bandwidth_gbps) == (
        "NVIDIA H200",
        132,
        4814.3,
    )
    assert run.results[2].kernels[0].counters["dram__bytes_read.sum"] == 271_623_000
    assert not any(name.startswith("device__") for name in run.results[0].kernels[0].counters)


def test_the_details_page_and_the_raw_page_of_one_profile_agree_on_every_metric(read):
    measured = read.files.parents[1] / "analysis" / "h200_ncu"
    details, raw = (
        read.results(lzma.decompress((measured / f"{page}.csv.xz").read_bytes()))
        for page in ("details", "raw")
    )
    assert len(details) == 15
    for rounded, exact in zip(details, raw, strict=True):
        named = {name: value for name, value in rounded.kernels[0].counters.items() if "__" in name}
        both = named.keys() & exact.kernels[0].counters.keys()
        assert len(both) > 50
        for name in both:
            assert named[name] == pytest.approx(exact.kernels[0].counters[name], rel=0.01, abs=0.006), name


def test_one_label_stands_for_two_metrics(read):
    counters = read.file("ncu_details.csv")[0].results[2].kernels[0].counters
    assert counters["gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"] == 65.26
    assert counters["dram__bytes.sum.per_second"] == 3.14e12


def test_a_summary_gives_the_average_and_the_number_of_launches(read):
    results = read.file("ncu_summary.csv")[0].results
    assert [result.time_ns for result in results] == [2250, 2500, 25_000]
    assert results[0].params == {"grid": "64x1x1", "block": "128x1x1"}
    assert results[0].kernels[0].counters["total_time"] == 22_500


def test_the_console_output_is_read(read):
    [result] = read.file("ncu_text.txt")[0].results
    [kernel] = result.kernels
    assert (kernel.name, kernel.grid, kernel.warps) == ("scale(float *, int)", [64, 2, 1], 3)
    assert kernel.counters == {
        "gpc__cycles_elapsed.max": 1_491_586,
        DURATION: 1_420_000,
        "launch__registers_per_thread": 24,
    }


@pytest.mark.parametrize(
    ("row", "counters"),
    [
        (f"{DURATION}|nsecond|9,589,248", {DURATION: 9_589_248}),
        (f"{DURATION}|nsecond|9.589.248", {DURATION: 9_589_248}),
        (f"{DURATION}|ns|46,368", {DURATION: 46_368}),
        ("Duration|msecond|1,42", {DURATION: 1_420_000}),
        (f"Duration ({DURATION})|us|2.50", {DURATION: 2500}),
        ("gpu__time_active.avg|us|2.50", {"gpu__time_active.avg": 2500, DURATION: 2500}),
        ("lts__t_sectors.sum.per_second|sector/ns|5.90", {"lts__t_sectors.sum.per_second": 5.9e9}),
        ("SM Frequency|cycle/usecond|900", {"gpc__cycles_elapsed.avg.per_second": 9e8}),
        ("SOL FB|%|39.60", {"gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": 39.6}),
        ("Stall Wait|inst|2.47", {"smsp__average_warps_issue_stalled_wait_per_issue_active.ratio": 2.47}),
        ("inst_executed|inst|12 (4; 8)", {"inst_executed": 12}),
        ("sm__cycles_active.avg|cycle|(4; 8)", {}),
        ("flop_count_sp.sum||n/a", {}),
    ],
)
def test_a_metric_is_named_and_in_base_units(read, row, counters):
    [result] = read.results(long(f"0|k|{row}"))
    assert result.kernels[0].counters == counters
    assert (result.status, result.time_ns) == (
        "ok" if DURATION in counters else "profiled",
        counters.get(DURATION),
    )


def test_a_metric_is_preferred_to_its_rounded_label(read):
    [result] = read.results(long(f"0|k|{DURATION}|ns|13312", "0|k|Duration|us|13.31"))
    assert result.time_ns == 13_312


def test_counters_that_only_a_rule_states_are_kept(read):
    words = ("resulting in a total of 75 excessive sectors (75% of the", "total 100 sectors).")
    table = LONG.replace("\n", ',"Rule Description"\n') + f"0,k,Duration,us,1,\n0,k,,,,{' '.join(words)}\n"
    text = read.content("ncu_text.txt") + "\n    OPT   {}\n          {}\n".format(*words)
    for content in (table, text):
        assert (
            read.results(content)[0].kernels[0].counters["memory_l2_theoretical_sectors_global_ideal"] == 25
        )


def test_appended_profiles_start_their_ids_again(read):
    results = read.results(long("0|k|Duration|us|1") + "==PROF== Connected\n" + long("0|k|Duration|ms|2"))
    assert [(result.params, result.time_ns) for result in results] == [
        ({"launch": 1}, 1e3),
        ({"launch": 2}, 2e6),
    ]


def test_the_table_of_numa_nodes_is_no_launch(read):
    numa = '"GPU ID","GPU Name"\n"0","Some GPU"\n'
    [result] = read.results(long("0|k|Grid Size||64") + numa + '"0","k","Duration","us","3"\n')
    assert (result.time_ns, result.kernels[0].grid) == (3000, [64])


def test_names_that_differ_only_beyond_a_benchmarks_length_stay_apart(read):
    names = ["k" * 300 + end for end in "ab"]
    results = read.results(long(*(f"{index}|{name}|Duration|us|1" for index, name in enumerate(names))))
    assert len({result.benchmark for result in results}) == 2
    assert [result.kernels[0].name for result in results] == names


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["0|k|Duration||12"], "line 2: Duration has no unit; give one with --unit"),
        (["0|k|Duration|cycle|12"], "line 2: Duration has the unit 'cycle', which is no time"),
        (["0|k|Duration|us|about 12"], "line 2: Duration is 'about 12', which is not a number"),
        (["0|k|Duration|ns|46.368"], "line 2: '46.368' may mean 46.368 or 46368"),
        (["0|k|Grid Size||1", "0|k|Duration|us|1", "1|k|Grid Size||1"], "line 4: the file is cut short"),
    ],
)
def test_an_error_names_its_line(read, rows, message):
    assert f"saved.csv, {message}" in read.error(long(*rows))


def test_the_source_page_is_refused_with_advice(read):
    assert "--page raw" in read.error('"Address","Source","Instructions Executed"\n"0x1","MOV","52"\n')


@pytest.fixture
def report(tmp_path, monkeypatch):
    """A file that begins as a report does, and a script in the place of ncu."""

    def install(script):
        (tmp_path / "ncu").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "ncu").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
        (tmp_path / "profile").write_bytes(binary_report.MAGIC + b"\x02")
        return tmp_path / "profile"

    return install


def test_a_report_is_read_through_ncu(read, report):
    path = report(f'test "$1 $4 $5" = "--import --page raw" && cat "{read.files}/ncu_wide.csv"')
    assert read.file(path) == read.file("ncu_wide.csv")


def test_what_ncu_says_of_a_bad_report_is_passed_on(report):
    with pytest.raises(FormatError, match="ncu could not read it: ==ERROR== too new"):
        read_path(report("echo ==ERROR== too new; exit 1"), Options())


def test_without_ncu_the_message_says_how_to_export(report, monkeypatch):
    monkeypatch.setattr(binary_report, "find_ncu", lambda: None)
    with pytest.raises(FormatError, match=r"not installed.*--csv --page raw"):
        read_path(report(""), Options())


def test_bytes_are_never_handed_to_ncu(read, report, tmp_path):
    path = report(f'touch "{tmp_path}/started"')
    assert "export it with `ncu --import" in read.error(path.read_bytes())
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize("cell", ["(!) nan", "nan", "(!) n/a"])
def test_a_launch_that_could_not_be_measured_is_an_error_and_the_others_are_kept(read, cell):
    rows = [
        "0|a|Duration|us|12.50",
        "0|a|Mem Busy|%|(!) nan",
        f"1|b|Duration|ns|{cell}",
        "1|b|Mem Busy|%|nan",
    ]
    first, second = read.results(long(*rows))
    assert (first.time_ns, first.uncertainty.rounding) == (12_500, 0.0004)
    assert (second.status, cell in second.message) == ("error", True)


def test_the_other_spelling_of_dram_bytes_is_stored_under_the_usual_one():
    text = long(f"0|k|{DURATION}|ns|10", "0|k|dram__bytes_op_read.sum|Mbyte|2")
    [run] = read_bytes("rtx.csv", text.encode(), Options())
    assert run.results[0].kernels[0].counters["dram__bytes_read.sum"] == 2e6


def test_a_log_without_permission_names_that_cause():
    log = "==PROF== Connected to process 7\n==ERROR== ERR_NVGPUCTRPERM - The user does not have permission\n"
    with pytest.raises(
        FormatError, match=r"2: Nsight Compute profiled nothing.*RestrictProfilingToAdminUsers"
    ):
        read_bytes("denied.csv", log.encode(), Options())

"""perf_report's CSV, and plain tables."""

import pytest

from warpwatch.formats.base.options import Options
from warpwatch.schema.errors import WarpwatchError
from warpwatch.units.table import in_label

A, B = "a" * 40, "b" * 40


def figures(results):
    return [(r.benchmark, r.params, r.provider, r.samples_ns or (r.value, r.unit)) for r in results]


def test_perf_report_is_named_after_its_file(read):
    [run] = read.file("perf_report.csv")
    assert figures(run.results[:2]) == [
        ("perf_report", {"M": 4096, "N": 256}, "Triton", (812.5, "GB/s")),
        ("perf_report", {"M": 4096, "N": 256}, "Torch (native)", (640.25, "GB/s")),
    ]
    assert read.file("perf_report.csv", benchmark="softmax")[0].results[0].benchmark == "softmax"


@pytest.mark.parametrize(
    ("table", "axes", "providers"),
    [
        ("M,N,K,cuBLAS,Mine\n8.0,8.0,8.0,17.1,4.0\n", "M N K", ["cuBLAS", "Mine"]),
        ("N,Triton,Mine\n8.000000,2.000000,1.250000\n", "N", ["Triton", "Mine"]),
        ("N,Triton [FP16],Torch (native)\n8,1.5,2.5\n", "N", ["Triton [FP16]", "Torch (native)"]),
        ("N,p,Mine\n8.000000,0.500000,1.234567\n", "N p", ["Mine"]),
        ('N,shape,Mine\n8,"(2, 4)",1.5\n', "N shape", ["Mine"]),
        ("M,N,A (Speed),B (Speed)\n8,8,1,2\n", "M N", ["A", "B"]),
        ("N,A (),B ()\n8,1.5,2.5\n", "N", ["A", "B"]),
        ("N,16,32\n8,1.5,2.5\n", "N", ["16", "32"]),
        (",N,Mine\n0,8,1.5\n", "N", ["Mine"]),
    ],
)
def test_perf_reports_x_columns_are_told_from_its_providers(read, table, axes, providers):
    results = read.results(table, unit="TFLOPS")
    assert (list(results[0].params), [result.provider for result in results]) == (axes.split(), providers)
    assert "has no unit; give one with --unit" in read.error(table)


def test_perf_report_asks_where_the_x_columns_end_if_nothing_tells(read):
    table = "M,N,Mine\n8,16,100\n"
    assert "'N' may be an x column or a provider" in read.error(table, unit="ms")
    assert read.results(table, unit="ms", columns={"axis": ["M", "N"]})[0].params == {"M": 8, "N": 16}


def test_repeats_are_pooled_and_gaps_are_no_figures(read):
    results = read.results("N,A (Time (ms)),B (GB/s),C (GB/s)\n8,1.5,10,inf\n8,2.5,30,\n", unit="s")
    assert [(r.provider, r.status, r.samples_ns, r.value) for r in results] == [
        ("A", "ok", [1.5e6, 2.5e6], None),
        ("B", "ok", [], 20),
        ("C", "skipped", [], None),
    ]


def test_a_history_gives_a_run_for_each_commit(read):
    first, second = read.file("history.csv")
    assert [(run.commit.sha, run.commit.branch, run.started_at.day) for run in (first, second)] == [
        (A, "main", 3),
        (B, "main", 14),
    ]
    assert figures(first.results) == [
        ("softmax", {"N": 1024}, "triton", [12_500, 13_125]),
        ("softmax", {"N": 16384}, "triton", [1_210_250]),
    ]


def test_a_history_that_grew_keeps_its_earlier_runs(read):
    rows = ["commit,benchmark,time_ms\n", f"{B},a,1.5\n", f"{A},a,2.5\n"]
    before, after = read.text("".join(rows[:2])), read.text("".join(rows))
    assert before == after[:1]
    assert after[0].started_at < after[1].started_at


@pytest.mark.parametrize(
    ("table", "figure"),
    [
        ("benchmark,time (ms)\na,1.5", [1.5e6]),
        ("benchmark,time_s\na,1.5", [1.5e9]),
        ("Name,Median,Unit\na,1.5,µs", [1500]),
        ("benchmark,time\na,1.5 ms", [1.5e6]),
        ("benchmark,gbps\na,1.5", (1.5, "GB/s")),
        ("benchmark,value,unit\na,1.5,TFLOP/s", (1.5, "TFLOPS")),
        ("benchmark,min_ms,mean_ms,median_ms,speedup\na,1,2,3,1.5", [3e6]),
        ("benchmark,time_us,gbps\na,,1.5", (1.5, "GB/s")),
    ],
)
def test_a_plain_tables_figure_and_its_unit_are_found(read, table, figure):
    assert figures(read.results(table)) == [("a", {}, "default", figure)]


def test_columns_of_times_are_providers_and_bytes_give_a_rate(read):
    results = read.results("kernel,params,bytes,triton_us,torch_us\na,M=8 causal=True,4000,1,2\n")
    assert figures(results)[1] == ("a", {"M": 8, "causal": True}, "torch", [2000])
    assert [result.bytes for result in results] == [4000, 4000]


@pytest.mark.parametrize(
    ("column", "cell", "software"),
    [("commit", "abc1234", "revision"), ("triton_version", "3.10", "triton"), ("date", "2026-03-01", "date")],
)
def test_what_stands_for_a_commit_becomes_a_version(read, column, cell, software):
    [run] = read.text(f"{column},benchmark,ms\n{cell},a,1\n")
    assert (run.commit, run.software) == (None, {software: cell})


def test_ligers_table_mixes_time_and_memory(read):
    first, second = read.file("liger.csv")
    case = {"M": 2048, "dtype": "bf16", "H": 1024}
    assert figures(first.results) == [
        ("norm", {"mode": "forward", **case}, "liger", [250_000]),
        ("norm (memory)", {"mode": "full", **case}, "liger", (36.5, "MB")),
    ]
    assert (second.software, second.machine.device) == ({"liger": "0.10.0"}, "Generated GPU")
    assert first.benchmarks["norm"].sweep == "H"


def test_a_key_in_a_json_cell_never_replaces_a_column(read):
    table = read.content("liger.csv").splitlines(keepends=True)
    forward = table[1].replace('""M"": 2048', '""mode"": ""forward"", ""H"": 1')
    results = read.results(
        table[0] + forward + forward.replace(",forward,", ",full,").replace("0.25", "0.255")
    )
    case = {"config.mode": "forward", "config.H": 1, "dtype": "bf16", "H": 1024}
    assert [(result.params, result.time_ns) for result in results] == [
        ({"mode": "forward", **case}, 250_000),
        ({"mode": "full", **case}, 255_000),
    ]


def test_columns_can_be_mapped(read):
    table = "was,wer,n,lauf,zeit,einheit,karte,stand\na,mine,8,1,1.5,ms,G,v2\na,mine,8,2,2.5,ms,G,v2\n"
    roles = "benchmark=was provider=wer axis=n repeat=lauf value=zeit unit=einheit device=karte version=stand"
    [run] = read.text(table, columns={role: [name] for role, name in (r.split("=") for r in roles.split())})
    assert figures(run.results) == [("a", {"n": 8}, "mine", [1.5e6, 2.5e6])]
    assert (run.machine.device, run.software) == ("G", {"stand": "v2"})


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("benchmark,time\na,1.5\n", {}, "line 1: 'time' has no unit"),
        ("benchmark,time,unit\na,1,furlongs\n", {}, "line 2: the unit 'furlongs' is not a time"),
        ("benchmark,ms\na,1\nb,fast\n", {}, "line 3: the figure is 'fast', which is not a number"),
        ("benchmark,ms\na,1,5\n", {}, "line 2: the row has 3 cells and the header 2"),
        ("benchmark,value,unit\na,1,GB/s\na,1,TB/s\n", {}, "line 3: 'a' is in TB/s here, and in GB/s"),
        (
            "date,benchmark,ms\n01/02/2026,a,1\n",
            {},
            "line 2: '01/02/2026' may have its day or its month first",
        ),
        ("benchmark,ms\na,1\n", {"columns": {"value": ["p50"]}}, "line 1: no column is called 'p50'"),
    ],
)
def test_a_tables_fault_is_named_with_its_line(read, table, options, message):
    assert f"saved.csv, {message}" in read.error(table, **options)


def test_one_date_tells_the_order_of_the_others(read):
    runs = read.text("date,benchmark,ms\n01/02/2026,a,1\n25/02/2026,a,1\n")
    assert [run.software["date"] for run in runs] == ["2026-02-01", "2026-02-25"]


@pytest.mark.parametrize(
    ("label", "unit"),
    [
        ("time/s", "s"),
        ("tokens per second", "tokens/s"),
        ("Triton (Bandwidth GB/s)", "GB/s"),
        ("link (Gb/s)", "Gb/s"),
        ("Torch ops", None),
        ("fused_op", None),
        ("Kernel (B)", None),
        ("S", None),
    ],
)
def test_a_label_has_a_unit_only_where_it_states_one(label, unit):
    assert in_label(label)[1] == unit


@pytest.mark.parametrize(
    "option", [{"unit": "mss"}, {"commit": "abc"}, {"project": "\n"}, {"columns": {"x": []}}]
)
def test_a_bad_option_is_named(option):
    with pytest.raises(WarpwatchError, match=f"^{next(iter(option)).removesuffix('s')}: "):
        Options(**option)

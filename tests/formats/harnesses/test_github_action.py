"""The data.js history of github-action-benchmark. The files are generated."""

import json
from datetime import UTC, datetime

import pytest

from warpwatch.formats.base.report import TableReport
from warpwatch.formats.detect import read_bytes


def entry(commit, *benches, tool="customSmallerIsBetter", day=1):
    return {
        "commit": {
            "id": commit * 40,
            "message": "Tune the tiles\n\nMore.",
            "timestamp": f"2026-03-0{day}T09:00:00+01:00",
        },
        "date": datetime(2026, 3, day, 12, tzinfo=UTC).timestamp() * 1000,
        "tool": tool,
        "benches": [{"name": "a", **bench} for bench in benches],
    }


def script(**suites):
    return "window.BENCHMARK_DATA = " + json.dumps(
        {"lastUpdate": 1, "repoUrl": "", "entries": suites}, indent=2
    )


def test_each_entry_is_a_run_at_its_commit_and_a_longer_history_keeps_its_runs(read):
    entries = [entry("a", {"value": 1.5, "unit": "ms"}), entry("b", {"value": 1800.5, "unit": "us"}, day=2)]
    runs = read.text(script(Benchmark=entries))
    assert [(run.commit.sha[0], run.started_at.day, run.results[0].time_ns) for run in runs] == [
        ("a", 1, 1.5e6),
        ("b", 2, 1_800_500),
    ]
    assert (runs[0].commit.subject, runs[0].commit.time.hour, runs[0].environment) == (
        "Tune the tiles",
        8,
        "default",
    )
    assert read.text(script(Benchmark=entries[:1])) == runs[:1]
    assert read.text(script(Benchmark=entries).partition("= ")[2]) == runs


@pytest.mark.parametrize(
    ("tool", "bench", "figure", "spread"),
    [
        ("cargo", {"value": 2000, "unit": "ns/iter", "range": "± 40"}, 2000, 0.02),
        ("go", {"value": 2000, "unit": "ns/op\t 0 B/op"}, 2000, None),
        ("pytest", {"value": 500_000, "unit": "iter/sec", "range": "stddev: 4e-8"}, 2000, 0.02),
        ("benchmarkjs", {"value": 81.5, "unit": "ops/sec", "range": "±2.00%"}, (81.5, "ops/s"), 0.02),
        (
            "customBiggerIsBetter",
            {"value": 612.5, "unit": "TFLOP/s", "range": "12.25"},
            (612.5, "TFLOPS"),
            0.02,
        ),
    ],
)
def test_each_tools_unit_and_range_are_understood(read, tool, bench, figure, spread):
    [result] = read.results(script(Benchmark=[entry("a", bench, tool=tool)]))
    assert (result.time_ns or (result.value, result.unit), result.uncertainty.spread) == (figure, spread)


def test_suites_and_rows_that_share_a_name_are_not_pooled(read):
    benches = [{"value": 1.5, "unit": "ms"}, {"value": 2.5, "unit": "ms"}]
    content = script(H100=[entry("a", *benches)], A100=[entry("a", *benches, tool="googlecpp")])
    custom, repeated = read.text(content)
    assert (custom.environment, [result.samples_ns for result in custom.results]) == (
        "H100",
        [[1.5e6], [2.5e6]],
    )
    assert (repeated.environment, repeated.results[0].samples_ns) == ("A100", [1.5e6, 2.5e6])
    assert "several environments (A100, H100)" in read.error(content, environment="ci")


def test_a_unit_that_would_be_judged_the_wrong_way_round_is_left_out_with_its_reason(read):
    content = script(
        Benchmark=[entry("a", {"value": 1.5, "unit": "ms"}, {"name": "b", "value": 3, "unit": "allocs"})]
    )
    [run] = read_bytes("data.js", content.encode(), read.options(), report := TableReport())
    assert [result.benchmark for result in run.results] == ["a"]
    assert [(row.text, "'allocs'" in row.reason) for row in report.left_out] == [("b", True)]

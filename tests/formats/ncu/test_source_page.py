"""The source page gives each line its counters. The fixture is of a Triton kernel on an H100."""

import csv
import io
import lzma
from pathlib import Path

import pytest

from warpwatch.analysis.findings.explain import explain

PAGE = lzma.decompress((Path(__file__).with_name("ncu_source.csv.xz")).read_bytes()).decode()


@pytest.fixture
def run(read):
    (made,) = read.text(PAGE)
    return made


def test_the_strided_load_has_the_excess_sectors_and_is_the_findings_line(run):
    (kernel,) = run.results[0].kernels
    assert {
        line.line: line.counters.excess_sectors for line in kernel.source if line.counters.excess_sectors
    } == {11: 14_680_064}
    ((finding,),) = (each.findings for each in explain(run))
    assert (finding.code, finding.cost, str(finding.location)) == ("uncoalesced_loads", None, "mix.py:11")


def test_each_line_adds_up_to_the_figures_that_the_profiler_prints_for_it(run):
    counters = {line.line: line.counters for line in run.results[0].kernels[0].source}
    assert [(counters[line].samples, sum(counters[line].executed.values())) for line in (9, 10, 11)] == [
        (2399, 327_680),
        (4729, 294_912),
        (3668, 1_605_632),
    ]
    assert counters[11].executed["global_loads"] == 16 * 32_768


def test_each_launch_is_a_result_and_quotes_in_the_source_are_kept(read):
    quoted = PAGE.replace("near = tl.load(a + row", 'near = tl.load(f("a","b") + row')
    (run,) = read.text(PAGE + quoted)
    assert [each.params for each in run.results] == [{"launch": 1}, {"launch": 2}]
    assert run.results[1].kernels[0].source[2].text == 'near = tl.load(f("a","b") + row * N + columns)'


def test_a_page_that_ends_inside_a_row_is_refused(read):
    assert "cut short" in read.error(PAGE[:-40])


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_page_that_a_spreadsheet_saved_has_the_same_counters(read, run, separator):
    rows = [line.rstrip(",")[1:-1].split('","') for line in PAGE.splitlines() if line.startswith('"')]
    saved, width = io.StringIO(), max(map(len, rows))
    csv.writer(saved, delimiter=separator).writerows(row + [""] * (width - len(row)) for row in rows)
    (again,) = read.text(saved.getvalue())
    before, after = (
        [(e.line, e.counters) for e in each.results[0].kernels[0].source] for each in (run, again)
    )
    assert after == before


def test_a_line_of_source_may_hold_unicodes_line_separator(read):
    (run,) = read.text(PAGE.replace("near = tl.load", "near\u2028= tl.load"))
    assert run.results[0].kernels[0].source[2].text.startswith("near\u2028= tl.load")


@pytest.mark.parametrize("retyped", [str.upper, lambda header: header.replace("_", " ")])
def test_retyped_headings_give_the_same_counters(read, run, retyped):
    header = PAGE.splitlines()[2]
    (again,) = read.text(PAGE.replace(header, retyped(header)))
    assert again.results[0].kernels == run.results[0].kernels


def test_moved_columns_are_named_as_the_cause(read):
    moved = PAGE.replace('"Line No","Source"', '"Source","Line No"')
    assert "columns were moved" in read.error(moved)

"""Files as people save them give the clean file's run, and damaged ones an error."""

import csv
import gzip
import io
import re
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from warpwatch.formats.base import archives
from warpwatch.formats.base.errors import FormatError
from warpwatch.schema.run import Run

FILES = sorted(
    path.name for path in (Path(__file__).parents[1] / "files").glob("*.*") if path.name != "README.md"
)
TABLES = [name for name in FILES if name.endswith(".csv")]

ANY_FILE = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "cr": lambda text: text.replace("\n", "\r"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "output above": lambda text: f'Results, "March\n\n\x1b[32mdone\x1b[0m: 3 steps, 1.5 s\n{text}',
    "fence": lambda text: f"```\n{text}```\n",
    "folded in a comment": lambda text: f"<details>\n\n```\n{text}```\n\n</details>\n",
}


def rewritten(text, separator, change=lambda cell: cell, after=""):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator=f"{after}\r\n")
    writer.writerows([change(cell) for cell in row] for row in csv.reader(io.StringIO(text)))
    return out.getvalue()


def german(cell):
    is_number = re.fullmatch(r"\d+(,\d{3})*(\.\d+)?( \{\d+\})?\t?", cell)
    return cell.translate(str.maketrans(",.", ".,")) if is_number else cell


TABLE = {
    "tabs": lambda text: rewritten(text, "\t", str.strip),
    "semicolons and decimal commas": lambda text: "sep=;\n" + rewritten(text, ";", german),
    "empty columns and rows": lambda text: rewritten(text, ",", after=",,\r\n,,,"),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("name", FILES)
def test_the_encoding_and_what_surrounds_a_file_change_nothing(read, name):
    for way, save in ANY_FILE.items():
        assert read.text(save(read.content(name)), name) == read.file(name), way


@pytest.mark.parametrize("name", TABLES)
def test_a_table_saved_by_a_spreadsheet_gives_the_same_runs(read, name):
    for way, save in TABLE.items():
        assert read.text(save(read.content(name)), name) == read.file(name), way


@pytest.mark.parametrize("name", ["ncu_summary.csv", "msprof_details.csv", "nsys_summary.csv", "liger.csv"])
@pytest.mark.parametrize("change", [str.upper, str.lower, lambda line: line.replace("(", "\uff08")])
def test_a_header_may_be_spelled_otherwise(read, name, change):
    header, _, rest = read.content(name).partition("\n")
    assert read.text(f"{change(header)}\n{rest}") == read.file(name)


@pytest.mark.parametrize(
    ("rows", "times_ns"),
    [
        ("a;1.234,5", [1234.5]),
        ("a;1,234.5", [1234.5]),
        ("a;1\u202f234,5", [1234.5]),
        ("a;1'234.5", [1234.5]),
        ("a;1,5E+03", [1500]),
        ("a;1.234\nb;0,5", [1234, 0.5]),
        ("a;1.234\nb;0.5", [1.234, 0.5]),
        ("a;1,234\nb;1,234,567", [1234, 1_234_567]),
    ],
)
def test_other_cells_settle_the_decimal_mark(read, rows, times_ns):
    assert [result.time_ns for result in read.results(f"benchmark;ns\n{rows}\n")] == times_ns


@pytest.mark.parametrize("table", ["benchmark;ns\na;1,234\n", 'benchmark,ns\na,"1,234"\n'])
def test_a_number_that_reads_two_ways_is_refused(read, table):
    assert "line 2: '1,234' may mean 1.234 or 1234; say which with --decimal" in read.error(table)
    assert [read.results(table, decimal=mark)[0].time_ns for mark in ("point", "comma")] == [1234, 1.234]


def test_a_row_of_totals_is_no_result(read):
    assert read.text(read.content("history.csv") + "Total,,,,,2442.125,\n") == read.file("history.csv")
    assert len(read.results("benchmark,ms\na,1\ntotal,2\n")) == 2


def test_windows_1252_is_decoded(read):
    assert read.results("benchmark,time (µs)\ngröße,2\n".encode("cp1252"))[0].benchmark == "größe"


@pytest.mark.parametrize("name", [name for name in FILES if name not in ("nvbench.json", "nsys_stats.txt")])
def test_a_file_that_is_cut_anywhere_gives_no_figure_that_it_did_not_hold(read, name):
    def figures(runs):
        return {
            figure for run in runs for result in run.results for figure in [*result.samples_ns, result.value]
        }

    content, whole = read.content(name), figures(read.file(name))
    errors = []
    for length in range(len(content) - 1, max(0, len(content) - 150), -1):
        try:
            assert figures(read.text(content[:length])) - {None} <= whole, length
        except FormatError as error:
            errors.append(str(error))
    assert any("cut short" in error for error in errors)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "the file is empty"),
        (b"\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR", "not text"),
        (b"SQLite format 3\x00", "this is a database"),
        (b"Dear reader,\nthis is a letter.\n", "no results in a known format"),
        (b'{"name": "a package"}', "no results in a known format"),
        (b'{"context": {}, "benchmarks": []}', "holds no results"),
        (b'{"a": ' * 100_000, "nested too deeply"),
        ("benchmark,ms\na,1\n".encode("utf-16")[:-1], "UTF-16 that is cut short"),
        ("benchmark,ms\na,1\n".encode("utf-16-le"), "lacks its byte-order mark"),
        (gzip.compress(b"benchmark,ms\na,1\n")[:-9], "cut short or damaged"),
        (b"PK\x03\x04", "cut short, damaged or encrypted"),
    ],
    ids=range(11),
)
def test_a_file_without_results_is_refused_with_the_cause(read, content, cause):
    assert cause in read.error(content)


def test_archives_are_unpacked_only_up_to_a_limit(read, monkeypatch):
    monkeypatch.setattr(archives, "LARGEST_BYTES", 1000)
    with zipfile.ZipFile(zipped := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("a.csv", "b.csv"):
            archive.writestr(name, "0" * 600)
    for content in (gzip.compress(b"0" * 1001), zipped.getvalue()):
        assert "more than the limit of 1,000 bytes" in read.error(content)


@settings(max_examples=300, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(
    name=st.sampled_from(FILES),
    place=st.integers(0, 10_000),
    piece=st.sampled_from(["", "1e999", "-1", "9" * 30, "null", "[]", '"', ",", "\n", "x" * 300, "\\ud800"]),
)
def test_a_damaged_file_gives_valid_runs_or_a_message(read, name, place, piece):
    pieces = re.split(r"([\w.]+)", read.content(name))
    pieces[place % len(pieces)] = piece
    try:
        runs = read.text("".join(pieces))
    except FormatError:
        return
    assert [Run.model_validate_json(run.to_json()) for run in runs] == runs

"""Reads the ``data.js`` history of github-action-benchmark, and returns a run for each of its entries.

The name of an entry's suite becomes the run's environment, since suites often run the same benchmarks.
"""

import re
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, Field

from warpwatch.formats.base.builder import RunBuilder, errors_at, short_name
from warpwatch.formats.base.errors import quoted
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.report import LeftOutRow
from warpwatch.formats.base.text import Source
from warpwatch.formats.values.dates import parse_date
from warpwatch.formats.values.uncertainty import rounding_in, uncertainty
from warpwatch.schema.run import Result
from warpwatch.schema.values import storable_text
from warpwatch.units import table as units

TOOL = "github-action-benchmark"

_DEFAULT_SUITE = "Benchmark"
_HIGHER_IS_BETTER = ("benchmarkjs", "pytest", "customBiggerIsBetter")
_RANGE = re.compile(r"(?:±|\+/?-|stddev:)? ?(\d{1,30}(?:\.\d{1,30})?(?:e[-+]?\d\d?)?) ?(\S*)")
_SAMPLES = re.compile(r"rounds: (\d{1,15})|(\d{1,15}) samples")


class _Bench(BaseModel):
    name: str
    value: Annotated[Decimal, Field(gt=-1e24, lt=1e24)] | None = None
    unit: str = ""
    range: str | float | None = None
    extra: str | None = None


class _HistoryCommit(BaseModel):
    id: str
    message: str | None = None
    timestamp: str | None = None


class _HistoryEntry(BaseModel):
    commit: _HistoryCommit
    date: Annotated[float, Field(gt=0, lt=1e14, description="Milliseconds since 1970.")]
    tool: str = ""
    benches: list[_Bench]


class _HistoryFile(BaseModel):
    entries: dict[str, list[_HistoryEntry]]


def accepts(document: dict[str, Any]) -> bool:
    return "entries" in document and bool({"lastUpdate", "repoUrl"} & document.keys())


def read_json(source: Source, document: dict[str, Any], options: Options) -> list[RunBuilder]:
    builders = []
    for suite, entries in _HistoryFile.model_validate(document).entries.items():
        for entry in entries:
            builder = RunBuilder(
                TOOL, _results(source, entry), started_at=datetime.fromtimestamp(entry.date / 1000, UTC)
            )
            builder.environment = None if suite == _DEFAULT_SUITE else short_name(suite)
            if commit := options.resolve(entry.commit.id):
                subject = storable_text((entry.commit.message or "").partition("\n")[0])
                time = commit.time or parse_date(entry.commit.timestamp or "")
                builder.commit = commit.model_copy(
                    update={"time": time, "subject": commit.subject or subject or None}
                )
            else:
                builder.software["revision"] = entry.commit.id
            builders.append(builder)
    return builders or [RunBuilder(TOOL, [])]


def _results(source: Source, entry: _HistoryEntry) -> list[Result]:
    results: dict[tuple[str, int], Result] = {}
    seen = Counter[str]()
    for bench in entry.benches:
        if reason := _reason_to_leave_out(bench, entry):
            row = LeftOutRow(line=None, text=storable_text(bench.name, 200), reason=reason)
            source.report.left_out += [] if row in source.report.left_out else [row]
            continue
        with errors_at(source, None, quoted(bench.name)):
            result = Result(benchmark=short_name(bench.name), **_figure(bench, entry))
        # Google Benchmark's repetitions share a name. With other tools, such rows may be different cases.
        if seen[bench.name] and entry.tool == "googlecpp" and results[bench.name, 1].samples_ns:
            results[bench.name, 1].samples_ns += result.samples_ns
            continue
        seen[bench.name] += 1
        result.params = {"occurrence": seen[bench.name]} if seen[bench.name] > 1 else {}
        results[bench.name, seen[bench.name]] = result
    return list(results.values())


def _unit(bench: _Bench) -> str:
    """For Go, the unit can be followed by the rest of the benchmark's line."""
    unit = re.sub(r"/(iter|op)$", "", bench.unit.partition("\t")[0].strip())
    return units.known(unit) or unit


def _reason_to_leave_out(bench: _Bench, entry: _HistoryEntry) -> str | None:
    if entry.tool == "googlecpp" and bench.name.endswith(("_stddev", "_cv", "_BigO", "_RMS")):
        return "it is a statistic of other rows"
    unit = _unit(bench)
    if not units.known(unit) and units.higher_is_better(unit) != (entry.tool in _HIGHER_IS_BETTER):
        return f"a change in its unit, {quoted(unit)}, would be judged the wrong way round"
    return None


def _figure(bench: _Bench, entry: _HistoryEntry) -> dict[str, Any]:
    if not bench.value or bench.value < Decimal("1e-12"):
        return {"status": "skipped", "message": "the file gives it no figure above zero"}
    unit, value = _unit(bench), float(bench.value)
    # For pytest the value is calls a second, which is one over the mean, and the range is in seconds.
    is_calls = entry.tool == "pytest" and unit == "iter/s"
    factor = units.nanoseconds(unit)
    spread = None
    if stated := _RANGE.fullmatch(str(bench.range or "").strip()):
        own = units.nanoseconds(stated[2])
        amount = float(stated[1]) * (float(own / factor) if own and factor else 1)
        spread = amount / 100 if stated[2] == "%" else amount * value if is_calls else amount / value
    samples = _SAMPLES.search(bench.extra or "")
    rounding = rounding_in([bench.value])(bench.value)
    fields = {
        "uncertainty": uncertainty(rounding, spread, int(samples[1] or samples[2]) if samples else None)
    }
    if is_calls or factor:
        return {"samples_ns": [float(bench.value * factor) if factor else 1e9 / value], **fields}
    return {"value": value, "unit": short_name(unit or "unlabelled"), **fields}

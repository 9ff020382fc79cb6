"""Reads Google Benchmark's JSON and CSV. A result's samples are the real times of its repetitions."""

import re
from decimal import Decimal
from statistics import median
from typing import Any

from pydantic import BaseModel

from warpwatch.formats.base.builder import RunBuilder, errors_at, short_name
from warpwatch.formats.base.errors import quoted, unit_choices
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.table import find_tables
from warpwatch.formats.base.text import Source
from warpwatch.formats.values.dates import parse_date, unusable_date_notes
from warpwatch.formats.values.uncertainty import uncertainty
from warpwatch.schema.run import Result
from warpwatch.schema.values import Scalar, params_key, storable_text
from warpwatch.units import table as units

TOOL = "gbench"
SIGNATURE_KEYS = {"context", "benchmarks.real_time"}

_STATISTIC = re.compile(r"(.*)_(mean|median|stddev|cv|min|max|BigO|RMS)", re.DOTALL)
_TIMERS = ("manual_time", "real_time", "process_time")
# These parts of a name say how long to measure, so they are not params.
_DURATION_SETTINGS = ("repeats", "min_time", "min_warmup_time")


class _Row(BaseModel):
    name: str
    run_name: str | None = None
    run_type: str | None = None
    aggregate_name: str | None = None
    real_time: float | None = None
    cpu_time: float | None = None
    time_unit: str | None = None
    threads: int = 1
    repetitions: int | None = None
    bytes_per_second: float | None = None
    error_occurred: bool | None = None
    error_message: str | None = None
    skipped: bool | None = None
    skip_message: str | None = None
    line: int | None = None


class _Context(BaseModel):
    date: str | None = None
    host_name: str | None = None


class _GoogleBenchmarkFile(BaseModel):
    context: _Context | None = None
    benchmarks: list[_Row]


def read_json(source: Source, document: dict[str, Any], options: Options) -> list[RunBuilder]:
    file = _GoogleBenchmarkFile.model_validate(document)
    context = file.context or _Context()
    rows = [row.model_copy(update={"line": None}) for row in file.benchmarks]
    machine = {"name": context.host_name or None}
    date, notes = parse_date(context.date or ""), [] if options.date else unusable_date_notes(context.date)
    return [RunBuilder(TOOL, _results(source, rows, options), None, machine, date, notes=notes)]


def read(source: Source, options: Options) -> list[RunBuilder]:
    builders = []
    for table in find_tables(
        source, r"real[ _-]?time", lambda keys: {"name", "iterations", "realtime"} <= keys
    ):
        numbers = {name: table.column(name) for name in ("real_time", "cpu_time", "bytes_per_second")}
        texts = {
            name: table.column(name) for name in ("name", "time_unit", "error_occurred", "error_message")
        }
        parser = table.number_parser(numbers.values(), options)
        rows = []
        for row in table.checked_rows(least=(numbers["real_time"] or 0) + 3):
            fields: dict[str, Any] = {name: row.get(index) or None for name, index in texts.items()}
            fields |= {name: parser.read(row.get(index), row.line, name) for name, index in numbers.items()}
            with errors_at(source, row.line):
                rows.append(_Row(**fields, line=row.line))
        builders.append(RunBuilder(TOOL, _results(source, rows, options)))
        roles = {texts["name"]: "benchmark", numbers["real_time"]: "value", texts["time_unit"]: "unit"}
        roles |= {numbers["bytes_per_second"]: "rate", texts["error_occurred"]: "status"}
        table.report_columns(roles | {texts["error_message"]: "status"})
    return builders


def _results(source: Source, rows: list[_Row], options: Options) -> list[Result]:
    names = {row.name for row in rows}
    cases: dict[tuple[str, str], tuple[dict[str, Scalar], dict[str, list[_Row]]]] = {}
    for row in rows:
        name, statistic = _statistic(row, names)
        if statistic in ("", "median", "mean", "stddev"):
            benchmark, params = _case(name)
            _, kinds = cases.setdefault((benchmark, params_key(params)), (params, {}))
            kinds.setdefault(statistic, []).append(row)
    results = []
    for (benchmark, _), (params, kinds) in cases.items():
        # A file written with only the aggregates has no repetitions.
        if not (chosen := kinds.get("") or kinds.get("median") or kinds.get("mean")):
            continue
        with errors_at(source, chosen[0].line, quoted(chosen[0].name)):
            results.append(
                Result(
                    benchmark=short_name(benchmark), params=params, **_result_fields(source, chosen, options)
                )
            )
        if "" not in kinds and "stddev" in kinds and results[-1].samples_ns:
            spread = (kinds["stddev"][0].real_time or 0) / (chosen[0].real_time or 1)
            results[-1].uncertainty = uncertainty(spread=spread, samples=chosen[0].repetitions)
    return results


def _statistic(row: _Row, names: set[str]) -> tuple[str, str]:
    """Return the run's name and the row's aggregate, if any. Before 2019 only a suffix marked one."""
    match = _STATISTIC.fullmatch(row.name)
    if row.run_type == "aggregate":
        statistic = row.aggregate_name or (match[2] if match else "other")
        return row.run_name or row.name.removesuffix(f"_{statistic}"), statistic
    if row.run_type or not match:
        return row.name, ""
    # A benchmark may itself be called something_mean. A real aggregate has its run or others beside it.
    siblings = {f"{match[1]}_mean", f"{match[1]}_stddev"}
    is_aggregate = (
        match[2] in ("BigO", "RMS") or siblings <= names or (match[2] == "mean" and match[1] in names)
    )
    return (match[1], match[2]) if is_aggregate else (row.name, "")


def _case(name: str) -> tuple[str, dict[str, Scalar]]:
    """``Fixture/copy/1024/width:4/manual_time`` is Fixture/copy with arg0=1024 width=4 timer=manual_time."""
    family, *parts = name.split("/")
    params: dict[str, Scalar] = {}
    for part in parts:
        label, _, value = part.rpartition(":")
        number = re.fullmatch(r"-?\d{1,18}", value)
        if part in _TIMERS:
            params["timer"] = f"{params.get('timer', '')} {part}".strip()
        elif label in _DURATION_SETTINGS:
            continue
        elif not params and not number and not re.fullmatch(r"\d+[kMG]", part):
            family += f"/{part}"
        elif label and label not in params and not label.endswith(":"):
            params[short_name(label)] = int(value) if number else short_name(value)
        else:
            params[f"arg{len(params)}"] = int(part) if number and part == value else short_name(part)
    return family, params


def _result_fields(source: Source, rows: list[_Row], options: Options) -> dict[str, Any]:
    for row in rows:
        if row.error_occurred or row.skipped:
            message = storable_text(row.error_message or row.skip_message or "the file gives no reason")
            return {"status": "error" if row.error_occurred else "skipped", "message": message}
    samples_ns, sizes = [], []
    for row in rows:
        factor = units.nanoseconds(row.time_unit or options.unit or "")
        if factor is None:
            fault = (
                f"has the time_unit {quoted(row.time_unit)}"
                if row.time_unit
                else "has no time_unit; give one with --unit"
            )
            raise source.error(
                row.line,
                f"{quoted(row.name)} {fault}",
                [] if row.time_unit else unit_choices(("ns", "us", "ms")),
            )
        if row.real_time and row.real_time > 0:
            samples_ns.append(float(Decimal(str(row.real_time)) * factor))
            # The library divides by the CPU's time unless the name says otherwise.
            time = row.real_time if re.search("/(manual|real)_time", row.name) else row.cpu_time
            if time and row.bytes_per_second and row.threads == 1 and "/threads:" not in row.name:
                sizes.append(row.bytes_per_second * time * float(factor) / 1e9)
    if not samples_ns:
        return {"status": "skipped", "message": "the file gives it no real time above zero"}
    size = median(sizes) if sizes else 0
    return {"samples_ns": samples_ns, "bytes": round(size) if 1 <= size < 2**63 else None}

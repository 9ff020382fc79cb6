"""Turns a file's reports into benchmarks: x values become cases, and lines become providers."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from warpwatch.bench.api import LONGEST_NAME, Benchmark
from warpwatch.bench.collect.cases import Scalar, as_param
from warpwatch.bench.perf_report.hooks import PerfReport

LONGEST_VALUE = 200

Params = dict[str, Scalar]


@dataclass(frozen=True)
class ReportLine:
    """One call of a report's function: one line at one x value."""

    report: PerfReport
    arguments: Mapping[str, Any]
    # Its row and column in the report's table.
    place: tuple[int, int]


@dataclass(frozen=True, eq=False)
class PerfReportBenchmark(Benchmark):
    file: Path
    lines: Mapping[str, Mapping[str, ReportLine]]

    def lines_at(self, params: Params) -> Mapping[str, ReportLine]:
        return self.lines[_key(params)]


def benchmarks_of(file: Path, reports: Sequence[PerfReport]) -> list[Benchmark]:
    """Reports with one title are one benchmark, unless their cases could not then be told apart."""
    groups: dict[str, tuple[PerfReport, dict[str, dict[str, ReportLine]]]] = {}
    for report in reports:
        cases = {_key(params): lines for params, lines in _cases(report)}
        # The file's name is part of it: whole libraries call every plot "Performance".
        name = title = _name(f"{file.stem}:{report.title}")
        repeats = 1
        while name in groups and any(
            lines.keys() & groups[name][1].get(key, {}).keys() for key, lines in cases.items()
        ):
            repeats += 1
            name = f"{title} #{repeats}"
        known = groups.setdefault(name, (report, {}))[1]
        for key, lines in cases.items():
            known.setdefault(key, {}).update(lines)
    return [_benchmark(file, name, first, cases) for name, (first, cases) in groups.items()]


def lines_in_order(report: PerfReport) -> Iterator[tuple[Params, str]]:
    """Yields the params and the provider of each call that Triton makes of the report's function."""
    return ((params, provider) for params, lines in _cases(report) for provider in lines)


def _benchmark(
    file: Path, name: str, first: PerfReport, cases: dict[str, dict[str, ReportLine]]
) -> PerfReportBenchmark:
    rows = [next(iter(lines.values())) for lines in cases.values()]
    params = [dict(json.loads(key)) for key in cases]
    ordered = [
        {axis: each[axis] for axis in map(_axis, row.arguments) if axis in each}
        for row, each in zip(rows, params, strict=True)
    ]
    axes = [_axis(axis) for axis in first.config.x_names]
    varied = [axis for axis in axes if len({each.get(axis) for each in params}) > 1]
    return PerfReportBenchmark(
        function=first.function,  # type: ignore[arg-type]
        name=name,
        axes={},
        cases=ordered,
        quick=None,
        sweep=next(iter(varied or axes), None),
        tags=[file.stem, first.title],
        file=file,
        lines=cases,
    )


def _cases(report: PerfReport) -> Iterator[tuple[Params, dict[str, ReportLine]]]:
    config = report.config
    fixed = {
        name: param
        for name, value in report.arguments.items()
        if name != "device" and (param := _param(value)) is not ...
    }
    providers = dict(zip(_providers(config), config.line_vals, strict=True))
    for position, x in enumerate(config.x_vals if providers else []):
        values = x if isinstance(x, (list, tuple)) else [x] * len(config.x_names)
        if len(values) != len(config.x_names):
            raise ValueError(f"{report.title}: the x value {x!r} does not fit the names {config.x_names}")
        given = dict(zip(config.x_names, values, strict=True))
        params = {
            _axis(name): f"#{position + 1}" if (param := _param(value)) is ... else param
            for name, value in given.items()
        }
        yield (
            params | fixed,
            {
                name: ReportLine(
                    report, {**given, **report.arguments, config.line_arg: value}, (position, order)
                )
                for order, (name, value) in enumerate(providers.items())
            },
        )


def _providers(config: Any) -> list[str]:
    """The lines' values where they are words: they outlast a legend's wording, and torch's is ``torch``."""
    values = config.line_vals
    for names in (values, list(config.line_names or ())[: len(values)]):
        if all(isinstance(name, str) and name for name in names):
            cleaned = list(map(_name, names))
            if len(set(cleaned)) == len(values):
                return cleaned
    return [f"{config.line_arg} {position + 1}" for position in range(len(values))]


def _param(value: object) -> Any:
    """The scalar under which a value is stored, or Ellipsis where it has no short and lasting one."""
    if isinstance(value, (torch.Tensor, torch.nn.Module, torch.device, set, frozenset)):
        return ...
    try:
        param = as_param(value)
    except ValueError:
        return ...
    return ... if isinstance(param, str) and len(param) > LONGEST_VALUE else param


def _axis(name: str) -> str:
    return "device_" if name == "device" else name


def _name(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return printable[: LONGEST_NAME - 16]


def _key(params: Params) -> str:
    return json.dumps(params, sort_keys=True)

"""Turns Nsight Compute's output into a run for each model of GPU, with a result for each launch.

Counters keep their metric names and are in bytes, nanoseconds, percent, hertz, or a count per second.
``device__attribute_*`` describes the GPU, so it goes to the run's machine instead.
"""

import math
import re
from dataclasses import replace
from decimal import Decimal
from typing import Any

from warpwatch.formats.base.builder import RunBuilder, errors_at
from warpwatch.formats.base.errors import quoted, unit_choices
from warpwatch.formats.base.launches import Launch, numbered
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.text import Source
from warpwatch.formats.ncu import console_output, csv_layouts
from warpwatch.formats.ncu.errors import NO_PERMISSION, error_message
from warpwatch.formats.ncu.metric_names import metric_name
from warpwatch.formats.ncu.records import DATES, NAMES, LaunchRecord, MetricValue, check_launch_count
from warpwatch.formats.ncu.rule_text import rule_counters
from warpwatch.formats.ncu.source_reader import read_source_page
from warpwatch.formats.values.dates import parse_date
from warpwatch.formats.values.numbers import NumberParser, is_blank, possible_values
from warpwatch.formats.values.uncertainty import relative_spread, rounding_in, uncertainty
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.profiles import CALLS, DURATION, TOTAL_TIME
from warpwatch.schema.run import Uncertainty
from warpwatch.schema.values import Scalar, storable_text
from warpwatch.units import table as units

TOOL = "ncu"

_TIMES = [
    f"gpu__time_{kind}.{part}" for kind in ("duration", "active") for part in ("sum", "avg", "max", "min")
]
_DENIED = f"==ERROR== {NO_PERMISSION}"
_ATTRIBUTE = "device__attribute_"
# A metric with several instances is followed by their number in braces, or by their values in brackets.
_INSTANCES = re.compile(r" ?\{\d+\}$|(^| )\(.*", re.DOTALL)
# Nsight Compute marks a value that it could not collect, as in "(!) nan".
_INVALID = re.compile(r"\(!\)|[-+]?(nan|inf)", re.IGNORECASE)

Counters = dict[str, float]


def read(source: Source, options: Options) -> list[RunBuilder]:
    records, separator = csv_layouts.find_records(source)
    if not records and (builders := read_source_page(source, TOOL)):
        return builders
    if not records:
        records, separator = console_output.find_records(source), ","
    if not records:
        # A program's output can hold other results, but a log with this error was meant to hold counters.
        if denied := next((n for n, line in enumerate(source.lines, 1) if line.startswith(_DENIED)), None):
            raise source.error(denied, f"Nsight Compute profiled nothing, because {error_message(_DENIED)}")
        return []
    check_launch_count(source, records)
    if not any(record.metrics for record in records):
        raise source.error(records[0].line, "no launch has a metric, such as gpu__time_duration.sum")
    parser = NumberParser(
        source,
        lambda: (_figure(metric) for record in records for metric in record.metrics),
        options.decimal,
        separator == ",",
        grouped=True,
    )
    by_gpu: dict[tuple[str | None, str | None], tuple[RunBuilder, list[Launch]]] = {}
    for record in records:
        counters = _counters(source, record, parser, options)
        machine = _machine(record, counters)
        date = parse_date(record.first(DATES))
        builder = RunBuilder(TOOL, [], _device(record) or _unnamed(machine), machine, date)
        _, launches = by_gpu.setdefault((builder.device, machine["arch"]), (builder, []))
        with errors_at(source, record.line):
            launches.append(_launch(source, record, counters, parser))
    return [replace(builder, results=numbered(source, launches)) for builder, launches in by_gpu.values()]


def _figure(metric: MetricValue) -> str:
    cell = _INSTANCES.sub("", metric.cell) if metric.cell.endswith(("}", ")")) else metric.cell
    return cell.removesuffix("%").rstrip()


def _counters(source: Source, record: LaunchRecord, parser: NumberParser, options: Options) -> Counters:
    counters: Counters = {}
    for metric in record.metrics:
        name, unit, cell = metric_name(metric.label, metric.unit), metric.unit, _figure(metric)
        if _INVALID.match(cell):
            continue
        if (number := parser.parse(cell, metric.line)) is None:
            # Some metrics are words, such as a cache's configuration. A time or an amount must be a number.
            if name in _TIMES or (not is_blank(unit) and re.search(r"\d", cell)):
                parser.read(cell, metric.line, metric.label)
            continue
        if name in _TIMES:
            unit = unit or options.unit or ""
            if units.nanoseconds(unit) is None:
                found = (
                    f"the unit {quoted(unit)}, which is no time" if unit else "no unit; give one with --unit"
                )
                raise source.error(metric.line, f"{metric.label} has {found}", [] if unit else unit_choices())
        # A section repeats what --metrics gives with fewer digits, so the metric takes precedence.
        if name not in counters or "__" in metric.label:
            counters[name] = float(number * units.base_factor(unit))
    # The details page gives some counters only in the text of its rules.
    for advice in record.advice:
        for name, value in rule_counters(advice).items():
            counters.setdefault(name, value)
    return counters


def _launch(source: Source, record: LaunchRecord, counters: Counters, parser: NumberParser) -> Launch:
    if not (name := record.first(NAMES)):
        raise source.error(record.line, "the launch has no kernel name")
    time_ns = next((counters[metric] for metric in _TIMES if metric in counters), None)
    grid = _dimensions(record, "Grid Size", counters, "launch__grid")
    block = _dimensions(record, "Block Size", counters, "launch__block")
    shared = [counters.get(f"launch__shared_mem_per_block_{kind}") for kind in ("static", "dynamic")]
    kept = {metric: value for metric, value in counters.items() if not metric.startswith(_ATTRIBUTE)}
    params: dict[str, Scalar] = {}
    if calls := parser.read(record.properties.get("Invocations", ""), record.line, "Invocations"):
        kept |= {CALLS: float(calls)} | ({TOTAL_TIME: float(calls) * time_ns} if time_ns else {})
        params = {axis: "x".join(map(str, size)) for axis, size in (("grid", grid), ("block", block)) if size}
    if time_ns is not None:
        kept.setdefault(DURATION, time_ns)
    kernel = Kernel(
        name=storable_text(name),
        launches=1,
        grid=grid,
        warps=-(-math.prod(block) // 32) if block else None,
        registers=_integer(counters.get("launch__registers_per_thread")),
        shared_bytes=None if shared == [None, None] else _integer(sum(filter(None, shared))),
        ctas=_integer(counters.get("launch__cluster_size")) or None,
        counters=kept,
    )
    launch = Launch(record.line, kernel, time_ns, params)
    times = [metric for metric in record.metrics if metric_name(metric.label, metric.unit) in _TIMES]
    if time_ns:
        launch.uncertainty = _uncertainty(times, calls, parser)
    elif invalid := next((metric for metric in times if _INVALID.match(metric.cell)), None):
        launch.error = (
            f"Nsight Compute could not measure this launch: its {invalid.label} is {quoted(invalid.cell)}"
        )
    return launch


def _uncertainty(times: list[MetricValue], calls: Decimal | None, parser: NumberParser) -> Uncertainty | None:
    """A time can be given twice, by a section and by --metrics. The one with more digits is used."""
    printed = [(n, each) for each in times if (n := parser.parse(_figure(each), each.line)) and n > 0]
    if not printed:
        return None
    number, metric = min(printed, key=lambda pair: rounding_in(pair[:1])(pair[0]))
    extremes = {name: float(n) for name, cell in metric.extremes if (n := parser.parse(cell, metric.line))}
    count = min(int(calls), 2**62) if calls and calls >= 1 else None
    return uncertainty(rounding_in([number])(number), relative_spread(float(number), extremes, count), count)


def _dimensions(record: LaunchRecord, heading: str, counters: Counters, metric: str) -> list[int] | None:
    """Read a size such as ``(128, 1, 1)`` from its column, or from the metrics in older releases."""
    sizes = re.findall(r"\d{1,18}", record.properties.get(heading, ""))
    if len(sizes) == 3:
        return [int(size) for size in sizes]
    if axes := [size for axis in "xyz" if (size := _integer(counters.get(f"{metric}_dim_{axis}")))]:
        return axes if len(axes) == 3 else None
    total = _integer(counters.get(f"{metric}_size"))
    return [total] if total else None


def _device(record: LaunchRecord) -> str | None:
    named = [each.cell for each in record.metrics if each.label.lower() == f"{_ATTRIBUTE}display_name"]
    names = (*named, record.properties.get("Device Name", ""), record.properties.get("Device", ""))
    return next((name for name in names if not is_blank(name) and not possible_values(name)), None)


def _machine(record: LaunchRecord, counters: Counters) -> dict[str, Any]:
    def attribute(name: str, scale: float = 1) -> int | None:
        return _integer(counters.get(_ATTRIBUTE + name, 0) * scale) or None

    arch = None
    if 1 <= (capability := min(possible_values(record.properties.get("CC", "")).values(), default=0)) < 100:
        arch = f"sm_{capability * 10:.0f}"
    elif major := attribute("compute_capability_major"):
        arch = f"sm_{major}{attribute('compute_capability_minor') or 0}"
    clock_khz, bus_bits = attribute("memory_clock_rate"), attribute("global_memory_bus_width")
    return {
        "arch": arch,
        "sm_count": attribute("multiprocessor_count") or _integer(counters.get("launch__sm_count")),
        "l2_bytes": attribute("l2_cache_size"),
        "memory_bytes": attribute("total_memory"),
        "max_sm_mhz": attribute("clock_rate", 1e-3),
        "max_memory_mhz": attribute("memory_clock_rate", 1e-3),
        # The memory makes two transfers in each clock cycle.
        "bandwidth_gbps": round(2 * clock_khz * bus_bits / 8e6, 1) if clock_khz and bus_bits else None,
    }


def _unnamed(machine: dict[str, Any]) -> str | None:
    return f"unknown {machine['arch']}" if machine["arch"] else None


def _integer(number: float | None) -> int | None:
    return round(number) if number is not None and abs(number) < 2**63 else None

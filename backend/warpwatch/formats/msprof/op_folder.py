"""Reads the output folders of Ascend's profilers.

``msprof op`` writes a folder for each launch. One table names the operator, and the others have a row for
each core. A counter is the mean over the cores that have it, and is named as in ``op_summary``. The counters
``aic_time_max`` and ``aiv_time_max`` hold the time of the slowest core.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import PurePath
from statistics import fmean

from warpwatch.formats.base.builder import RunBuilder, errors_at
from warpwatch.formats.base.launches import Launch
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.table import Table, find_tables
from warpwatch.formats.base.text import Source
from warpwatch.formats.msprof import op_summary
from warpwatch.schema.kernel import Kernel


def read(source: Source, options: Options) -> list[RunBuilder]:
    """Read a per-core table without its folder. It has counters, but no name and no time."""
    if not (tables := _core_tables(source)):
        return []
    with errors_at(source, tables[0].header.line):
        kernel = Kernel(name=options.benchmark or "operator", counters=_over_cores(tables, options))
    notes = ["The operator's name and time are in OpBasicInfo.csv: import the whole folder to have them."]
    return op_summary.build_runs(source, [Launch(tables[0].header.line, kernel, None)], options, notes)


def read_folder(sources: Iterable[Source], options: Options) -> list[RunBuilder]:
    """Return one run for all the operators in the folder, and one for each timeline."""
    folders: defaultdict[PurePath, list[Source]] = defaultdict(list)
    for source in sources:
        folders[PurePath(source.name).parent].append(source)
    builders, operators, last = [], [], None
    for members in folders.values():
        cores = [table for source in members for table in _core_tables(source)]
        if not cores:
            builders += [
                builder
                for source in _with_most_columns(members)
                for builder in op_summary.read(source, options)
            ]
            continue
        tasks = [table for source in members for table in op_summary.task_tables(source)]
        launches = [launch for table in tasks for launch in op_summary.read_tasks(table, options, None)]
        last = cores[0].source
        if len(launches) != 1:
            cause = f"its folder must name one operator, as OpBasicInfo.csv does, and names {len(launches)}"
            raise last.error(None, cause)
        with errors_at(tasks[0].source, launches[0].line):
            kernel = launches[0].with_counters()
        kernel.counters |= _over_cores(cores, options)
        operators.append(replace(launches[0], kernel=kernel, load_kernel=None))
    return builders + (op_summary.build_runs(last, operators, options, []) if last else [])


def _with_most_columns(sources: list[Source]) -> list[Source]:
    """``task_time`` lists the tasks of the ``op_summary`` beside it again, with fewer columns."""
    widths = [max((len(table.keys) for table in op_summary.task_tables(each)), default=0) for each in sources]
    return [source for source, width in zip(sources, widths, strict=True) if width == max(widths)]


def _core_tables(source: Source) -> list[Table]:
    return find_tables(source, r"sub[ _-]?block[ _-]?id", lambda keys: {"blockid", "subblockid"} <= keys)


def _over_cores(tables: list[Table], options: Options) -> op_summary.Counters:
    counters: op_summary.Counters = {}
    for table in tables:
        columns = op_summary.counter_columns(table, every=True)
        parser = table.number_parser(columns, options)
        values: defaultdict[str, list[float]] = defaultdict(list)
        for row in table.checked_rows():
            for name, value in op_summary.read_counters(table, row, columns, parser).items():
                values[name].append(value)
        # Each table comes from a replay of its own, and repeats the times. Those of the pipe table are kept.
        found = {name: fmean(each) for name, each in values.items()}
        found |= {f"{name}_max": max(values[name]) for name in ("aic_time", "aiv_time") if name in values}
        has_pipes = any(name.endswith("_scalar_ratio") for name in found)
        counters = counters | found if has_pipes else found | counters
    return counters

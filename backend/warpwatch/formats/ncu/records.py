"""The record of one launch, into which every Nsight Compute layout is read before numbers are parsed."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from warpwatch.formats.base.text import Source

NAMES = ("Kernel Name", "Function Name", "Demangled Name", "Mangled Name")
DATES = ("Kernel Time", "Time")
PROPERTIES = (
    *NAMES,
    *DATES,
    *("ID", "Process ID", "Block Size", "Grid Size", "Device", "Device Name", "CC", "Invocations"),
)
_ANNOUNCED = re.compile(r'^==PROF== Profiling "(.*)" - (\d+)', re.MULTILINE)


class MetricValue(NamedTuple):
    line: int
    label: str
    unit: str
    cell: str
    # The cells of "min" and "max", in a summary of several launches.
    extremes: tuple[tuple[str, str], ...] = ()


@dataclass
class LaunchRecord:
    """One launch, or the summary of several. The keys of ``properties`` are in ``PROPERTIES``."""

    line: int
    properties: dict[str, str] = field(default_factory=dict)
    metrics: list[MetricValue] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)

    def first(self, names: tuple[str, ...]) -> str:
        return next(filter(None, map(self.properties.get, names)), "")


def check_last_launch(source: Source, records: list[LaunchRecord]) -> None:
    """Refuse a file whose last launch has only the first few of an earlier launch's metrics."""
    *earlier, last = ([metric.label for metric in record.metrics] for record in records)
    begun = [labels for labels in earlier if labels[: len(last)] == last]
    if begun and all(len(last) < len(labels) for labels in begun):
        line = records[-1].metrics[-1].line if last else records[-1].line
        cause = f"the last launch has {len(last)} of the {len(begun[-1])} metrics that an earlier one has"
        raise source.error(line, f"the file is cut short: {cause}")


def check_launch_count(source: Source, records: list[LaunchRecord]) -> None:
    """Refuse a file that holds fewer launches than the profiler's log above the table lists."""
    announced = {number: name for name, number in _ANNOUNCED.findall(source.text)}
    if len(announced) <= len(records) or "Invocations" in records[0].properties or "==ERROR==" in source.text:
        return
    names = zip(announced.values(), records, strict=False)
    if all(name.removesuffix("...") in record.first(NAMES) for name, record in names):
        cause = f"it holds {len(records)} of the {len(announced)} launches that its ==PROF== lines announce"
        raise source.error(source.last_line, f"the file is cut short: {cause}")

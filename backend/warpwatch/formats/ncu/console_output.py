"""Reads what ``ncu`` prints without ``--csv``: a line for each launch, followed by tables of metrics."""

import re
from itertools import pairwise

from warpwatch.formats.base.text import Source
from warpwatch.formats.ncu.records import LaunchRecord, MetricValue, check_last_launch

_LAUNCH_LINE = re.compile(r", (Context \d+, Stream \d+|Device \d+, CC \d)")
_SHAPE = re.compile(r" (\(\d+, \d+, \d+\))x(\(\d+, \d+, \d+\))$")
_DATE = re.compile(r", (\d{4}-\w{3}-\d\d [\d:]{8})$")
_RULER = re.compile(r" *-{3,}( -{3,}){2,4} *")


def find_records(source: Source) -> list[LaunchRecord]:
    records: list[LaunchRecord] = []
    starts: list[int] = []
    last = source.last_line
    for number, line in enumerate(source.lines if _LAUNCH_LINE.search(source.text) else [], 1):
        if mark := _LAUNCH_LINE.search(line):
            records.append(
                LaunchRecord(number, _properties(line[: mark.start()].strip(), line[mark.start() :]))
            )
            starts = []
        elif _RULER.fullmatch(line):
            starts = [dashes.start() for dashes in re.finditer("-+", line)]
        elif records and number == last and line.lstrip().startswith("Section:"):
            raise source.error(number, "the file is cut short: the section has no table")
        elif not line.strip() or re.match(r" *(Section:|==)", line):
            starts = []
        elif records and re.match(r" *(INF|OPT|WRN|ERR) ", line):
            records[-1].advice.append(line.strip())
            starts = []
        elif records and records[-1].advice and not starts:
            records[-1].advice[-1] += f" {line.strip()}"
        elif records and starts and all(line[start - 1 : start] == " " for start in starts[1:]):
            if number == last:
                raise source.error(number, "the file is cut short: a table of metrics does not end")
            label, unit, *_, value = (
                line[start:end].strip() for start, end in pairwise([0, *starts[1:], None])
            )
            if label != "Metric Name":
                records[-1].metrics.append(MetricValue(number, label, unit, value))
    if not any(record.metrics for record in records):
        return []
    check_last_launch(source, records)
    return records


def _properties(head: str, tail: str) -> dict[str, str]:
    """Newer releases follow the name with the grid and the block, and older ones with the time of day."""
    properties = dict(re.findall(r", (CC|Invocations) (\d+(?:[.,]\d+)*)", tail))
    if shape := _SHAPE.search(head):
        head, properties["Grid Size"], properties["Block Size"] = head[: shape.start()], shape[1], shape[2]
    elif date := _DATE.search(head):
        head, properties["Kernel Time"] = head[: date.start()], date[1]
    return {"Kernel Name": head, **properties}

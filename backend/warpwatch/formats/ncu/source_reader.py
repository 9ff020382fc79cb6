"""Turns Nsight Compute's source page into a run, with a result for each launch and counters for each line."""

from collections import Counter, defaultdict
from pathlib import PurePosixPath

from warpwatch.formats.base.builder import RunBuilder, errors_at
from warpwatch.formats.base.launches import Launch, numbered
from warpwatch.formats.base.table import find_tables
from warpwatch.formats.base.text import Source
from warpwatch.formats.ncu.source_page import CountedLaunch, CutShort, line_counters, read_launches
from warpwatch.schema.kernel import Kernel, SourceLine
from warpwatch.schema.profiles import EXECUTED, STALLED
from warpwatch.schema.values import storable_text

_NO_TEXT = "<Unable to open source file>"


def read_source_page(source: Source, tool: str) -> list[RunBuilder]:
    """The page has no durations, and does not name the GPU."""
    if not (tables := find_tables(source, "instructions executed", lambda keys: "source" in keys)):
        return []
    try:
        counted = read_launches(source.text)
    except CutShort as error:
        raise source.error(error.args[0], "the file is cut short: a row lacks some of its cells") from None
    if not any(each.place for launch in counted for each in launch.instructions.values()):
        cause = "this source page has no lines of source"
        if "line no" in source.lower and tables[0].rows:
            cause = "this source page's columns were moved or removed, or its line numbers were changed"
        advice = "export --page source --print-source cuda,sass --csv, or --page raw"
        raise source.error(tables[0].header.line, f"{cause}; {advice}")
    launches = []
    for launch in counted:
        with errors_at(source, launch.line):
            launches.append(Launch(launch.line, _kernel(launch), None))
    return [RunBuilder(tool, numbered(source, launches))]


def _kernel(launch: CountedLaunch) -> Kernel:
    by_place = defaultdict(list)
    for each in launch.instructions.values():
        if each.place and each.opcode != "NOP":
            by_place[each.place].append((each, each.kind))
    files = list(dict.fromkeys(file for file, _, _ in by_place))
    lines = [
        SourceLine(
            file=storable_text(PurePosixPath(file.replace("\\", "/")).name),
            line=number,
            text="" if text == _NO_TEXT else storable_text(text),
            instructions=Counter(kind for _, kind in own),
            counters=line_counters(own),
        )
        for (file, number, text), own in sorted(
            by_place.items(), key=lambda each: (files.index(each[0][0]), each[0])
        )
    ]
    whole = line_counters(each for own in by_place.values() for each in own)
    counters = {EXECUTED: sum(whole.executed.values())} | {
        STALLED + state: n for state, n in whole.stalls.items()
    }
    return Kernel(name=storable_text(launch.name), launches=1, source=lines, counters=dict(counters))

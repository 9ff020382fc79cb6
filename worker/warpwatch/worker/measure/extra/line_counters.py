"""Puts the counters of each machine instruction on the line of source that the instruction came from.

Nsight Compute can do that too, but from the binary's table of lines. See ``bench.device.sass`` for its flaws.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from warpwatch.formats.ncu.source_page import CountedLaunch, line_counters
from warpwatch.worker.measure.extra.ncu import ProfiledKernel

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Fields

# Two releases of the disassembler may spell a few opcodes differently.
_LEAST_AGREEMENT = 0.95


def attach_pages(kernels: Sequence[ProfiledKernel], pages: Sequence[CountedLaunch]) -> None:
    """Gives each kernel the pages of its launches. A page has no id, but both are in launch order."""
    for name in {page.name for page in pages}:
        own = [page for page in pages if page.name == name]
        launches = {int(number): each for each in kernels if each.name == name for number in each.launches}
        if len(own) == len(launches):
            for number, page in zip(sorted(launches), own, strict=True):
                launches[number].pages.append(page)


def add_line_counters(kernel: Fields, instructions: Sequence[Any], pages: Sequence[CountedLaunch]) -> None:
    """``instructions`` are the opcodes, kinds and places that the measuring process found in the binary."""
    by_place = defaultdict(list)
    for page in pages:
        counted = [each for each in page.instructions.values() if each.opcode != "NOP"]
        pairs = list(zip(counted, instructions, strict=False))
        agreeing = sum(each.opcode == opcode for each, (opcode, _, _) in pairs)
        if len(counted) != len(instructions) or agreeing < _LEAST_AGREEMENT * len(pairs):
            return
        for each, (_, kind, (file, line)) in pairs:
            by_place[file, line].append((each, kind))
    for line in kernel.get("source", ()):
        if own := by_place.pop((PurePath(line["file"]).name, line["line"]), None):
            line["counters"] = line_counters(own).model_dump()

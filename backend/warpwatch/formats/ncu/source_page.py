"""Reads Nsight Compute's source page, which has the counters of each machine instruction."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from warpwatch.formats.base.table import key, separator_of, split
from warpwatch.schema.kernel import InstructionKind, LineCounters

# The page shortens the names that the metrics have.
_STALLS = {
    "dispatch": "dispatch_stall",
    "gmma": "warpgroup_arrive",
    "imc": "imc_miss",
    "lg": "lg_throttle",
    "long_sb": "long_scoreboard",
    "math": "math_pipe_throttle",
    "mio": "mio_throttle",
    "no_inst": "no_instructions",
    "short_sb": "short_scoreboard",
    "sleep": "sleeping",
    "tex": "tex_throttle",
}
_ACCESSES: dict[tuple[str, str], InstructionKind] = {
    ("global", "load"): "global_loads",
    ("global", "store"): "global_stores",
    ("global,shared", "load,store"): "async_copies",
    ("shared", "load"): "shared_loads",
    ("shared", "store"): "shared_stores",
    ("local", "load"): "local_accesses",
    ("local", "store"): "local_accesses",
}
_EXECUTED = "instructions_executed"
_HEADING = re.compile(r"\s*instructions[\s_-]executed\s*", re.IGNORECASE)
_TITLES = ("File Path", "Kernel Name", "Function Name")
_OPCODE = re.compile(r"\s*(?:@!?\w+\s+)?(\w*)")


@dataclass(frozen=True)
class CountedInstruction:
    """``cells`` are by column, in snake case. ``place`` is the file, line and text, if the page has them."""

    cells: dict[str, str]
    place: tuple[str, int, str] | None

    @property
    def opcode(self) -> str:
        return found[1] if (found := _OPCODE.match(self.cells["source"])) else ""

    @property
    def kind(self) -> InstructionKind:
        """The page describes only how an instruction accesses memory, as an MMA may do too."""
        if self.opcode.endswith("MMA"):
            return "mma"
        space, operation = (key(self.cells.get(name, "")) for name in ("address_space", "access_operation"))
        if "atomic" in operation or "reduction" in operation:
            return "atomics"
        return _ACCESSES.get((space, operation), "other")

    def count(self, column: str) -> int:
        digits = self.cells.get(column, "").replace(",", "").removesuffix(".0")
        return int(digits) if re.fullmatch(r"[0-9]{1,15}", digits) else 0


@dataclass
class CountedLaunch:
    """``instructions`` are by address. ``line`` is where the launch starts in the file."""

    name: str
    line: int
    instructions: dict[str, CountedInstruction] = field(default_factory=dict)


class CutShort(ValueError):
    """A row lacks some of its cells. The argument is its line."""


def read_launches(page: str) -> list[CountedLaunch]:
    """Reads ``--print-source sass`` or ``cuda,sass``. Any other text has no launches."""
    launches: list[CountedLaunch] = []
    header: list[str] = []
    file, files, place = "", set[str](), None
    for number, cells in _rows(page):
        if cells[0] == "File Path":
            file, header = cells[-1], []
        elif cells[0] in ("Kernel Name", "Function Name") and len(cells) == 2:
            # A launch has a table for each file that holds some of its source.
            if not (launches and launches[-1].name == cells[1]) or file in files:
                launches.append(CountedLaunch(cells[1], number))
                files = set()
            files.add(file)
            header, place = [], None
        elif any(map(_HEADING.fullmatch, cells)):
            header = ["_".join(re.split(r"[\s_-]+", each.strip().lower())) for each in cells]
        elif "address" in header and launches:
            if len(cells) < len(header):
                raise CutShort(number)
            if header[0] == "line_no" and re.fullmatch(r"[0-9]{1,9}", cells[0]):
                place = file, int(cells[0]), '","'.join(cells[1 : 2 + len(cells) - len(header)])
            elif (row := dict(zip(header, cells, strict=False)))["address"].startswith("0x"):
                launches[-1].instructions.setdefault(row["address"], CountedInstruction(row, place))
    return [launch for launch in launches if launch.instructions]


def _rows(page: str) -> Iterator[tuple[int, list[str]]]:
    """The profiler's own page is not CSV, because it does not escape the quotes in the source.

    A page that a spreadsheet has saved is, and all of its rows are as wide as the widest.
    """
    # A line of source may hold a form feed, at which splitlines would end it.
    lines = re.split(r"\r*\n|\r", page)
    header = next((line for line in lines if _HEADING.search(line) and "address" in line.lower()), "")
    is_as_written, separator = '","' in header and header.startswith('"'), separator_of(header)
    for number, line in enumerate(lines, 1):
        if is_as_written and line.startswith('"'):
            cells = line.rstrip(",")[1:].removesuffix('"').split('","')
        elif is_as_written or not header or not any(cells := split(line, separator)):
            continue
        yield number, cells[:2] if cells[0] in _TITLES and not any(cells[2:]) else cells


def line_counters(instructions: Iterable[tuple[CountedInstruction, InstructionKind]]) -> LineCounters:
    """Adds up the instructions of one line, each of which comes with its kind."""
    executed, stalls, counters = Counter[InstructionKind](), Counter[str](), LineCounters()
    samples = 0
    for instruction, kind in instructions:
        samples += instruction.count("#_samples")
        executed[kind] += instruction.count(_EXECUTED)
        counters.excess_sectors += instruction.count("l2_theoretical_sectors_global_excessive")
        counters.bank_conflicts += instruction.count("l1_wavefronts_shared_excessive")
        for column, cell in instruction.cells.items():
            if cell != "0" and (state := re.fullmatch(r"stall_(\w{1,40})", column)):
                stalls[_STALLS.get(state[1], state[1])] += instruction.count(column)
    # The page has no column for some states, such as the wait for a warp group's MMA.
    stalls["unlisted"] = samples - stalls.total()
    counters.executed, counters.stalls = dict(+executed), dict(+stalls)
    return counters

"""Reads a kernel's source lines: how many instructions of each kind they hold, and which line holds them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from warpwatch.schema.kernel import InstructionKind, LineCounters, SourceLine
from warpwatch.units.formatting import ARROW, compact

KIND_WORDS: dict[InstructionKind, str] = {
    "global_loads": "global loads",
    "global_stores": "global stores",
    "async_copies": "asynchronous copies",
    "shared_loads": "shared-memory loads",
    "shared_stores": "shared-memory stores",
    "local_accesses": "local-memory accesses",
    "atomics": "atomics",
    "barriers": "barriers",
    "mma": "MMAs",
    "other": "other instructions",
}
# A spilled value is stored on one line and loaded on another, so half of the accesses single out no line.
SPILL_SHARE = 0.6

_UP_TO_ARGUMENTS = re.compile(r"\A.*?^\s*def \w+", re.DOTALL | re.MULTILINE)
_DOCSTRING = re.compile(r""":\s*r?("{3}|'{3}).*?\1""", re.DOTALL)

# How much of something a line has.
Amount = Callable[[SourceLine], float]


def statements(source: Sequence[SourceLine]) -> list[str]:
    """Returns the lines that say what a kernel does, without spaces.

    It leaves out comments, docstrings, the kernel's name, and its decorators, which hold its settings.
    """
    text = _DOCSTRING.sub(":", _UP_TO_ARGUMENTS.sub("", "\n".join(line.text for line in source)))
    return list(filter(None, (line.partition("#")[0].replace(" ", "") for line in text.splitlines())))


def totals(source: Sequence[SourceLine]) -> Counter[InstructionKind]:
    return sum((Counter(line.instructions) for line in source), Counter())


def executed(source: Sequence[SourceLine]) -> Counter[InstructionKind]:
    """It is empty unless the lines have counters."""
    return sum((Counter(line.counters.executed) for line in source if line.counters), Counter())


def time_shares(source: Sequence[SourceLine]) -> list[float | None]:
    """Returns each line's share of the warps' samples. A load's wait shows on the line that uses it."""
    total = sum(line.counters.samples for line in source if line.counters)
    return [line.counters.samples / total if line.counters and total else None for line in source]


def line_costs(line: SourceLine) -> list[str]:
    """Describes a line's counters or else its instructions, without the arithmetic that most lines have."""
    amounts = _amounts(line, counted=line.counters is not None)
    return [f"{words} {compact(amount)}" for words, amount in amounts.items() if words != KIND_WORDS["other"]]


def line_changes(base: SourceLine | None, head: SourceLine | None, *, counted: bool = False) -> list[str]:
    """Says how a line's instructions differ in the binary or, if ``counted``, how its counters differ."""
    old, new = (_amounts(line, counted) if line else Counter() for line in (base, head))
    return [
        f"{words} {compact(old[words])} {ARROW} {compact(new[words])}"
        for words in new | old
        if compact(old[words]) != compact(new[words]) and words != KIND_WORDS["other"]
    ]


def _amounts(line: SourceLine, counted: bool) -> Counter[str]:
    counters = (line.counters or LineCounters()) if counted else None
    counts = counters.executed if counters else line.instructions
    amounts = Counter({words: counts.get(kind, 0) for kind, words in KIND_WORDS.items()})
    if counters:
        amounts.update({"excess sectors": counters.excess_sectors, "bank conflicts": counters.bank_conflicts})
    return +amounts


def in_binary(*kinds: InstructionKind) -> Amount:
    return lambda line: sum(line.instructions.get(kind, 0) for kind in kinds)


def as_run(*kinds: InstructionKind) -> Amount:
    return lambda line: sum(line.counters.executed.get(kind, 0) for kind in kinds) if line.counters else 0


def line_with(source: Sequence[SourceLine], share: float, amount: Amount) -> SourceLine | None:
    """Returns the line with the largest amount, if it has at least this share of the whole."""
    return _line_with_most(source, list(map(amount, source)), share)


def line_that_grew(
    fewer: Sequence[SourceLine],
    more: Sequence[SourceLine],
    share: float,
    amount: Amount,
    before_amount: Amount | None = None,
) -> SourceLine | None:
    """Returns the line of ``more`` that has this share of what was added to an amount, if one does.

    Lines are matched by their text, since an edit above them changes their numbers.
    """
    before: dict[str, float] = defaultdict(float)
    for line in fewer:
        before[line.text.strip()] += (before_amount or amount)(line)
    gains = []
    for line in more:
        kept = min(before[line.text.strip()], amount(line))
        before[line.text.strip()] -= kept
        gains.append(amount(line) - kept)
    return _line_with_most(more, gains, share)


def _line_with_most(source: Sequence[SourceLine], counts: list[float], share: float) -> SourceLine | None:
    most = max(counts, default=0)
    return source[counts.index(most)] if most and most >= share * sum(counts) else None

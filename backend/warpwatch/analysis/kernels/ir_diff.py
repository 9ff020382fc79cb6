"""The difference between two results' code, with source locations and value names left out of it.

Numbering values afresh would not do: one new value renumbers all that follow. So lines are compared with
their names blanked, and shown as they were written. A change of operands alone therefore does not show;
``same_binary`` tells whether there was one.
"""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import NamedTuple

from warpwatch.analysis.kernels.ir_summary import summarise, summary_changes
from warpwatch.analysis.kernels.source import executed, line_changes, time_shares
from warpwatch.schema.answers.findings import CodeDiff, DiffLine, KernelDiff, ListingDiff, SourceDiffLine
from warpwatch.schema.kernel import Kernel, SourceLine
from warpwatch.schema.run import Result

CONTEXT = 3
MOST_LINES = 4000
# Matching takes time by the square of the length, and unrolled PTX repeats a few lines thousands of times.
WINDOW = 300

_LOCATION = re.compile(r"\s+loc\(.*\)(?=\s*\{?$)|\s+loc\([^()]*(\([^()]*\))?\)")
_SKIPPED = re.compile(r"\s*($|#loc\d* =|\.loc\s|\.file\s|\.reg\s|\$L__(tmp|func_))")
_PTX_NAME = re.compile(r"(%(?:r|rd|rs|rq|f|fd|h|hh|p)|\$L__BB)[\d_]+\b")
_SASS_NAME = re.compile(r"(\bU?[RPB]|\.L_x_)\d+\b")
_VALUE = re.compile(r"%[\w.$-]+(#\d+)?|\^bb\d+")
_ALIAS = re.compile(r"#([a-z_]+)\d+\b")


class _CodeLine(NamedTuple):
    number: int
    text: str
    key: str


def diff_results(base: Result, head: Result) -> CodeDiff:
    pairs = ([each if each and each.code else None for each in pair] for pair in kernel_pairs(base, head))
    return CodeDiff(kernels=[_diff_kernels(*pair) for pair in pairs if any(pair)])


def source_diffs(base: Result, head: Result) -> list[tuple[Kernel, Kernel, list[SourceDiffLine]]]:
    """Returns the kernels whose code or executed instructions differ, each with the diff of its source."""
    return [
        (old, new, _diff_sources(old.source, new.source))
        for old, new in kernel_pairs(base, head)
        if old and new and old.source and new.source
        if old.binary_hash != new.binary_hash or executed(old.source) != executed(new.source)
    ]


def kernel_pairs(base: Result, head: Result) -> list[tuple[Kernel | None, Kernel | None]]:
    """Pairs the kernels that have code or a binary: first by name, and the rest in launch order."""
    left, right = ([each for each in side.kernels if each.code or each.binary_hash] for side in (base, head))
    unmatched = []
    pairs: list[tuple[Kernel | None, Kernel | None]] = []
    for kernel in right:
        index = next((index for index, other in enumerate(left) if other.name == kernel.name), None)
        if index is None:
            unmatched.append(kernel)
        else:
            pairs.append((left.pop(index), kernel))
    return [*pairs, *zip_longest(left, unmatched)]


def _diff_kernels(base: Kernel | None, head: Kernel | None) -> KernelDiff:
    before, after = (kernel and summarise(kernel) for kernel in (base, head))
    if not (base and head and before and after):
        return KernelDiff(base=before, head=after, same_binary=None, changes=[], listings=[])
    languages = sorted(base.code.keys() & head.code.keys(), key=lambda name: (name != "ttgir", name))
    return KernelDiff(
        base=before,
        head=after,
        same_binary=base.binary_hash == head.binary_hash if base.binary_hash and head.binary_hash else None,
        changes=summary_changes(before, after),
        source=_diff_sources(base.source, head.source) if base.source and head.source else [],
        listings=[diff_listings(language, base, head) for language in languages],
    )


def _diff_sources(base: Sequence[SourceLine], head: Sequence[SourceLine]) -> list[SourceDiffLine]:
    pairs = _aligned([line.text for line in base], [line.text for line in head])
    counted = bool(executed(base) and executed(head))
    shares, lines = (time_shares(base), time_shares(head)), []
    for a, b in pairs:
        old, new = None if a is None else base[a], None if b is None else head[b]
        lines.append(
            SourceDiffLine(
                base=old,
                head=new,
                base_share=shares[0][a] if counted and a is not None else None,
                head_share=shares[1][b] if counted and b is not None else None,
                changes=line_changes(old, new, counted=counted),
            )
        )
    return lines


def _lines(language: str, kernel: Kernel) -> list[_CodeLine]:
    own_name = re.compile(rf"(?<![\w.]){re.escape(kernel.name)}(?=_param_|\()")
    lines = []
    for number, written in enumerate(kernel.code[language].splitlines(), 1):
        text = written.partition("//")[0].rstrip()
        if _SKIPPED.match(text):
            continue
        if language == "ptx":
            key = _PTX_NAME.sub(r"\1", text := " ".join(text.split()))
        elif language == "sass":
            key = _SASS_NAME.sub(r"\1", text.replace(".reuse", ""))
        else:
            key = _ALIAS.sub(r"#\1", _VALUE.sub("%", text := _LOCATION.sub("", text)))
        lines.append(_CodeLine(number, text, own_name.sub("", " ".join(key.split()))))
    return lines


def diff_listings(language: str, base: Kernel, head: Kernel) -> ListingDiff:
    old, new = _lines(language, base), _lines(language, head)
    merged = [
        DiffLine(
            base=None if a is None else old[a].number,
            head=None if b is None else new[b].number,
            text=old[a or 0].text if b is None else new[b].text,
        )
        for a, b in _aligned([line.key for line in old], [line.key for line in new])
    ]
    changed = (index for index, line in enumerate(merged) if line.base is None or line.head is None)
    near = {index + step for index in changed for step in range(-CONTEXT, CONTEXT + 1)}
    shown = sorted(index for index in near if 0 <= index < len(merged))
    hunks: list[list[DiffLine]] = []
    for index in shown[:MOST_LINES]:
        if not hunks or index - 1 not in near:
            hunks.append([])
        hunks[-1].append(merged[index])
    return ListingDiff(
        language=language,
        removed=sum(line.head is None for line in merged),
        added=sum(line.base is None for line in merged),
        hunks=hunks,
        truncated=len(shown) > MOST_LINES,
    )


def _aligned(old: list[str], new: list[str]) -> Iterator[tuple[int | None, int | None]]:
    """Yields every line in the order of a diff, as its index on each side that has it."""
    at_old = at_new = 0
    for next_old, next_new in [*_common(old, new), (len(old), len(new))]:
        yield from ((index, None) for index in range(at_old, next_old))
        yield from ((None, index) for index in range(at_new, next_new))
        if next_old < len(old):
            yield next_old, next_new
        at_old, at_new = next_old + 1, next_new + 1


def _common(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """Yields the indices of the lines that both sides have, matching one window at a time."""
    at_old = at_new = 0
    while at_old < len(old) and at_new < len(new):
        if old[at_old] == new[at_new]:
            yield at_old, at_new
            at_old, at_new = at_old + 1, at_new + 1
            continue
        matcher = SequenceMatcher(None, old[at_old : at_old + WINDOW], new[at_new : at_new + WINDOW], False)
        found = [(a + n, b + n) for a, b, size in matcher.get_matching_blocks() for n in range(size)]
        if not found:
            # One side has a long insertion. That is most likely the side with more lines left.
            longer = len(old) - at_old > len(new) - at_new
            at_old, at_new = at_old + longer * WINDOW // 2, at_new + (not longer) * WINDOW // 2
            continue
        # The window's end cuts through the code, so its later matches are left to the next window.
        kept = [pair for pair in found if max(pair) < WINDOW // 2] or found[:1]
        yield from ((at_old + a, at_new + b) for a, b in kept)
        at_old, at_new = at_old + kept[-1][0] + 1, at_new + kept[-1][1] + 1

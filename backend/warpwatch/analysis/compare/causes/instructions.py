"""Finds the kinds of machine instruction that a kernel gained or lost, and the source line of each."""

from collections.abc import Iterator, Sequence

from warpwatch.analysis.kernels.source import (
    KIND_WORDS,
    SPILL_SHARE,
    as_run,
    executed,
    in_binary,
    line_that_grew,
    totals,
)
from warpwatch.schema.answers.comparison import Cause
from warpwatch.schema.kernel import InstructionKind, Location, SourceLine
from warpwatch.units.formatting import ARROW

# The usual cost of one instruction falls along this list. Copies and MMAs are left out, since more of them
# in the binary usually means a deeper pipeline. Local accesses are reported as spills.
COSTLY: tuple[InstructionKind, ...] = (
    "atomics",
    "global_loads",
    "global_stores",
    "shared_loads",
    "shared_stores",
    "barriers",
    "other",
)
# The assembler moves a count by less than this when it merely schedules the same work in another way.
LEAST_FACTOR, LEAST_COUNT = 1.5, 4
PIPELINED = "pipelined"


def instruction_changes(
    before: Sequence[SourceLine], after: Sequence[SourceLine], *, same_launch: bool
) -> Iterator[Cause]:
    """The counts are of one thread's code. If the launch differs, only atomics that came or went count."""
    old, new = totals(before), totals(after)
    for kind in COSTLY if old and new else ():
        fewer, more = sorted((old[kind], new[kind]))
        came_or_went = kind == "atomics" and more > fewer == 0
        if came_or_went or (same_launch and more >= max(fewer * LEAST_FACTOR, fewer + LEAST_COUNT)):
            yield Cause(
                kind="instructions",
                text=f"{KIND_WORDS[kind]} {old[kind]:,} {ARROW} {new[kind]:,}",
                name=kind,
                before=old[kind],
                after=new[kind],
                location=where_changed(before, after, kind),
            )


def pipelining_change(before: Sequence[SourceLine], after: Sequence[SourceLine]) -> Cause | None:
    """Triton pipelines a loop's loads by turning them into asynchronous copies."""
    old, new = totals(before), totals(after)
    if not old or not new or bool(old["async_copies"]) == bool(new["async_copies"]):
        return None
    figures = f"asynchronous copies {old['async_copies']:,} {ARROW} {new['async_copies']:,}"
    text = f"its loads are {'now' if new['async_copies'] else 'no longer'} pipelined: {figures}"
    return Cause(
        kind="launch", text=text, name=PIPELINED, before=old["async_copies"], after=new["async_copies"]
    )


def where_changed(
    before: Sequence[SourceLine], after: Sequence[SourceLine], kind: InstructionKind
) -> Location | None:
    """Names the head's line that gained instructions of a kind, or the base's line that lost them."""
    counted = bool(executed(before) and executed(after))
    amount = as_run(kind) if counted else in_binary(kind)
    grew = sum(map(amount, after)) > sum(map(amount, before))
    fewer, more = (before, after) if grew else (after, before)
    line = line_that_grew(fewer, more, SPILL_SHARE if kind == "local_accesses" else 0.5, amount)
    return line.location(in_base=not grew) if line else None

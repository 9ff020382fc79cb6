"""Explains a kernel's change by the instructions that it executes, and by what its warps wait for.

A side's time is divided among the warps' states, in proportion to their samples. The time that a state
gained is then the share of the instructions that lead to it.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from warpwatch.analysis.compare.causes.instructions import where_changed
from warpwatch.analysis.compare.measurement import Fields
from warpwatch.analysis.kernels import stalls
from warpwatch.analysis.kernels.source import KIND_WORDS, Amount, executed, line_that_grew
from warpwatch.schema.answers.comparison import Cause
from warpwatch.schema.kernel import InstructionKind, Location, SourceLine
from warpwatch.schema.profiles import DURATION
from warpwatch.units.formatting import ARROW, compact, percent

# Spills have their own estimate, and more MMAs or copies are the work itself.
_REASONS: dict[InstructionKind, str] = {
    "atomics": stalls.GLOBAL,
    "global_loads": stalls.GLOBAL,
    "global_stores": stalls.GLOBAL,
    "shared_loads": stalls.SHARED,
    "shared_stores": stalls.SHARED,
    "barriers": stalls.BARRIERS,
    "other": stalls.ISSUING,
}
_LEAST_FACTOR = 1.25
# A state's share of the samples must grow by this much. Otherwise it only grew along with the time.
_LEAST_RISE = 0.1


class ProfiledSide(NamedTuple):
    kernel: Fields
    source: list[SourceLine]

    @property
    def time_ns(self) -> float:
        return float(self.kernel["counters"][DURATION])

    @property
    def shares(self) -> Mapping[str, float]:
        return stalls.shares_by_reason(stalls.samples_of(self.kernel["counters"]))

    def time_on(self, reason: str) -> Amount:
        total = sum(line.counters.samples for line in self.source if line.counters) or 1

        def amount(line: SourceLine) -> float:
            samples = line.counters.stalls if line.counters else {}
            return (
                self.time_ns
                * sum(n for state, n in samples.items() if stalls.reason_of(state) == reason)
                / total
            )

        return amount


def work_causes(base: ProfiledSide, head: ProfiledSide) -> Iterator[Cause]:
    """Each cause's ``share`` is of this kernel's change, and may be small or above 1."""
    slowed = head.time_ns > base.time_ns
    slow, fast = (head, base) if slowed else (base, head)
    if not slow.shares or not fast.shares or slow.time_ns == fast.time_ns:
        return
    gains = {
        reason: (share * slow.time_ns - fast.shares.get(reason, 0) * fast.time_ns)
        / (slow.time_ns - fast.time_ns)
        for reason, share in slow.shares.items()
    }
    more, fewer = executed(slow.source), executed(fast.source)
    added = {
        kind: more[kind] - fewer[kind]
        for kind in _REASONS
        if fewer and more[kind] > _LEAST_FACTOR * fewer[kind]
    }
    if "other" in added and not added.keys() & {"shared_loads", "shared_stores"}:
        gains[stalls.ISSUING] = gains.get(stalls.ISSUING, 0) + max(gains.pop(stalls.SHARED, 0), 0)
    for kind, count in added.items():
        reason = _REASONS[kind]
        # Kinds that stall alike divide that time by how many of each were added.
        part = count / sum(each for other, each in added.items() if _REASONS[other] == reason)
        before, after = (executed(side.source)[kind] for side in (base, head))
        words = "arithmetic and other instructions" if kind == "other" else KIND_WORDS[kind]
        yield Cause(
            kind="instructions",
            text=f"{words} executed {compact(before)} {ARROW} {compact(after)}",
            name=kind,
            before=before,
            after=after,
            share=gains.get(reason, 0) * part,
            location=where_changed(base.source, head.source, kind),
        )
    reason = max(gains, key=gains.__getitem__)
    if reason != stalls.ISSUING and slow.shares[reason] >= fast.shares.get(reason, 0) + _LEAST_RISE:
        old, new = (side.shares.get(reason, 0) for side in (base, head))
        yield Cause(
            kind="stalls",
            text=f"warps wait for {reason} {percent(old)} {ARROW} {percent(new)} of their time",
            name=reason,
            before=round(100 * old, 1),
            after=round(100 * new, 1),
            share=gains[reason],
            location=_where_stalled(slow, fast, reason, in_base=not slowed),
        )


def _where_stalled(slow: ProfiledSide, fast: ProfiledSide, reason: str, *, in_base: bool) -> Location | None:
    line = line_that_grew(fast.source, slow.source, 0.5, slow.time_on(reason), fast.time_on(reason))
    return line.location(in_base=in_base) if line else None

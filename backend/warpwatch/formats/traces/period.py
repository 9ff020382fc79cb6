"""Finds the step of a program that names none, as the sequence of kernels that repeats."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

# A kernel with less of the time does not shape the step. Otherwise, logging the loss in every tenth step
# would make ten steps look like one.
_LEAST_SHARE = 0.0025
# The search runs backwards from these points, since a program may end with other work than its steps.
_SEARCH_FROM = (1.0, 0.999, 0.99, 0.97, 0.9, 0.75, 0.5)


class _Repeats(NamedTuple):
    """A part of a sequence in which each item equals the one a period later."""

    start: int
    stop: int
    period: int


def step_starts(names: Sequence[str], times_ns: Sequence[float], has_ended: bool) -> tuple[list[int], bool]:
    """Returns the launch at which each step starts, and whether the program's own loop starts there too.

    That is known only if the program ``has_ended`` by itself, and right after a step.
    """
    # The first half may be mostly autotuning.
    totals, half = Counter[str](), len(names) // 2
    for name, time_ns in zip(names[half:], times_ns[half:], strict=True):
        totals[name] += round(time_ns)
    least_ns = _LEAST_SHARE * totals.total()
    places = [index for index, name in enumerate(names) if totals[name] > least_ns]
    major = [names[index] for index in places]
    found = [each for share in _SEARCH_FROM if (each := _longest_repeats(major, round(share * len(major))))]
    if not found:
        return [], False

    def merit(each: _Repeats) -> tuple[bool, int, int]:
        length = each.stop - each.start
        # Two periods can be chance, as when two requests generate different numbers of tokens.
        is_sure = length >= min(3 * each.period, len(major))
        # Autotuning and a model's layers repeat too, but a whole step has more kinds of kernel than either.
        return is_sure, len(set(major[each.start : each.stop])), length

    start, stop, period = max(found, key=merit)
    is_own = has_ended and stop == len(major)
    first = (stop - start) % period if is_own else _first_of(major[start : start + period])
    return places[start + first : stop : period], is_own


def _longest_repeats(items: Sequence[str], end: int) -> _Repeats | None:
    """Finds the longest part that holds the item before ``end`` and at least two whole periods."""
    matches = _prefix_matches(items[:end][::-1])
    spans = [(length + period, -period) for period, length in enumerate(matches) if 0 < period <= length]
    if not spans:
        return None
    span, period = max(spans)[0], -max(spans)[1]
    stop = next((at for at in range(end, len(items)) if items[at] != items[at - period]), len(items))
    return _Repeats(end - span, stop, period)


def _prefix_matches(items: Sequence[str]) -> list[int]:
    """The Z algorithm: for each position, how many items from there on equal those at the start."""
    lengths, left, right = [0] * len(items), 0, 0
    for at in range(1, len(items)):
        length = min(right - at, lengths[at - left]) if at < right else 0
        while at + length < len(items) and items[length] == items[at + length]:
            length += 1
        lengths[at] = length
        if at + length > right:
            left, right = at, at + length
    return lengths


def _first_of(cycle: Sequence[str]) -> int:
    """Chooses where a cycle starts from its content alone, so that it holds wherever a trace was cut."""
    counts = Counter(cycle)
    rarest = min(counts, key=lambda name: (counts[name], name))
    starts = (at for at, name in enumerate(cycle) if name == rarest)
    return min(starts, key=lambda at: list(chain(cycle[at:], cycle[:at])))

"""Finds the step of a program that names none, as the sequence of kernels that repeats."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from warpwatch.schema.run import FEWEST_PERIODS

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
    found = [each for share in _SEARCH_FROM for each in _longest_repeats(major, round(share * len(major)))]
    if not found:
        return [], False

    def merit(each: _Repeats) -> tuple[bool, int, int]:
        length = each.stop - each.start
        # A profile of two steps holds nothing else. In a whole program, that depends on what it autotunes.
        is_sure = _has_recurred(major, each) or (length == len(major) and not has_ended)
        # Autotuning and a model's layers repeat too, but a whole step has more kinds of kernel than either.
        return is_sure, len(set(major[each.start : each.stop])), length

    start, stop, period = max((each for each in found if not _is_a_detail(each, found)), key=merit)
    is_own = has_ended and stop == len(major)
    first = (stop - start) % period if is_own else _first_of(major[start : start + period])
    return places[start + first : stop : period], is_own


def _is_a_detail(repeats: _Repeats, others: Sequence[_Repeats]) -> bool:
    """Whether it is under a tenth of longer repeats around it, as a layer's three projections are."""
    length = repeats.stop - repeats.start
    return any(
        each.start <= repeats.start and repeats.stop <= each.stop and 10 * length < each.stop - each.start
        for each in others
    )


def _has_recurred(items: Sequence[str], repeats: _Repeats) -> bool:
    """Whether the rarest kernels of a cycle run in a third one, of which autotuning may have taken a part.

    Two periods can be chance, as when two requests generate different numbers of tokens.
    """
    cycle = Counter(items[repeats.start : repeats.start + repeats.period])
    counts, fewest = Counter(items[repeats.start : repeats.stop]), min(cycle.values())
    return all(counts[name] >= FEWEST_PERIODS * fewest for name in cycle if cycle[name] == fewest)


def _longest_repeats(items: Sequence[str], end: int) -> Iterator[_Repeats]:
    """Yields the longest parts that hold the item before ``end``, of two whole periods and of three."""
    matches = _prefix_matches(items[:end][::-1])
    spans = [(length + period, -period) for period, length in enumerate(matches) if 0 < period <= length]
    longer = [(span, negated) for span, negated in spans if span >= FEWEST_PERIODS * -negated]
    for span, negated in dict.fromkeys(max(each) for each in (spans, longer) if each):
        stop = next((at for at in range(end, len(items)) if items[at] != items[at + negated]), len(items))
        yield _Repeats(end - span, stop, -negated)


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

"""Tells a counter in a range's name, as in ``iteration12``, from a size, as in ``decode bs=32``."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from warpwatch.formats.traces.names import stable_name
from warpwatch.formats.traces.timeline import Step

_NUMBER = re.compile(r"([\s#:=_-]*\d{1,30})")
# A number with more values than this is a counter or an id, since nobody sweeps so many sizes.
_MOST_SIZES = 32


def without_numbers(name: str) -> str:
    return _NUMBER.sub("", name)


def without_counters(steps: Mapping[str, Sequence[Step]]) -> dict[str, str]:
    """Returns, for each name of a range, the name of the step that it belongs to."""
    families = defaultdict(list)
    for name in steps:
        # The numbers are at the odd places.
        parts = _NUMBER.split(name)
        families[tuple(parts[::2])].append(parts)
    return {name: plain for family in families.values() for name, plain in _renamed(family, steps)}


def _renamed(family: Sequence[list[str]], steps: Mapping[str, Sequence[Step]]) -> Iterator[tuple[str, str]]:
    own = [steps["".join(parts)] for parts in family]
    repeats = any(len(same) > 1 for same in own)
    counters = {
        place
        for place in range(1, len(family[0]), 2)
        if _counts({int(re.sub(r"\D", "", parts[place])) for parts in family}, repeats)
    }
    # Ranges such as stage1 and stage2 count up too, but each comes back with work of its own.
    if repeats and len(family) <= _MOST_SIZES and len({_work(same[-1]) for same in own}) > 1:
        counters = set()
    for parts in family:
        yield "".join(parts), "".join(part for place, part in enumerate(parts) if place not in counters)


def _counts(values: Collection[int], repeats: bool) -> bool:
    """A counter goes up by one. If no name comes twice, any even stride will do, as in every tenth step."""
    strides = Counter(later - earlier for earlier, later in pairwise(sorted(values)))
    is_even = not repeats and len(values) > 2 and len(strides) == 1
    return len(values) > _MOST_SIZES or 2 * strides[1] > strides.total() or is_even


def _work(step: Step) -> frozenset[tuple[str, tuple[int, ...]]]:
    return frozenset((stable_name(each.name), each.resources.grid) for each in step.activities)

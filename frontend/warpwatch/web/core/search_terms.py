"""Matches the words of a search.

Every word must be part of a name, or an axis and its value, as in N=4096.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

_MAX_WORDS = 20


class SearchMatcher(Protocol):
    def __call__(self, params: Mapping[str, object], *names: str) -> bool: ...


def words_of(text: str | None) -> list[str]:
    return (text or "").split()[:_MAX_WORDS]


def matcher(words: Sequence[str]) -> SearchMatcher:
    tests = [_test(word) for word in words]
    return lambda params, *names: all(test(params, names) for test in tests)


def _test(word: str) -> Callable[[Mapping[str, object], Sequence[str]], bool]:
    """Builds the test for one word.

    An exact axis name wins over a case-insensitive one, since N and n may be two axes.
    """
    axis, is_param, value = word.partition("=")
    word, value = word.casefold(), value.casefold()

    def test(params: Mapping[str, object], names: Sequence[str]) -> bool:
        if any(word in name.casefold() for name in names):
            return True
        if not is_param:
            return any(word == str(each).casefold() for pair in params.items() for each in pair)
        axes = [axis] if axis in params else [each for each in params if each.casefold() == axis.casefold()]
        return any(str(params[each]).casefold() in (value, value.replace(",", "")) for each in axes)

    return test

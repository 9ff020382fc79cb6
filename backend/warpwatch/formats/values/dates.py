"""Parses dates as tools and spreadsheets write them. A date with no time zone is taken to be in UTC."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache

from dateutil import parser

from warpwatch.formats.base.errors import quoted

_UNIX_TIME = re.compile(r"\d{10}(\.\d+)?")
_YEAR_LAST = re.compile(r"(?<![\d/.:-])(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)\b")
# dateutil follows POSIX in reading GMT+1 as an hour behind UTC. People mean an hour ahead.
_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[-+]\d)")
# dateutil takes a missing year, month or day from a default. Two different defaults expose that.
_DEFAULTS = datetime.fromisoformat("2000-01-01"), datetime.fromisoformat("2004-03-03")


@lru_cache(maxsize=4096)
def parse_date(text: str, day_first: bool | None = None) -> datetime | None:
    """Return None unless the text is a whole date with only one meaning.

    01/02/2026 has two meanings, unless ``day_first`` says which is right.
    """
    text = _BEFORE_OFFSET.sub("", text.strip())
    if _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(text), UTC)
    try:
        one, other = (
            parser.parse(text[:100], default=default, dayfirst=order, tzinfos=_offset).astimezone(UTC)
            for default, order in zip(_DEFAULTS, _day_orders(text, day_first), strict=True)
        )
    except (ValueError, ArithmeticError):
        return None
    return one if one == other and 1 < one.year < 9999 else None


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """Learn the order from a column of dates, in which a number above 12 must be a day."""
    pairs = [(int(match[1]), int(match[3])) for text in texts if (match := _YEAR_LAST.search(text))]
    orders = {first > 12 for first, second in pairs if max(first, second) > 12}
    return orders.pop() if len(orders) == 1 else None


def unusable_date_notes(text: str | None) -> list[str]:
    """Return a note for the run if its file gives a date that cannot be used."""
    if not text or parse_date(text):
        return []
    return [f"The file's date, {quoted(text)}, is ambiguous or unreadable. Give the date with --date."]


def _day_orders(text: str, day_first: bool | None) -> tuple[bool, bool]:
    """Return the two values of ``dayfirst`` to parse with. They differ only if the order is in doubt."""
    if not (match := _YEAR_LAST.search(text)):
        return False, False
    # Every country that writes dates with dots puts the day first.
    known = True if match[2] == "." else day_first
    return (False, True) if known is None else (known, known)


def _offset(zone_name: str | None, offset_s: int | None) -> int:
    if zone_name and offset_s is None:
        raise ValueError("an abbreviation such as CST stands for several time zones")
    return offset_s or 0

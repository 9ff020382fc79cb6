"""A date is read only where it has one meaning."""

from datetime import UTC, datetime

import pytest

from warpwatch.formats.values.dates import day_comes_first, parse_date


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14T23:30+09:00",
        "2026/03/14-14:30:00",
        "2026-Mar-14 14:30:00",
        "3/14/26 2:30 PM",
        "14.03.2026 14:30",
        "Sat Mar 14 14:30:00 UTC 2026",
        "Sat Mar 14 2026 15:30:00 GMT+0100",
        "20260314T143000Z",
        "1773498600",
    ],
)
def test_the_spellings_of_one_moment_agree(text):
    assert parse_date(text) == datetime(2026, 3, 14, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize("day_first", [None, False, True])
@pytest.mark.parametrize("text", ["2026-02-01", "2026/2/1", "01.02.2026", "1 Feb 2026", "February 1, 2026"])
def test_an_order_that_the_date_itself_shows_is_kept(text, day_first):
    assert parse_date(text, day_first) == datetime(2026, 2, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "text",
    ["01/02/2026", "Mon 01-02-26 12:00", "2026-03-14 14:30 CST", "March 2026", "14:30", "12", "", "9" * 400],
)
def test_an_ambiguous_or_partial_date_is_refused(text):
    assert parse_date(text) is None


def test_a_day_above_twelve_settles_the_order_of_a_column():
    columns = ["01/02/2026", "25/02/2026"], ["01/02/2026", "02/25/2026"], ["01/02/2026", "2026-02-25"]
    assert [day_comes_first(column) for column in columns] == [True, False, None]
    assert [parse_date("01/02/2026", order).month for order in (True, False)] == [2, 1]

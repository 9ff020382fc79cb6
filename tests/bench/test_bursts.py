"""A perf_report line is sampled in bursts, until they agree or the budget ends. The times are generated."""

import itertools
from statistics import median

import pytest

from warpwatch.bench.adopted.bursts import REST_S, in_bursts


def flat(time_us):
    return [time_us * 1000.0] * 20


def capped(time_us):
    """Full clock at first, then a lower one."""
    return flat(177)[:4] + flat(time_us)[4:]


class Card:
    """A clock that only bursts and rests move. The bursts repeat."""

    def __init__(self, *bursts, burst_s=0.125, budget_s=1.5, rested=True):
        self.now, self.count, self.rests = 0.0, 0, []
        self._bursts, self._burst_s = itertools.cycle(bursts), burst_s
        self.samples = in_bursts(
            self._burst, budget_s, rested=rested, clock=lambda: self.now, sleep=self._rest
        )

    def _burst(self):
        self.now += self._burst_s
        self.count += 1
        return next(self._bursts)

    def _rest(self, rest_s):
        self.now += rest_s
        self.rests.append(rest_s)


@pytest.mark.parametrize(
    "bursts",
    [
        (flat(180), flat(181)),
        (flat(4), flat(4.128)),
        (flat(180), [*flat(180)[1:], 900_000.0]),
        ([1e6, 1e6], [1e6, 1e6]),
    ],
    ids=["within 1%", "a few ticks apart", "one wild sample", "fewer samples than parts"],
)
def test_a_steady_kernel_takes_two_bursts_with_a_rest_between(bursts):
    card = Card(*bursts)
    assert (card.samples, card.rests) == (bursts[0] + bursts[1], [REST_S])


@pytest.mark.parametrize(
    "first", [(flat(193), flat(177)), (capped(193), capped(193))], ids=["each flat", "their medians equal"]
)
def test_bursts_that_differ_or_change_speed_go_on_for_the_budget_and_the_odd_ones_are_outvoted(first):
    card = Card(*first, *[capped(183)] * 5)
    assert (card.count, median(card.samples)) == (7, 183_000)


def test_a_burst_that_takes_the_budget_is_the_only_one():
    card = Card(capped(190), burst_s=1.45)
    assert (card.samples, card.rests) == (capped(190), [])


def test_a_rest_is_no_longer_than_a_burst():
    assert Card(flat(180), burst_s=0.01).rests == [0.01]


def test_with_no_rest_the_bursts_fill_the_budget_and_a_rested_first_one_is_outvoted():
    card = Card(capped(188), *[capped(196)] * 11, rested=False)
    assert (card.count, sum(card.rests), median(card.samples)) == (12, 0, 196_000)

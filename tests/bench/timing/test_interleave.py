"""Providers are sampled in turns, until all have settled or the budget ends."""

import itertools

import pytest

from warpwatch.bench.timing.interleave import (
    FEWEST_SAMPLES,
    MOST_SAMPLES,
    SETTLING_SAMPLES,
    SHORTEST_S,
    sample_interleaved,
    settled,
)

STEADY, NOISY = [100.0], [80.0, 100.0, 120.0]


class Race:
    """A clock that only samples move. Each provider repeats its list of samples."""

    def __init__(self, sample_s, budget_s, shortest_s=SHORTEST_S, **providers):
        self.now, self.rounds, self._turns = 0.0, [], []
        samplers = {name: self._sampler(name, values, sample_s) for name, values in providers.items()}
        self._count = len(samplers)
        self.samples = sample_interleaved(samplers, budget_s, self._end_round, lambda: self.now, shortest_s)

    def _sampler(self, name, values, sample_s):
        endless = itertools.cycle(values)

        def sample():
            self.now += sample_s
            self._turns.append(name)
            return next(endless)

        return sample

    def _end_round(self):
        self.rounds.append("".join(self._turns[-self._count :]))


def test_each_round_takes_every_provider_and_another_goes_first():
    race = Race(1 / 64, 10, a=STEADY, b=STEADY, c=STEADY)
    assert race.rounds[:4] == ["bca", "cab", "abc", "bca"]
    assert {len(taken) for taken in race.samples.values()} == {len(race.rounds)}


def test_steady_providers_stop_as_soon_as_they_have_settled():
    race = Race(1 / 64, 10, a=STEADY, b=[200.0])
    assert race.samples == {"a": [100.0] * SETTLING_SAMPLES, "b": [200.0] * SETTLING_SAMPLES}


def test_short_samples_go_on_for_a_fifth_of_a_second():
    assert len(Race(1 / 512, 10, a=STEADY).samples["a"]) == 103


def test_the_least_time_can_be_shorter_but_never_cuts_settling_short():
    assert len(Race(1 / 512, 10, shortest_s=0.1, a=STEADY).samples["a"]) == 52
    assert len(Race(1 / 64, 1.5, shortest_s=0.1, a=NOISY).samples["a"]) == 96


def test_a_noisy_provider_keeps_its_peers_running_until_the_budget_ends():
    race = Race(1 / 64, 1.5, a=STEADY, b=NOISY)
    assert [len(taken) for taken in race.samples.values()] == [48, 48]
    assert [settled(taken) for taken in race.samples.values()] == [True, False]


def test_a_call_longer_than_the_budget_still_gets_its_fewest_samples():
    assert len(Race(30, 1.5, a=STEADY).samples["a"]) == FEWEST_SAMPLES


def test_the_number_of_samples_is_bounded():
    assert len(Race(1 / 1024, 1000, a=NOISY).samples["a"]) == MOST_SAMPLES


def test_the_warm_up_is_not_kept():
    assert set(Race(1 / 64, 10, a=[900.0] * 4 + STEADY * 99).samples["a"]) == {100.0}


@pytest.mark.parametrize("good_samples", [0, 5])
def test_a_provider_that_fails_leaves_and_the_others_go_on(good_samples):
    race = Race(1 / 32, 10, a=[*STEADY * good_samples, None], b=STEADY)
    assert race.samples == {"b": STEADY * SETTLING_SAMPLES}


def test_it_ends_when_every_provider_has_failed():
    race = Race(1, 10, a=[None], b=[None])
    assert (race.samples, race.now) == ({}, 2)


@pytest.mark.parametrize(
    ("samples", "expected"),
    [
        pytest.param(STEADY * 9, False, id="too few"),
        pytest.param([*STEADY * 19, 5000.0], True, id="one outlier"),
        pytest.param([99.0, 101.0] * 10, False, id="a wide spread"),
        pytest.param([100.0] * 101 + [101.0] * 99, False, id="a step between the halves"),
    ],
)
def test_settled_means_a_precise_median_and_no_drift(samples, expected):
    assert settled(samples) is expected

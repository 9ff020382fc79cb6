"""Work that only every nth step does, in generated timelines."""

import random

import pytest
from timelines import MODEL_US, every, training

UPDATE = [("update", 5000)]


def step_us(results):
    return [each.time_ns / 1000 for each in results[:2]]


@pytest.mark.parametrize(("count", "period"), [(31, 10), (35, 10), (49, 10), (21, 4), (9, 2)])
@pytest.mark.parametrize("phase", [0, 1])
@pytest.mark.parametrize("is_cold", [False, True])
def test_a_step_bears_its_share_whatever_the_length_and_the_caches(count, period, phase, is_cold):
    results = training(count, every(period, UPDATE, phase), tuning=is_cold and random.Random(count))
    share_us = 5000 / period
    assert step_us(results) == pytest.approx([MODEL_US + share_us + 200, MODEL_US + share_us], abs=0.01)
    assert results[0].step.periods == [period]


def test_work_that_spares_the_first_step_is_periodic_too():
    results = training(40, lambda step: UPDATE * (step > 0 and step % 10 == 0))
    assert step_us(results)[1] == pytest.approx(MODEL_US + 500, abs=0.01)


def test_two_periods_are_both_spread():
    results = training(60, lambda step: UPDATE * (step % 4 == 3) + [("evaluate", 9000)] * (step % 10 == 9))
    assert step_us(results)[1] == pytest.approx(MODEL_US + 1250 + 900, abs=0.01)


@pytest.mark.parametrize("when", [[12], [11, 12], [11, 14], [0, 12], [1, 12], [0, 7, 14]])
def test_work_that_has_not_recurred_evenly_stays_out(when):
    assert step_us(training(20, lambda step: UPDATE * (step in when)))[1] == MODEL_US


def test_evenly_spaced_autotuning_is_not_periodic_work():
    trials = {2: 31, 9: 12, 16: 24}
    assert step_us(training(20, lambda step: [("matmul", 300)] * trials.get(step, 0)))[1] == MODEL_US


@pytest.mark.parametrize("work", [UPDATE, [("matmul", 5000)]])
@pytest.mark.parametrize(("period", "phase"), [(10, 0), (10, 9), (8, 7)])
@pytest.mark.parametrize("is_cold", [False, True])
def test_two_periods_do_not_make_a_step_of_an_unmarked_program(work, period, phase, is_cold):
    results = training(20, every(period, work, phase), named=None, tuning=is_cold and random.Random(0))
    assert step_us(results) == [MODEL_US + 200, MODEL_US]

"""The change detector, on generated histories and on unchanged kernels that an H200 measured 100 times."""

import csv
import math
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpwatch.analysis.changepoints.detect import ChangePoint, find_steps
from warpwatch.schema.errors import WarpwatchError

with (Path(__file__).parents[1] / "h200_noise.csv").open() as file:
    MEASURED_US = {case: np.array(times, float) for case, *times in zip(*csv.reader(file), strict=True)}

seeds = pytest.mark.parametrize("seed", range(5))


def noisy(levels, seed=0, spread=0.005):
    return np.array(levels) * np.random.default_rng(seed).normal(1, spread, len(levels))


def change_points(times, smallest=None):
    return [step.index for step in find_steps(times, smallest)]


@pytest.mark.parametrize("case", MEASURED_US)
def test_unchanged_kernels_have_no_change(case):
    assert find_steps(MEASURED_US[case]) == []


@pytest.mark.parametrize("case", [case for case, times in MEASURED_US.items() if times[0] > 20])
@pytest.mark.parametrize("at", [10, 45, 90])
def test_one_percent_is_found_in_measured_noise(case, at):
    [step] = find_steps(MEASURED_US[case] * np.where(np.arange(100) < at, 1, 1.01))
    assert (step.index, step.previous, step.kind) == (at, at - 1, "step")
    assert step.ratio == pytest.approx(1.01, abs=0.002)


@pytest.mark.parametrize("case", [case for case, times in MEASURED_US.items() if times[0] > 20])
def test_one_percent_is_found_alone_wherever_three_rounds_stand_on_each_side(case):
    for at in range(3, 98):
        [found] = change_points(MEASURED_US[case] * np.where(np.arange(100) < at, 1, 1.01))
        assert abs(found - at) <= 2


@seeds
@pytest.mark.parametrize("direction", [1, -1])
def test_an_outlier_beyond_a_new_segment_neither_hides_it_nor_adds_to_it(seed, direction):
    [step] = find_steps(noisy([1] * 40 + [1.05, 1.3, 1.05], seed, 0.002)[::direction])
    assert step.index == (40 if direction == 1 else 3)
    assert step.ratio == pytest.approx(1.05**direction, abs=0.005)


@seeds
@pytest.mark.parametrize("before", [5, 20, 500])
@pytest.mark.parametrize("spread", [0.0005, 0.02])
@pytest.mark.parametrize("direction", [1, -1])
def test_ten_times_the_noise_is_found_at_its_third_point(seed, before, spread, direction):
    times = noisy([1] * before + [1 + direction * 10 * spread] * 3, seed, spread)
    assert [change_points(times[:-2]), change_points(times[:-1]), change_points(times)] == [[], [], [before]]


@seeds
@pytest.mark.parametrize(("before", "after"), [(10, 3), (100, 100), (1000, 1000)])
def test_a_step_reverted_four_commits_later_has_both_change_points(seed, before, after):
    assert change_points(noisy([1] * before + [1.05] * 4 + [1] * after, seed)) == [before, before + 4]


@pytest.mark.parametrize("size", [0.01, 1.05, 100])
@pytest.mark.parametrize("spread", [0, 0.005])
@pytest.mark.parametrize("length", [5, 8, 30])
def test_a_lone_outlier_is_no_change_wherever_it_is(size, spread, length):
    for at in range(length):
        assert (
            change_points(noisy([size if index == at else 1 for index in range(length)], spread=spread)) == []
        )


def test_outliers_beside_a_step_leave_its_place_and_size_alone():
    [step] = find_steps(noisy([1] * 30 + [1.4, 1, 1.1, 1.1, 1.6, 1.1, 1.1, 1.5] + [1.1] * 4, spread=0.001))
    assert (step.index, step.ratio) == (32, pytest.approx(1.1, abs=0.002))


@pytest.mark.parametrize("times", [[], [1], [1, 9], [1, 1, 9, 9], [7] * 5, [0.1] * 2000])
def test_short_and_constant_histories_have_no_change(times):
    assert find_steps(times) == []


def test_values_without_noise_give_exact_steps():
    assert find_steps([4, 4, 8, 8, 8, 2, 2, 2]) == [
        ChangePoint(2, 1, pytest.approx(2), "step"),
        ChangePoint(5, 4, pytest.approx(0.25), "step"),
    ]


@seeds
@pytest.mark.parametrize("share", [0.2, 0.5])
@pytest.mark.parametrize("spread", [0, 0.001])
def test_a_second_mode_or_a_coarse_timer_is_noise(seed, share, spread):
    modes = 1 + 0.1 * (np.random.default_rng(seed + 100).random(200) < share)
    assert change_points(noisy(modes, seed, spread)) == []


@seeds
def test_autocorrelated_noise_is_no_change(seed):
    noise = np.random.default_rng(seed).normal(0, 0.01, 500)
    for index in range(1, len(noise)):
        noise[index] += 0.6 * noise[index - 1]
    assert change_points(np.exp(noise)) == []


@seeds
def test_close_steps_are_all_found(seed):
    assert change_points(noisy(np.repeat([1, 1.2, 1.4, 1.1, 1.5, 1.8], 4), seed)) == [4, 8, 12, 16, 20]


def test_each_segment_is_judged_by_its_own_noise():
    loud, quiet = noisy([1] * 100, spread=0.05), noisy([2] * 50 + [2.02] * 50, spread=0.001)
    assert change_points([*loud, *quiet]) == [100, 150]
    assert change_points([*quiet[:50], *loud[:3]]) == [50]


@seeds
def test_a_slope_is_one_drift(seed):
    [drift] = find_steps(noisy([1] * 50 + list(np.geomspace(1, 1.2, 100)) + [1.2] * 50, seed))
    assert drift.kind == "drift"
    assert (drift.previous, drift.index) == (pytest.approx(50, abs=4), pytest.approx(149, abs=4))
    assert drift.ratio == pytest.approx(1.2, abs=0.005)


def test_a_history_that_is_all_slope_is_one_drift():
    assert find_steps(1.02 ** np.arange(20)) == [ChangePoint(19, 0, pytest.approx(1.02**19), "drift")]


@seeds
def test_a_step_within_a_drift_stays_a_step(seed):
    found = find_steps(noisy(np.geomspace(1, 1.2, 200) * np.where(np.arange(200) < 120, 1, 1.1), seed))
    assert [step.kind for step in found] == ["drift", "step", "drift"]
    assert found[1].index == 120


def test_changes_below_the_smallest_are_left_out_until_they_add_up():
    stairs = noisy(np.repeat([1, 1.01, 1.02, 1.03], 20), spread=0.0005)
    assert change_points(stairs) == [20, 40, 60]
    assert find_steps(stairs, 0.025) == [ChangePoint(60, 19, pytest.approx(1.03, abs=0.001), "drift")]
    assert change_points(stairs, 0.05) == []
    assert change_points(noisy(np.repeat([1, 1.01] * 4, 20), spread=0.0005), 0.02) == []


def test_the_reversal_of_a_change_below_the_threshold_is_not_reported():
    assert change_points(noisy(np.repeat([1, 0.982, 1.004], 20), spread=0.0005), 0.02) == []
    assert change_points(noisy(np.repeat([1, 0.982, 1.03], 20), spread=0.0005), 0.02) == [40]


@pytest.mark.parametrize("bad", [0, -1, math.nan, math.inf])
def test_an_impossible_time_is_named(bad):
    with pytest.raises(WarpwatchError, match=r"times\[1\] is .*positive and finite"):
        find_steps([1, bad, 1])


@pytest.mark.parametrize("bad", [-0.1, math.nan, math.inf])
def test_an_impossible_threshold_is_refused(bad):
    with pytest.raises(WarpwatchError, match="smallest change"):
        find_steps([1, 2, 3], bad)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.floats(1e-12, 1e24) | st.floats(1, 2), st.integers(1, 25)), max_size=20))
def test_any_history_gives_ordered_changes_inside_it(stretches):
    times = [time for time, length in stretches for _ in range(length)]
    with np.errstate(all="raise", under="ignore"):
        found = find_steps(times)
    assert all(0 <= step.previous < step.index < len(times) and 0 < step.ratio < math.inf for step in found)
    assert all(first.index <= second.previous for first, second in pairwise(found))

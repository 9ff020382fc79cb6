"""The gate measures on while it has no answer, and noise neither passes nor fails it. Times are generated."""

import contextlib
import itertools
import math
import random
import threading
from collections import Counter

import pytest

from warpwatch.schema.config.file import Thresholds
from warpwatch.worker.ab.interleave import Interleaver
from warpwatch.worker.ab.rounds import MAX_ROUNDS, compare_rounds, measure_until_decided

STEADY = [100]
SCATTERED = [100, 900, 30, 2000, 300]


class GeneratedSide:
    """Stands in for a prepared commit. Each benchmark has an iterator of its times in microseconds."""

    def __init__(self, generate, times, method):
        self.generate, self.times, self.method, self.stop = generate, times, method, threading.Event()

    def measure(self, progress, cases=()):
        results = []
        for name in [name for name, _ in cases] or self.times:
            time_ns = 1000 * next(self.times[name])
            samples = [time_ns * (1 + step / 1000) for step in range(-2, 3)]
            results.append(self.generate.result(benchmark=name, samples_ns=samples, method=self.method))
        return self.generate.run(*results)


@pytest.fixture
def gate(generate):
    """Each keyword is a benchmark, with the times of its base and of its head. Lists repeat."""

    def run(rounds=None, thresholds=None, methods=("graph", "graph"), **benchmarks):
        sides = {
            side: GeneratedSide(
                generate, {name: itertools.cycle(each[index]) for name, each in benchmarks.items()}, method
            )
            for index, (side, method) in enumerate(zip(("base", "head"), methods, strict=True))
        }
        return measure_until_decided(Interleaver(sides, contextlib.nullcontext), thresholds, rounds)

    return run


def outcomes(comparison):
    return {
        pair.benchmark: ("no answer" if pair.inconclusive else pair.verdict, pair.head.runs)
        for pair in comparison.items
    }


def test_at_the_power_cap_cycles_bear_a_verdict_out_where_times_overlap(generate):
    def side(times, cycles):
        clocks = [{"cycles": cycles + 500 * step, "clock_bound": True} for step in range(4)]
        return [
            generate.run(generate.result(samples_ns=[1000 * time] * 5, flags=["throttled"], clocks=each))
            for time, each in zip(times, clocks, strict=True)
        ]

    base, head = side([1500, 1570, 1530, 1600], 2_208_000), side([1560, 1620, 1550, 1640], 2_274_000)
    (pair,) = compare_rounds(base, head, None).items
    assert (pair.verdict, pair.inconclusive, round(pair.ratio, 2)) == ("slower", False, 1.03)


def test_only_the_case_in_doubt_is_measured_up_to_the_limit(gate):
    comparison = gate(
        same=(STEADY, STEADY), slow=(STEADY, [105]), noisy=(SCATTERED, [4 * each for each in SCATTERED])
    )
    assert outcomes(comparison) == {
        "same": ("same", 2),
        "slow": ("slower", 4),
        "noisy": ("no answer", MAX_ROUNDS),
    }
    assert comparison.counts == {"slower": 1, "unsure": 1, "same": 1}


@pytest.mark.parametrize(("later", "verdict"), [(400, "slower"), (100, "same")])
def test_further_rounds_give_the_answer_once_the_machine_calms_down(gate, later, verdict):
    ((found, rounds),) = outcomes(gate(add=([900, 300] + [100] * 10, [1500, 130] + [later] * 10))).values()
    assert (found, 4 < rounds <= MAX_ROUNDS) == (verdict, True)


def test_one_disturbed_run_does_not_hide_a_small_slowdown(gate):
    assert outcomes(gate(add=([100, 130] + [100] * 10, [103]))) == {"add": ("slower", 11)}


def test_middle_runs_that_agree_by_chance_decide_nothing(gate):
    mostly_fast, mostly_slow = [100, 101, 2000, 102], [2010, 103, 2020, 2030]
    comparison = gate(rounds=4, worse=(mostly_fast, mostly_slow), better=(mostly_slow, mostly_fast))
    assert outcomes(comparison) == {"worse": ("no answer", 4), "better": ("no answer", 4)}
    assert not comparison.regressed


def test_noise_that_allows_only_a_small_slowdown_passes_after_the_usual_rounds(gate):
    times = [100, 106, 94, 103]
    assert outcomes(gate(methods=("wall", "wall"), add=(times, times))) == {"add": ("unsure", 4)}


def test_a_slowdown_within_a_generous_threshold_needs_no_further_rounds(gate):
    comparison = gate(thresholds=Thresholds(threshold_percent=200), add=(STEADY, [180]))
    assert outcomes(comparison) == {"add": ("same", 2)}


@pytest.mark.parametrize("rounds", [3, 20])
def test_a_number_of_rounds_that_was_asked_for_is_the_limit(gate, rounds):
    assert outcomes(gate(rounds=rounds, add=(SCATTERED, SCATTERED))) == {"add": ("no answer", rounds)}


def test_sides_that_were_timed_by_different_methods_have_no_answer(gate):
    assert outcomes(gate(methods=("graph", "events"), add=(STEADY, [400]))) == {"add": ("no answer", 1)}


NOISES = {
    "quiet CPU": lambda chance: chance.gauss(0, 0.08),
    "busy CPU": lambda chance: chance.gauss(0, 1),
    "a core that is taken half of the time": lambda chance: chance.choice([0, 3]) + chance.gauss(0, 0.1),
}


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
def test_noise_does_not_fail_unchanged_code_or_pass_four_times_the_work(gate, noise):
    chance, statuses = random.Random(0), {1: Counter(), 4: Counter()}

    def times(work):
        return [100 * work * math.exp(NOISES[noise](chance)) for _ in range(MAX_ROUNDS)]

    for work, counts in statuses.items():
        benchmarks = {f"case{number}": (times(1), times(work)) for number in range(200)}
        counts.update(
            verdict for verdict, _ in outcomes(gate(methods=("wall", "wall"), **benchmarks)).values()
        )
    passed = statuses[4].total() - statuses[4]["slower"] - statuses[4]["no answer"]
    # With two modes, four runs of one side are all slow and those of the other all fast once in 256 times.
    allowed = 2 if "half" in noise else 0
    assert max(statuses[1]["slower"], passed) <= allowed, statuses
    if noise == "quiet CPU":
        assert (statuses[1]["no answer"], statuses[4]["slower"]) == (0, 200)


def test_a_kernel_that_was_wrong_in_one_round_is_not_faster_after_the_next(generate):
    def side(*results):
        return [generate.run(generate.result(**each)) for each in results]

    quick, slow = {"samples_ns": [1e5] * 5}, {"samples_ns": [2e5] * 5}
    wrong = {"status": "wrong", "message": "a race", "samples_ns": []}
    assert compare_rounds(side(slow, slow), side(quick, quick), None).counts == {"faster": 1}
    assert compare_rounds(side(slow, slow), side(wrong, quick), None).counts == {"broke": 1}

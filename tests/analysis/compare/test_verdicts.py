"""Verdicts on one case: on generated results, and on the real runs of kernels that did not change."""

import csv
import math
from itertools import pairwise, permutations, product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.analysis.compare.noise import noise_from
from warpwatch.analysis.compare.verdicts import judge
from warpwatch.cli.example import recorded_runs
from warpwatch.schema.answers.comparison import Pair
from warpwatch.schema.errors import WarpwatchError
from warpwatch.units.table import higher_is_better


def samples(time_ns, spread=0.001, count=21):
    return (time_ns * np.exp(spread * np.linspace(-1.35, 1.35, count))).tolist()


def timed(time_ns=100_000, spread=0.001, **fields):
    return {"samples_ns": samples(time_ns, spread), **fields}


def rate(value, unit, **fields):
    return {"samples_ns": [], "value": value, "unit": unit, "bytes": None, "flops": None, **fields}


def untimed(status, **fields):
    return {"status": status, "message": "the reason", "samples_ns": [], **fields}


@pytest.fixture(scope="module")
def pair(generator):
    """Judges two sides, each a result's fields, a list of them, or None."""
    generate = generator()

    def side(results):
        listed = results if isinstance(results, list) else [results] if results else []
        runs = [generate.run(generate.result(**fields)) for fields in listed]
        return [(run, run.results[0]) for run in runs]

    return lambda base, head, **options: judge(side(base), side(head), **options)


@pytest.fixture(scope="module")
def recorded():
    return [run for run in recorded_runs() if "planted" not in run.labels and run.ceilings][:9]


@pytest.mark.parametrize(
    ("ratio", "verdict"), [(1.02, "slower"), (3, "slower"), (0.98, "faster"), (1, "same"), (1.005, "same")]
)
def test_a_steady_kernel_is_judged_to_two_percent_with_no_history(pair, ratio, verdict):
    judged = pair(timed(), timed(100_000 * ratio))
    assert (judged.verdict, judged.ratio, judged.noise) == (verdict, pytest.approx(ratio), "assumed")
    assert ratio * 0.98 < judged.interval[0] < ratio < judged.interval[1] < ratio * 1.02


@pytest.mark.parametrize(
    ("base", "head", "verdict"),
    [
        (timed(), untimed("wrong"), "broke"),
        (untimed("compiled"), untimed("out_of_resources"), "broke"),
        (None, untimed("error"), "broke"),
        (untimed("skipped"), untimed("timeout"), "broke"),
        (untimed("error"), untimed("wrong"), "failing"),
        (untimed("timeout"), timed(), "fixed"),
        (untimed("error"), untimed("compiled"), "fixed"),
        (None, timed(), "new"),
        (untimed("skipped"), timed(), "new"),
        (timed(), None, "missing"),
        (timed(), untimed("skipped"), "missing"),
        (untimed("profiled"), untimed("profiled"), "unsure"),
        (timed(), untimed("wrong", samples_ns=[1.0]), "broke"),
    ],
)
def test_statuses_give_verdicts_and_no_ratio(pair, base, head, verdict):
    judged = pair(base, head)
    assert (judged.verdict, judged.ratio, judged.interval) == (verdict, None, None)
    if verdict in ("broke", "failing", "fixed"):
        assert judged.causes[0].text.endswith(": the reason")


def test_two_empty_sides_are_refused(pair):
    with pytest.raises(WarpwatchError, match="both sides are empty"):
        pair(None, None)


@pytest.mark.parametrize("base", [{"samples_ns": [1e5]}, {"samples_ns": [1e5, 1e5]}, timed()])
@pytest.mark.parametrize(("ratio", "verdict"), [(1, "unsure"), (1.04, "unsure"), (1.2, "slower")])
def test_one_sample_and_no_history_tell_only_a_large_difference(pair, base, ratio, verdict):
    assert pair(base, {"samples_ns": [1e5 * ratio]}).verdict == verdict


def test_identical_samples_do_not_make_a_tiny_difference_sure(pair):
    assert pair(timed(spread=0), timed(100_100, spread=0), threshold_percent=0).verdict == "same"


def test_scattered_samples_are_unsure(pair):
    assert pair(timed(spread=0.2), timed(108_000, spread=0.2)).verdict == "unsure"


@pytest.mark.parametrize(
    "fields",
    [
        {"time_ns": 1400},
        {"spread": 0.007, "flags": ["throttled"]},
        {"flags": ["throttled", "unsettled"]},
        {"flags": ["contended"]},
        {"method": "wall"},
    ],
)
def test_what_is_known_to_move_between_runs_needs_a_larger_change(pair, fields):
    def slowed(ratio):
        return pair(
            timed(**fields), timed(**fields | {"time_ns": fields.get("time_ns", 1e5) * ratio})
        ).verdict

    assert slowed(1.05) in ("same", "unsure")
    assert slowed(1.4) == "slower"


def test_a_gpu_held_at_a_lower_clock_is_not_blamed_on_the_code(pair):
    held = timed(110_000, flags=["throttled"], clocks={"sm_mhz": 1800})
    judged = pair(timed(clocks={"sm_mhz": 1980}), held)
    assert (judged.verdict, judged.causes[0].text) == ("unsure", "SM clock 1,980 → 1,800 MHz")


def test_history_outweighs_tight_samples(pair):
    noise = noise_from(np.random.default_rng(0).normal(1e5, 4000, 12))
    judged = pair(timed(), timed(106_000), noise=noise)
    assert (judged.verdict, judged.noise) == ("unsure", "history")
    assert pair(timed(), timed(150_000), noise=noise).verdict == "slower"


def test_a_quiet_history_lets_one_sample_tell_a_small_change_despite_its_steps(pair):
    times = np.random.default_rng(0).normal(1, 0.001, 12) * np.repeat([1e5, 2e5, 1e5], 4)
    noise = noise_from(times)
    assert 0.0003 < noise.deviation < 0.002
    assert pair({"samples_ns": [1e5]}, {"samples_ns": [1.02e5]}, noise=noise).verdict == "slower"
    assert pair({"samples_ns": [1e5]}, {"samples_ns": [1e5]}, noise=noise).verdict == "same"


def test_gaps_in_a_history_are_closed_and_a_short_one_says_nothing():
    assert noise_from([1, math.nan, 1.01, 1, math.nan, 1.01, 1]) == noise_from([1, 1.01, 1, 1.01, 1])
    assert [noise_from(times) for times in ([], [1, 2, 1, 2], [math.nan] * 9)] == [None] * 3


def test_several_runs_a_side_pool_their_medians_and_show_their_own_noise(pair):
    def sides(*times):
        return [timed(each * 1000) for each in times]

    steady = pair(sides(100, 100.1, 99.9), [untimed("timeout"), *sides(101.2, 101.3, 101.1)])
    assert (steady.verdict, steady.noise, steady.head.runs) == ("slower", "runs", 3)
    assert (steady.ratio, steady.head.time_ns) == (pytest.approx(1.012), pytest.approx(101_200))
    assert pair(sides(100), [*sides(100), untimed("timeout")]).verdict == "broke"
    assert pair([*sides(100), untimed("timeout")], sides(120)).verdict == "slower"
    assert pair(sides(100, 94, 105), sides(104, 110, 98)).verdict == "unsure"


@pytest.mark.parametrize(("percent", "verdict"), [(2, "slower"), (5, "slower"), (5.5, "same"), (50, "same")])
def test_a_change_must_reach_the_threshold(pair, percent, verdict):
    assert pair(timed(), timed(105_000), threshold_percent=percent).verdict == verdict


@pytest.mark.parametrize(
    ("base", "head", "ratio"),
    [
        (rate(100, "GB/s"), rate(50, "GB/s"), 2),
        (rate(100, "tokens/s"), rate(200, "tokens/s"), 0.5),
        (rate(100, "ms"), rate(50, "ms"), 0.5),
        (rate(100, "cycles"), rate(200, "cycles"), 2),
        (rate(1, "ms/token"), rate(2000, "us/token"), 2),
        (rate(1, "TB/s"), rate(2000, "GB/s"), 0.5),
        (rate(1, "GiB/s"), rate(2**29 / 1e9, "GB/s"), 2),
        (rate(1, "TFLOPS"), rate(500, "GFLOP/s"), 2),
        (timed(1e6), rate(2, "ms"), 2),
        (timed(1e6, bytes=10**9), rate(500, "GB/s"), 2),
        (rate(1, "TFLOPS"), timed(5e5, flops=10**9), 0.5),
    ],
)
def test_higher_or_lower_is_better_as_the_unit_says(pair, base, head, ratio):
    judged = pair(base, head)
    assert (judged.verdict, judged.ratio) == ("slower" if ratio > 1 else "faster", pytest.approx(ratio))


def test_units_say_which_direction_is_better():
    assert all(map(higher_is_better, ["GB/s", "bytes/s", "it/s", "samples/sec", "FPS", "TFLOPS", "B/ns"]))
    assert not any(map(higher_is_better, ["µs", "μs", "seconds", "s/it", "MiB", "J", "cycles/byte"]))


@pytest.mark.parametrize(
    ("base", "head"),
    [
        (timed(method="graph"), timed(5e5, method="events")),
        (timed(cache="warm"), timed(5e5, cache="cold")),
        (rate(1, "tokens/s"), rate(5, "GB/s")),
        (timed(bytes=None), rate(5, "GB/s")),
        (untimed("compiled", target="sm_90"), untimed("compiled", target="sm_100")),
    ],
)
def test_unlike_measurements_have_no_ratio(pair, base, head):
    judged = pair(base, head)
    assert (judged.verdict, judged.ratio, judged.causes[0].kind) == ("unsure", None, "method")


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (2**20, 2**21, "more"),
        (2**21, 2**20, "less"),
        (0, 2**20, "more"),
        (512, 1024, "same"),
        (None, 1, None),
    ],
)
def test_peak_memory_has_a_verdict_of_its_own(pair, old, new, verdict):
    judged = pair(timed(peak_memory_bytes=old), timed(peak_memory_bytes=new))
    assert (judged.verdict, judged.memory_verdict) == ("same", verdict)
    assert [cause.kind for cause in judged.causes] == ["peak_memory"] * (verdict in ("more", "less"))


def test_torch_never_changes_between_the_recorded_runs(recorded):
    verdicts = [
        item.verdict
        for base, head in permutations(recorded, 2)
        for item in compare_runs([base], [head]).items
        if item.provider in ("torch", "naive") and item.ratio
    ]
    assert set(verdicts) <= {"same", "unsure"}
    assert verdicts.count("same") > 0.85 * len(verdicts) > 500


def test_two_percent_planted_in_recorded_runs_is_slower(recorded):
    verdicts = []
    for base, head in pairwise(recorded):
        slowed = [
            each.model_copy(update={"samples_ns": [1.02 * sample for sample in each.samples_ns]})
            for each in head.results
            if each.provider == "torch" and each.benchmark != "mxfp8_matmul" and each.time_ns > 20_000
        ]
        items = compare_runs([base], [head.model_copy(update={"results": slowed})]).items
        verdicts += [item.verdict for item in items if item.ratio]
    assert verdicts == ["slower"] * 48


@pytest.mark.parametrize("with_history", [False, True])
def test_on_an_h200_only_the_matmuls_lone_spikes_pass_for_a_change(pair, with_history):
    with (Path(__file__).parents[1] / "h200_noise.csv").open() as file:
        cases = {case: 1000 * np.array(times, float) for case, *times in zip(*csv.reader(file), strict=True)}
    alarms = []
    for (case, times), index in product(cases.items(), range(12, 100)):
        noise = noise_from(times[index - 12 : index]) if with_history else None
        if pair(timed(times[index - 1]), timed(times[index]), noise=noise).verdict in ("slower", "faster"):
            alarms.append((case, index))
    assert alarms == [("matmul/torch/4096", index) for index in ([23, 99] if with_history else [99])]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(*[st.lists(st.floats(1e-12, 1e24) | st.floats(1e5, 1.1e5), min_size=1, max_size=8)] * 2)
def test_swapping_the_sides_mirrors_the_verdict(pair, old, new):
    there, back = (
        pair({"samples_ns": old}, {"samples_ns": new}),
        pair({"samples_ns": new}, {"samples_ns": old}),
    )
    assert back.verdict == {"slower": "faster", "faster": "slower"}.get(there.verdict, there.verdict)
    assert there.ratio * back.ratio == pytest.approx(1)
    assert 0 < there.interval[0] <= there.ratio <= there.interval[1] < math.inf
    assert Pair.model_validate_json(there.model_dump_json()) == there


@pytest.mark.parametrize(
    ("ratio", "uncertainty", "verdict"),
    [
        (1.07, None, "unsure"),
        (1.07, {"spread": 0.002, "samples": 900}, "slower"),
        (1.07, {"spread": 0.002}, "unsure"),
        (1.07, {"samples": 900}, "unsure"),
        (1, {"spread": 0.002, "samples": 900}, "same"),
        (1.2, None, "slower"),
        (1.2, {"spread": 0.2}, "unsure"),
        (1.2, {"rounding": 0.1}, "unsure"),
        (1, {"rounding": 0.1, "spread": 0.002, "samples": 900}, "unsure"),
    ],
)
def test_an_imported_figure_is_only_as_exact_as_its_file_says(pair, ratio, uncertainty, verdict):
    base, head = ({"samples_ns": [1e6 * each], "uncertainty": uncertainty} for each in (1, ratio))
    assert pair(base, head).verdict == verdict


def at_the_cap(time_ns, cycles, *flags):
    return timed(
        time_ns,
        0.02,
        flags=["throttled", "unsettled", *flags],
        clocks={"cycles": cycles, "clock_bound": True},
    )


def at_a_constant_clock(time_ns, cycles):
    return timed(time_ns, flags=["throttled", "unsettled"], clocks={"cycles": cycles, "clock_bound": False})


# An H200's runs of a bf16 matmul of 8192, and of one with 3% more work.
CAPPED = [(1538456, 2209194), (1552576, 2208462), (1571200, 2208456), (1534040, 2208478)]
CAPPED_LONGER = [(1605488, 2274694), (1623736, 2274098), (1601384, 2274528), (1631776, 2275124)]


def test_at_the_power_cap_cycles_show_three_percent_that_times_cannot(pair):
    for base, head in product(CAPPED, CAPPED_LONGER):
        judged = pair(at_the_cap(*base), at_the_cap(*head))
        assert (judged.verdict, round(judged.ratio, 2)) == ("slower", 1.03)
        assert f"SM cycles, since the GPU throttled: {base[1]:,}" in judged.causes[0].text
        assert pair(at_the_cap(base[0], None), at_the_cap(*head)).verdict == "unsure"
    assert {pair(at_the_cap(*a), at_the_cap(*b)).verdict for a, b in permutations(CAPPED, 2)} == {"same"}


@pytest.mark.parametrize(
    ("head", "verdict"),
    [
        (at_the_cap(1.3e6, 2_000_000), "slower"),
        (at_the_cap(0.93e6, 2_030_000), "same"),
        (at_the_cap(1.03e6, 2_060_000, "contended"), "unsure"),
    ],
    ids=["more power", "a higher clock", "another process"],
)
def test_cycles_decide_only_what_they_can(pair, head, verdict):
    assert pair(at_the_cap(1e6, 2_000_000), head).verdict == verdict


@pytest.mark.parametrize(
    ("head", "verdict"),
    [
        (at_a_constant_clock(1.03e6, 2_060_000), "slower"),
        (at_the_cap(1.05e6, 2_060_000), "slower"),
        (at_a_constant_clock(1e6, 2_060_000), "same"),
    ],
    ids=["the same clock", "a falling clock", "memory bound at a higher clock"],
)
def test_cycles_count_where_one_side_or_both_held_their_clock(pair, head, verdict):
    judged = pair(at_a_constant_clock(1e6, 2_000_000), head)
    assert (judged.verdict, judged.ratio) == (verdict, pytest.approx(1.03 if verdict == "slower" else 1))


OLD_CODE, NEW_CODE = ([{"name": "gemm", "binary_hash": each}] for each in "ab")


@pytest.mark.parametrize(
    ("base", "head", "words"),
    [
        (("tf32", 1e-3, OLD_CODE), ("fp8", 5e-2, NEW_CODE), "TF32 → fp8"),
        ((None, 1e-6, OLD_CODE), ("tf32", 1e-3, NEW_CODE), "full → TF32"),
        ((None, None, OLD_CODE), ("tf32", None, NEW_CODE), "full → TF32"),
        (("tf32", 1e-3, []), (None, 1e-6, []), "TF32 → full"),
        # An older worker recorded no precision for what was TF32 all along.
        ((None, 1e-3, OLD_CODE), ("tf32", 2e-3, OLD_CODE), None),
        ((None, None, OLD_CODE), ("tf32", None, OLD_CODE), None),
        ((None, 1e-3, OLD_CODE), ("tf32", 1.1e-3, NEW_CODE), None),
        (("tf32", 1e-3, []), (None, None, []), None),
    ],
)
def test_a_change_of_precision_is_the_first_cause_at_any_speed(pair, base, head, words):
    old, new = (dict(zip(("precision", "max_error", "kernels"), each, strict=True)) for each in (base, head))
    for time_ns in (100_000, 50_000):
        causes = pair(timed(**old), timed(time_ns, **new)).causes
        found = [(place, each.text) for place, each in enumerate(causes) if each.kind == "precision"]
        assert found == ([(0, f"precision {words}")] if words else [])

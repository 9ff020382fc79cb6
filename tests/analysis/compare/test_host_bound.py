"""Four real recordings of Liger-Kernel 0.8.7's benchmark_rms_norm.py on an H100, and changes planted in them.

The host holds up all of Liger's cases. Unchanged, one of them took 600 µs in one run and 934 µs in the next.
"""

import lzma
from itertools import permutations
from pathlib import Path

import pytest

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.analysis.compare.host_bound import is_by_kernels
from warpwatch.analysis.compare.likeness import has_change
from warpwatch.analysis.compare.report.phrases import is_notable
from warpwatch.analysis.compare.verdicts import judge
from warpwatch.schema.run import Run
from warpwatch.worker.ab.rounds import compare_rounds

ORDERS = list(permutations(range(4), 2))


@pytest.fixture(scope="module")
def runs():
    with lzma.open(Path(__file__).with_name("h100_rms_norm_runs.jsonl.xz")) as lines:
        return list(map(Run.model_validate_json, lines))


def is_case(each, provider="liger", mode="full", x=8192):
    return (each.provider, each.params["mode"], each.params["x"]) == (provider, mode, x)


def planted(run, call=1.0, kernels=1.0, launches=0, **case):
    run = run.model_copy(deep=True)
    (result,) = (each for each in run.results if is_case(each, **case))
    result.samples_ns = [each * call for each in result.samples_ns]
    result.kernels[0].launches += launches
    for kernel in result.kernels:
        kernel.time_ns *= kernels
    return Run.model_validate(run.model_dump(exclude={"results": {"__all__": {"time_ns"}}}))


def pair_of(comparison, **case):
    (pair,) = (each for each in comparison.items if is_case(each, **case))
    return pair


def changed(comparison):
    return [pair for pair in comparison.items if pair.verdict not in ("same", "unsure")]


def test_unchanged_runs_get_no_verdict_and_have_an_answer(runs):
    for base, head in ORDERS:
        comparison = compare_runs([runs[base]], [runs[head]])
        assert (changed(comparison), comparison.inconclusive) == ([], False)


def test_a_call_that_moved_far_is_listed_as_unsure_with_its_kernels_times(runs):
    pair = pair_of(compare_runs([runs[0]], [runs[1]]))
    assert (pair.verdict, round(pair.ratio, 2), is_notable(pair)) == ("unsure", 1, True)
    assert (
        pair.causes[0].text == "judged by its kernels, since the GPU waits for the host: 233.9 µs → 234.3 µs"
    )


@pytest.mark.parametrize(("factor", "verdict"), [(1.1, "slower"), (0.9, "faster")])
def test_a_change_of_the_kernels_shows_although_the_host_hides_it(runs, factor, verdict):
    for base, head in ORDERS:
        (pair,) = changed(compare_runs([runs[base]], [planted(runs[head], kernels=factor)]))
        assert (is_case(pair), pair.verdict, pair.ratio) == (True, verdict, pytest.approx(factor, abs=0.01))
        assert [cause.kind for cause in pair.causes] == ["kernel_time"]


def test_kernels_that_are_a_tenth_slower_show_in_nearly_every_case_of_ligers(runs):
    cases = [{"mode": e.params["mode"], "x": e.params["x"]} for e in runs[0].results if e.provider == "liger"]
    verdicts = [
        pair_of(compare_runs([runs[base]], [planted(runs[head], kernels=1.1, **case)]), **case).verdict
        for case in cases
        for base, head in ORDERS
    ]
    assert (verdicts.count("slower"), len(verdicts)) == (141, 144)


def test_the_gate_bears_slower_kernels_out_by_their_own_times(runs):
    slower = [planted(each, kernels=1.1) for each in runs[2:]]
    assert [is_case(pair) for pair in changed(compare_rounds(runs[:2], slower, None))] == [True]
    assert not compare_rounds(runs[:2], runs[2:], None).inconclusive


def test_a_host_that_takes_four_times_as_long_is_slower_and_is_named(runs):
    pair = pair_of(compare_runs([runs[1]], [planted(runs[3], call=4)]))
    assert (pair.verdict, is_by_kernels(pair.causes), round(pair.ratio)) == ("slower", False, 4)
    assert pair.causes[0].text.startswith("time outside its kernels")


def test_with_another_launch_the_kernels_do_not_answer_for_the_call(runs):
    pair = pair_of(compare_runs([runs[1]], [planted(runs[3], call=1.4, kernels=0.9, launches=1)]))
    assert (pair.verdict, is_by_kernels(pair.causes)) == ("unsure", False)


def test_a_call_that_the_gpu_holds_up_is_judged_by_its_own_time(runs):
    case = {"provider": "huggingface", "mode": "forward"}
    sides = runs[0], planted(runs[1], call=1.04, **case)
    pair = judge(*([(run, each) for each in run.results if is_case(each, **case)] for run in sides))
    assert (pair.verdict, is_by_kernels(pair.causes), round(pair.ratio, 2)) == ("slower", False, 1.04)


def test_a_bisection_follows_the_time_that_showed_the_change(runs):
    def against(base, **change):
        return pair_of(compare_runs([runs[base]], [planted(runs[3], **change)]))

    on_the_host, on_the_gpu = against(1, call=4), against(1, kernels=1.1)
    on_the_host.ratio = 1.5
    hidden = against(1, call=1.5)
    assert is_by_kernels(hidden.causes)
    assert (has_change(hidden, on_the_host), has_change(against(1), on_the_host)) == (True, False)
    assert (has_change(hidden, on_the_gpu), has_change(on_the_gpu, on_the_gpu)) == (False, True)

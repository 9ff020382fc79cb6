"""Comparisons of real recordings of benchmarks/programs/llama.py, training on an H100 at its power cap."""

import lzma
from itertools import permutations
from pathlib import Path

import pytest

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.schema.run import Run, Selection, usual_mean


def read(file, *labels):
    with lzma.open(Path(__file__).with_name(file)) as lines:
        return dict(zip(labels, map(Run.model_validate_json, lines), strict=True))


@pytest.fixture(scope="module")
def compiled():
    """The same under torch.compile. The clock stayed higher in the run with the slower kernel."""
    return read("h100_compiled_runs.jsonl.xz", 0, 1, 2, 3, "slower", "unfused")


@pytest.fixture(scope="module")
def runs():
    """Three unchanged runs, and then one for each of the planted changes."""
    return read("h100_llama_runs.jsonl.xz", 0, 1, 2, "slower", "unfused", "item")


def named(comparison):
    return [pair.benchmark for pair in comparison.items if pair.verdict in ("slower", "faster")]


def test_unchanged_runs_get_no_verdict_and_leave_no_doubt(runs):
    for base, head in permutations(range(3), 2):
        comparison = compare_runs([runs[base]], [runs[head]])
        assert (named(comparison), comparison.inconclusive) == ([], False)


@pytest.mark.parametrize("base", range(3))
def test_a_kernel_with_a_tenth_more_work_is_named_alone(runs, base):
    assert named(compare_runs([runs[base]], [runs["slower"]])) == ["squash_kernel"]


def test_the_kernels_that_came_and_went_are_listed_however_the_runs_were_selected(runs):
    head = runs["unfused"].model_copy(update={"selection": Selection(expression="squash_kernel")})
    (step,) = compare_runs([runs[0]], [head]).steps
    went = {each.kernel for each in step.changes if each.kind == "went"}
    assert went == {"_swiglu_forward_kernel", "_swiglu_backward_kernel"}


@pytest.mark.parametrize("bases", [[0], [1], [2], [0, 1], [0, 1, 2]])
def test_the_parts_add_up_even_if_a_kernel_was_disturbed_or_a_side_has_several_runs(runs, bases):
    head = runs["slower"].model_copy(deep=True)
    gpu, kernel = head.results[1:3]
    # The kernel's own time leaves this step out, and the step's time does not.
    kernel.samples_ns[5] += 100_000
    gpu.samples_ns[5] += 100_000 * kernel.step.launches
    (step,) = compare_runs([runs[each] for each in bases], [head]).steps
    named_ns = sum(each.change_ns for each in step.changes if each.kind != "rest")
    assert named_ns == pytest.approx(step.head_ns - step.base_ns, abs=50)


def test_an_added_item_call_is_idle_time(runs):
    assert compare_runs([runs[0]], [runs["item"]]).steps[0].changes[0].kind == "idle"


def scaled(run, factor_of):
    """Plants a change in a real run."""
    results = [
        each.model_copy(update={"samples_ns": [time_ns * factor_of(each) for time_ns in each.samples_ns]})
        for each in run.results
    ]
    return run.model_copy(update={"results": results})


def test_a_higher_clock_does_not_hide_a_slower_kernel(compiled):
    for base in range(4):
        assert named(compare_runs([compiled[base]], [compiled["slower"]])) == ["squash_kernel"]
    pair = compare_runs([compiled[1]], [compiled["slower"]]).items[0]
    assert pair.interval[0] < 1.1 < pair.interval[1]
    assert pair.head.time_ns / pair.base.time_ns < 1.06 < 1.08 < pair.ratio
    assert "as measured, it is +4.7%" in pair.causes[-1].text


def test_a_kernel_is_not_blamed_because_the_others_got_faster(compiled):
    head = scaled(compiled[3], lambda each: 1 if each.benchmark == "squash_kernel" else 0.98)
    assert "squash_kernel" not in named(compare_runs([compiled[0]], [head]))


def test_the_parts_of_a_very_small_change_add_up_to_it(compiled):
    (step,) = compare_runs([compiled[0]], [compiled["unfused"]]).steps
    rest_ns = sum(each.change_ns for each in step.changes if each.kind == "rest")
    assert abs(rest_ns) < (step.head_ns - step.base_ns) / 100


@pytest.mark.parametrize(
    ("samples", "mean"),
    [([1024, 1024, 1024, 1024, 1056], 1030.4), ([5000, 100, 101, 102, 103], 101.5), ([1, 2, 3, 4, 9], 3.8)],
)
def test_a_steps_mean_keeps_timer_ticks_and_growth_but_no_disturbed_step(samples, mean):
    assert usual_mean(samples) == pytest.approx(mean)

"""Work that only every nth step does, in generated timelines."""

import pytest
from timelines import MODEL, MODEL_US, Timeline
from traces import Trace

from warpwatch.analysis.compare.comparison import compare_runs

UPDATE = [("update", 5000)]


def training(count, extra):
    timeline = Timeline()
    for step in range(count):
        timeline.launch([*MODEL, *extra(step)], "train", wait_us=200)
    return timeline.results()


def step_us(results):
    return [each.time_ns / 1000 for each in results[:2]]


@pytest.mark.parametrize(("count", "period"), [(20, 10), (25, 10), (39, 10), (21, 4), (9, 2)])
@pytest.mark.parametrize("phase", [0, 1])
def test_a_step_bears_its_share_however_many_steps_were_recorded(count, period, phase):
    results = training(count, lambda step: UPDATE * (step % period == phase))
    share_us = 5000 / period
    assert step_us(results) == pytest.approx([MODEL_US + share_us + 200, MODEL_US + share_us], abs=0.01)


def test_two_periods_are_both_spread():
    results = training(40, lambda step: UPDATE * (step % 4 == 3) + [("evaluate", 9000)] * (step % 10 == 9))
    assert step_us(results)[1] == pytest.approx(MODEL_US + 1250 + 900, abs=0.01)


@pytest.mark.parametrize("when", [[12], [11, 12], [11, 14]])
def test_work_that_does_not_recur_stays_out(when):
    assert step_us(training(20, lambda step: UPDATE * (step in when)))[1] == MODEL_US


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        ([], UPDATE, ("appeared", "update")),
        ([("update", 2000)], [("update", 7000)], ("time", "update")),
        ([], [("embed", 5000)], ("appeared", "embed")),
        ([], [("matmul", 5000)], ("appeared", "matmul")),
    ],
)
def test_a_comparison_charges_it_to_the_step_and_names_the_kernel(before, after, change):
    base, head = (
        Trace()
        .run()
        .model_copy(update={"results": training(40, lambda step, work=work: work * (step % 10 == 9))})
        for work in (before, after)
    )
    (step,) = compare_runs([base], [head]).steps
    assert (step.verdict, step.head_ns - step.base_ns) == ("slower", pytest.approx(500_000, abs=10))
    assert [(each.kind, each.kernel) for each in step.changes if abs(each.change_ns) > 1000] == [change]

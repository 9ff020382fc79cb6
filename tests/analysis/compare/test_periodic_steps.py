"""Comparisons of programs with work that only every nth step does. The timelines are generated."""

import functools
import random
from uuid import uuid4

import pytest
from timelines import LAYER, MODEL, every, training
from traces import Trace

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.cli.output.compare_table import comparison_status
from warpwatch.schema.config.file import Thresholds

UPDATE = [("update", 5000)]


@functools.cache
def header():
    return Trace().run()


def compared(base, head, thresholds=None):
    sides = ([header().model_copy(update={"id": uuid4(), "results": each})] for each in (base, head))
    return compare_runs(*sides, thresholds)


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
    (step,) = compared(*(training(40, every(10, work)) for work in (before, after))).steps
    assert (step.verdict, step.head_ns - step.base_ns) == ("slower", pytest.approx(500_000, abs=10))
    assert [(each.kind, each.kernel) for each in step.changes if abs(each.change_ns) > 1000] == [change]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("named", ["train", None])
def test_an_unchanged_program_gets_no_verdict_whatever_its_length_and_its_caches(seed, named):
    chance = random.Random(seed)
    work = chance.choice([UPDATE, [("matmul", 5000)], [("norm", 21), ("matmul", 900), ("update", 800)]])
    extra, count = (
        every(chance.choice([2, 3, 4, 8, 10]), work, chance.choice([0, -1])),
        chance.randint(12, 45),
    )
    cold = training(count, extra, named, tuning=chance)
    for length in (count, chance.randint(12, 45)):
        assert not {"slower", "faster"} & set(compared(cold, training(length, extra, named)).counts)


@pytest.mark.parametrize("named", ["train", None])
@pytest.mark.parametrize(("period", "phase"), [(10, 0), (10, 9), (8, 7), (5, 0)])
def test_twenty_steps_of_a_real_llama_with_an_evaluation_are_the_same_with_cold_caches(named, period, phase):
    launches = Trace().launches()
    model = launches[: len(launches) // 5]
    forward = model[: next(at for at, (name, _) in enumerate(model) if "cross_entropy" in name) + 1]
    evaluation = every(period, forward * 2, phase)
    comparison = compared(
        *(training(20, evaluation, named, model, each) for each in (random.Random(0), None))
    )
    (step,) = comparison.steps
    assert (step.head_ns, comparison_status(comparison)) == (pytest.approx(step.base_ns), 0)


@pytest.mark.parametrize("work", [UPDATE, [("embed", 5000)]], ids=["another kernel", "one of the step's"])
def test_work_that_is_too_rare_to_count_is_no_part_of_the_steps_change(work):
    base, head = (training(count, every(20, work)) for count in (25, 35))
    (step,) = compared(base, head).steps
    assert (step.verdict, step.changes) == ("same", [])
    outside = [each.benchmark for each in base if each.params == {"step": "outside the steps"}]
    assert outside == ["update"] * (work == UPDATE)


def test_a_side_that_is_too_short_to_show_the_work_gives_no_answer(capsys):
    comparison = compared(*(training(count, every(10, UPDATE)) for count in (25, 40)))
    assert (comparison_status(comparison), comparison.steps) == (2, [])
    assert "every 10 steps, and the base is too short to show" in " ".join(capsys.readouterr().err.split())


@pytest.mark.parametrize("longer", ["base", "head"])
def test_ten_steps_that_were_found_as_one_are_not_ten_times_slower(longer, capsys):
    sides = [training(60, every(10, UPDATE * (side == longer)), named=None) for side in ("base", "head")]
    comparison = compared(*sides)
    assert (comparison_status(comparison), comparison.steps) == (2, [])
    assert f"one step of the {longer} holds several" in " ".join(capsys.readouterr().err.split())


def test_memory_over_its_threshold_still_fails_where_the_steps_are_not_comparable():
    base, head = (training(count, every(10, UPDATE)) for count in (25, 40))
    base[1].peak_memory_bytes, head[1].peak_memory_bytes = 2**30, 2**31
    comparison = compared(base, head, Thresholds(cost_thresholds={"peak_memory": 5}))
    assert (comparison.items[0].verdict, comparison_status(comparison)) == ("worse_resources", 1)


def test_a_slower_kernel_still_fails_where_the_steps_are_not_comparable():
    slower = [(name, time_us * (2 if name == "attention" else 1)) for name, time_us in MODEL]
    comparison = compared(training(60, named=None), training(60, every(10, UPDATE), None, slower))
    assert [each.benchmark for each in comparison.items if each.verdict == "slower"] == ["attention"]


@pytest.mark.parametrize(
    ("named", "model"),
    [
        ("train", (MODEL + UPDATE) * 2),
        (None, MODEL * 4 + UPDATE),
        (None, MODEL[:1] + LAYER * 24 + MODEL[1:] + UPDATE),
    ],
    ids=["a marked step twice over", "more micro-batches", "more layers"],
)
def test_a_step_that_really_does_more_is_slower(named, model):
    base, head = (training(20, named=named, model=each) for each in (MODEL + UPDATE, model))
    assert [each.verdict for each in compared(base, head).steps] == ["slower"]

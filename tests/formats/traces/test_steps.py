"""Finding the steps of generated timelines."""

import random

import pytest
from timelines import LAYER, MODEL, MODEL_US, Timeline
from traces import Trace

from warpwatch.formats.traces.program import program_results
from warpwatch.formats.traces.steps import find_steps
from warpwatch.formats.traces.timeline import Activity, Range, Step


@pytest.mark.parametrize("seed", range(20))
def test_the_step_is_not_a_layer_an_autotuner_or_ten_steps_with_a_log(seed):
    chance, timeline = random.Random(seed), Timeline()
    timeline.launch([("fill", 5), ("normal", 50)] * chance.randint(0, 40))
    timeline.launch([("fill", 80), ("norm", 25)] * chance.randint(0, 1500))
    for step in range(count := chance.randint(5, 45)):
        timeline.launch(MODEL, wait_us=200)
        timeline.launch([("Memcpy DtoH", 0)] * (step % 10 == 9))
    timeline.launch([("save", 400)] * chance.randint(0, 3))
    steps = timeline.steps()["step"]
    assert set(steps) == {(MODEL_US + 200, MODEL_US)}
    assert len(steps) >= (count - 2) // 2


def test_ranges_name_the_steps_and_an_epoch_around_them_does_not():
    timeline = Timeline()
    for number in range(3):
        timeline.launch(MODEL, f"prefill {number}")
        for _ in range(4):
            timeline.launch(LAYER, "decode", wait_us=20)
    timeline.ranges += [Range("epoch", 0, timeline.now), Range("attention", 0, 5)]
    assert timeline.steps() == {"prefill": [(MODEL_US, MODEL_US)] * 3, "decode": [(500, 480)] * 12}


@pytest.mark.parametrize("name", ["Optimizer.step#AdamW.step", "loss"])
def test_a_range_around_a_small_part_of_the_step_is_not_the_step(name):
    timeline = Timeline()
    for _ in range(5):
        timeline.launch(MODEL)
        timeline.launch([("update", 100)], name)
    assert set(timeline.steps()["step"]) == {(MODEL_US + 100, MODEL_US + 100)}


def test_a_step_that_autotunes_is_left_out():
    timeline = Timeline()
    timeline.launch(MODEL + [("norm", 900)] * 50, "ProfilerStep#0")
    timeline.launch(MODEL, "ProfilerStep#1")
    assert timeline.steps() == {"step": [(MODEL_US, MODEL_US)]}


def test_a_host_that_runs_ahead_does_not_shorten_the_step():
    activities = [Activity("matmul", 1000 * step, 1000 * step + 1000, 10 * step) for step in range(5)]
    ranges = [Range(f"ProfilerStep#{step}", 10 * step, 10 * step + 10) for step in range(5)]
    assert [each.wall_ns for each in find_steps(activities, ranges)["step"]] == [1000] * 5


def test_kernels_that_overlap_count_once():
    spans = [(0, 10), (2, 5), (8, 12), (20, 21)]
    assert Step([Activity("each", start, end, 0) for start, end in spans], 30).gpu_ns == 13


def test_shapes_that_grow_with_each_step_are_one_series():
    timeline = Timeline()
    for length in range(100, 110):
        timeline.launch([("attention", 60)], "decode", operator="sdpa", inputs=f"bf16[1,{length}]")
    assert [each.params for each in timeline.results()[2:]] == [
        {"step": "decode", "op": "sdpa", "inputs": "varying"}
    ]


def test_kernels_of_no_step_are_kept():
    timeline = Timeline()
    timeline.launch([("embed", 30), *LAYER * 8, ("head", 500)])
    outside = [each for each in timeline.results() if not each.step]
    assert [(each.benchmark, each.time_ns) for each in outside] == [("embed", 30_000), ("head", 500_000)]


def test_a_trace_in_which_nothing_repeats_counts_as_one_step_with_no_wall_time():
    timeline = Timeline()
    timeline.launch([("one", 30), ("two", 70)], wait_us=1000)
    assert [(each.benchmark, each.provider, each.time_ns) for each in timeline.results()] == [
        ("whole trace", "gpu", 100_000),
        ("two", "default", 70_000),
        ("one", "default", 30_000),
    ]


@pytest.mark.parametrize(("repeats", "has_step"), [(4, False), (10, True)])
def test_a_few_repeats_after_a_scripts_timing_calls_are_no_step(repeats, has_step):
    timeline = Timeline()
    timeline.launch(MODEL * repeats)
    assert bool(program_results(timeline.activities, [], "bench.py", "", only_steps=True).results) == has_step


@pytest.mark.parametrize(
    ("names", "counts"),
    [
        ([f"iteration{each}" for each in range(5)], {"iteration": 5}),
        ([f"step {each}" for each in (0, 10, 20)], {"step": 3}),
        ([f"epoch {e} step {s}: fp8" for e in range(2) for s in range(3)], {"epoch step: fp8": 6}),
        ([f"request {each**2}" for each in range(40)], {"request": 40}),
        (["decode bs=1", "decode bs=32"] * 3, {"decode bs=1": 3, "decode bs=32": 3}),
        (["prefill 128", "prefill 512"], {"prefill 128": 1, "prefill 512": 1}),
        ([f"n={n} run {each}" for n in (8, 64) for each in range(3)], {"n=8 run": 3, "n=64 run": 3}),
        (["0", "1", "2"], {"step": 3}),
    ],
)
def test_a_counter_is_no_part_of_a_steps_name_but_a_size_is(names, counts):
    timeline = Timeline()
    for name in names:
        timeline.launch(LAYER, name)
    assert {name: len(own) for name, own in timeline.steps().items()} == counts


def test_numbered_ranges_that_come_back_with_other_work_are_not_pooled():
    timeline = Timeline()
    for _ in range(3):
        timeline.launch(LAYER, "stage 1")
        timeline.launch(MODEL, "stage 2")
    assert timeline.steps() == {"stage 1": [(480, 480)] * 3, "stage 2": [(MODEL_US, MODEL_US)] * 3}


def test_a_last_step_that_was_cut_short_is_left_out():
    timeline = Timeline()
    for kernels in (MODEL, MODEL, MODEL[:9]):
        timeline.launch(kernels, "train")
    assert timeline.steps() == {"train": [(MODEL_US, MODEL_US)] * 2}


@pytest.mark.parametrize("lengths", [(20, 27, 34), (34, 27, 20)])
def test_requests_of_different_lengths_have_the_token_as_their_step(lengths):
    timeline = Timeline()
    for tokens in lengths:
        timeline.launch([("prefill", 3000), *[("gemv", 500), ("attention", 700)] * tokens])
    assert set(timeline.steps()["step"]) == {(1200, 1200)}


def test_two_whole_steps_are_enough_if_the_trace_holds_nothing_else():
    timeline = Timeline()
    timeline.launch(MODEL * 2)
    assert timeline.steps() == {"step": [(MODEL_US, MODEL_US)]}


@pytest.mark.parametrize("steps", [2, 2.3, 2.6, 3, 5])
def test_a_short_recording_of_a_real_llama_has_its_step_and_not_a_few_of_its_kernels(steps):
    launches, timeline = Trace().launches(), Timeline()
    length = len(launches) // 5
    timeline.launch(launches[: int(steps * length)])
    found = find_steps(timeline.activities, [], has_ended=True)["step"]
    assert {len(each.activities) for each in found} == {length}


@pytest.mark.parametrize("has_ended", [True, False])
def test_a_new_kernel_does_not_give_one_launch_the_name_of_another(has_ended):
    def matmuls(*added):
        timeline = Timeline()
        timeline.launch([*added, ("matmul", 1000), ("relu", 100), ("matmul", 4000), ("softmax", 100)] * 10)
        results = program_results(timeline.activities, [], None, "", has_ended=has_ended).results
        return {each.params["launch"]: each.time_ns / 1000 for each in results if each.benchmark == "matmul"}

    base, head = matmuls(), matmuls(("clip", 200))
    if has_ended:
        assert base == head == {"1 of 2": 1000, "2 of 2": 4000}
    else:
        assert base == {"1 of 2 from relu": 4000, "2 of 2 from relu": 1000}
        assert head == {"1 of 2 from clip": 1000, "2 of 2 from clip": 4000}

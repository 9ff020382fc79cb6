"""Comparisons of real recordings of benchmarks/programs/llama.py, training on an H100 at its power cap."""

import lzma
from itertools import permutations
from pathlib import Path

import pytest

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.schema.run import Run, Selection


@pytest.fixture(scope="module")
def runs():
    """Three unchanged runs, and then one for each of the planted changes."""
    with lzma.open(Path(__file__).with_name("h100_llama_runs.jsonl.xz")) as lines:
        return dict(
            zip((0, 1, 2, "slower", "unfused", "item"), map(Run.model_validate_json, lines), strict=True)
        )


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
    (rest,) = (each.change_ns for each in step.changes if each.kind == "rest")
    assert abs(rest) < (step.head_ns - step.base_ns) / 10


def test_an_added_item_call_is_idle_time(runs):
    assert compare_runs([runs[0]], [runs["item"]]).steps[0].changes[0].kind == "idle"

"""The pages of a traced program, in Chromium. Each head is a real step with changes planted in it."""

from itertools import pairwise

import pytest
from traces import Trace

from warpwatch.cli.example import recorded_runs
from warpwatch.schema.run import Commit


@pytest.fixture(scope="module")
def traced(host, generator):
    head = Trace("b").slower("_swiglu_backward", 1.5).followed_by("coopB_TNT")
    runs = [Trace().run(), head.renamed("_triton_rope", "<b>rope").run()]
    for run, chain in zip(runs, ("a", "ab"), strict=True):
        run.commit = Commit(**generator().commit(chain))
    with host(runs) as hosted:
        yield hosted.url, *(each.id for each in runs)


def test_a_comparison_draws_the_step_as_a_waterfall_that_ends_at_the_whole_change(visit, page, traced):
    url, base, head = traced
    view = visit(f"{url}/compare", base=base, head=head)
    card = page.locator(".waterfall")
    assert card.locator("h2").inner_text().startswith("step: 19.26 ms → 22.6")
    assert view.rows(card)[1][1].startswith("cuBLAS matmul has 4 → 8 launches")
    assert "<b>rope" in card.locator(".ytick text").all_text_contents()
    traces = card.locator(".chart").evaluate("chart => chart.data")
    bars = sorted(bar for each in traces for bar in zip(each["y"], each["base"], each["x"], strict=True))
    ends = [start + size for _, start, size in bars]
    assert [start for _, start, _ in bars] == pytest.approx([0, *ends[:-2], 0])
    assert ends[-1] == pytest.approx(ends[-2]) == pytest.approx(3.35, abs=0.05)


@pytest.fixture(scope="module")
def unfused(host):
    """The example's training step, whose head has a fusion turned off."""
    trained = [run for run in recorded_runs() if any(each.benchmark == "train" for each in run.results)]
    runs = [next(run for run in trained if ("planted" in run.labels) == planted) for planted in (False, True)]
    with host(runs) as hosted:
        yield hosted.url, *(each.id for each in runs)


def test_each_bar_of_a_waterfall_stays_in_its_own_row(visit, page, unfused):
    url, base, head = unfused
    visit(f"{url}/compare", base=base, head=head)
    boxes = page.locator(".waterfall .bars .point path").evaluate_all(
        "bars => bars.map(bar => bar.getBoundingClientRect()).map(box => [box.top, box.bottom])"
    )
    assert len(boxes) == page.locator(".waterfall .ytick").count() > 4
    assert all(above[1] < below[0] for above, below in pairwise(sorted(boxes)))


def test_a_kernel_that_the_waterfall_accounts_for_is_not_called_uncompared(visit, page, unfused):
    url, base, head = unfused
    visit(f"{url}/compare", base=base, head=head)
    assert "<MulFunctor> runs on other shapes" in page.locator(".waterfall").inner_text()
    assert page.locator(".note.axes").all_inner_texts() == []


def test_a_run_shows_its_step_and_leads_to_its_history(visit, page, traced):
    url, base, _ = traced
    view = visit(f"{url}/runs/{base}")
    facts = view.facts(page.locator(".step"))
    assert facts["The GPU waits for the host"].startswith("5.832 ms")
    view.follow(page.locator(".step").get_by_role("link", name="History").click)
    first_points = [next(iter(view.lines(index=index).values()))[0] for index in (0, 1)]
    assert sorted(first_points) == pytest.approx([13.43, 19.26], abs=0.01)

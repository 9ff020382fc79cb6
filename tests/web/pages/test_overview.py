"""The front page, and the lists of runs."""

from datetime import timedelta

import httpx
from playwright.sync_api import expect

from warpwatch.cli.commands.serve import serving
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings


def test_a_card_has_the_newest_commits_peak_its_share_of_the_ceiling_and_a_chart(visit):
    view = visit("/")
    card = view.page.locator("#project-kernels .benchmark", has_text="softmax")
    assert view.rows(card) == [["triton", "3,000", "94%", "2.00\xd7"], ["torch", "1,500", "47%", "\u2013"]]
    assert view.lines(card) == {"triton": [2000, 2400, 3000], "torch": [1000, 1200, 1500]}
    expect(card).to_contain_text("Test GPU · Triton 3.9.0")


def test_old_data_is_shown_with_its_age(visit):
    section = visit("/").page.locator("#project-kernels")
    expect(section.locator(".quiet")).to_contain_text("Nothing has run since 2025-03-01 00:08 UTC")
    expect(section.locator(".benchmark")).to_have_count(2)


def test_a_gpu_keeps_its_tiles_when_another_has_much_newer_runs(host, generate, visit):
    def run(device, *benchmarks, **fields):
        results = [generate.result(benchmark=name) for name in benchmarks]
        return generate.run(*results, commit=generate.commit("a"), machine={"device": device}, **fields)

    runs = [run("Old GPU", "retired", ceilings={"copy_gbps": 3200})]
    for device, benchmarks in (("Old GPU", ["add", "scan"]), ("New GPU", ["add"])):
        generate.clock += timedelta(days=20)
        runs.append(run(device, *benchmarks))
    with host(runs) as hosted:
        page = visit(hosted.url).page
        tiles = page.locator(".benchmark h3 a").evaluate_all("links => links.map(link => link.search)")
        assert tiles == [
            f"?project=kernels&benchmark={name}&device={device}+GPU"
            for name, device in (("add", "New"), ("add", "Old"), ("scan", "Old"))
        ]
        expect(page.locator(".others")).to_have_text("Other benchmarks: retired")
        expect(page.locator("dl.device").last).to_contain_text("3,200 GB/s")


def test_only_current_failures_are_listed(visit):
    page = visit("/").page
    expect(page.locator("#project-shapes .failures")).to_contain_text("SyntaxError")
    expect(page.locator("#project-kernels .failures")).to_have_count(0)


def test_an_empty_server_says_how_to_get_a_run():
    with serving(Settings(), Config(), "127.0.0.1", 0) as url:
        assert "warpwatch run --quick" in httpx.get(url).text
        assert "There is no run here" in httpx.get(f"{url}/runs").text


def test_runs_are_listed_latest_first_a_page_at_a_time(visit, monkeypatch, generator):
    monkeypatch.setattr("warpwatch.web.pages.run._RUNS_PER_PAGE", 5)
    view = visit("/runs", project="kernels")
    rows = view.rows()
    assert len(rows) == 5
    view.follow(view.page.get_by_text("Older runs").click)
    rows += view.rows()
    assert [row[1] for row in rows] == [f"{generator.sha(name)[:7]} Commit {name}" for name in "cbadcbad"]
    assert [rows[0][-1], rows[5][-1]] == ["8 ok 2 skipped", "7 ok 3 wrong"]
    expect(view.page.get_by_text("Older runs")).to_have_count(0)

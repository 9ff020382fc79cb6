"""`warpwatch report` writes a site that works from disk."""

import json
import re
from html import unescape

import pytest
from typer.testing import CliRunner

from warpwatch.cli.main import app
from warpwatch.cli.support.wiring import connect
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError

pytestmark = pytest.mark.slow

AWKWARD = '</script><img src=x onerror=alert(1)> ../a &amp; "é"'


def report(*arguments):
    done = CliRunner().invoke(app, ["report", *map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def site(tmp_path_factory, generator):
    folder, generate = tmp_path_factory.mktemp("report"), generator()
    for chain in ("a", "ab"):
        results = [
            generate.result(n * slowness, benchmark=AWKWARD, params={"n": n}, provider=provider)
            for n in (1024, 4096)
            for provider, slowness in (("triton", 1), ("torch", 2))
        ]
        (folder / f"{chain}.json").write_text(generate.run(*results, commit=generate.commit(chain)).to_json())
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARPWATCH_HOME", str(folder / "home"))
        assert report(folder / "site", *folder.glob("*.json"))["left_out"] == 0
    assert not (folder / "home" / "warpwatch.db").exists()
    return folder / "site"


def dangling(site):
    texts = "".join(page.read_text() for page in site.glob("*.html"))
    named = {*re.findall(r' (?:href|src|action|data-page)="([^"#]+)', texts)}
    for listing in re.findall(r'"customdata":(\[[^\]]*\])', texts):
        named |= set(filter(None, json.loads(listing)))
    assert "static/style.css" in named
    return {name for name in named if not (site / unescape(name)).is_file() and name != "x"}


def test_every_address_in_it_is_a_file_of_it(site):
    assert dangling(site) == set()


def test_a_case_has_a_history_page_for_each_metric_and_not_for_each_combination_of_menus(site):
    # A page that is opened from another one may spell out a metric's page again.
    cases, metrics = 2, 3
    assert cases * metrics <= len(list(site.glob("history-*.html"))) <= 3 * cases * metrics


def test_from_disk_charts_are_drawn_and_links_menus_and_marks_work_with_no_request(site, browser):
    page, faults = browser.new_page(), []
    page.on("request", lambda request: request.url.startswith(site.as_uri()) or faults.append(request.url))
    for event in ("pageerror", "requestfailed", "dialog"):
        page.on(event, lambda fault: faults.append(fault))
    page.goto((site / "index.html").as_uri())
    page.locator("a[href^=sweep-]").first.click()
    page.wait_for_selector(".chart.drawn .point")
    assert page.inner_text("h1") == AWKWARD
    with page.expect_navigation():
        page.locator("label:has(input[value=time])").click()
    page.wait_for_selector(".chart.drawn .point")
    assert page.is_checked("input[value=time]")
    with page.expect_navigation():
        page.locator(".chart.drawn .point").first.click(force=True)
    assert page.url.startswith(f"{site.as_uri()}/runs-")
    page.close()
    assert faults == []


def test_a_short_report_of_the_database_replaces_only_the_last_one(tmp_path, generate):
    with connect(Settings(), Config()) as client:
        for project in ("kernels", "others"):
            client.upload(generate.run(project=project))
    (site := tmp_path / "site").mkdir()
    (site / "CNAME").write_text("mine")
    assert report(site, "--pages", 6)["pages"] == 6
    assert "others" in (site / "index.html").read_text()
    assert report(site, "--pages", 2, "--project", "kernels")["left_out"] > 0
    assert "others" not in (site / "index.html").read_text()
    assert (len(list(site.glob("*.html"))), (site / "CNAME").read_text(), dangling(site)) == (
        2,
        "mine",
        set(),
    )


def test_nothing_is_written_over_or_without_runs(tmp_path):
    with pytest.raises(WarpwatchError, match="there are no runs"):
        report(tmp_path / "site")
    assert not (tmp_path / "site").exists()
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(WarpwatchError, match="not from an earlier report"):
        report(tmp_path)
    with pytest.raises(WarpwatchError, match="is a file"):
        report(tmp_path / "index.html")

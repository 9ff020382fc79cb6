"""What a kernel team asks each morning. Each answer is at most three clicks from the front page."""

import csv
import shlex
import struct
from pathlib import Path
from statistics import geometric_mean

import httpx
import pytest
from playwright.sync_api import expect

from warpwatch.cli.example import recorded_runs


class Walk:
    """Starts on the front page, and counts the clicks."""

    def __init__(self, view):
        self.view, self.page, self.clicks = view, view.page, 0

    def step(self, action):
        self.clicks += 1
        assert self.clicks <= 3
        return self.view.follow(action)

    def click(self, name, within="main"):
        return self.step(self.page.locator(within).get_by_role("link", name=name).first.click)

    def open(self, project, benchmark, name):
        return self.click(name, f"#project-{project} .benchmark:has(h3:has-text('{benchmark}'))")


@pytest.fixture
def walk(visit, morning):
    return Walk(visit(f"{morning.url}/", charts=False))


def recorded(morning, benchmark, provider, run=10):
    """Of the newest recorded run under the newest Triton, unless another is named."""
    results = morning.recorded[run].results
    return [each for each in results if (each.benchmark, each.provider) == (benchmark, provider)]


def test_what_got_slower_or_broke_and_whether_the_workers_live(walk, morning, generator):
    page, (broke, slowed) = walk.page, (generator.sha(name)[:7] for name in "lh")
    expect(page.locator("h1")).to_have_text(
        "2 regressions: 1 series got slower and 1 broke (1 not yet confirmed); 1 other series failed"
    )
    tiles = walk.view.facts(page.locator(".status"))
    assert (tiles["Regressions"], tiles["Series failing"]) == (
        "2 in 2 series and 2 alerts; 1 not yet confirmed",
        "2 0 not measured",
    )
    assert (tiles["Workers alive"], tiles["Jobs waiting"]) == ("1 of 2 0 busy", "0")
    assert set(page.locator(".regressions a").all_inner_texts()) == {
        f"add n=1024 triton broke at {broke}",
        f"softmax N=4096 triton got slower (+25.0%) at {slowed}",
    }
    assert page.locator(".regressions").bounding_box()["y"] < 500


def test_which_commit_did_it_by_how_much_and_why(walk, morning, generator):
    view = walk.click("got slower")
    facts = view.facts()
    assert facts["Time"] == "+25.0%"
    assert facts["Commit"].startswith(f"{generator.sha('h')[:7]} =Widen the <b>tile</b>")
    assert facts["Why"] == "spills 0 → 48 bytes a thread registers 64 → 255 DRAM bytes read 6M → 9M"
    assert [round(each) for each in view.lines()["Triton 3.6.0"]] == [8] * 7 + [10] * 5
    assert walk.click("Counters").lines() == {
        "Triton 3.6.0": [64] * 7 + [255] * 5,
        "Triton 3.9.0": [None] * 11 + [64],
    }
    walk.click("Code", ".steps")
    expect(view.page.locator(".diff .added td:last-child")).to_contain_text(["st.local.b32"])


def test_a_newcomer_finds_the_examples_planted_alert(visit, host):
    with host(list(recorded_runs())) as example:
        walk = Walk(visit(f"{example.url}/", charts=False))
        walk.click("Alerts", "#project-example")
        facts = walk.click("normalise N=32768 triton got slower").facts()
        assert (facts["Time"], facts["Commit"]) == ("4.6\xd7", "f9d780f Give each row two warps")
        assert facts["Why"].startswith("spills 0 → 5,416 bytes a thread")
        expect(walk.page.locator("main").get_by_text("planted", exact=True).first).to_be_visible()
        # Its commits, at which no softmax ran, leave no gap in that history.
        on_h100 = {"project": "example", "device": "NVIDIA H100 80GB HBM3"}
        history = visit(f"{example.url}/history", benchmark="softmax", **on_h100)
        assert len(history.ticks()) == 5
        versus = visit(f"{example.url}/versus", project="example", benchmark="mxfp8_matmul")
        assert [row[0] for row in versus.rows()[:2]] == ["NVIDIA H100 80GB HBM3", "NVIDIA H200"]

        walk = Walk(visit(f"{example.url}/branches", charts=False, project="example"))
        slowed = walk.click("planted-slowdown").rows()[0]
        assert slowed[:5] == ["slower", "planted_add n=67108864", "triton", "261.4 µs", "266.6 µs"]
        releases = visit(f"{example.url}/releases", charts=False, **on_h100)
        expect(releases.page.locator(".ready strong").first).to_have_text(
            "At a cost: 4 slower, compile time grew in 1, and 2 went unmeasured in the head"
        )
        assert releases.rows(releases.page.locator(".moved"))[0][:3:2] == [
            "dot_scaled triton size=8192 warps=8",
            "slower +153.4%",
        ]


def test_whether_the_next_triton_can_be_taken(walk, morning):
    view = walk.click("Releases", "#project-team")
    card = view.page.locator(".ready")
    expect(card.locator("h2, strong")).to_have_text(
        ["Triton 3.9.0 next", "At a cost: 1 slower, and 1 failed on both sides"]
    )
    assert view.facts(card) == {"Faster": "1", "Slower": "1", "Failures": "1", "Same": "8"}
    expect(card).to_contain_text(f"Time {(1.1 * 0.8) ** 0.1 - 1:+.1%}, as the geometric mean of 10 pairs")
    assert view.rows(view.page.locator(".moved")) == [
        ["softmax triton N=256", "2.000 µs", "slower +10.0%"],
        ["add triton n=1024", "wrong", "failing wrong"],
        ["softmax triton N=4096", "10.00 µs", "faster -20.0%"],
    ]

    walk.step(lambda: view.page.get_by_label("Project").select_option("example"))
    expect(view.page.locator(".ready h2")).to_contain_text(["Triton 3.9.0", "Triton 3.7.1"])
    expect(view.page.locator(".note.warn")).to_have_count(0)
    old, new = (
        {str(r.params): r.time_ns for r in recorded(morning, "mxfp8_matmul", "1cta", n)} for n in (9, 11)
    )
    mean = geometric_mean(new[case] / old[case] for case in new)
    rows = view.rows(view.page.locator(".benchmarks"))
    assert (rows[0][1], rows[0][3], rows[1][2]) == ("1cta", f"{mean - 1:+.1%} 1 faster", "\u2013 6 new")


def test_how_softmax_scales_and_where_that_changed(walk, morning):
    view = walk.open("example", "softmax", "Sweep")
    for provider in ("triton", "torch"):
        rates = [each.bytes / each.time_ns for each in recorded(morning, "softmax", provider)]
        assert view.lines()[provider] == pytest.approx(rates)
    assert view.rules() == [morning.recorded[10].ceilings.copy_gbps]
    assert view.layout()["xaxis"]["type"] == "log"

    walk.click("Heat map")
    first, last = (recorded(morning, "softmax", "triton", run)[-1] for run in (2, 10))
    moved, commit = f"{last.time_ns / first.time_ns - 1:+.1%}", morning.recorded[7].commit
    assert view.rows()[0][::3] == ["M=256 N=262144", moved]
    assert view.rows()[0][5] == f"in the 4 commits {morning.recorded[4].commit.sha[:7]}..{commit.sha[:7]}"
    tile = view.page.locator(".heatmap-label", has_text=moved).last
    tile.hover(force=True)
    expect(view.page.locator(".hovertext")).to_contain_text(morning.recorded[10].commit.subject)
    walk.step(lambda: tile.click(force=True))
    expect(view.page.locator("h1")).to_have_text("softmax M=256 N=262144")


def test_whether_two_ctas_are_ahead_at_each_size_on_each_device(walk):
    view = walk.open("team", "matmul", "1CTA against 2CTA")
    assert view.lines(index=1) == {"2cta": [0.8, 1.25]}
    cards = view.rows(view.page.locator(".devices"))
    assert [(row[0], *row[2:4]) for row in cards] == [
        ("Card A", "1 of 2 cases", "1.00\xd7"),
        ("Card B", "0 of 2 cases", "0.85\xd7"),
    ]
    assert walk.click("Card B").lines(index=1) == {"2cta": [0.8, 0.9]}


def test_what_a_branch_does_against_its_fork_point(walk, generator):
    fork = generator.sha("j")[:7]
    view = walk.click("Branches", "#project-team")
    assert view.rows()[0][:3:2] == ["narrow-rows", fork]
    walk.click("narrow-rows")
    expect(view.page.locator("h1")).to_have_text("Compare narrow-rows against its fork point")
    expect(view.page.locator(".note.info")).to_have_text(f"The base, {fork}, is the fork point from main.")
    expect(view.page.locator(".verdict strong")).to_have_text("No regression, 1 faster")
    assert view.rows()[0][:5] == ["faster", "softmax N=256", "triton", "1.998 µs", "1.000 µs"]


def test_when_a_kernels_registers_or_a_counter_changed(walk, morning):
    view = walk.open("example", "softmax", "Counters")
    kernels = [recorded(morning, "softmax", "triton", run)[-1].kernels for run in (0, 3, 6, 9)]
    registers = [max(kernel.registers for kernel in each) for each in kernels]
    assert view.lines()["Triton 3.6.0"] == registers
    step = f"{registers[1]} → {registers[2]} in the 4 commits 37f3524..{morning.recorded[6].commit.sha[:7]}"
    expect(view.page.locator(".steps li").first).to_contain_text(step)
    walk.step(
        lambda: view.page.get_by_role("combobox", name="Figure").select_option(label="DRAM read (bytes)")
    )
    counted = [sum(kernel.counters["dram__bytes_read.sum"] for kernel in each) for each in kernels]
    assert view.lines()["Triton 3.6.0"] == pytest.approx(counted)


def test_the_share_menu_exports_a_view(walk, morning):
    page, run = walk.open("example", "softmax", "Sweep").page, morning.recorded[10]
    page.get_by_text("Share", exact=True).click()
    saved = {}
    for kind in ("CSV", "PNG"):
        with page.expect_download() as download:
            page.locator(".share").get_by_text(kind, exact=True).click()
        saved[kind] = Path(download.value.path()).read_bytes()
    rows = [row for row in csv.DictReader(saved["CSV"].decode().splitlines()) if row["provider"] == "torch"]
    times = {each.params["N"]: each.time_ns for each in recorded(morning, "softmax", "torch")}
    assert {int(row["N"]): float(row["time_ns"]) for row in rows} == times
    assert struct.unpack(">4s12xII", saved["PNG"][:24]) == (b"\x89PNG", 2400, 1200)

    link, call, command = page.locator(".share code").all_inner_texts()
    assert httpx.URL(link).params["commit"] == run.commit.sha
    assert httpx.get(f"{link}&format=csv").content == saved["CSV"]
    assert {each["run_id"] for each in httpx.get(shlex.split(call)[1]).json()["items"]} == {str(run.id)}
    checkout, measure = command.split(" && ")
    assert checkout == f"git switch --detach {run.commit.sha[:12]}"
    assert measure == "warpwatch run --project=example --env=triton-latest --benchmark=softmax"

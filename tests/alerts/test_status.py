"""One answer to "did anything get slower?", on every surface, from the first run. All runs are generated."""

from datetime import timedelta

import pytest
from surfaces import ATOM, agreed_status, badge, feed, headline, page

from warpwatch.cli.example import recorded_runs
from warpwatch.client import ProblemError

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)]


def found(status):
    return sorted((each.benchmark, each.kind, each.confirmed) for each in status.regressions)


def test_one_slow_night_names_its_cases_with_no_worker(history, client):
    for number in range(20):
        history.night(number, a=1, b=1, c=1, d=1)
    assert agreed_status(client).headline.startswith("Nothing got slower or broke in 4 series")
    history.night(20, a=1.08, b=1.08, c=1.08, d=1)
    status = agreed_status(client)
    assert found(status) == [(name, "slower", False) for name in "abc"]
    assert status.headline.startswith("3 regressions: 3 series got slower (not yet confirmed)")
    assert [f"{name} n=1024 triton got slower" in page(client, "/") for name in "abcd"] == [True] * 3 + [
        False
    ]
    item = client.page("/api/v1/status?project=kernels").json()["regressions"][0]
    assert (item["params"], item["provider"], item["commit"]) == ({"n": 1024}, "triton", history.line[20])
    assert item["ratio"] == pytest.approx(1.08, abs=0.005)


def test_the_next_run_withdraws_a_slow_run_that_does_not_repeat(history, client):
    history.steady(10, "a")
    history.night(10, a=2)
    (alert,) = client.alerts()
    history.night(10, a=1)
    assert (agreed_status(client).verdict, client.alert(alert.id).state) == ("ok", "withdrawn")


@pytest.mark.parametrize("steady", [1, 3, 20])
def test_runs_of_the_same_commit_confirm_a_slow_tip(history, client, steady):
    history.steady(steady, "a")
    for night in range(7):
        history.night(steady, a=2)
        assert found(agreed_status(client)) == [("a", "slower", night > 0)]
    assert [each.lead.commit for each in client.alerts()] == [history.line[steady]]


@pytest.mark.parametrize("fields", [{}, {"commit": None}])
def test_a_rerun_that_is_slower_counts_though_no_commit_is_to_blame(history, client, fields):
    for _ in range(8):
        history.night(0, a=1, fields=fields)
    history.night(0, a=1.5, fields=fields)
    assert found(agreed_status(client)) == [("a", "slower", False)]
    assert "between two runs" in next(client.alerts()).title


def test_a_step_too_small_for_one_run_is_found_by_three_of_one_commit(history, client):
    history.steady(12, "a")
    verdicts = [history.night(12, a=1.02) and client.status().verdict for _ in range(3)]
    assert verdicts == ["ok", "ok", "regressed"]
    history.night(13, a=1)
    assert agreed_status(client).verdict == "ok"


@pytest.mark.parametrize(("time_ns", "ratio"), [(1e5, 1.007), (2e3, 1.035)])
def test_a_step_below_the_threshold_or_a_short_kernels_variation_is_noise(history, client, time_ns, ratio):
    history.add(range(12), time_ns)
    history.add(range(12, 20), time_ns * ratio)
    assert (agreed_status(client).verdict, [each.state for each in client.alerts()]) == ("ok", ["noise"])


def test_a_revert_closes_the_alert_with_its_first_run_and_landing_again_is_a_new_one(history, client):
    history.steady(8, "a")
    for number in (8, 9, 10):
        history.night(number, a=1.5)
    (alert,) = client.alerts()
    history.night(11, a=1)
    assert (agreed_status(client).verdict, client.alert(alert.id).state) == ("ok", "fixed")
    assert (
        client.triage(alert.id, "open").lead.reason
        == f"It is back to its earlier speed at {history.line[11][:7]}."
    )
    client.triage(alert.id, "expected")
    history.night(12, a=1.5)
    assert [(each.commit, each.state) for each in agreed_status(client).regressions] == [
        (history.line[12], "open")
    ]


def test_a_slowdown_that_is_mostly_undone_is_still_a_slowdown(history, client):
    history.steady(8, "a")
    for number in range(8, 18):
        history.night(number, a=2 if number < 12 else 1.15)
    assert found(agreed_status(client)) == [("a", "slower", True)]


def test_a_failure_stays_when_a_narrow_run_follows(history, client):
    history.night(0, a=1, b=None)
    for number in range(1, 12):
        history.night(number, a=1, fields={"selection": {"benchmarks": ["a"]}}, after=timedelta(days=1))
    status = agreed_status(client)
    assert (status.verdict, [each.benchmark for each in status.failures]) == ("incomplete", ["b"])
    assert status.headline.startswith("Incomplete: 1 series failed; the latest run was narrowed")
    assert "illegal access" in page(client, "/")


def test_a_rerun_that_fails_replaces_the_result_that_passed(history, client):
    history.steady(3, "a")
    history.night(2, a=None)
    assert found(agreed_status(client)) == [("a", "broke", False)]
    history.night(2, a=1)
    assert agreed_status(client).verdict == "ok"


@pytest.mark.parametrize(
    ("fields", "remark"),
    [
        ({"interrupted": True}, "; the latest run was interrupted"),
        ({"selection": {"quick": True}}, "; the latest run was narrowed"),
        ({}, ""),
    ],
)
def test_all_is_well_is_not_said_of_cases_that_the_newest_commit_lacks(history, client, fields, remark):
    history.steady(3, "abc")
    history.night(3, a=1, fields=fields)
    status = agreed_status(client)
    assert status.headline.startswith(f"Incomplete: 2 series were not measured{remark}")
    assert [each.benchmark for each in status.unmeasured] == ["b", "c"]
    history.night(3, b=1, c=1)
    history.night(3, a=1, fields={"selection": {"benchmarks": ["a"]}})
    assert agreed_status(client).verdict == "ok"


def test_a_first_run_that_was_interrupted_is_not_all_well(history, client):
    history.night(0, a=1, fields={"interrupted": True})
    assert agreed_status(client).verdict == "incomplete"


def test_a_case_that_whole_runs_have_lacked_for_a_week_was_removed(history, client):
    history.night(0, a=1, b=1, c=None)
    verdicts = [
        history.night(n, a=1, after=timedelta(days=1)) and client.status().verdict for n in range(1, 9)
    ]
    assert verdicts == ["incomplete"] * 7 + ["ok"]


def test_an_environment_that_is_no_longer_measured_is_left_out_after_a_month(history, client):
    history.night(0, a=None, fields={"environment": "trial"})
    verdicts = [history.night(n, a=1, after=timedelta(days=20)) and client.status().verdict for n in (1, 2)]
    assert verdicts == ["incomplete", "ok"]


def test_a_file_that_never_imported_counts_until_a_run_gets_past_it(history, client, generate):
    broken = generate.result(benchmark="new.py", params={}, provider="all", status="error", message="Syntax")
    history.run(0, 1e5, broken)
    assert agreed_status(client).verdict == "incomplete"
    history.run(1, 1e5)
    assert agreed_status(client).verdict == "ok"


def test_a_failure_ends_when_its_case_is_timed_by_another_method(history, client, generate):
    history.add(range(2), 1e5)
    history.run(2, generate.result(status="error", message="cannot be captured"))
    assert found(agreed_status(client)) == [("add", "broke", False)]
    history.run(3, history.result(1e5, method="events"))
    assert agreed_status(client).verdict == "ok"


def test_what_was_not_timed_on_the_branch_is_no_data_and_an_unknown_project_is_not_found(
    history, client, generate
):
    history.run(0, 1e5, commit=generate.commit("ax", branch="feature"))
    assert (client.status("kernels").verdict, badge(client)) == ("no_data", "no data")
    history.run(0, generate.result(status="compiled", samples_ns=[], target="sm_90"))
    assert agreed_status(client).verdict == "no_data"
    with pytest.raises(ProblemError, match="404"):
        client.status("kernel")
    for address in ("/badge.svg", "/feed.atom", "/alerts"):
        assert client.page(f"{address}?project=kernel").status_code == 404


def test_the_badge_waits_for_detection(history, client):
    history.steady(5, "a")
    assert badge(client) == "no regression"
    history.night(5, a=2)
    assert badge(client) == "1 regression"


def test_a_title_tells_a_break_from_slowdowns(history, client):
    history.steady(5, "abc")
    history.night(5, a=None, b=1.5, c=1.5)
    (alert,) = client.alerts()
    assert alert.title == f"a n=1024 triton broke at {history.line[5][:7]}, and 2 series got slower"


def test_the_feed_moves_when_an_alert_does(history, client):
    def updated():
        atom = feed(client)
        times = [each.findtext("updated", namespaces=ATOM) for each in atom.findall("entry", ATOM)]
        assert atom.findtext("updated", namespaces=ATOM) == max(times)
        return times[-1]

    history.steady(5, "ab")
    history.night(5, a=None, b=1)
    times = [updated()]
    for change in (
        lambda: history.night(5, a=None, b=1),
        lambda: history.night(5, a=None, b=2),
        lambda: client.triage(1, "acknowledged", "Looking"),
        lambda: history.night(6, a=1, b=1),
    ):
        change()
        times.append(updated())
    assert times == sorted(set(times))
    history.night(7, a=1, b=1)
    assert updated() == times[-1]


def test_the_examples_planted_fault_affects_only_its_own_status(history, client):
    for run in recorded_runs():
        client.upload(run)
    assert (client.status().verdict, badge(client, "")) == ("no_data", "no data")
    history.steady(2, "a")
    assert headline(client.page("/").text).startswith("Nothing got slower or broke in 1 series")
    assert (badge(client, ""), feed(client, "").findall("entry", ATOM)) == ("no regression", [])
    assert "normalise" not in page(client, "/alerts")
    assert found(client.status("example")) == [
        ("normalise", "slower", True),
        ("normalise", "slower_to_compile", True),
    ]
    assert badge(client, "?project=example") == "2 regressions"


@pytest.mark.parametrize("fields", [{}, {"provider": "all"}, {"provider": "all", "params": {}}])
def test_every_chart_of_a_case_draws_its_failure_that_has_no_method(history, client, generate, fields):
    history.add(range(4), 1e5)
    history.run(4, generate.result(status="error", message="illegal access", **fields))
    here = "?project=kernels&benchmark=add&provider=triton"
    charts = [f"/history{here}", f"/heatmap{here}", *["/alerts/1"] * (not fields)]
    assert [address for address in charts if '"name":"failed"' not in client.page(address).text] == []

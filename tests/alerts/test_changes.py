"""Changes as runs come in: where they lie, what they keep, and how they end. All runs are generated."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from warpwatch.alerts import detection, scan
from warpwatch.alerts.reconcile import Reconciler
from warpwatch.client import ProblemError
from warpwatch.schema.config.file import Config

pytestmark = pytest.mark.slow

SPILLING = [{"name": "add", "registers": 255, "spill_bytes": 96, "binary_hash": "b"}]
HEALTHY = [{"name": "add", "registers": 40, "spill_bytes": 0, "binary_hash": "a"}]
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_a_step_is_found_by_its_first_run_with_its_commit_and_cause(history, client):
    for number in range(8):
        history.run(number, history.result(1e5, kernels=HEALTHY))
    for number in (8, 9, 10):
        history.run(number, history.result(1.1e5, kernels=SPILLING))
        assert [each.confirmed for each in client.changes()] == [number > 8]
    (change,), (alert,) = client.changes("kernels"), client.alerts("kernels")
    assert (history.changes(), change.commits, change.state) == ([("slower", 7, 8)], 1, "open")
    assert (change.ratio, change.causes[0].kind) == (pytest.approx(1.1, rel=0.005), "spills")
    assert alert.title == f"add n=1024 triton got slower (+{change.ratio - 1:.1%}) at {history.line[8][:7]}"
    assert client.run(change.after.run_id).commit.subject == change.subject == "Commit 8"


@on_sqlite
def test_a_lone_outlier_and_another_branch_are_no_change(history):
    history.add(range(10), 1e5)
    history.run(10, 3e5)
    history.add(range(11, 16), 1e5)
    for number in (16, 17, 18):
        history.run(number, 2e5, commit={"sha": history.line[number], "branch": "feature"})
    assert history.changes() == []


def test_a_range_narrows_as_it_is_backfilled_and_the_decision_stays(history, client):
    history.add(range(6), 1e5)
    history.add(range(20, 24), 1.2e5)
    (alert,) = client.alerts()
    assert f"in the 15 commits {history.line[5][:7]}..{history.line[20][:7]}" in alert.title
    client.triage(alert.id, "expected", "We need the accuracy")
    history.add([12], 1e5)
    assert history.changes() == [("slower", 12, 20)]
    history.add([16, 13], 1.2e5)
    (change,) = client.changes()
    assert history.changes() == [("slower", 12, 13)]
    assert (change.id, change.alert_id, change.commits) == (alert.lead.id, alert.id, 1)
    assert (change.state, change.note) == ("expected", "We need the accuracy")


def test_series_that_step_at_one_commit_are_one_alert_and_a_later_change_is_open(history, client):
    def measure(environment):
        for number in range(14):
            factors = {"add": 1.2 if number >= 5 else 1, "mul": 1.5 if number >= 5 else 1}
            factors["div"] = 0.5 if number >= 9 else 1
            results = (history.result(1e5 * factor, benchmark=name) for name, factor in factors.items())
            history.run(number, *results, environment=environment)

    measure("default")
    faster, slower = client.alerts()
    assert (slower.counts, slower.lead.benchmark, slower.regression) == ({"slower": 2}, "mul", True)
    assert (faster.counts, faster.regression) == ({"faster": 1}, False)
    client.triage(slower.id, "acknowledged")
    measure("triton-3.9")
    assert [(each.id, each.state, sum(each.counts.values())) for each in client.alerts()] == [
        (faster.id, "open", 2),
        (slower.id, "open", 4),
    ]
    assert {(each.environment, each.state) for each in client.changes(alert=slower.id)} == {
        ("default", "acknowledged"),
        ("triton-3.9", "open"),
    }


@on_sqlite
def test_an_upgrade_is_blamed_and_not_the_commit(history, client):
    history.add(range(6), 1e5)
    history.add(range(5, 9), 1.3e5, triton="3.9.0")
    (alert,) = client.alerts()
    assert alert.title.endswith("with triton 3.6.0 \N{RIGHTWARDS ARROW} 3.9.0")
    assert (alert.lead.commits, [cause.name for cause in alert.lead.causes]) == (0, ["triton"])


@on_sqlite
def test_a_nightly_triton_draws_a_history_on_one_commit(history, client):
    for night in range(9):
        history.run(0, 1.3e5 if night >= 6 else 1e5, triton=f"3.10.0.dev{night}")
    (change,) = client.changes()
    assert change.upgrades == {"triton": ("3.10.0.dev5", "3.10.0.dev6")}


@on_sqlite
@pytest.mark.parametrize("backfilled", [range(10), range(14, 19), range(29)])
def test_old_commits_backfilled_under_todays_triton_are_no_step(history, backfilled):
    history.add([*range(10, 14), *range(19, 30)], 1e5)
    history.add(backfilled, 1.3e5, triton="3.9.0")
    assert history.changes() == []


@on_sqlite
def test_a_step_among_backfilled_commits_is_found_once(history):
    history.add(range(10, 16), 1e5)
    history.add(range(16, 20), 2e5)
    for numbers, time_ns in ((range(5), 0.5e5), (range(5, 16), 1.3e5), (range(16, 19), 2.6e5)):
        history.add(numbers, time_ns, triton="3.9.0")
    assert history.changes() == [("slower", 4, 5), ("slower", 15, 16)]


def test_a_recovery_closes_a_regression_but_overrules_no_decision(history, client):
    history.add(range(8), 1e5)
    history.add(range(8, 12), 1.2e5)
    history.add(range(12, 16), 1.15e5)
    regression = next(alert for alert in client.alerts() if alert.regression)
    assert client.triage(regression.id, "acknowledged").state == "acknowledged"
    history.add(range(16, 19), 1e5)
    assert client.alert(regression.id).state == "fixed"
    assert client.triage(regression.id, "noise").state == "noise"


@on_sqlite
@pytest.mark.parametrize("said", [{"method": "graph"}, {}])
def test_a_series_that_starts_and_stops_failing(history, client, generate, said):
    history.add(range(2), 1e5)
    history.run(2, generate.result(status="skipped", message="no such GPU", **said))
    history.run(3, generate.result(status="error", message="illegal access", **said))
    (change,) = client.changes()
    assert (history.changes(), change.ratio, change.state) == ([("broke", 1, 3)], None, "open")
    assert change.causes[0].text == "error: illegal access"
    history.add([4], 1e5)
    assert (history.changes(), client.alert(change.alert_id).state) == (
        [("broke", 1, 3), ("fixed", 3, 4)],
        "fixed",
    )


@on_sqlite
def test_a_falling_rate_is_slower(history, generate):
    for number in range(10):
        history.run(number, generate.result(samples_ns=[], value=900 if number < 6 else 600, unit="tokens/s"))
    assert history.changes() == [("slower", 5, 6)]


@on_sqlite
def test_a_slow_drift_is_one_change(history, client):
    for number in range(90):
        history.run(number, 1e5 * (1 + 0.001 * min(max(number - 20, 0), 50)))
    (change,) = client.changes()
    assert (change.kind, change.drift, change.ratio) == ("slower", True, pytest.approx(1.05, abs=0.01))


@on_sqlite
def test_a_force_push_takes_a_change_away_and_its_return_finds_the_decision(history, client, generate):
    history.add(range(6), 1e5)
    history.add(range(6, 9), 1.2e5)
    client.triage(next(client.alerts()).id, "expected")
    for number, time_ns in ((6, 1e5), (6, 1.2e5), (7, 1.2e5), (8, 1.2e5)):
        history.line[number] = generate.sha(f"rebased {number} {time_ns}")
        history.run(number, time_ns)
        if time_ns == 1e5:
            assert (list(client.changes()), list(client.alerts())) == ([], [])
    assert [(each.id, each.state, each.commit) for each in client.changes()] == [
        (1, "expected", history.line[6])
    ]


@on_sqlite
def test_a_new_threshold_applies_to_what_is_stored(history, database, client, config):
    history.add(range(6), 1e5)
    history.add(range(6, 9), 1.04e5)
    assert len(history.changes()) == 1
    config.projects["kernels"].thresholds = {"add": 5}
    assert history.changes() == []


@on_sqlite
def test_a_long_history_is_read_whole_only_where_its_last_points_show_something(history, client, monkeypatch):
    monkeypatch.setattr(scan, "RECENT_RUNS", 32)
    monkeypatch.setattr(scan, "_WHOLE_EVERY", 10**9)
    whole, amend = [], Reconciler.reconcile
    monkeypatch.setattr(
        Reconciler, "reconcile", lambda self, to: (whole.append(self.series_id), amend(self, to))
    )

    def measure(number):
        stepped = history.result(1.2e5 if 10 <= number < 72 else 1e5)
        history.run(number, stepped, history.result(1e5, benchmark="steady"))

    for number in range(70):
        measure(number)
    assert history.changes() == [("slower", 9, 10)]
    for number, read, found in [
        (70, [], 1),
        (71, [], 1),
        (72, [1], 1),
        (73, [1], 2),
        (74, [1], 2),
        (5, [1, 2], 2),
    ]:
        whole.clear()
        measure(number)
        assert (len(history.changes()), whole) == (found, read)
    assert [(each.kind, each.state) for each in client.changes()] == [("faster", "open"), ("slower", "fixed")]


def test_two_servers_that_look_at_once_find_each_change_once(history, database, monkeypatch):
    history.add(range(6), 1e5)
    history.add(range(6, 9), 1.2e5)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: detection._scan_project(database, Config(), "kernels"), range(4)))
    assert history.changes() == [("slower", 5, 6)]


def test_a_renamed_benchmark_is_joined_to_its_past_and_parted_again(history, client):
    history.add(range(6), 1e5)
    for number in (6, 7, 8):
        history.run(number, history.result(1.2e5, benchmark="plus"), history.result(1, cache="warm"))
    old, new, warm = (each.id for each in client.series())
    assert history.changes() == []
    assert client.join(old, new).successor == new
    assert [point.commit for point in client.points(new)] == history.line[:9]
    assert [(each.benchmark, each.commit) for each in client.changes()] == [("plus", history.line[6])]
    for series, successor, cause in [
        (new, old, "already part"),
        (old, old, "already part"),
        (old, warm, "differ in cache"),
        (old, 99, "no series"),
    ]:
        with pytest.raises(ProblemError, match=f"422.*{cause}"):
            client.join(series, successor)
    assert client.join(old, None).successor is None
    assert (len(list(client.points(new))), history.changes()) == (3, [])

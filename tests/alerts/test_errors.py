"""A lasting change of the largest error, from upload to every surface. All runs are generated."""

import pytest
from surfaces import agreed_status, page

from warpwatch.alerts import scan
from warpwatch.client import ProblemError

pytestmark = pytest.mark.slow

on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def measure(history, numbers, error, time_ns=1e5, **fields):
    for number in numbers:
        history.run(number, history.result(time_ns, max_error=error, **fields))


def test_a_lasting_rise_is_an_alert_with_its_commit_and_cause_until_it_is_fixed(history, client):
    measure(history, range(4), 2e-6)
    measure(history, (4, 5), 9e-4, precision="tf32")
    assert agreed_status(client).verdict == "ok"
    measure(history, [6], 9e-4, precision="tf32")
    (alert,), place = client.alerts(), history.line[4][:7]
    assert alert.title == f"add n=1024 triton got less accurate (largest error 2.0e-6 → 9.0e-4) at {place}"
    assert (alert.lead.levels, alert.lead.ratio, alert.lead.commits) == ((2e-6, 9e-4), None, 1)
    assert [cause.text for cause in alert.lead.causes] == ["precision full → TF32"]
    assert agreed_status(client).headline.startswith("1 regression: 1 series got less accurate")
    shown = page(client, f"/alerts/{alert.id}")
    assert "Largest error 9.0e-4 was 2.0e-6" in shown
    assert "Confirm and bisect" not in shown
    assert client.page(f"/alerts/{alert.id}?format=csv").text.split()[-1].endswith(",2e-06,0.0009")
    measure(history, [7], 2e-6)
    assert (
        client.alert(alert.id).lead.reason == f"It is back to its earlier accuracy at {history.line[7][:7]}."
    )
    assert agreed_status(client).verdict == "ok"
    measure(history, (8, 9), 2e-6)
    assert [each.counts for each in client.alerts() if not each.regression] == [{"more_accurate": 1}]


@on_sqlite
def test_a_commit_that_trades_accuracy_for_speed_is_one_regression_to_triage(history, client):
    measure(history, range(6), 0)
    measure(history, range(6, 9), 1e-3, 4e4, precision="tf32")
    (alert,) = client.alerts()
    assert (alert.counts, alert.lead.levels) == ({"less_accurate": 1, "faster": 1}, (0, 1e-3))
    with pytest.raises(ProblemError, match="confirm"):
        client.confirm(alert.id)
    client.triage(alert.id, "fixed")
    measure(history, [9], 1e-3, 4e4, precision="tf32")
    assert "marked fixed, but it is still less accurate" in client.alert(alert.id).lead.reason
    client.triage(alert.id, "expected")
    measure(history, [10], 1e-3, 4e4, precision="tf32")
    assert agreed_status(client).verdict == "ok"


@on_sqlite
def test_a_long_history_that_is_read_only_at_its_end_shows_the_rise_and_the_fix(history, client, monkeypatch):
    monkeypatch.setattr(scan, "RECENT_RUNS", 20)
    measure(history, range(42), 1e-6)
    for number in range(42, 66):
        measure(history, [number], 1e-3)
        assert len(client.status("kernels").regressions) == (number >= 44)
    measure(history, [66], 1e-6)
    assert client.status("kernels").regressions == []


@on_sqlite
def test_a_point_has_the_median_error_of_its_runs_and_their_precision(history, client):
    for error in (1e-3, 2e-3, 9e-3):
        measure(history, [0], error, precision="tf32")
    measure(history, [1], 0)
    measure(history, [2], None)
    (series,) = client.series()
    points = [(each.max_error, each.precision) for each in client.points(series.id)]
    assert points == [(2e-3, "tf32"), (0, None), (None, None)]

"""A confirmed alert and a release's loss are diagnosed unattended. The measuring process is a stand-in."""

import pytest
from rig import until

SLOWER = """[environments.slower]
python = "./slower"
"""


@pytest.fixture
def worker_for(embedded, monkeypatch):
    monkeypatch.setattr("warpwatch.background.tasks.DIAGNOSE_S", 0.1)
    return embedded


def diagnosing_job(worker):
    return worker.ended(
        until(lambda: next((each for each in worker.client.jobs() if each.kind == "diagnose"), None))
    )


def test_a_confirmed_alert_is_diagnosed_at_the_commit_that_bisection_found(worker_for, repository):
    commits = [repository.commit(add={"time_ns": time_ns}, other={}) for time_ns in (5e4, 5e4, 8e4)]
    worker = worker_for("confirm_minutes = 30")
    worker.perform(commits[0])
    worker.perform(commits[-1])
    job, (alert,) = diagnosing_job(worker), worker.client.alerts()
    (found,) = worker.client.diagnoses(alert=alert.id)
    assert (job.state, job.run_ids, found.base.commit, found.head.commit) == ("done", [], *commits[1:])
    assert [(each.pair.benchmark, round(each.pair.ratio, 2)) for each in found.cases] == [("add", 1.6)]


def test_a_loss_in_another_environment_is_diagnosed(worker_for, repository, tmp_path):
    (python := tmp_path / "slower").write_text(
        f'#!/bin/sh\nSTAND_IN_SLOWER=2 exec {tmp_path}/stand-in "$@"\n'
    )
    python.chmod(0o755)
    worker = worker_for('confirm_minutes = 30\nenvironments = ["first", "slower"]', SLOWER)
    worker.perform(repository.commit())
    assert diagnosing_job(worker).state == "done"
    (found,) = worker.client.diagnoses("kernels")
    assert (found.base.environment, found.head.environment, found.cases[0].pair.ratio) == (
        "first",
        "slower",
        pytest.approx(2),
    )

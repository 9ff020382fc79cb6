"""One bad upload cannot damage a history. All runs are generated."""

from datetime import UTC, datetime, timedelta

import pytest
from surfaces import agreed_status

from warpwatch.client import ProblemError
from warpwatch.schema.jobs import Fetched

pytestmark = pytest.mark.slow


@pytest.fixture
def stands(history, client):
    """Twenty commits with an alert. Gives a check that main has these many points, and the alert."""
    for number in range(20):
        history.night(number, a=1 if number < 15 else 1.5)

    def check(points=20):
        assert [each.commit for each in client.points(1)] == history.line[:points]
        assert [each.commit for each in agreed_status(client).regressions] == [history.line[15]]

    return check


def upload(history, sha, ancestors, **commit):
    return history.night(
        0, a=1, fields={"commit": {"sha": sha, "branch": "main", "ancestors": ancestors, **commit}}
    )


@pytest.mark.parametrize("ancestors", [slice(20), slice(2), slice(19, None, -2)])
def test_ancestors_in_another_order_or_with_gaps_are_refused(stands, history, client, ancestors):
    with pytest.raises(ProblemError, match=r"422.*commit.ancestors: .* the run .* reported .*nearest first"):
        upload(history, history.line[20], history.line[ancestors])
    assert len(list(client.runs())) == 20
    history.night(20, a=1.5)
    stands(21)


def test_a_run_from_the_future_is_refused_and_a_commit_from_it_is_not(stands, history):
    with pytest.raises(ProblemError, match=r"422.*started_at: 2099-01-01 00:00 UTC is in the future"):
        history.night(20, a=1, fields={"started_at": "2099-01-01T00:00:00Z"})
    shallow = {"sha": history.line[20], "branch": "main", "time": "2099-01-01T00:00:00Z"}
    history.night(20, a=1.5, fields={"commit": shallow})
    ahead = (datetime.now(UTC) + timedelta(minutes=10)).isoformat()
    history.night(
        21, a=1.5, fields={"commit": {"sha": history.line[21], "branch": "main"}, "started_at": ahead}
    )
    stands(22)


def test_a_stale_clones_commit_does_not_replace_main(stands, history, client, generate):
    upload(history, generate.sha("local"), history.line[9::-1])
    stands()
    assert generate.sha("local")[:7] in client.status().notes[0]
    history.night(20, a=1.5)
    assert client.status().notes == []
    upload(history, generate.sha("local"), history.line[9::-1])
    stands(21)


def test_a_commit_that_is_older_than_the_tip_is_no_force_push(history, client, generate):
    for number in range(3):
        upload(
            history, history.line[number], history.line[:number][::-1], time=f"2025-01-1{number}T00:00:00Z"
        )
    upload(history, generate.sha("local"), history.line[:1], time="2025-01-10T12:00:00Z")
    assert [each.commit for each in client.points(1)] == history.line[:3]


def test_a_second_run_shows_a_deep_force_push_to_be_one(stands, history, client, generate):
    line = [generate.sha("second"), generate.sha("first"), *history.line[9::-1]]
    for start in (1, 0):
        upload(history, line[start], line[start + 1 :])
    assert [each.commit for each in client.points(1)] == line[::-1]
    assert agreed_status(client).verdict == "ok"


def test_deleting_a_run_takes_back_what_it_alone_reported(history, client):
    history.night(1, a=1)
    bad = upload(history, history.line[3], [history.line[1], history.line[0]], subject="Wrong")
    with pytest.raises(ProblemError, match=f"the run {bad.id} reported.*delete it"):
        history.night(3, a=1)
    client.delete(bad.id)
    for number in (3, 2, 0):
        history.night(number, a=1)
    assert [each.commit for each in client.points(1)] == history.line[:4]
    assert next(client.runs(commit=history.line[3])).subject == "Commit 3"


def test_a_worker_overrules_what_an_upload_said_and_deleting_keeps_its_word(history, client, claim):
    bad = upload(history, history.line[3], history.line[:3])
    client.enqueue("kernels", history.line[3])
    client.fetched(claim()[0], Fetched(commit=history.line[3], branch="main", line=history.line[3::-1]))
    for number in range(3):
        history.night(number, a=1, fields={"commit": {"sha": history.line[number], "branch": "main"}})
    assert [each.commit for each in client.points(1)] == history.line[:4]
    client.delete(bad.id)
    with pytest.raises(ProblemError, match="a worker read from the repository"):
        upload(history, history.line[3], history.line[:3])


def test_a_jobs_run_overrules_an_upload_off_the_branch_too(history, client, claim, generate):
    history.steady(2, "a")
    pull = generate.sha("pull")
    upload(history, pull, history.line[:1], branch="feature")
    client.enqueue("kernels", pull, kind="pull_request")
    run = generate.run(commit={"sha": pull, "branch": "feature", "ancestors": history.line[1::-1]})
    assert client.upload(run, attempt=claim()[0])
    assert [each.commit for each in client.points(1, "feature")] == [*history.line[:2], pull]

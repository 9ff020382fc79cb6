"""Notifications, against a stand-in on loopback that keeps to each service's documented rules."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from service_fixtures import SECRET

from warpwatch.background.tasks import follow_changes
from warpwatch.notify.http import UndeliveredError, send
from warpwatch.notify.outbox import deliver
from warpwatch.schema.config.file import Config, load_config
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import Conclusion, Ending, InterleavedRuns
from warpwatch.store.db.alert_tables import notifications

pytestmark = pytest.mark.slow

AWKWARD = "<!channel> @team [x](http://x.test) 🙂"
SITE = "https://warpwatch.example.com"
on_sqlite = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@pytest.fixture
def config(services, monkeypatch, generate):
    generate.clock = datetime.now(UTC) - timedelta(days=1)
    monkeypatch.setenv("WARPWATCH_SLACK", f"{services.url}/slack/secret-path")
    notify = {"webhook": f"{services.url}/hook", "webhook_secret": SECRET, "slack": "$WARPWATCH_SLACK"}
    notify |= {"github": "team/kernels", "github_token": "github-token", "github_api": services.url}
    return Config.model_validate({"projects": {"kernels": {"notify": notify, "repository": "/none"}}})


@pytest.fixture
def tick(database, config):
    """One round of the server's background work. ``later`` makes every waiting try due."""

    def once(later=False):
        if later:
            with database.write() as connection:
                waiting = notifications.update().where(notifications.c.due_at.is_not(None))
                connection.execute(waiting.values(due_at=datetime.now(UTC)))
        follow_changes(database, config)
        deliver(database, config, SITE)

    return once


def regress(history, slower=1.2e5):
    for number in range(9):
        history.run(number, history.result(1e5 if number < 6 else slower, benchmark=AWKWARD))


def test_each_channel_is_notified_of_an_alert_once_and_names_stay_text(history, services, tick, client):
    services.pulls = [{"number": 7, "merged_at": "2026-01-01T00:00:00Z", "merge_commit_sha": history.line[6]}]
    regress(history)
    tick()
    history.run(9, history.result(1.2e5, benchmark=AWKWARD))
    tick(later=True)

    ((_, hook),), (slack,), (status,), (comment,) = (
        services.hooks,
        services.slack,
        services.statuses,
        services.comments,
    )
    assert (hook["type"], hook["data"]["url"]) == ("alert.opened", f"{SITE}/alerts/1")
    assert [(each["benchmark"], each["commit"]) for each in hook["data"]["changes"]] == [
        (AWKWARD, history.line[6])
    ]
    assert "&lt;!channel&gt;" in slack["text"]
    assert [each["text"]["text"] for each in slack["blocks"] if each["text"]["type"] != "plain_text"] == [
        f"<{SITE}/alerts/1|Open alert 1>"
    ]
    assert (status["sha"], status["state"], comment["number"]) == (history.line[6], "failure", 7)
    assert not any(live in comment["body"] for live in ("@team", "[x](", "<!channel>"))
    assert all(each.sent_at and each.tries == 1 for each in client.alert(1).notifications)


@on_sqlite
def test_an_alert_is_announced_again_when_a_run_reopens_it_but_not_when_one_is_deleted(
    history, services, tick, client
):
    regress(history)
    tick()
    client.delete(client.alert(1).lead.before.run_id)
    client.status()
    tick()
    assert len(services.slack) == 1
    client.triage(1, "fixed")
    history.run(9, history.result(1.2e5, benchmark=AWKWARD))
    tick()
    assert ["It was marked fixed, but" in json.dumps(each) for each in services.slack] == [False, True]


@on_sqlite
def test_a_failure_is_tried_again_after_the_pause_asked_for_and_a_refusal_is_not(
    history, services, tick, client
):
    services.faults = {"/hook": ["lost", (429, {"Retry-After": "900"})], "/slack": [(410, {})]}
    regress(history)
    for later in (False, False, True):
        tick(later)
    hook, slack, _ = client.alert(1).notifications
    assert (hook.tries, hook.due_at - datetime.now(UTC) > timedelta(seconds=800)) == (2, True)
    assert (slack.tries, slack.due_at, "410" in slack.error, "secret-path" in slack.error) == (
        1,
        None,
        True,
        False,
    )
    tick(later=True)
    assert (len(services.hooks), len(dict(services.hooks)), services.slack) == (2, 1, [])
    assert client.alert(1).notifications[0].error is None


@on_sqlite
@pytest.mark.parametrize("case", ["faster", "small", "old", "triaged"])
def test_what_needs_nobodys_attention_sends_nothing(history, services, tick, client, generate, case):
    if case == "old":
        generate.clock -= timedelta(days=30)
    regress(history, {"faster": 0.8e5, "small": 1.008e5}.get(case, 1.2e5))
    (alert,) = client.alerts()
    if case == "triaged":
        client.triage(alert.id, "expected")
    tick()
    assert services.hooks + services.slack + services.statuses == []


@on_sqlite
@pytest.mark.parametrize(
    ("again_ns", "told"),
    [([1.2e5] * 3, ["confirmed at"]), ([1e5] * 3, []), ([0.9e5, 1.2e5, 1.5e5], ["too noisy"])],
)
def test_a_notification_waits_for_confirmation_and_is_dropped_if_that_refutes_it(
    history, services, tick, client, claim, generate, again_ns, told
):
    claim(device="Test GPU")
    regress(history)
    tick()
    assert (services.slack, client.alert(1).verification) == ([], "pending")
    attempt, assignment = claim(device="Test GPU")
    assert (assignment.job.inquiry.base, assignment.job.commit) == tuple(history.line[5:7])
    sides = {"base": [], "head": []}
    for side, number, time_ns in [("base", 5, 1e5)] * 3 + [("head", 6, each) for each in again_ns]:
        commit = {"sha": history.line[number], "branch": "main"}
        client.upload(
            run := generate.run(history.result(time_ns, benchmark=AWKWARD), commit=commit), attempt=attempt
        )
        sides[side].append(run.id)
    client.end(attempt, Ending(outcome="done", conclusion=Conclusion(ends=InterleavedRuns(**sides))))
    tick()
    assert [re.search("confirmed at|too noisy", json.dumps(each))[0] for each in services.slack] == told


@on_sqlite
def test_a_file_that_stops_importing_is_announced_without_a_confirmation_job(
    history, services, tick, client, claim, generate
):
    claim(device="Test GPU")
    history.add(range(2), 1e5)
    lost = generate.result(benchmark="bench_add", params={}, provider="all", status="error", message="Syntax")
    history.run(2, lost)
    tick()
    assert (["bench_add broke at" in json.dumps(each) for each in services.slack], [*client.jobs()]) == (
        [True],
        [],
    )


def test_a_pull_request_has_one_comment_that_is_updated_in_place(
    history, services, tick, client, claim, generate
):
    def push(name, time_ns, **fields):
        services.pulls = [
            {"number": n, "merged_at": None, "head": {"sha": generate.sha(name if n == 120 else "x")}}
            for n in range(130)
        ]
        client.enqueue("kernels", generate.sha(name), kind="pull_request")
        attempt, _ = claim()
        commit = {"sha": generate.sha(name), "branch": "feature", "merge_base": history.line[0]}
        if time_ns:
            client.upload(generate.run(history.result(time_ns) | fields, commit=commit), attempt=attempt)
        client.end(attempt, Ending(outcome="failed", message="the build ended with status 3"))
        for later in (False, True):
            tick(later)
        return services.statuses[-1]["state"], services.comments[-1]["body"].split("\n")[1]

    services.comments = [
        {"id": n, "number": 120, "body": "<!-- warpwatch --> a stranger's"} for n in range(110)
    ]
    services.faults = {"POST /repos/team/kernels/issues": ["lost"]}
    assert push("first", 1e5) == ("error", "### Warpwatch: no verdict")
    history.run(0, 1e5)
    assert push("second", 1.3e5) == ("failure", "### Warpwatch: 1 slower")
    assert push("third", 1e5) == ("success", "### Warpwatch: No regression")
    assert push("noisy", 4e5, samples_ns=[1e5, 4e5, 2e6]) == (
        "error",
        "### Warpwatch: No answer: a large slowdown cannot be ruled out in 1 pair",
    )
    assert push("fourth", None) == ("error", "### Warpwatch: no verdict")
    assert [each["body"].endswith("stranger's") for each in services.comments] == [True] * 110 + [False]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('webhook = "https://x.test"', "notify: webhook and webhook_secret go together"),
        ('slack = "hooks.slack.test/hunter2"', "notify.slack: is no http or https URL"),
        ('slack = "$SLACK"', "notify.slack: a variable's name must start with WARPWATCH_"),
        ('github = "team/../other"\ngithub_token = "hunter2"', "notify.github: String should match"),
        ('slak = "https://x.test"', "did you mean slack?"),
    ],
)
def test_a_bad_channel_is_explained_without_its_secret(tmp_path, lines, cause):
    (file := tmp_path / "warpwatch.toml").write_text(f"[projects.kernels.notify]\n{lines}")
    with pytest.raises(WarpwatchError, match=re.escape(cause)) as refused:
        load_config(file)
    assert "hunter2" not in str(refused.value)


@on_sqlite
def test_a_renamed_repository_still_gets_its_status_and_comment(history, services, tick):
    services.is_renamed = True
    services.pulls = [{"number": 7, "merged_at": "2026-01-01T00:00:00Z", "merge_commit_sha": history.line[6]}]
    regress(history)
    tick()
    assert (len(services.statuses), len(services.comments)) == (1, 1)


def test_a_redirect_keeps_the_method_and_never_leads_to_another_server(services, closed_port):
    blocks = {"blocks": [{"text": {"text": "slower"}}]}
    services.faults = {
        "/old": [(301, {"Location": "/slack/new"})],
        "/away": [(307, {"Location": f"http://127.0.0.1:{closed_port}/slack/new"})],
    }
    send("POST", f"{services.url}/old", json=blocks)
    with pytest.raises(UndeliveredError, match="it answered 307"):
        send("POST", f"{services.url}/away", json=blocks)
    assert services.slack == [blocks]


@on_sqlite
def test_a_secondary_rate_limit_holds_everything_for_github_back_for_a_minute(
    history, services, tick, database
):
    for number in range(12):
        history.night(number, a=1 + (number >= 6), b=1 + (number >= 9))
    services.faults = {"/statuses/": [(403, {}, {"message": "You have exceeded a secondary rate limit."})]}
    started = datetime.now(UTC)
    tick()
    with database.read() as connection:
        waiting = connection.execute(notifications.select().filter_by(channel="github")).all()
    assert (services.statuses, [each.tries for each in waiting]) == ([], [1, 0])
    assert min(each.due_at for each in waiting) >= started + timedelta(seconds=60)

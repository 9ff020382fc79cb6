"""A diagnosis is asked for within the budget, stored once, and shown with its alert and its release."""

import re
import uuid

import httpx
import pytest
from surfaces import page

from warpwatch.alerts.diagnose import DiagnosisRequester
from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.cli.support.wiring import build_app
from warpwatch.client import ProblemError
from warpwatch.client.in_process import InProcessTransport
from warpwatch.schema.answers.diagnosis import Diagnosis
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.jobs import Ending, Job
from warpwatch.store.tokens import create_token

HOSTILE = "<img src=x> ``` | @team"


@pytest.fixture
def config():
    project = {"repository": "/repository", "environments": ["default", "triton-3.9"]}
    return Config.model_validate({"projects": {"kernels": project}})


@pytest.fixture
def upgrade(history, claim):
    """One commit under two releases, of which the newer is slower, and a worker that could measure it."""
    claim(device="Test GPU")
    return history.run(0, 1e5), history.run(0, 2e5, triton="3.9.0", environment="triton-3.9")


def diagnosis_of(base, head):
    comparison = compare_runs([base], [head])
    experiment = {"name": "settings", "outcome": "found", "conclusion": f"Generated {HOSTILE}"}
    return Diagnosis(
        id=uuid.uuid4(),
        project="kernels",
        started_at=head.started_at,
        finished_at=head.started_at,
        base=comparison.base,
        head=comparison.head,
        cases=[{"pair": comparison.items[0], "experiments": [experiment], "reproducer": f"# {HOSTILE}"}],
    )


def ask(client, base, head):
    return client._send(Job, "POST", "/diagnose", {"base": str(base.id), "head": str(head.id)})


def test_the_button_queues_one_job_whose_diagnosis_the_releases_page_then_shows(client, claim, upgrade):
    assert "Diagnosis of Triton 3.9.0" in page(client, "/releases?project=kernels")
    job = ask(client, *upgrade)
    assert (job.kind, job.environments, job.diagnosis.base_environment) == (
        "diagnose",
        ["triton-3.9"],
        "default",
    )
    attempt, assignment = claim(device="Test GPU")
    assert (assignment.job.id, assignment.budget_s) == (job.id, pytest.approx(1800, abs=60))
    assert ask(client, *upgrade).id == job.id
    assert f"Job {job.id} will diagnose it" in page(client, "/releases?project=kernels")

    found = diagnosis_of(*upgrade)
    for _ in range(2):
        client.upload_diagnosis(found, attempt=attempt)
    client.end(attempt, Ending(outcome="failed", message="The budget is used up."))
    assert (client.job(job.id).state, list(client.diagnoses())) == ("done", [found])
    for address in ("/releases?project=kernels", "/diagnoses", f"/diagnoses/{found.id}"):
        assert f"Generated {HOSTILE}" in page(client, address)
    report = client.page(f"/api/v1/diagnoses/{found.id}/report").text
    assert "Generated &lt;img src=x&gt; \\`\\`\\` \\| @\N{WORD JOINER}team" in report
    assert report.endswith(f"````python\n# {HOSTILE}\n````\n")


def test_a_job_that_ends_without_a_diagnosis_has_failed(client, claim, upgrade):
    job = ask(client, *upgrade)
    client.end(claim(device="Test GPU")[0], Ending(outcome="done"))
    assert client.job(job.id).message.startswith("No diagnosis was uploaded")
    assert f"Job {job.id} ended without a diagnosis" in page(client, "/releases?project=kernels")


def test_what_cannot_be_diagnosed_is_refused_with_the_reason(client, upgrade, monkeypatch):
    with pytest.raises(ProblemError, match="no case got slower"):
        ask(client, *reversed(upgrade))
    monkeypatch.setattr("warpwatch.jobs.budget.seconds_left", lambda *_: 1)
    with pytest.raises(ProblemError, match="used up its confirm_minutes"):
        ask(client, *upgrade)


def test_an_environment_that_moved_on_is_diagnosed_against_its_earlier_triton(client, history, claim):
    claim(device="Test GPU")
    runs = [
        history.run(0, time_ns, triton=version, environment="triton-latest")
        for time_ns, version in ((1e5, "3.8.0"), (2e5, "3.9.0"))
    ]
    assert ask(client, *runs).diagnosis.base_environment == "triton-3.8.0"


def test_an_upgrade_is_diagnosed_once_and_not_at_every_commit(client, database, config, generate, claim):
    requester = DiagnosisRequester(database, config)
    for chain in ("a", "ab"):
        client.enqueue("kernels", generate.sha(chain[-1]))
        attempt, _ = claim(device="Test GPU")
        for name, version, time_ns in (("default", "3.6.0", 1e5), ("triton-3.9", "3.9.0", 2e5)):
            fields = {"commit": generate.commit(chain), "environment": name, "software": {"triton": version}}
            client.upload(generate.run(generate.result(samples_ns=[time_ns] * 5), **fields), attempt=attempt)
        client.end(attempt, Ending(outcome="done"))
        requester()
        for job in client.jobs(state="queued"):
            client.cancel(job.id)
    assert [job.kind for job in client.jobs()] == ["merge", "diagnose", "merge"]


def test_an_alert_shows_its_kernels_diff_with_costs_and_a_diagnosis_made_by_hand(client, history):
    def result(time_ns, text, waits):
        lines = [("x = tl.load(a)", 100), (text, waits)]
        source = [
            {
                "file": "k.py",
                "line": number,
                "text": text,
                "counters": {"executed": {"other": 1}, "stalls": {"wait": count}},
            }
            for number, (text, count) in enumerate(lines, 1)
        ]
        kernel = {"name": "k", "binary_hash": text, "code": {"ptx": "ret;"}, "source": source}
        return history.result(time_ns, kernels=[kernel])

    fast = [history.run(number, result(1e5, "y = x", 100)) for number in range(6)]
    slow = [history.run(number, result(2e5, "y = exp(x)", 300)) for number in (6, 7)]
    client.upload_diagnosis(found := diagnosis_of(fast[-1], slow[0]))
    (alert,) = client.alerts()
    assert list(client.diagnoses(alert=alert.id)) == [found]
    shown = page(client, f"/alerts/{alert.id}")
    assert re.search(r"2 (49\.9\d|50\.\d\d) µs \N{MINUS SIGN} y = x 2 1(49|50)\.\d µs \+ y = exp\(x\)", shown)
    assert "Diagnose again" in shown


def test_a_token_of_another_project_can_neither_ask_for_one_nor_store_or_read_one(
    client, database, config, upgrade
):
    client.upload_diagnosis(found := diagnosis_of(*upgrade))
    with database.write() as connection:
        headers = {"Authorization": f"Bearer {create_token(connection, 'other', 'admin', 'other')}"}
    transport = InProcessTransport(build_app(database, config, Settings(private=True), lambda: None))
    with httpx.Client(base_url="http://test", transport=transport, headers=headers) as http:
        answers = [
            http.post("/api/v1/diagnose", json={"base": str(upgrade[0].id), "head": str(upgrade[1].id)}),
            http.post("/api/v1/diagnoses", content=found.model_dump_json()),
            *(http.get(f"{root}/diagnoses/{found.id}") for root in ("", "/api/v1")),
            http.get(f"/api/v1/diagnoses/{found.id}/report"),
        ]
        assert [each.status_code for each in answers] == [403] * 5
        assert (
            http.get("/api/v1/diagnoses").json()["items"],
            "Generated" in http.get("/diagnoses").text,
        ) == ([], False)


def test_a_diagnosis_of_uncommitted_changes_is_not_shown_as_that_of_the_commit(client, upgrade):
    found = diagnosis_of(*upgrade)
    found.head.dirty = True
    client.upload_diagnosis(found)
    assert "Generated" not in page(client, "/releases?project=kernels")

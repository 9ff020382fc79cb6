"""A run by hand, the gate, a job and a bisection prepare and interleave their commits in the same way."""

import json

import pytest
from rig import until

from warpwatch.schema.run import Run

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("imported_triton")]

PROJECT = 'environments = ["triton-latest"]\nsuite = "bench.py"\npackages = ["pytest"]\nconfirm_minutes = 30'
SHOW_PLAN = """
import json
roots = [os.path.relpath(each) for each in plan["import_roots"][1:]]
print(json.dumps([roots, plan["packages"]]), file=open({file!r}, "a"))
"""
FILES = {"bench.py": "", "src/ours.py": ""}


def bisect(worker, first, last):
    """Measures two commits, and returns the runs of the bisection that follows."""
    for sha in (first, last):
        worker.perform(sha)
    job = worker.ended(
        until(lambda: next((job for job in worker.client.jobs() if job.kind == "confirm"), None))
    )
    assert job.state == "done", job.message
    return [worker.client.run(each) for each in job.run_ids]


def test_all_get_the_same_packages_import_path_and_order_of_sides(
    embedded, repository, wheels, warpwatch, tmp_path, monkeypatch
):
    wheels.publish("triton", "3.9.0")
    show = {"first": SHOW_PLAN.format(file=str(plans := tmp_path / "notes" / "plans"))}
    base, head = (repository.commit(files=FILES, add={**show, "time_ns": each}) for each in (50_000, 65_000))
    worker = embedded(PROJECT)
    bisection = bisect(worker, base, head)

    monkeypatch.setenv("WARPWATCH_CONFIG", str(tmp_path / "warpwatch.toml"))
    monkeypatch.chdir(repository.folder)
    assert warpwatch("run", "--no-counters", "--out", tmp_path / "by-hand.json")[0] == 0
    assert warpwatch("run", "--against", base, "--rounds", "3", "--out", tmp_path / "gate.json")[0] == 1
    by_hand, *gate = sorted(
        (Run.model_validate_json(file.read_bytes()) for file in tmp_path.glob("*.json")),
        key=lambda run: run.started_at,
    )
    job = worker.client.run(worker.client.job(1).run_ids[0])

    assert {run.software["triton"] for run in (by_hand, job, *gate, *bisection)} == {"3.9.0"}
    assert [json.loads(line) for line in plans.read_text().splitlines()] == [[[".", "src"], ["pytest"]]] * 15
    for runs in (gate, bisection):
        assert [run.commit.sha for run in runs] == [base, head, head, base, base, head]


def test_a_release_that_appears_during_a_bisection_is_not_used_by_it(
    embedded, repository, wheels, monkeypatch
):
    monkeypatch.setattr("warpwatch.worker.env.environments.RESOLVE_AGAIN_AFTER_S", -60)
    wheels.publish("triton", "3.9.0")
    release = wheels.publish("triton", "3.10.0")
    hidden = release.rename(release.with_suffix(".hidden"))
    # Only the bisection measures the second commit, and doing so publishes the release.
    publishing = {
        "first": f"os.path.exists({str(hidden)!r}) and os.rename({str(hidden)!r}, {str(release)!r})"
    }
    states = [{}, publishing, {"time_ns": 65_000}]
    commits = [repository.commit(files=FILES, add=state) for state in states]
    runs = bisect(embedded(f'{PROJECT}\nwritable = ["{release.parent}"]'), commits[0], commits[-1])
    assert release.exists()
    assert [run.software["triton"] for run in runs] == ["3.9.0"] * 13

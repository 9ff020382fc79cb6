"""Real PostgreSQL, Redis, server and workers, while each of them is killed."""

import os
import random
import signal
import time
from collections import Counter

import pytest
from rig import is_running, until, write_config

pytestmark = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)

# The faults are the same at any size, so more jobs only add calm work between them.
JOBS = int(os.environ.get("CRASH_TEST_JOBS", "80"))
WORKERS = [f"gpu-{number}" for number in range(4)]


def test_every_job_is_done_once_while_workers_redis_and_the_server_are_killed(fleet):
    write_config(fleet.folder, 'environments = ["first", "second"]')
    commits = [fleet.repository.commit(f"Change {number}") for number in range(JOBS)]
    fleet.start_redis()
    fleet.start_server()
    for name in WORKERS:
        fleet.start_worker(name)
    for sha in commits:
        fleet.client.enqueue("kernels", sha)
    chance = random.Random(3)

    def kill_a_busy_worker():
        # One on a first attempt, so that no job is so unlucky as to use up all of them.
        running = until(lambda: [j for j in fleet.client.jobs(state="running") if len(j.attempts) == 1])
        time.sleep(chance.uniform(0, 0.3))
        fleet.kill(name := chance.choice(running).attempts[0].worker)
        fleet.start_worker(name)

    def restart_redis_empty():
        fleet.kill("redis")
        fleet.start_redis()

    def restart_the_server():
        fleet.kill("server")
        fleet.start_server()

    def waiting():
        return next(fleet.client.jobs(state="queued"), None)

    faults = [kill_a_busy_worker] * 8 + [restart_redis_empty, restart_the_server] * 2
    chance.shuffle(faults)
    for number, fault in enumerate(faults, 1):
        until(lambda job_id=JOBS // 17 * number: fleet.client.job(job_id).state != "queued", pause_s=0.2)
        assert waiting(), "the fault would come after the work"
        fault()
    until(lambda: all(job.ended_at for job in fleet.client.jobs()), pause_s=1, patience_s=300)

    jobs, runs = list(fleet.client.jobs()), list(fleet.client.runs())
    assert Counter(job.state for job in jobs) == {"done": JOBS}
    assert Counter((run.commit, run.environment) for run in runs) == {
        (sha, environment): 1 for sha in commits for environment in ("first", "second")
    }
    assert {run_id: job.commit for job in jobs for run_id in job.run_ids} == {r.id: r.commit for r in runs}
    assert any(attempt.outcome == "lost" for job in jobs for attempt in job.attempts)
    assert {attempt.worker for job in jobs for attempt in job.attempts} == set(WORKERS)
    for series in fleet.client.series():
        assert [point.commit for point in fleet.client.points(series.id)] == commits
    until(lambda: not list(fleet.folder.glob("homes/*/spool/*/*.json")))
    assert not list(fleet.folder.glob("homes/*/spool/*/*.refused"))


def test_a_job_that_kills_its_worker_each_time_fails_with_its_log_and_the_next_one_runs(fleet):
    write_config(fleet.folder)
    deadly = f"""
print("about to kill the worker", flush=True)
print(os.getpid(), file=open({str(fleet.folder / "notes/children")!r}, "a"), flush=True)
time.sleep(1)
os.kill(os.getppid(), 9)
time.sleep(1000)
"""
    first, second = fleet.repository.commit(add={"first": deadly}), fleet.repository.commit()
    fleet.start_redis()
    fleet.start_server()
    killer, _ = (fleet.client.enqueue("kernels", sha) for sha in (first, second))
    fleet.start_worker("gpu-0")

    def all_ended():
        if fleet.processes["gpu-0"].poll() is not None:
            fleet.start_worker("gpu-0")
        return all(job.ended_at for job in fleet.client.jobs())

    until(all_ended, pause_s=0.2)
    innocent, killer = fleet.client.jobs()
    assert (killer.state, [attempt.outcome for attempt in killer.attempts]) == ("failed", ["lost"] * 4)
    assert killer.message.startswith("Gave up after 4 attempts. Worker gpu-0 stopped reporting.")
    assert "about to kill the worker" in fleet.log_of(killer)
    assert (innocent.state, len(innocent.run_ids)) == ("done", 1)
    assert not any(map(is_running, (fleet.folder / "notes/children").read_text().split()))


def test_a_long_job_runs_once_through_outages_that_outlast_its_lease(fleet):
    """Its message was acknowledged at once, so no visibility timeout can send it again."""
    write_config(fleet.folder)
    gate = fleet.folder / "notes" / "gate"
    sha = fleet.repository.commit(add={"first": f"while not os.path.exists({str(gate)!r}): time.sleep(0.05)"})
    fleet.start_redis()
    fleet.start_server()
    for name in WORKERS[:2]:
        fleet.start_worker(name)
    job = fleet.client.enqueue("kernels", sha)
    until(lambda: "timing" in (fleet.client.job(job.id).message or ""))
    for name in ("server", "redis"):
        fleet.kill(name)
    gate.touch()
    until(lambda: list(fleet.folder.glob("homes/*/spool/*/*.json")))
    time.sleep(4)
    fleet.start_server()

    job = fleet.ended(job)
    assert (job.state, len(job.attempts), len(list(fleet.client.runs()))) == ("done", 1, 1)


def test_workers_are_woken_through_redis_also_after_it_restarts_empty(fleet):
    """This worker never asks unprompted, so only a message can start a job."""
    write_config(fleet.folder)
    commits = [fleet.repository.commit(subject) for subject in "abc"]
    fleet.start_redis()
    fleet.start_server()
    program = "from warpwatch.worker.service import daemon; daemon.ASK_WITH_BROKER_S = 1e9"
    program += "; import warpwatch.cli.__main__"
    worker = fleet.start_worker("gpu-0", program=("python", "-c", program))
    until(lambda: list(fleet.client.workers()))
    assert fleet.ended(fleet.client.enqueue("kernels", commits[0])).state == "done"

    fleet.kill("redis")
    asked_meanwhile = fleet.client.enqueue("kernels", commits[1])
    fleet.start_redis()
    assert fleet.ended(asked_meanwhile).state == "done"
    assert fleet.ended(fleet.client.enqueue("kernels", commits[2])).state == "done"

    worker.send_signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert [each.state for each in fleet.client.workers()] == ["stopped"]
    assert "Traceback" not in fleet.log("gpu-0") + fleet.log("server")

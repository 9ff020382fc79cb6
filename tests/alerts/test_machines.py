"""A slow machine is told from slow code. All runs are generated."""

import math
import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from surfaces import agreed_status, page

from warpwatch.schema.jobs import Ending, Fetched

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)]

BENCHMARKS, TIMES_NS = "abcde", (2e4, 5e4, 1e6, 2e7)
STEADY = 8


@pytest.fixture
def night(history):
    """``overhead_ns`` is added to every time, as a slow host's launches are. ``factor`` scales some times."""

    def results(overhead_ns=0, factor=lambda benchmark, provider: 1):
        return [
            history.result(
                time_ns * factor(benchmark, provider) + overhead_ns,
                benchmark=benchmark,
                params={"n": int(time_ns)},
                provider=provider,
                method="events",
            )
            for benchmark in BENCHMARKS
            for time_ns in TIMES_NS
            for provider in ("triton", "torch")
        ]

    def upload(number, overhead_ns=0, factor=lambda *_: 1, host="gpu-1", **fields):
        machine = {"device": "Test GPU", "name": host}
        return history.run(number, *results(overhead_ns, factor), machine=machine, **fields)

    upload.results = results
    return upload


@pytest.fixture
def steady(night):
    for number in range(STEADY):
        night(number)


def slowed(status):
    return {(each.benchmark, each.provider) for each in status.regressions}


def test_three_runs_on_a_slow_host_are_a_notice_each_and_no_regression(steady, night, client):
    for number in range(STEADY, STEADY + 3):
        run = night(number, 15_000, host="<rented>")
        status = agreed_status(client)
        assert (status.verdict, [each.run_id for each in status.slow_runs]) == ("ok", [run.id])
    (notice,) = status.slow_runs
    assert "(<rented>) was slow. 10 of 20 controls were slower" in notice.text
    assert "the latest run's machine was slow" in status.headline
    assert notice.text in page(client, "/")
    assert notice.text in page(client, f"/runs/{run.id}")

    night(STEADY + 3)
    assert (client.status().slow_runs, list(client.changes())) == ([], [])
    chart = client.page("/history?project=kernels&benchmark=a&provider=triton").text
    assert len(re.findall(r'"name": ?"slow machine"', chart)) == 3


def test_a_short_kernel_may_lose_as_much_time_as_longer_controls_did(history, client):
    def cost(time_ns, benchmark, provider):
        if provider == "torch" and time_ns < 2e4:
            return time_ns
        return time_ns + (400_000 if (benchmark, provider, time_ns) == ("b", "triton", 7e3) else 40_000)

    for number in range(STEADY + 1):
        results = [
            history.result(
                cost(time_ns, benchmark, provider) if number == STEADY else time_ns,
                benchmark=benchmark,
                params={"n": int(time_ns)},
                provider=provider,
                method="events",
            )
            for benchmark in BENCHMARKS
            for time_ns in (7e3, 8e3, 9e3, 1e4, 5e4, 6e4, 1e7, 2e7, 3e7)
            for provider in ("triton", "torch")
        ]
        history.run(number, *results)
    status = client.status()
    assert len(status.slow_runs) == 1
    assert [(each.benchmark, each.provider, each.params["n"]) for each in status.regressions] == [
        ("b", "triton", 7000)
    ]


def test_a_slow_commit_is_still_found_on_a_slow_host(steady, night, client):
    night(STEADY, 15_000, lambda *series: 1.2 if series == ("b", "triton") else 1, host="rented")
    status = client.status()
    assert slowed(status) == {("b", "triton")}
    assert {1e6, 2e7} <= {each.params["n"] for each in status.regressions}


def test_a_commit_that_slows_all_of_the_projects_kernels_is_named(steady, night, history, client):
    night(STEADY, factor=lambda _, provider: 1.2 if provider == "triton" else 1)
    status = client.status()
    assert (len(status.regressions), status.slow_runs) == (20, [])
    assert {(each.provider, each.commit) for each in status.regressions} == {("triton", history.line[STEADY])}


def test_a_commit_that_slows_the_baselines_too_is_named_if_the_peaks_stay(night, history, client):
    peaks = {"copy_gbps": 3000, "matmul_tflops": 700}
    for number in range(STEADY + 2):
        night(number, factor=lambda *_, number=number: 1.2 if number >= STEADY else 1, ceilings=peaks)
    status = client.status()
    assert (len(status.regressions), status.slow_runs) == (40, [])
    assert {each.commit for each in status.regressions} == {history.line[STEADY]}


def test_a_gpu_whose_peaks_fell_with_everything_else_is_a_slow_machine(night, client):
    for number in range(STEADY + 2):
        slowness = 1.2 if number >= STEADY else 1
        peaks = {"copy_gbps": 3000 / slowness, "matmul_tflops": 700 / slowness}
        night(number, factor=lambda *_, slowness=slowness: slowness, ceilings=peaks)
    status = client.status()
    assert status.regressions == []
    assert "a measured peak of the GPU was 17% lower" in status.slow_runs[0].evidence


def test_an_upgrade_of_torch_that_slows_its_baselines_is_named(night, client):
    for number in range(STEADY):
        night(number, software={"torch": "2.10.0"})
    night(
        STEADY - 1, factor=lambda _, provider: 1.3 if provider == "torch" else 1, software={"torch": "2.11.0"}
    )
    status = client.status()
    assert (slowed(status), status.slow_runs) == ({(name, "torch") for name in BENCHMARKS}, [])
    (alert,) = client.alerts()
    assert "torch 2.10.0" in alert.title


def test_a_lasting_move_to_a_slower_host_is_explained_as_the_machines(steady, night, client):
    for number in range(STEADY, STEADY + 6):
        night(number, 15_000, host="rented")
    assert client.status().regressions == []
    assert {(each.state, each.explanation) for each in client.changes()} == {("noise", "machine")}


def test_deleting_a_slow_run_deletes_its_notice(steady, night, client):
    run = night(STEADY, 15_000)
    assert len(client.status().slow_runs) == 1
    client.delete(run.id)
    assert client.status().slow_runs == []


def test_a_worker_that_is_slower_than_its_peers_is_marked(night, history, client, claim, generate):
    generate.clock = datetime.now(UTC) - timedelta(days=1)
    for number in range(6):
        worker = ("quick", "sluggish", "brisk")[number % 3]
        job = client.enqueue("kernels", history.line[number])
        attempt, _ = claim(worker, "Test GPU")
        client.fetched(attempt, Fetched(commit=job.commit, branch="main", line=history.line[number::-1]))
        results = night.results(15_000 * (worker == "sluggish"))
        client.upload(generate.run(*results, commit={"sha": job.commit}), attempt=attempt)
        client.end(attempt, Ending(outcome="done"))
    text = page(client, "/workers")
    assert text.count("slower than its peers") == 1
    assert "sluggish is slower than the other workers with the same model of GPU. 10 of 20 controls" in text


def replay(history, client, times):
    """Yields the changes after each run of one series."""
    for number, time_us in enumerate(times):
        history.run(number, {**history.result(1), "samples_ns": [1000 * time_us], "method": None})
        yield list(client.changes())


def test_clear_steps_stay_found_when_the_series_becomes_noisy(history, client):
    chance = random.Random(1)
    quiet = [level * chance.gauss(1, 0.006) for level in [100] * 6 + [135] * 14 + [86] * 6]
    *_, changes = replay(
        history, client, quiet + [86 * math.exp(abs(chance.gauss(0, 0.3))) for _ in range(14)]
    )
    found = {history.line.index(each.commit): each.ratio for each in changes if not each.explanation}
    assert (found[6], found[20]) == pytest.approx((1.35, 86 / 135), abs=0.02)
    assert [each.state for each in changes if each.commit == history.line[6]] == ["fixed"]


@pytest.mark.parametrize("seed", range(3))
def test_a_confirmed_slowdown_recovers_and_never_vanishes(history, client, seed):
    chance, confirmed = random.Random(seed), set()
    levels = [7] * 12 + [9] * 3 + [7] * 4 + [chance.choice([7, 9]) for _ in range(14)] + [7] * 4
    for changes in replay(history, client, [level * chance.gauss(1, 0.007) for level in levels]):
        states = {each.id: each.state for each in changes if each.kind == "slower" and each.confirmed}
        confirmed |= {key for key, state in states.items() if state == "open"}
        assert {states.get(key) for key in confirmed} <= {"open", "fixed"}
    assert confirmed
    assert {states[key] for key in confirmed} == {"fixed"}

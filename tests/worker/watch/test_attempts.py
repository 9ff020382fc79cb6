"""The best attempt is the quickest that is known to be right. The times are generated."""

from pathlib import Path

import pytest

from warpwatch.worker.watch.attempts import AttemptLog
from warpwatch.worker.watch.sources import Sources
from warpwatch.worker.watch.touched import Touched

WRONG = {"status": "wrong", "message": "it is off", "samples_ns": []}
TOO_LARGE = {"status": "out_of_resources", "message": "no memory", "samples_ns": []}


@pytest.fixture
def log_of(generate):
    def make(*attempts):
        log = AttemptLog(None)
        for results in attempts:
            run = generate.run(*(generate.result(**each) for each in results))
            log.add_run(Sources(Path(), {}, {}, {}, {}), Touched(["bench.py"]), run)
        return log

    return make


def test_an_untouched_benchmark_keeps_its_time_and_its_failure(log_of):
    log = log_of(
        [{"time_ns": 100}, {"benchmark": "norm", "time_ns": 400}],
        [{"time_ns": 25}],
        [{"benchmark": "norm", **WRONG}],
        [{"time_ns": 1}],
    )
    assert log.times_ns() == pytest.approx({1: 200, 2: 100})
    assert (log.best().number, log.failure(log.attempts[3])) == (2, "wrong")


def test_neither_an_unchecked_attempt_nor_a_quick_control_wins(log_of):
    naive = {"provider": "naive", **TOO_LARGE}
    log = log_of(
        [{"time_ns": 100}, {"provider": "torch", "time_ns": 1}, naive],
        [{"time_ns": 90}, {"provider": "torch", "time_ns": 100}, naive],
        [{"time_ns": 10, "flags": ["unchecked"]}, {"provider": "torch", "time_ns": 100}, naive],
    )
    assert log.best().number == 2


def test_the_cpu_time_beside_a_compiled_kernel_picks_no_best(log_of):
    assert log_of([{"status": "compiled", "samples_ns": []}, {"provider": "naive"}]).best() is None


def test_after_a_change_of_sizes_only_the_new_ones_count(log_of):
    larger = {"params": {"n": 4096}}
    log = log_of([{"time_ns": 1}], [{"time_ns": 80, **larger}], [{"time_ns": 90, **larger}])
    assert log.times_ns() == pytest.approx({2: 80, 3: 90})


def test_there_is_a_best_even_if_no_case_is_in_every_attempt(log_of):
    def at(size, time_ns):
        return {"params": {"n": size}, "time_ns": time_ns}

    log = log_of([at(1, 5)], [at(2, 80)], [at(1, 10), at(2, 90)])
    assert log.times_ns() == pytest.approx({2: 80, 3: 90})


def test_a_file_that_does_not_load_inherits_no_earlier_failure(log_of):
    broken = {"benchmark": "bench", "provider": "all", "status": "error", "message": "no", "samples_ns": []}
    attempt = log_of([WRONG], [broken]).attempts[-1]
    assert [each.status for each in attempt.results.values()] == ["error"]

"""The best attempt is the quickest that is known to be right. The times are generated."""

from itertools import zip_longest
from pathlib import Path

import pytest

from warpwatch.cli.output.terminal import recorded
from warpwatch.cli.output.watch_report import TerminalWatchReport
from warpwatch.worker.watch.attempts import AttemptLog
from warpwatch.worker.watch.sources import Sources
from warpwatch.worker.watch.touched import Touched

WRONG = {"status": "wrong", "message": "it is off", "samples_ns": []}
TOO_LARGE = {"status": "out_of_resources", "message": "no memory", "samples_ns": []}
SKIPPED = {"status": "skipped", "message": "too hard", "samples_ns": []}


def sources(task):
    return Sources(Path(), {}, {"bench.py": f"Case({task})".encode()}, {}, {})


def printed(log, run, task):
    judged = log.add_run(sources(task), Touched(["bench.py"]), run)
    return recorded(lambda: TerminalWatchReport("main").attempt(log.attempts[-1], run, judged)).text


@pytest.fixture
def log_of(generate):
    def make(*attempts, tasks=()):
        log = AttemptLog(None)
        for results, task in zip_longest(attempts, tasks, fillvalue=""):
            run = generate.run(*(generate.result(**each) for each in results))
            log.add_run(sources(task), Touched(["bench.py"]), run)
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


def test_an_attempt_from_before_a_kernel_was_added_does_not_win(log_of):
    naive = {"provider": "naive", "time_ns": 100}
    log = log_of([naive], [naive, {"time_ns": 9}], [naive, {"time_ns": 4}], [naive, {"time_ns": 16}])
    assert log.times_ns() == pytest.approx({2: 30, 3: 20, 4: 40})


def test_an_attempt_that_skips_what_worked_has_no_time(log_of):
    log = log_of([{"provider": "naive"}, {}], [{"provider": "naive", "time_ns": 1}, SKIPPED])
    assert (log.best().number, log.failure(log.attempts[1])) == (1, "skipped")


def test_an_attempt_at_an_easier_task_does_not_win(log_of):
    times = [[{"time_ns": each}] for each in (100, 1, 90)] + [[{"time_ns": 2, "flags": ["unchecked"]}]]
    log = log_of(*times, tasks=["reference=f", "reference=f, tolerance=1", "reference=f", ""])
    assert log.times_ns() == pytest.approx({1: 100, 3: 90})


@pytest.mark.parametrize(
    ("task", "fields", "words", "is_faster"),
    [
        ("inputs=large", {}, "against main: faster, -90.0%", True),
        ("inputs=small", {}, "differ from those of main", False),
        ("inputs=large", {"flags": ["unchecked"]}, "; not shown to be right, -90.0%", False),
        ("inputs=large", SKIPPED, "skipped: add n=1024, triton: too hard", False),
    ],
)
def test_only_a_checked_result_at_the_same_task_is_called_faster(
    log_of, generate, task, fields, words, is_faster
):
    log = log_of([{"time_ns": 50_000}], tasks=["inputs=large"])
    log.set_base(sources("inputs=large"), generate.run(generate.result(time_ns=50_000)))
    run = generate.run(generate.result(time_ns=5_000, **fields))
    text = printed(log, run, task)
    assert (words in text, "faster" in text) == (True, is_faster), text


def test_a_provider_that_is_wrong_in_one_case_is_faster_in_none(log_of, generate):
    log = log_of([{"time_ns": 50_000}])
    run = generate.run(generate.result(time_ns=5_000), generate.result(params={"n": 1000}, **WRONG))
    assert "n=1024, triton: 5.000 µs; not shown to be right" in printed(log, run, "")

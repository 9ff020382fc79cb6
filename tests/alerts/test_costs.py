"""The costs beside time, from upload to verdicts, alerts and pages. All runs are generated."""

import pytest
from surfaces import agreed_status, page

from warpwatch.analysis.compare.comparison import compare_runs, with_threshold
from warpwatch.analysis.compare.report import phrases
from warpwatch.schema.config.file import Thresholds

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)]
MIB = 2**20


def costs(compile_ms=400, memory_mib=64, binary="one", host_us=20):
    kernel = {"name": "add", "binary_hash": binary, "compile_ns": compile_ms * 1e6}
    # One binary on two grids was compiled once.
    kernels = [kernel | {"grid": [size]} for size in (1, 2)]
    return {"kernels": kernels, "peak_memory_bytes": memory_mib * MIB, "host_ns": host_us * 1e3}


def measure(history, numbers, triton="3.6.0", environment="default", **fields):
    for number in numbers:
        history.run(number, history.result(1e5, **costs(**fields)), triton=triton, environment=environment)


@pytest.mark.parametrize(
    ("changed", "words", "chart"),
    [
        ({"memory_mib": 72}, "took more memory (peak memory 64 MiB → 72 MiB)", "Peak memory (MiB)"),
        (
            {"compile_ms": 900, "binary": "two"},
            "got slower to compile (compile time 400.0 ms → 900.0 ms)",
            "Compile time (ms)",
        ),
        ({"host_us": 45}, "got slower to launch (host time 20.00 µs → 45.00 µs)", "Host time ("),
    ],
)
def test_a_lasting_rise_is_an_alert_with_its_chart_until_it_is_undone(history, client, changed, words, chart):
    measure(history, range(4))
    measure(history, range(4, 7), **changed)
    (alert,) = client.alerts()
    assert alert.title == f"add n=1024 triton {words} at {history.line[4][:7]}"
    assert agreed_status(client).verdict == "regressed"
    assert chart in client.page(f"/alerts/{alert.id}").text
    assert chart in page(client, "/history?project=kernels&benchmark=add")
    measure(history, [7])
    assert (agreed_status(client).verdict, client.alert(alert.id).state) == ("ok", "fixed")


def test_a_host_that_compiles_the_same_binary_slowly_is_no_regression(history, client):
    measure(history, range(4))
    measure(history, range(4, 8), compile_ms=1200)
    assert (agreed_status(client).verdict, list(client.alerts())) == ("ok", [])


def test_the_spread_of_one_launch_on_a_virtual_machine_is_no_regression(history, client):
    measure(history, range(4), host_us=17.4)
    measure(history, range(4, 8), host_us=32.4)
    assert (agreed_status(client).verdict, list(client.alerts())) == ("ok", [])


def test_a_host_that_launches_the_same_commit_slowly_is_no_regression(history, client):
    measure(history, range(4))
    measure(history, [3] * 4, host_us=60)
    assert (agreed_status(client).verdict, list(client.alerts())) == ("ok", [])


def test_an_upgrade_that_doubles_compile_time_is_not_free(history, client):
    measure(history, [0])
    measure(history, [0], triton="3.9.0", environment="next", compile_ms=800)
    shown = page(client, "/releases?project=kernels")
    assert "At a cost: compile time grew in 1" in shown
    assert "compile time 400.0 ms → 800.0 ms" in shown


@pytest.mark.parametrize(
    ("changed", "limits", "headline"),
    [
        ({"compile_ms": 800}, {}, "No slowdown, but compile time grew in 1"),
        ({"compile_ms": 500}, {}, "No regression"),
        ({"compile_ms": 500}, {"compile_time": 20}, "1 with worse resources"),
        ({"compile_ms": 800}, {"compile_time": 150, "peak_memory": 1}, "No regression"),
        ({"host_us": 45}, {}, "No slowdown, but host time grew in 1"),
        ({"host_us": 30}, {}, "No regression"),
        ({"host_us": 30}, {"host_time": 25}, "1 with worse resources"),
        ({"memory_mib": 70}, {"peak_memory": 20}, "No slowdown, but peak memory grew in 1"),
        ({"memory_mib": 70}, {"peak_memory": 5}, "1 with worse resources"),
        ({"memory_mib": 32}, {"peak_memory": 5}, "No regression"),
    ],
)
def test_a_cost_fails_a_gate_only_past_its_own_threshold(history, generate, changed, limits, headline):
    base, head = (
        generate.run(history.result(1e5, **each)) for each in (costs(), costs(binary="two", **changed))
    )
    comparison = compare_runs([base], [head], with_threshold(Thresholds(cost_thresholds=limits), 2))
    assert (phrases.headline(comparison), comparison.regressed) == (headline, "worse" in headline)

"""Alerts on a traced program. Its history is two real traces, with a change planted in the last."""

import pytest
from timelines import every, training
from traces import Trace

pytestmark = pytest.mark.slow


def test_an_alert_ranks_by_the_time_that_the_step_loses_and_names_the_kernels(history, client):
    steady = [Trace(name).run().results for name in "ab"]
    slow = Trace().slower("_rms_norm_forward", 2).slower("coopB_TNT", 1.5).run().results
    for number, results in enumerate([*steady * 4, slow, slow]):
        documents = [each.model_dump(exclude_none=True) for each in results]
        history.run(number, *documents, source="torch-profiler")
    found = client.status("kernels").regressions
    assert [(each.benchmark, each.provider) for each in found] == [
        ("step", "gpu"),
        ("cuBLAS matmul", "default"),
        ("_rms_norm_forward_kernel", "default"),
    ]
    assert [each.step_change_ns for each in found] == pytest.approx([852e3, 733e3, 119e3], rel=0.04)
    assert [(each.kind, each.kernel) for each in found[0].causes] == [
        ("step", "cuBLAS matmul"),
        ("step", "_rms_norm_forward_kernel"),
    ]
    (alert,) = client.alerts()
    assert alert.title.startswith("step gpu got slower (+6.")


def test_ten_generated_steps_that_were_found_as_one_are_no_regression(history, client):
    plain, cycle = (training(60, every(10, work), named=None) for work in ([], [("update", 5000)]))
    for number, results in enumerate([*[plain] * 8, *[cycle] * 3]):
        history.run(
            number, *(each.model_dump(exclude_none=True) for each in results), source="torch-profiler"
        )
        assert client.status("kernels").regressions == []
    assert [each.state for each in client.alerts()] == ["noise"]
    changes = [(each.benchmark, each.state, each.explanation) for each in client.changes()]
    assert changes == [("step", "noise", "steps")] * 2

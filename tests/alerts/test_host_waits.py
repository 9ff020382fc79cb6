"""A provider that starts to wait for the GPU changes its series, and raises an alert. All is generated."""

import pytest
from surfaces import agreed_status

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
IN_A_GRAPH = {"method": "graph", "cache": "cold"}
WITH_EVENTS = {"method": "events", "cache": "cold"}
WAIT = {"host_wait": {"file": "add.py", "line": 7, "text": "total.item()"}}


def measure(history, numbers, time_ns, fields):
    for number in numbers:
        history.run(number, history.result(time_ns, **fields))


def test_an_added_wait_is_a_slowdown_at_its_commit_until_it_is_removed(history, client):
    measure(history, range(4), 1e5, IN_A_GRAPH)
    measure(history, range(4, 7), 1.6e5, WITH_EVENTS | WAIT)
    (alert,) = client.alerts()
    assert alert.title == f"add n=1024 triton got slower (+60.0%) at {history.line[4][:7]}"
    assert "add.py:7" in alert.lead.causes[0].text
    assert agreed_status(client).verdict == "regressed"
    measure(history, range(7, 10), 1e5, IN_A_GRAPH)
    assert client.alert(alert.id).state == "fixed"


def test_another_timing_method_alone_is_no_slowdown(history, client):
    measure(history, range(4), 1e5, IN_A_GRAPH)
    measure(history, range(4, 7), 1.6e5, WITH_EVENTS)
    assert list(client.alerts()) == []

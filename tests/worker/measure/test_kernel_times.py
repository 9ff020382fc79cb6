"""Each kernel of a call gets its own time, and a call that waits gets a result without the host."""

import pytest

from warpwatch.bench.passes.profilers import traced_fields


def events_of(*calls):
    """Generated events of torch's profiler. A call is a list of names and durations in microseconds."""
    divided = [
        each for call in calls for each in (("flush", 50), ("spin_kernel", 1), *call, ("spin_kernel", 1))
    ]
    return [
        {"cat": "gpu_memcpy" if name == "copy" else "kernel", "name": name, "ts": -at, "dur": us, "args": {}}
        for at, (name, us) in enumerate(reversed(divided))
    ]


def test_a_kernels_time_is_the_median_over_the_calls_of_all_its_launches():
    calls = [[("a", us), ("b", 7), ("copy", 2), ("a", us)] for us in (90, 10, 11)]
    fields = traced_fields(events_of(*calls), 3)
    kernels = [(each["name"], each["launches"], each["time_ns"]) for each in fields["kernels"]]
    assert kernels == [("a", 2, 22_000), ("b", 1, 7000)]
    assert fields["gpu_samples_ns"] == [189_000, 29_000, 31_000]


def test_a_call_that_spins_by_itself_gets_no_times():
    assert traced_fields(events_of([("a", 1), ("spin_kernel", 5), ("b", 1)]), 1) == {"kernels": []}


@pytest.mark.gpu
def test_on_a_gpu_the_kernels_have_times_and_the_launch_has_one(measured):
    plain, waiting, alone = measured("two_kernels.py", device="gpu", counters=True).results
    assert [(each.provider, each.method) for each in (plain, waiting, alone)] == [
        ("plain", "graph"),
        ("waiting", "events"),
        ("waiting (kernels)", "trace"),
    ]
    for result in (plain, waiting):
        sine, cosine = result.kernels
        assert ("sin" in sine.name, "cos" in cosine.name, sine.time_ns > 0, cosine.time_ns > 0) == (True,) * 4
    assert (plain.host_ns > 0, waiting.host_ns) == (True, None)

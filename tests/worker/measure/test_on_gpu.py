"""What goes wrong on a real GPU."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture(scope="module")
def run(measured):
    return measured("on_gpu.py", device="gpu", timeout_s=8)


def test_an_illegal_access_or_an_endless_kernel_costs_one_result(run, one):
    failed = {(result.provider, result.status) for result in run.results if result.status != "ok"}
    assert failed == {("illegal", "error"), ("spins", "timeout")}
    assert "illegal memory access" in one(run, "illegal_access", "illegal").message
    # One provider waits for the GPU, and so has a second result for its kernels alone.
    assert len(run.results) == 16


def test_the_kernel_is_timed_and_not_python(run, one):
    slow = one(run, "methods", "slow_host")
    assert slow.method == "graph"
    # It sleeps for 500 us before each launch.
    assert slow.time_ns < 100_000


@pytest.mark.parametrize(
    ("provider", "why"),
    [
        ("asks_for_events", ""),
        ("reads_a_value", "waits"),
        ("default_stream", "graph"),
        ("syncs_unseen", "graph"),
        ("idle_in_a_graph", "another answer"),
    ],
)
def test_what_no_graph_can_hold_is_timed_with_events_and_labelled(run, one, provider, why):
    result = one(run, "methods", provider)
    assert (result.status, result.method) == ("ok", "events")
    assert why in " ".join(result.notes)
    assert one(run, "methods", "plain").method == "graph"


def test_inputs_that_fit_in_l2_are_not_read_from_it(run, one):
    cold, warm = (one(run, "fits_in_l2", "triton", cache=cache) for cache in ("cold", "warm"))
    assert (cold.cache, warm.cache) == ("cold", "warm")
    assert cold.bytes / cold.time_ns < run.machine.bandwidth_gbps
    assert warm.time_ns < cold.time_ns


def test_the_counters_of_a_warm_cache_show_no_traffic_that_it_never_had(measured, one):
    run = measured("on_gpu.py", device="gpu", expression="fits_in_l2", counters=True)
    cold, warm = (one(run, "fits_in_l2", "triton", cache=cache).kernels[0] for cache in ("cold", "warm"))
    assert cold.counters["dram__bytes_read.sum"] == pytest.approx(4 * 2**21, rel=0.02)
    assert warm.counters["dram__bytes_read.sum"] < 0.1 * 4 * 2**21


def test_the_gpu_and_its_state_are_recorded(run, one):
    result = one(run, "earlier", "triton")
    assert run.software["driver"] == run.machine.driver
    assert 0 < result.clocks.lowest_sm_mhz <= result.clocks.sm_mhz <= run.machine.max_sm_mhz
    assert result.peak_memory_bytes == 4 * 2**20


def test_another_process_on_the_gpu_is_flagged(measured, one):
    program = "import sys, torch; torch.ones(1).cuda(); print(flush=True); sys.stdin.read()"
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        result = one(measured("on_gpu.py", device="gpu", expression="earlier"), "earlier", "triton")
    assert (result.status, result.clocks.other_processes) == ("ok", 1)
    assert "contended" in result.flags


def test_without_ncu_a_librarys_kernel_still_gets_its_name_and_resources(measured, one, monkeypatch):
    counted = one(measured("library.py", device="gpu", counters=True), "product", "torch")
    monkeypatch.setattr("warpwatch.worker.measure.extra.counter_pass.find_ncu", lambda: None)
    traced = one(measured("library.py", device="gpu", counters=True), "product", "torch")
    assert traced.kernels[-1].registers > 0
    assert traced.kernels[-1].counters == {}
    fields = {"name", "grid", "warps", "registers", "shared_bytes"}
    assert traced.kernels[-1].model_dump(include=fields) == counted.kernels[-1].model_dump(include=fields)


def test_another_vendors_gpu_is_timed_with_events_and_has_no_counters(measured, one, monkeypatch, tmp_path):
    # ROCm's torch has the same calls as CUDA's, and differs by this version.
    (tmp_path / "sitecustomize.py").write_text(
        "import torch; torch.cuda.init(); torch.cuda.device_count(); torch.version.hip = '7.0'"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    run = measured("library.py", device="gpu", counters=True)
    result = one(run, "product", "torch")
    assert (result.status, result.method, result.clocks, result.kernels) == ("ok", "events", None, [])
    assert (run.machine.arch, run.software["hip"]) == (None, "7.0")
    assert "not an NVIDIA GPU" in run.notes[0]

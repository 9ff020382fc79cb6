"""The files in examples/ work as they stand."""

from pathlib import Path

import pytest

from warpwatch.formats.ncu.binary_report import find_ncu
from warpwatch.worker.measure.extra.ncu import COUNTERS, STALLS


@pytest.fixture(scope="module")
def run(measured, device):
    # The two largest cases are for a GPU. Checking them on a CPU takes as long as all the others together.
    expression = "not (n=16777216 or rows=2048)" if device == "cpu" else None
    return measured(
        Path(__file__).parents[3] / "examples", device=device, counters=True, expression=expression
    )


def test_every_example_runs_and_is_right(run, device):
    assert {result.benchmark for result in run.results} == {"scale", "linear", "swiglu", "cross_entropy"}
    allowed = {"gpu": {("ok", "graph")}, "cpu": {("ok", "wall"), ("compiled", None), ("skipped", "wall")}}
    assert {(result.status, result.method) for result in run.results} == allowed[device]
    checked = {(result.benchmark, result.provider) for result in run.results if result.max_error is not None}
    assert checked == {(result.benchmark, result.provider) for result in run.results}


def test_dtypes_and_shapes_are_stored_as_text(run, one):
    params = one(run, "linear", "module", tokens=16, dtype="float32").params
    assert params == {"tokens": 16, "weight": "1024x512", "dtype": "float32"}


def test_a_triton_kernel_has_its_resources_its_code_and_the_autotuners_choice(run, one):
    (kernel,) = one(run, "scale", "triton", n=2**20).kernels
    assert (kernel.name, kernel.launches, kernel.spill_bytes, kernel.shared_bytes) == ("double", 1, 0, 0)
    assert kernel.grid == [2**20 // kernel.autotune["BLOCK"], 1, 1]
    assert kernel.warps == kernel.autotune["num_warps"]
    assert kernel.stages == kernel.autotune["num_stages"]
    assert 8 <= kernel.registers <= 32
    assert (kernel.occupancy.percent, kernel.occupancy.limit) == (100, "threads")
    assert kernel.compile_ns > 0
    assert "ld.global.v4" in kernel.code["ptx"]
    assert "#ttg.blocked" in kernel.code["ttgir"]
    assert "scale.py" not in kernel.code["ptx"] + kernel.code["ttgir"]


def test_kernels_that_autograd_launches_are_recorded_too(run, one):
    kernels = one(run, "swiglu", "triton", n=2**22, mode="full").kernels
    assert [kernel.name for kernel in kernels] == ["gate_forward", "gate_backward"]


def test_every_provider_has_counters_on_a_gpu(run, one, device):
    kernels = [kernel for result in run.results for kernel in result.kernels]
    if device == "cpu" or find_ncu() is None:
        assert not any(kernel.counters for kernel in kernels)
        assert any(note.startswith(("No GPU", "No counters")) for note in run.notes)
        return
    assert all(result.kernels for result in run.results)
    for kernel in kernels:
        # The two percentages that follow from the traffic are dropped where that is counted again.
        assert len(set(COUNTERS) - {STALLS} - set(kernel.counters)) == (2 if kernel.traffic_as_timed else 0)
    for provider in ("triton", "torch"):
        (kernel,) = one(run, "scale", provider, n=2**24).kernels
        assert kernel.counters["dram__bytes_read.sum"] == pytest.approx(4 * 2**24, rel=0.02)

"""The softmax that shares a row within a cluster: what it compiles to, and its answers on Hopper."""

import re

import pytest

from warpwatch.suite.tables import FIRST_DEVICE, SHIPPED, read_files, tables_for


@pytest.fixture(params=["torch's Triton", "a later Triton"])
def measure_cluster(request, measured, under_later_triton):
    measure = measured if request.param == "torch's Triton" else under_later_triton
    return lambda **options: measure("awkward_cluster.py", quick=False, **options)


def test_the_warps_meet_only_at_their_mailbox(measure_cluster):
    (result,) = measure_cluster(
        target="sm_90", expression="cluster and width=50257 and dtype=bfloat16"
    ).results
    (kernel,) = result.kernels
    assert (kernel.name, kernel.ctas, kernel.spill_bytes) == ("softmax_cluster", 8, 0)
    assert "ld.global.v4" in kernel.code["ptx"]
    # A barrier of Triton's own between these two would pair with the wrong one.
    assert re.findall(r"barrier\.cluster\.\w+|bar\.sync|exit;", kernel.code["ptx"])[:3] == [
        "barrier.cluster.arrive",
        "barrier.cluster.wait",
        "exit;",
    ]


@pytest.mark.parametrize(
    ("device", "has_clusters"),
    [(FIRST_DEVICE, True), ("NVIDIA H200", True), (f"{FIRST_DEVICE} MIG 1g.10gb", False)],
)
def test_only_a_model_that_was_tuned_gets_clusters(device, has_clusters):
    rows = tables_for(read_files(SHIPPED), device, 90, "3.6.0")["softmax"]
    assert any("cluster" in row["choice"] for row in rows) == has_clusters


@pytest.mark.gpu
def test_it_is_right_at_awkward_widths_and_values(measure_cluster):
    results = measure_cluster(device="gpu", expression="cluster").results
    if {each.status for each in results} == {"skipped"}:
        pytest.skip(results[0].message)
    assert [(each.params, each.message) for each in results if each.max_error is None] == []
    names = [each.kernels[-1].name for each in results]
    assert names == ["softmax_cluster"] * 8 + ["softmax_parts"] * 2

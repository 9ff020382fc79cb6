"""The experiments: right and as they are meant to compile anywhere, and showing their effects on a GPU."""

import pytest

from warpwatch.analysis.findings.explain import explain
from warpwatch.analysis.kernels.ir_diff import diff_results
from warpwatch.bench.collect.discover import benchmark_files
from warpwatch.formats.ncu.binary_report import find_ncu
from warpwatch.worker.env.runtime_copy import copy_runtime

FAULTS = (
    "uncoalesced_stores",
    "bank_conflicts",
    "small_grid",
    "local_memory",
    "low_occupancy",
    "atomic_contention",
)


def test_the_two_suites_stay_apart(home):
    staged = copy_runtime(home)
    suite, experiments = (
        benchmark_files([str(path)]) for path in (staged.built_in_suite, staged.experiments)
    )
    assert {file.parent.name for file in suite} == {"suite"}
    assert {file.parent.name for file in experiments} == {"experiments"}


@pytest.fixture(scope="module")
def timed(measured, home):
    folder = copy_runtime(home).experiments
    run = measured(folder, device="gpu", expression="faults", counters=True)
    run.results += measured(folder, device="gpu", expression="not faults").results
    return run


@pytest.fixture(scope="module")
def run(request, measured, home, device):
    if device == "gpu":
        return request.getfixturevalue("timed")
    # Rows of 65,536 take the interpreter a minute.
    small = "stride=8 or add_by_alignment or N=1024 or (faults and not fault_local_memory)"
    return measured(copy_runtime(home).experiments, expression=small)


def test_every_kernel_is_right(run, device):
    for result in run.results:
        if result.status == "out_of_resources":
            assert (result.provider, result.params) == ("persistent", {"N": 65_536})
            continue
        assert result.status in ("ok", "compiled"), (result.benchmark, result.provider, result.message)
        assert result.max_error is not None or (device == "cpu" and "Gluon" in result.notes[0])


def test_two_elements_fewer_turn_vector_loads_scalar(run, one):
    aligned, odd = (one(run, "add_by_alignment", "triton", n=n) for n in (98_432, 98_430))
    [diff] = diff_results(aligned, odd).kernels
    assert (diff.base.loads, diff.head.loads) == ({128: 4}, {32: 16})
    assert diff.changes[0] == "Vector loads turned scalar."
    assert set(diff.base.aligned_arguments) - set(diff.head.aligned_arguments) == {"n"}


def test_shared_memory_is_what_limits_the_occupancy(run, one):
    faulty, mended = (
        one(run, "fault_low_occupancy", name).kernels[0].occupancy for name in ("faulty", "mended")
    )
    assert (faulty.limit, faulty.blocks_per_sm <= 2, mended.percent) == ("shared_memory", True, 100)


@pytest.mark.gpu
@pytest.mark.parametrize("code", FAULTS)
def test_a_fault_is_named_and_nothing_is_high_once_it_is_fixed(timed, one, code):
    if find_ncu() is None:
        pytest.skip("needs Nsight Compute")
    pair = [one(timed, f"fault_{code}", provider) for provider in ("faulty", "mended")]
    faulty, mended = (explain(timed, [(0, result)]) for result in pair)
    assert pair[1].time_ns < 0.8 * pair[0].time_ns
    assert (code, "high") in [(f.code, f.severity) for each in faulty for f in each.findings], faulty
    assert [f for each in mended for f in each.findings if f.severity == "high"] == []


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "fast", "slow", "factor"),
    [
        ("add_by_stride", ("forward", {"stride": 1}), ("forward", {"stride": 8}), 3),
        ("add_by_stride", ("reversed", {"stride": 1}), ("forward", {"stride": 2}), 1.3),
        ("add_by_cache", ("triton", {"l2": "warm"}), ("triton", {"l2": "cold"}), 1.1),
        ("softmax_ways", ("fused", {"N": 1024}), ("naive", {"N": 1024}), 3),
        ("softmax_ways", ("fused", {"N": 65_536}), ("online", {"N": 65_536}), 1.1),
        ("first_call", ("disk_cache", {}), ("compile", {}), 3),
        ("first_call", ("loaded", {}), ("disk_cache", {}), 2),
    ],
)
def test_each_effect_shows(timed, one, name, fast, slow, factor):
    quick, slower = (one(timed, name, provider, **params).time_ns for provider, params in (fast, slow))
    assert slower > factor * quick

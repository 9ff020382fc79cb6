"""Findings on real counters: 15 launches on an H200 in three layouts, and the example's runs on an H100."""

import csv
import lzma
from collections import defaultdict
from pathlib import Path

import pytest

from warpwatch.analysis.findings.explain import explain
from warpwatch.analysis.kernels.roofline import roofline
from warpwatch.cli.example import recorded_runs
from warpwatch.formats.base.options import Options
from warpwatch.formats.detect import read_path
from warpwatch.formats.ncu.rule_text import rule_counters
from warpwatch.worker.measure.extra.ncu import COUNTERS, SECTORS


def unpacked(layout):
    return lzma.decompress(
        ((Path(__file__).parents[1] / "h200_ncu") / f"{layout}.csv.xz").read_bytes()
    ).decode()


def read(layout, folder):
    (file := folder / f"{layout}.csv").write_text(unpacked(layout))
    return read_path(file, Options())[0]


def as_our_own_pass_counts(folder):
    """The metrics that a run collects, gathered from the two layouts that hold them."""
    run = read("raw", folder)
    _, *rows = csv.DictReader(line for line in unpacked("raw").splitlines() if line.startswith('"'))
    for result, other, row in zip(run.results, read("metrics-long", folder).results, rows, strict=True):
        sectors = {name: float(row[name].replace(",", "")) for name in SECTORS}
        counters = other.kernels[0].counters | result.kernels[0].counters | sectors
        result.kernels[0].counters = {name: counters[name] for name in COUNTERS if name in counters}
    return run


@pytest.fixture(scope="module", params=["metrics-long", "details", "raw", "our own"])
def profile(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ncu")
    return as_our_own_pass_counts(folder) if request.param == "our own" else read(request.param, folder)


@pytest.fixture(scope="module")
def launches(profile):
    return explain(profile)


def severities(explanation):
    return {finding.code: finding.severity for finding in explanation.findings}


def evidence(explanation, code):
    return next(finding.evidence for finding in explanation.findings if finding.code == code)


def test_healthy_adds_and_softmaxes_have_no_finding(launches):
    assert len(launches) == 15
    assert [(launches[index].bound, launches[index].findings) for index in (0, 5, 6, 7)] == [
        ("memory", [])
    ] * 4


def test_scalar_loads_that_l1_absorbs_are_a_low_finding(launches):
    assert severities(launches[1]) == {"narrow_loads": "low"}


@pytest.mark.parametrize(("index", "used"), [(2, "50.0%"), (3, "12.5%")])
def test_a_stride_fills_dram_with_bytes_that_nobody_uses(launches, index, used):
    found = severities(launches[index])
    assert (launches[index].bound, found["uncoalesced_loads"]) == ("memory", "high")
    assert found.keys() <= {"uncoalesced_loads", "uncoalesced_stores"}
    assert used in evidence(launches[index], "uncoalesced_loads")


def test_a_stride_of_512_is_the_cache_hit_paradox(launches):
    assert launches[4].bound == "latency"
    assert (
        severities(launches[4]).items() >= {"cache_hit_paradox": "high", "uncoalesced_loads": "high"}.items()
    )
    assert "DRAM is only 11% busy" in evidence(launches[4], "cache_hit_paradox")


def test_the_naive_softmax_is_five_kernels_with_four_times_the_traffic(launches):
    for launch in launches[8:13]:
        assert set(severities(launch).values()) == {"low"}
        assert evidence(launch, "excess_traffic").startswith("5 of")
        assert "4.0 times" in evidence(launch, "excess_traffic")


def test_a_row_too_wide_for_the_registers_spills_at_low_occupancy(launches):
    assert severities(launches[13]) == {"local_memory": "high", "low_occupancy": "high"}
    assert "255 registers" in evidence(launches[13], "local_memory")


def test_the_online_softmax_is_suspected_of_reading_twice(launches):
    assert severities(launches[14]) == {"excess_traffic": "low"}


@pytest.mark.slow
def test_a_healthy_launch_stays_so_whichever_counter_is_missing(profile):
    for index in (0, 1, 5, 6, 7):
        result = profile.results[index].model_copy(deep=True)
        counters = dict(result.kernels[0].counters)
        for name in counters:
            result.kernels[0].counters = {other: counters[other] for other in counters if other != name}
            # Without L1's hits, scalar loads cannot be told from a stride.
            if index != 1 or name != "l1tex__t_sector_hit_rate.pct":
                assert "high" not in severities(explain(profile, [(0, result)])[0]).values(), (index, name)


@pytest.mark.parametrize(
    ("text", "counters"),
    [
        (
            "in a total of 310 excessive wavefronts (97% of the total 320 wavefronts). Check",
            {"memory_l1_wavefronts_shared": 320, "memory_l1_wavefronts_shared_ideal": 10},
        ),
        (
            "for global stores to L1TEX might not be optimal. On average, only 4.0 of the 32 bytes",
            {"smsp__sass_average_data_bytes_per_sector_mem_global_op_st.ratio": 4},
        ),
        ("for global loads from DRAM might not be optimal. On average, only 4.0 of the 32 bytes", {}),
    ],
)
def test_the_figures_in_a_rule_are_counters(text, counters):
    assert rule_counters(text) == counters


def test_rules_are_read_whatever_the_separator_and_the_order_of_columns(tmp_path):
    header, *rows = csv.reader(line for line in unpacked("details").splitlines() if line.startswith('"'))
    with (file := tmp_path / "saved.csv").open("w", encoding="utf-16", newline="") as saved:
        whole = [header, *(row + [""] * (len(header) - len(row)) for row in rows if row[0] in ("0", "3"))]
        csv.writer(saved, delimiter="\t").writerows(row[::-1] for row in whole)
    runs = read_path(file, Options())
    assert [severities(each).get("uncoalesced_loads") for each in explain(runs[0])] == [None, "high"]


@pytest.fixture(scope="module")
def recorded():
    return list(recorded_runs())


def test_three_of_the_examples_commits_have_counters_under_each_release(recorded):
    releases = defaultdict(set)
    for run in (each for each in recorded if "softmax" in each.benchmarks):
        timed = [result for result in run.results if result.status == "ok"]
        if all(any(kernel.counters for kernel in result.kernels) for result in timed):
            releases[run.commit.sha].add(run.software["triton"])
    assert list(releases.values()).count({"3.6.0", "3.7.1", "3.9.0"}) >= 3


def test_the_example_is_blamed_only_where_a_control_in_the_same_run_shows_the_loss(recorded):
    blamed = set()
    for run in (each for each in recorded if "softmax" in each.benchmarks):
        for each in explain(run):
            for finding in (finding for finding in each.findings if finding.severity == "high"):
                blamed.add((each.benchmark, finding.code))
                result = run.results[each.result]
                if each.provider == "triton":
                    # No provider beat the online softmax at the first commits, so the copy's peak is the
                    # control.
                    assert result.bytes / result.time_ns < 0.8 * run.ceilings.copy_gbps
                elif each.benchmark == "mxfp8_matmul":
                    cublas = next(r for r in run.results if (r.params, r.provider) == (each.params, "torch"))
                    assert (each.params, cublas.time_ns < 0.8 * result.time_ns) == ({"size": 512}, True)
                else:
                    # torch.compile's three passes over a wide row reach two thirds of a copy.
                    share = 0.7 if each.provider == "torch_compile" else 0.6
                    assert result.bytes / result.time_ns < share * run.ceilings.copy_gbps
    assert blamed == {
        ("softmax", "excess_traffic"),
        ("softmax_half", "excess_traffic"),
        ("softmax_half", "low_occupancy"),
        ("mxfp8_matmul", "small_grid"),
    }


def test_the_planted_spill_is_blamed_in_exactly_the_runs_that_have_it(recorded):
    seen = {
        (run.results[each.result].kernels[0].spill_bytes > 0, severities(each).get("local_memory"))
        for run in recorded
        if "planted" in run.labels
        for each in explain(run)
        if each.provider == "triton" and each.busy and run.results[each.result].kernels[0].binary_hash
    }
    assert seen == {(True, "high"), (False, None)}


def test_tensor_core_matmuls_are_compute_bound_at_low_occupancy_and_not_blamed_for_it(recorded):
    tuned = [run for run in recorded if "planted" not in run.labels]
    large = [each for run in tuned for each in explain(run) if each.busy.get("Tensor", 0) > 60]
    assert {each.provider for each in large} == {"1cta", "2cta", "torch"}
    for each in large:
        assert (each.bound, each.occupancy.percent < 30) == ("compute", True)
        assert "low_occupancy" not in severities(each)


def test_fused_and_naive_softmax_stand_four_times_apart_on_the_roofline(recorded):
    run = next(run for run in recorded if any(r.provider == "naive" and r.kernels for r in run.results))
    case = {"M": 4096, "N": 16384}
    points = {p.provider: p for p in roofline(run, enumerate(run.results)).points if p.params == case}
    fused, naive = points["triton"], points["naive"]
    assert fused.modelled_intensity == naive.modelled_intensity == 0.625
    assert fused.counted_intensity / naive.counted_intensity == pytest.approx(4, rel=0.03)
    assert fused.share_of_roof == pytest.approx(1, abs=0.03)


def test_every_metric_of_our_own_pass_has_been_read_on_hopper(recorded):
    seen = {name for result in recorded[0].results for kernel in result.kernels for name in kernel.counters}
    samples = unpacked("raw") + unpacked("metrics-long")
    metrics = [name for name in COUNTERS if not name.startswith("group:")]
    assert [name for name in metrics if name not in seen and f'"{name}"' not in samples] == []

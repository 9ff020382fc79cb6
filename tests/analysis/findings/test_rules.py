"""Each fault on generated counters: named where it costs, and not where it does not."""

import re
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from warpwatch.analysis.findings.explain import explain
from warpwatch.formats.ncu.rule_text import rule_counters
from warpwatch.schema.answers.findings import Code
from warpwatch.worker.measure.extra.ncu import COUNTERS

ELAPSED = "avg.pct_of_peak_sustained_elapsed"
NAMES = {
    "time": "gpu__time_duration.sum",
    "read": "dram__bytes_read.sum",
    "written": "dram__bytes_write.sum",
    "dram": f"gpu__dram_throughput.{ELAPSED}",
    "sm": f"sm__throughput.{ELAPSED}",
    "l2": f"lts__throughput.{ELAPSED}",
    "tensor": f"sm__pipe_tensor_cycles_active.{ELAPSED}",
    "l1_hits": "l1tex__t_sector_hit_rate.pct",
    "l2_hits": "lts__t_sector_hit_rate.pct",
    "warps": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "atomics": "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed",
    "used": "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct",
    **{f"{op}_requests": f"l1tex__t_requests_pipe_lsu_mem_global_op_{op}.sum" for op in ("ld", "st")},
    **{f"{op}_sectors": f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for op in ("ld", "st")},
    **{f"{op}_local": f"l1tex__t_sectors_pipe_lsu_mem_local_op_{op}.sum" for op in ("ld", "st")},
}
# 128 MB copied in 100 us, with vector loads and stores.
COPY = {"time": 1e5, "read": 128e6, "written": 128e6, "dram": 85, "sm": 10, "warps": 85, "l1_hits": 0}
COPY |= {"l2_hits": 50, "ld_requests": 25e4, "ld_sectors": 4e6, "st_requests": 25e4, "st_sectors": 4e6}
SLOW = {"time": 5e5, "dram": 17, "sm": 2}
GPU = {"device": "Test GPU", "arch": "sm_90", "sm_count": 132, "max_sm_mhz": 2000, "bandwidth_gbps": 3000}


@pytest.fixture
def judge(generate):
    def explained(counters=None, base=COPY, kernel=None, machine=GPU, **result):
        named = {NAMES.get(name, name): v for name, v in (base | (counters or {})).items() if v is not None}
        shape = {"name": "k", "grid": [10_000], "warps": 4, "registers": 32, "shared_bytes": 0}
        fields = {"bytes": None, "flops": None, "samples_ns": [named.get(NAMES["time"], 1e5)], **result}
        kernels = [shape | {"counters": named} | (kernel or {})]
        return explain(generate.run(generate.result(kernels=kernels, **fields), machine=machine))[0]

    return explained


def severities(explanation):
    return {finding.code: finding.severity for finding in explanation.findings}


@pytest.mark.parametrize(
    ("counters", "kernel", "code"),
    [
        ({"time": 4e5, "dram": 21, "st_requests": 1e6, "st_sectors": 32e6}, {}, "uncoalesced_stores"),
        # Eight sectors a request would be fine for 64-bit loads. The PTX says that they are 32-bit.
        (
            {"time": 2e5, "read": 384e6, "ld_requests": 15e5, "ld_sectors": 12e6},
            {"code": {"ptx": "ld.global.b32 %r1, [%rd1];"}},
            "uncoalesced_loads",
        ),
        # A matmul that walks down columns: L1 has every sector, and is itself the limit.
        (
            SLOW | {"ld_requests": 15e6, "ld_sectors": 48e7, "used": 12.5, "l1_hits": 99},
            {},
            "uncoalesced_loads",
        ),
        ({"time": 2e5, "dram": 42, "conflicts": 45e6}, {}, "bank_conflicts"),
        ({"ld_local": 3e6, "st_local": 3e6}, {}, "local_memory"),
        (SLOW | {"warps": 6}, {"grid": [16]}, "small_grid"),
        (SLOW | {"warps": 12}, {"shared_bytes": 98_304}, "low_occupancy"),
        (SLOW | {"atomics": 80}, {}, "atomic_contention"),
    ],
)
def test_one_fault_is_named_alone_with_figures_and_advice(judge, counters, kernel, code):
    [finding] = judge(counters, kernel=kernel).findings
    assert (finding.code, finding.severity) == (code, "high")
    assert re.search(r"\d", finding.evidence)
    assert finding.advice


@pytest.mark.parametrize(
    ("counters", "kernel"),
    [
        ({}, {}),
        ({"conflicts": 2e5, "ld_local": 1e4, "st_local": 1e4, "atomics": 2}, {}),
        ({"warps": 12}, {"registers": 255}),
        ({"warps": 6}, {"grid": [128]}),
        ({"time": 3000, "dram": 1, "sm": 0.1, "warps": 6}, {"grid": [4]}),
        ({"dram": 10, "sm": 78, "tensor": 0, "warps": 16}, {}),
        # The data sit in L2: many hits and an idle DRAM, but every sector is used.
        ({"read": 1e5, "written": 0, "dram": 1, "l2_hits": 99, "l2": 90}, {}),
        # A scattered epilogue that moves a thousandth of a matmul's traffic.
        ({"dram": 30, "sm": 90, "tensor": 90, "ld_sectors": 0, "st_requests": 250, "st_sectors": 8000}, {}),
        # Every thread of a warp reads the same word.
        ({"ld_requests": 4e6, "used": 12.5}, {}),
        # The profiler's figure for a kernel that loads by asynchronous copies alone.
        ({"used": 0}, {}),
        (SLOW | {"warps": 6}, {"grid": [16], "name": "ncclDevKernel_AllReduce_Sum_f32_RING_LL"}),
    ],
)
def test_what_costs_nothing_is_no_finding(judge, counters, kernel):
    assert judge(counters, kernel=kernel).findings == []


def test_a_block_for_nearly_every_sm_can_still_be_too_few_warps(judge):
    assert severities(judge(SLOW | {"warps": 6}, kernel={"grid": [130]})) == {"low_occupancy": "high"}


def test_a_file_that_names_only_the_architecture_is_judged_by_its_range_of_gpus(judge):
    [finding] = judge(SLOW, kernel={"grid": [64]}, machine={"device": "Test GPU", "arch": "sm_90"}).findings
    assert (finding.code, finding.severity) == ("small_grid", "high")
    assert "78 to 132 SMs" in finding.evidence


def test_a_slow_tensor_core_kernel_is_not_told_that_occupancy_is_the_cause(judge):
    assert severities(judge({"dram": 10, "sm": 45, "tensor": 45, "warps": 12})) == {"low_occupancy": "low"}


@pytest.mark.parametrize("missing", ["dram", "sm", "warps"])
def test_a_missing_counter_is_not_an_idle_unit(judge, missing):
    explanation = judge(SLOW | {"warps": 12, "read": None, missing: None})
    assert explanation.findings == []
    assert explanation.bound == ("latency" if missing == "warps" else "unknown")


def test_a_kernel_with_nothing_known_has_no_bound_and_no_finding(judge):
    explanation = judge(base={}, kernel={"grid": None, "warps": None}, machine={"device": "Test GPU"})
    assert (explanation.bound, explanation.findings, explanation.busy) == ("unknown", [], {})


def test_traffic_is_judged_against_the_declared_bytes_unless_arithmetic_hides_it(judge):
    [finding] = judge(bytes=128_000_000).findings
    assert (finding.code, finding.cost) == ("excess_traffic", 0.5)
    assert judge(bytes=256_000_000).findings == judge({"dram": 30, "sm": 90}, bytes=10**7).findings == []


def test_a_kernel_that_was_only_compiled_is_judged_by_its_code(judge):
    kernel = {"spill_bytes": 100, "code": {"ptx": "ld.global.b32 %r1, [%rd1];\n" * 16}}
    compiled = {"status": "compiled", "samples_ns": [], "target": "sm_90", "bytes": 256_000_000}
    assert severities(judge(base={}, kernel=kernel, **compiled)) == {
        "local_memory": "high",
        "narrow_loads": "low",
    }
    assert severities(judge(base={}, kernel=kernel, flops=10**12, **compiled))["local_memory"] == "low"


def test_a_fault_weighs_what_its_kernel_does_in_the_call(generate):
    def kernel(figures, blocks):
        return {"name": "k", "grid": [blocks], "counters": {NAMES[name]: v for name, v in figures.items()}}

    kernels = [kernel({"time": 5e5, "dram": 1, "sm": 1}, 1), kernel({"time": 45e5, "dram": 85}, 10_000)]
    [finding] = explain(generate.run(generate.result(kernels=kernels), machine=GPU))[0].findings
    assert (finding.code, finding.severity, finding.cost) == ("small_grid", "low", 0.1)


def pipes(vec, scalar, mte2, mte3):
    ratios = {"vec": vec, "scalar": scalar, "mte2": mte2, "mte3": mte3}
    return {f"aiv_{pipe}_ratio": ratio for pipe, ratio in ratios.items()}


STREAMING = {"task_duration": 1e5, "task_wait_time": 1500, "block_dim": 48, "aic_scalar_ratio": 0}
STREAMING |= pipes(0.3, 0.1, 0.95, 0.5)


@pytest.mark.parametrize(
    ("counters", "shapes", "bound", "codes"),
    [
        ({}, "4096,1024", "memory", []),
        ({}, "4096,1", "memory", []),
        ({}, "1000003", "memory", []),
        (pipes(0.1, 0.9, 0.2, 0.1), "4096,1024", "compute", ["scalar_bound"]),
        ({"block_dim": 4096} | pipes(0.1, 0.3, 0.3, 0.1), "4096,1024", "latency", ["too_many_blocks"]),
        ({}, "1000000,3", "memory", ["unaligned_tail"]),
        (pipes(0.45, 0.05, 0.3, 0.2), "4096,1024", "latency", ["no_overlap"]),
        ({"task_wait_time": 2e5}, "4096,1024", "memory", ["host_bound"]),
        (pipes(None, None, None, None), "4096,1024", "unknown", []),
    ],
)
def test_an_ascend_task_is_judged_by_its_pipes(judge, counters, shapes, bound, codes):
    params = {"input_shapes": f"{shapes};;7", "input_types": "FLOAT16;DT_UNDEFINED;INT64"}
    explanation = judge(counters, STREAMING, params=params)
    assert (explanation.bound, severities(explanation)) == (bound, dict.fromkeys(codes, "high"))


FIGURES = st.one_of(st.sampled_from([0, 1, 50, 100, 1e6, 5e-324, 1e308, -1]), st.floats(0, 1e12))
ANY = [*COUNTERS, "derived__memory_l2_theoretical_sectors_global_excessive", "launch__sm_count"]


@settings(max_examples=200, deadline=None, database=None)
@given(
    counters=st.one_of(
        st.dictionaries(st.sampled_from(ANY), FIGURES, min_size=8),
        st.dictionaries(st.sampled_from([*STREAMING, "aiv_time", "aic_mac_ratio"]), FIGURES),
    ),
    count=st.sampled_from([None, 0, 1, 2**62]),
    machine=st.sampled_from([GPU, {"device": "Test GPU"}]),
)
def test_no_figure_however_absurd_breaks_a_finding(generator, counters, count, machine):
    generate = generator()
    kernel = dict.fromkeys(("warps", "registers", "spill_bytes", "shared_bytes", "launches"), count)
    kernel |= {"name": "k", "grid": [count or 0] * 3, "counters": counters}
    for finding in explain(generate.run(generate.result(kernels=[kernel], bytes=count), machine=machine))[
        0
    ].findings:
        assert finding.cost is None or 0 < finding.cost < 1
        assert not re.search(r"\b(nan|inf)\b|-\d", finding.evidence)


def test_the_manual_lists_every_code():
    manual = (Path(__file__).parents[3] / "docs/guides/findings.md").read_text()
    assert [code for code in get_args(Code) if f"`{code}`" not in manual] == []


@pytest.mark.parametrize(
    ("rule", "cost"),
    [
        (
            "It accesses local memory (a link), accounting for 40.62% of all sectors requested in L1TEX.",
            0.41,
        ),
        (
            "Its local loads from L1TEX might not be optimal. On average, only 1.0 of the 32 bytes",
            None,
        ),
    ],
)
def test_an_array_in_local_memory_is_found_from_the_text_of_a_rule(judge, rule, cost):
    (finding,) = judge({"derived__local_spilling_requests": 0} | rule_counters(rule)).findings
    assert (finding.code, finding.cost) == ("local_memory", cost)


@pytest.mark.parametrize(
    ("l2_bytes", "launches", "cache", "found"),
    [(3e8, 1, "cold", True), (3e8, 1, "warm", False), (2e8, 2, "cold", False), (5e7, 2, "warm", True)],
)
def test_traffic_that_l2_may_have_served_while_timing_is_not_excess(judge, l2_bytes, launches, cache, found):
    machine = GPU | {"l2_bytes": int(l2_bytes)}
    explained = judge(kernel={"launches": launches}, machine=machine, bytes=10**8, cache=cache)
    assert ("excess_traffic" in severities(explained)) == found


@pytest.mark.parametrize(("loads", "line"), [([0, 4], 2), ([1, 4], None)])
def test_uncoalesced_loads_are_given_a_line_only_if_no_other_line_loads(judge, loads, line):
    source = [
        {"file": "k.py", "line": number, "text": "x", "instructions": {"global_loads": count}}
        for number, count in enumerate(loads, 1)
    ]
    scattered = {"time": 4e5, "dram": 21, "ld_requests": 1e6, "ld_sectors": 32e6}
    finding = judge(scattered, kernel={"source": source}).findings[0]
    assert (finding.code, finding.location and finding.location.line) == ("uncoalesced_loads", line)

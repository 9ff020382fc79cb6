"""Every result gets one sentence on what bounds it."""

import pytest

from warpwatch.analysis.findings.explain import explain
from warpwatch.analysis.findings.reason import reason_for
from warpwatch.cli.example import recorded_runs

CEILINGS = {"copy_gbps": 3000, "matmul_tflops": 700}
GB = {"bytes": 3 * 10**9, "method": "graph"}
SLOW_DRAM = {
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": 30,
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": 10,
}


@pytest.mark.parametrize(
    ("time_ns", "fields", "words"),
    [
        (1.05e6, GB, "It is bound by memory and reaches 95% of the measured copy peak, so only moving fewer"),
        (3e6, GB, "It should be bound by memory, but only reaches 33% of the measured copy peak; measure it"),
        (
            3e6,
            GB | {"kernels": [{"name": "add", "counters": SLOW_DRAM}]},
            "It is bound by latency: it reaches 33%",
        ),
        (1e6, {"flops": 63 * 10**10, "method": "graph"}, "It is bound by compute and reaches 90%"),
        (
            2100,
            {"method": "graph"},
            "It is so short that launching bounds it, so it only reaches 0%",
        ),
        (1e6, {"bytes": None, "flops": None}, "What bounds it is unknown, because it has no bytes or FLOPs"),
        (1e6, {"status": "wrong", "message": "off"}, "It failed its check"),
    ],
)
def test_the_sentence_names_the_bound_and_the_distance_from_it(generate, time_ns, fields, words):
    run = generate.run(generate.result(time_ns, **fields), ceilings=CEILINGS)
    assert reason_for(run.results[0], run.ceilings, explain(run)).startswith(words)


@pytest.mark.slow
def test_the_examples_real_results_get_their_reasons():
    reasons = {}
    for run in recorded_runs():
        explained = explain(run)
        for index, result in enumerate(run.results):
            own = [each for each in explained if each.result == index]
            key = (
                result.benchmark,
                result.provider,
                *result.params.values(),
                "planted" in run.labels,
                any(e.findings for e in own),
            )
            reasons[key] = reason_for(result, run.ceilings, own)
    assert all(each.endswith(".") and ". " not in each for each in reasons.values())
    assert reasons["vector_add", "triton", 2**28, False, False].startswith(
        "It is bound by memory and reaches"
    )
    assert reasons["vector_add", "triton", 4096, False, False].startswith("It is so short that launching")
    assert "loses about 70% of its time to local memory" in reasons["normalise", "triton", 32768, True, True]

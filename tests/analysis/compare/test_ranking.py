"""Causes point the same way as the change, and come in the order of what they explain."""

import lzma
from pathlib import Path

import pytest

from warpwatch.analysis.compare.causes.find import causes_of
from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.analysis.compare.measurement import readings_of
from warpwatch.analysis.compare.report import phrases
from warpwatch.cli.example import recorded_runs
from warpwatch.formats.base.options import Options
from warpwatch.formats.detect import read_bytes

KERNEL = {
    "name": "norm",
    "registers": 80,
    "spill_bytes": 0,
    "shared_bytes": 0,
    "warps": 8,
    "binary_hash": "a",
}
DURATION = "gpu__time_duration.sum"


def causes(base, head):
    return causes_of(base, head, head.time_ns / base.time_ns)


@pytest.fixture(scope="module", params=["raw", "details", "metrics-long"])
def launches(request):
    """Fifteen real launches on an H200, whose faults are known."""
    packed = (Path(__file__).parents[1] / "h200_ncu" / f"{request.param}.csv.xz").read_bytes()
    return readings_of(read_bytes("profile.csv", lzma.decompress(packed), Options()))


@pytest.mark.parametrize(
    ("fast", "slow", "name"),
    [
        pytest.param(0, 2, "uncoalesced_loads", id="stride 2"),
        pytest.param(2, 3, "uncoalesced_loads", id="stride 2 to 8"),
        pytest.param(0, 4, "uncoalesced_loads", id="stride 512"),
        pytest.param(6, 13, "local_memory", id="spills"),
        pytest.param(6, 14, "dram__bytes.sum", id="a second pass"),
    ],
)
def test_the_known_fault_comes_first_in_both_directions(launches, fast, slow, name):
    lost, won = causes(launches[fast], launches[slow])[0], causes(launches[slow], launches[fast])[0]
    assert (lost.name, won.name, lost.share) == (name, name, won.share)
    assert lost.share >= 0.3
    assert lost.text != won.text


def test_a_fault_that_both_sides_have_equally_explains_nothing(launches):
    assert causes_of(launches[3], launches[3], 2) == []


@pytest.fixture(scope="module")
def recorded():
    """Finds the results of a benchmark's Triton provider that have counters, in the example's H100 runs."""
    readings = readings_of(list(recorded_runs()))

    def find(benchmark, **params):
        return [
            each
            for each in readings
            if each.series.key[::2] == (benchmark, "triton") and params.items() <= each.series.params.items()
            if "counters" in each.kernels[0]
        ]

    return find


def test_the_planted_spill_comes_first_and_the_higher_occupancy_is_no_cause(recorded):
    by_time = sorted(recorded("normalise"), key=lambda each: each.time_ns)
    found = causes(by_time[0], by_time[-1])
    assert found[0].text == "spills 0 → 5,416 bytes a thread (about 90% of the change)"
    assert [each.kind for each in found if not each.explains] == ["occupancy", "registers", "shared_memory"]


def test_the_release_that_slowed_dot_scaled_is_explained_by_shared_memory_and_not_by_registers(recorded):
    found = causes(*recorded("dot_scaled", warps=8))
    assert found[0].text == "bank conflicts 951.7M → 4.176G (about all of the change)"
    folded = [each.text for each in found if not each.explains]
    assert {"registers 246 → 255", "SM throughput 24% → 9%"} <= set(folded)


def test_an_occupancy_that_did_not_change_is_given_no_share(recorded):
    assert [each.kind for each in causes(*recorded("dot_scaled", warps=4)) if each.share] == ["counter"]


@pytest.fixture
def compared(generate):
    def pair(ratio, before, after):
        base, head = (
            generate.run(
                generate.result(samples_ns=[time_ns] * 9, kernels=[KERNEL | each for each in kernels]),
                machine={"device": "Test GPU", "arch": "sm_90"},
            )
            for time_ns, kernels in ((1e5, before), (1e5 * ratio, after))
        )
        return compare_runs([base], [head]).items[0]

    return pair


def source(first_line, *lines):
    return [
        {"file": "norm.py", "line": number, "text": text, "instructions": counts}
        for number, (text, counts) in enumerate(lines, first_line)
    ]


LOAD, ADD = ("x = tl.load(a)", {"global_loads": 8}), ("tl.atomic_add(w, x)", {"atomics": 8})


def test_atomics_that_went_explain_a_speed_up_and_lost_occupancy_does_not(compared):
    before = {"source": source(10, LOAD, ADD), "grid": [4096]}
    after = {"source": source(20, LOAD), "grid": [132], "registers": 101, "binary_hash": "b"}
    pair = compared(0.5, [before], [after])
    assert phrases.cause_words(pair, 3) == ["atomics 8 → 0 at norm.py:11 of the base", "grid 4096 → 132"]
    assert phrases.cause_words(pair, None)[2:] == [
        "not a cause: occupancy 37.5% → 25%",
        "not a cause: registers 80 → 101",
    ]


def test_the_line_that_gained_instructions_is_named_although_all_lines_moved(compared):
    after = {"source": source(15, LOAD, ("y = tl.load(b)", {"global_loads": 6})), "binary_hash": "b"}
    (cause,) = compared(2, [{"source": source(10, LOAD)}], [after]).causes
    assert (cause.text, cause.location.text) == ("global loads 8 → 14 at norm.py:16", "y = tl.load(b)")


def test_a_thread_with_more_loads_is_no_cause_if_there_are_fewer_threads(compared):
    after = {"source": source(10, (LOAD[0], {"global_loads": 16})), "binary_hash": "b", "warps": 4}
    assert [each.kind for each in compared(2, [{"source": source(10, LOAD)}], [after]).causes] == ["launch"]


def test_a_change_that_nothing_explains_says_so(compared):
    pair = compared(2, [{}], [{"registers": 78}])
    assert phrases.cause_words(pair, 3) == ["nothing that was recorded explains it"]


def test_in_a_call_of_several_kernels_only_the_one_that_moved_explains(compared):
    def call(norm_ns, **other):
        return [{"counters": {DURATION: norm_ns}}, {"name": "sum", "counters": {DURATION: 5e4}, **other}]

    pair = compared(2, call(5e4), call(1.5e5, stages=2, spill_bytes=8))
    assert [(each.kind, each.kernel, each.share, each.explains) for each in pair.causes] == [
        ("kernel_time", "norm", 1, True),
        ("spills", "sum", None, False),
    ]


def test_extra_kernels_are_one_cause_with_the_share_that_they_take_together(compared):
    norm = {"counters": {DURATION: 1e5}}
    casts = [
        {"name": f"void at::cast<{kind}>", "counters": {DURATION: 5e4}} for kind in ("int", "bool", "char")
    ]
    (cause,) = compared(2.5, [norm], [norm, *casts]).causes
    assert cause.text == "now launches 3 eager PyTorch kernels (about all of the change)"


def test_an_extra_kernel_gets_the_share_that_it_takes(compared):
    norm = {"counters": {DURATION: 1e5}}
    (cause,) = compared(1.5, [norm], [norm, {"name": "copy", "counters": {DURATION: 5e4}}]).causes
    assert cause.text == "now launches copy (about all of the change)"

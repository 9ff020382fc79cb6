"""The first cause is the true one, on the changes of benchmarks/causes.py as an H100 measured them."""

from dataclasses import replace

import pytest

from warpwatch.analysis.compare.causes.find import causes_of
from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.analysis.compare.measurement import readings_of
from warpwatch.analysis.findings.dram_traffic import may_stay_in_l2
from warpwatch.analysis.findings.profile import Profile
from warpwatch.cli.example import recorded_runs
from warpwatch.schema.profiles import DURATION

PLANTED = {
    "add_symmetric": ("uncoalesced loads", "far = tl.load(right + columns * N + row)"),
    "softmax_in_registers": ("spills", None),
    "transpose": ("bank conflicts", "turned = tile.load(DOWN)"),
    "clamp": ("atomics", "tl.atomic_add(clipped + places % 8, 1, mask=values > 2.5)"),
    "scale_once": ("launches vectorized_elementwise_kernel", None),
    "invert": ("global loads", "values = tl.load(source + places, mask=places < count)"),
    "matmul_tiled": ("TILE", None),
    "matmul_tuned": ("the autotuner chose", None),
    "scale_by_tensor": ("waits for the GPU", "factor = stored_factor.item()"),
    "newton_root": ("arithmetic", "roots = (roots + squares / roots) / 2"),
    "matmul_pipelined": ("stages", None),
    "softmax_fused": ("5 eager PyTorch kernels", None),
}


@pytest.fixture(scope="module")
def runs():
    """The base and the head, by the name of one of their benchmarks."""
    found = list(recorded_runs())
    return {
        name: [run for run in found if name in run.benchmarks]
        for name in ("clamp", "liger_layer_norm_backward")
    }


@pytest.fixture(scope="module")
def readings(runs):
    base, head = ({each.series.key[0]: each for each in readings_of([run])} for run in runs["clamp"])
    return {name: (base[name], head[name]) for name in base}


@pytest.mark.parametrize("verdict", ["slower", "faster"])
def test_each_planted_change_and_its_revert_has_its_own_cause_first(runs, verdict):
    base, head = runs["clamp"][:: 1 if verdict == "slower" else -1]
    pairs = {pair.benchmark: pair for pair in compare_runs([base], [head]).items}
    assert pairs.keys() == PLANTED.keys()
    for name, (words, line) in PLANTED.items():
        first = pairs[name].causes[0]
        assert (pairs[name].verdict, words in first.text, first.share >= 0.8) == (verdict, True, True), name
        assert (first.location and first.location.text) == line, name


def test_ligers_layer_norm_got_faster_by_losing_its_atomics(runs):
    base, head = runs["liger_layer_norm_backward"]
    (pair,) = compare_runs([base], [head]).items
    assert (pair.causes[0].name, pair.causes[0].after, "tl.atomic_add" in pair.causes[0].location.text) == (
        "atomics",
        0,
        True,
    )
    assert not any(each.explains for each in pair.causes if each.kind in ("occupancy", "registers"))


def test_what_one_kernel_leaves_in_l2_for_the_next_is_no_dram_traffic(runs):
    run = runs["liger_layer_norm_backward"][1]
    (result,) = run.results
    # The two sums read 132 rows of 4,096 floats each, which the kernel before them has just written.
    assert result.kernels[1].counters["dram__bytes_read.sum"] < 2 * 132 * 4096 * 4 / 10
    assert not may_stay_in_l2([Profile(run, result, each) for each in result.kernels])


def changed(reading, factor, **fields):
    """Generates a slower side from a recorded one."""
    kernel = reading.kernels[0]
    counters = kernel["counters"] | {DURATION: kernel["counters"][DURATION] * fields.pop("profiled", factor)}
    kernel = {
        name: value for name, value in (kernel | {"counters": counters} | fields).items() if value is not None
    }
    return replace(reading, time_ns=reading.time_ns * factor, detail=reading.detail | {"kernels": [kernel]})


@pytest.mark.parametrize(
    ("fields", "first"),
    [
        ({"launches": 2}, "launches 1 → 2 (about all of the change)"),
        (
            {"name": "gemm", "binary_hash": None},
            "launches gemm in place of scale_blocks (about all of the change)",
        ),
        ({"profiled": 1}, "time outside its kernels"),
    ],
)
def test_other_reasons_for_twice_the_time_come_first_too(readings, fields, first):
    base = readings["scale_once"][0]
    assert causes_of(base, changed(base, 2, **fields), 2)[0].text.startswith(first)


def test_a_setting_gets_no_share_if_the_source_changed_too(readings):
    base, head = readings["matmul_tiled"]
    source = [
        line | {"text": line["text"].replace("tl.dot", "slow_dot")} for line in head.kernels[0]["source"]
    ]
    found = causes_of(base, changed(head, 1, source=source), head.time_ns / base.time_ns)
    assert [each.share for each in found if each.name == "TILE"] == [None]


def test_without_counters_a_lost_triton_kernel_and_a_wait_are_still_named(readings):
    def uncounted(reading):
        kernels = [each for each in reading.kernels if "binary_hash" in each]
        bare = [{name: value for name, value in each.items() if name != "counters"} for each in kernels]
        return replace(reading, detail=reading.detail | {"kernels": bare})

    first = [
        causes_of(*map(uncounted, readings[name]), 2)[0].text for name in ("softmax_fused", "scale_by_tensor")
    ]
    assert first == [
        "no longer launches softmax_rows",
        "the host now waits for the GPU at causes_suite.py:200 (about all of the change)",
    ]


def edited(reading, edit):
    """Generates a side whose Triton kernels were each changed by a function."""
    kernels = [each | edit(each) if "binary_hash" in each else each for each in reading.kernels]
    return replace(reading, detail=reading.detail | {"kernels": kernels})


def with_new_name_and_docstring(kernel):
    source = []
    for line in kernel["source"]:
        source.append(line | {"text": line["text"].replace(f"def {kernel['name']}(", "def renamed(")})
        if source[-1] != line:
            source.append({"file": line["file"], "line": line["line"], "text": '    """It is # 1."""'})
    return {"name": "renamed", "source": source}


@pytest.mark.parametrize("name", [each for each in PLANTED if each != "softmax_fused"])
def test_a_new_name_and_a_docstring_change_no_cause(readings, name):
    base, head = readings[name]
    ratio = head.time_ns / base.time_ns
    plain, renamed = (
        [(each.kind, each.name, each.share, each.location) for each in causes_of(base, side, ratio)]
        for side in (head, edited(head, with_new_name_and_docstring))
    )
    assert [each for each in renamed if each[:2] != ("kernels", "name")] == plain


def test_the_autotuners_choice_comes_before_a_stall_though_the_source_changed_too(readings):
    base, head = readings["matmul_tuned"]
    head = edited(head, lambda kernel: {"source": [*kernel["source"], {"file": "a", "line": 1, "text": "b"}]})
    found = causes_of(base, head, head.time_ns / base.time_ns)
    assert [(each.kind, bool(each.share)) for each in found[:2]] == [("autotune", False), ("stalls", True)]

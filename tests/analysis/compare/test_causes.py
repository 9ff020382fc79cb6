"""The causes of a verdict, and the verdict on kernels that were only compiled."""

import pytest

from warpwatch.analysis.compare.causes.find import causes_of
from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.analysis.compare.measurement import readings_of

KERNEL = {"name": "add", "registers": 32, "spill_bytes": 0, "shared_bytes": 0, "warps": 4, "binary_hash": "a"}
CEILINGS = {"copy_gbps": 3000, "matmul_tflops": 700}
DRAM, HITS = "dram__bytes_read.sum", "lts__t_sector_hit_rate.pct"
CONFLICTS = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"


@pytest.fixture
def run(generate):
    def make(ratio=1, kernels=({},), torch=1, library=(), **fields):
        described = [KERNEL | each for each in kernels]
        results = (
            generate.result(samples_ns=[1e5 * ratio] * 9, kernels=described),
            generate.result(samples_ns=[1e5 * torch] * 9, provider="torch", kernels=library),
        )
        usual = {"machine": {"device": "Test GPU", "arch": "sm_90"}, "ceilings": CEILINGS}
        return generate.run(*results, **usual | fields)

    return make


def pair(base, head, provider="triton"):
    return next(item for item in compare_runs([base], [head]).items if item.provider == provider)


def texts(base, head):
    return [cause.text for cause in pair(base, head).causes]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"spill_bytes": 1024}, ["spills 0 → 1,024 bytes a thread"]),
        ({"registers": 30}, ["registers 32 → 30"]),
        ({"registers": 128}, ["occupancy 100% → 25%", "registers 32 → 128"]),
        ({"shared_bytes": 100_000}, ["occupancy 100% → 12.5%", "shared memory 0 → 100,000 bytes"]),
        ({"binary_hash": "b"}, ["the compiled code changed"]),
        ({"name": "sum"}, ["add is now named sum"]),
        ({"name": "sum", "binary_hash": "b"}, ["launches sum in place of add"]),
        ({"registers": None, "binary_hash": None, "compile_ns": 5}, []),
    ],
)
@pytest.mark.parametrize("ratio", [1, 1.5])
def test_what_differs_in_a_kernel_is_named_with_any_verdict(run, ratio, change, expected):
    assert texts(run(), run(ratio, [change])) == expected


def test_the_autotuners_choice_is_named_once(run):
    old, new = ({"autotune": {"BLOCK": 64, "num_warps": warps}, "warps": warps} for warps in (4, 8))
    [cause] = pair(run(1, [old]), run(1.5, [new])).causes
    assert (cause.kind, cause.name, cause.before, cause.after) == ("autotune", "num_warps", 4, 8)


def test_a_release_comes_before_registers_that_cost_nothing(run):
    base, head = run(1, [{"registers": 242}]), run(2.6, [{"registers": 255}], software={"triton": "3.9.0"})
    assert texts(base, head) == ["triton 3.6.0 → 3.9.0", "registers 242 → 255"]
    assert pair(base, head, "torch").causes == []


def test_a_known_change_has_its_causes_however_small(run):
    base, head = run(), run(1.004, [{"spill_bytes": 4}], software={"triton": "3.9.0"})
    causes = causes_of(readings_of([base])[0], readings_of([head])[0], 1.004)
    assert [cause.kind for cause in causes] == ["spills", "software"]


def test_only_counters_that_really_moved_are_named(run):
    old = {DRAM: 2.6e8, HITS: 50, CONFLICTS: 26_100, "gpu__time_duration.sum": 1e5, "own.sum": 10}
    new = {DRAM: 5.2e8, HITS: 52, CONFLICTS: 31_100, "gpu__time_duration.sum": 2e5, "own.sum": 12}
    found = texts(run(1, [{"counters": old}]), run(2, [{"counters": new}]))
    assert found == ["DRAM bytes read 260M → 520M", "own.sum 10 → 12"]


def test_kernels_pair_by_name_whatever_their_order(run):
    base = run(1, [{"name": "widen"}, {}])
    head = run(2, [{"spill_bytes": 8}, {"name": "extra"}, {"name": "widen"}])
    assert texts(base, head) == ["spills 0 → 8 bytes a thread in add", "now launches extra"]


def test_a_kernel_that_only_the_profiler_saw_is_no_change(run):
    profiled = [{"counters": {DRAM: 1}}, {"name": "library", "binary_hash": None, "counters": {DRAM: 1}}]
    assert texts(run(1, profiled), run(1.5)) == []


@pytest.mark.parametrize(
    ("head", "control"),
    [
        ({"torch": 1.2}, "the torch provider (+20.0%)"),
        ({"ceilings": CEILINGS | {"copy_gbps": 2500}}, "the measured copy peak (+20.0%)"),
        ({}, None),
        ({"torch": 0.8}, None),
        ({"torch": 1.02}, None),
        ({"ceilings": CEILINGS | {"matmul_tflops": 500}}, None),
        ({"torch": 1.2, "kernels": [{"binary_hash": "b"}]}, None),
        ({"torch": 1.2, "kernels": [{"binary_hash": None}]}, None),
        ({"torch": 1.2, "kernels": [{"grid": [9]}]}, None),
    ],
)
def test_the_machine_is_blamed_where_the_binary_is_the_same_and_a_control_moved(run, head, control):
    judged = pair(run(), run(1.2, **head))
    blamed = [cause.text for cause in judged.causes if cause.kind == "machine"]
    assert judged.verdict == "slower"
    assert blamed == [f"the machine changed, not the code: the same kernels, and {control} moved too"] * bool(
        control
    )


def test_torch_follows_the_measured_peaks_only_with_the_same_version_and_kernels(run):
    def kinds(version, library):
        base = run(library=library, software={"torch": "2.11"})
        head = run(torch=1.2, library=library, ceilings={"copy_gbps": 2500}, software={"torch": version})
        return [cause.kind for cause in pair(base, head, "torch").causes]

    seen = [{"name": "elementwise"}]
    assert [kinds("2.11", seen), kinds("2.12", seen), kinds("2.11", [])] == [["machine"], ["software"], []]


def test_a_cpus_time_beside_a_compiled_kernel_fails_no_gate(generate):
    def runner(time_ns):
        timed = {"samples_ns": [time_ns] * 9, "provider": "torch", "method": "wall"}
        compiled = generate.result(status="compiled", samples_ns=[], target="sm_90", kernels=[KERNEL])
        return [
            generate.run(compiled, generate.result(**timed), generate.result(benchmark="on_cpu", **timed))
        ]

    items = compare_runs(runner(1e6), runner(8e6)).items
    assert [(item.benchmark, item.verdict) for item in items] == [
        ("on_cpu", "slower"),
        ("add", "unsure"),
        ("add", "same"),
    ]
    assert items[1].ratio == pytest.approx(8)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        ([{}], [{"spill_bytes": 8}], "worse_resources"),
        ([{"spill_bytes": 8}], [{"spill_bytes": 16}], "worse_resources"),
        ([{}], [{"registers": 40}], "worse_resources"),
        ([{}], [{"shared_bytes": 65_536}], "worse_resources"),
        ([{}], [{"name": "renamed", "spill_bytes": 8}], "worse_resources"),
        ([{}], [{}, {"name": "extra", "spill_bytes": 8}], "worse_resources"),
        ([{}], [{}, {"name": "extra"}], "same"),
        ([{"registers": 20}], [{}], "same"),
        ([{"spill_bytes": 8}], [{"spill_bytes": 8, "binary_hash": "b"}], "same"),
        ([{"spill_bytes": 8, "registers": 255}], [{}], "same"),
        ([], [], "unsure"),
    ],
)
@pytest.mark.parametrize("base_on_gpu", [False, True])
def test_with_no_time_a_new_spill_or_lost_occupancy_is_a_regression(
    generate, run, base_on_gpu, old, new, verdict
):
    def compiled(kernels):
        described = [KERNEL | each for each in kernels]
        return generate.run(
            generate.result(status="compiled", samples_ns=[], target="sm_90", kernels=described)
        )

    comparison = compare_runs([run(1, old) if base_on_gpu else compiled(old)], [compiled(new)])
    [judged] = [item for item in comparison.items if item.provider == "triton"]
    assert (judged.verdict, comparison.regressed) == (verdict, verdict == "worse_resources")
    assert judged.causes or verdict != "worse_resources"

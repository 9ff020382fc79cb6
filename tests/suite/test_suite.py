"""The built-in suite, measured as a team's own files are."""

import pytest


@pytest.fixture(scope="module")
def awkward(measured, device):
    return measured("awkward.py", device=device, quick=False)


@pytest.mark.parametrize("name", ["add", "softmax", "packed", "widen", "factors", "fused"])
def test_kernels_are_right_at_awkward_sizes_and_values(awkward, name):
    results = [result for result in awkward.results if result.benchmark == f"awkward_{name}"]
    assert results
    for result in results:
        assert result.status in ("ok", "compiled"), (result.params, result.message)
        assert result.max_error is not None, (result.params, result.notes)


def test_the_fused_matmul_loads_only_through_its_pipeline_and_does_not_spill(awkward, one):
    (kernel,) = one(awkward, "skinny_fused", "triton").kernels
    assert (kernel.spill_bytes, "cp.async" in kernel.code["ptx"]) == (0, True)
    assert "ld.global" not in kernel.code["ptx"]


def test_packed_rows_take_less_than_a_register_and_a_quarter_for_each_element(awkward, one):
    kernel = one(awkward, "awkward_packed", "triton").kernels[0]
    assert (kernel.spill_bytes, kernel.registers < 80) == (0, True)
    assert "cp.async.bulk.prefetch.L2" in kernel.code["ptx"]


def test_a_clusters_register_cap_does_not_make_the_plain_kernel_spill(awkward, one):
    kernel = one(awkward, "borrowed_cap", "triton").kernels[-1]
    assert (kernel.name, kernel.spill_bytes) == ("softmax_parts", 0)


@pytest.fixture(scope="module")
def compiled(measured):
    small = "n=4096 or size=256 or (N=50257 and not softmax_half) or (N=781 and dtype=bfloat16)"
    small += " or (mxfp8_skinny and M=16)"
    return measured(expression=small, ceilings=True)


def test_the_suite_has_its_providers(compiled):
    statuses = {(result.benchmark, result.provider): result.status for result in compiled.results}
    clusters = tuple(map(int, compiled.software["triton"].split(".")[:2])) >= (3, 9)
    assert statuses == {
        ("vector_add", "triton"): "compiled",
        ("vector_add", "torch"): "ok",
        ("softmax", "triton"): "compiled",
        ("softmax", "torch"): "ok",
        ("softmax", "torch_compile"): "ok",
        ("softmax", "naive"): "ok",
        ("softmax_half", "triton"): "compiled",
        ("softmax_half", "torch"): "ok",
        ("mxfp8_matmul", "1cta"): "compiled",
        ("mxfp8_matmul", "2cta"): "compiled" if clusters else "skipped",
        ("mxfp8_matmul", "torch"): "ok",
        ("mxfp8_skinny", "triton"): "compiled",
        ("mxfp8_skinny", "torch"): "ok",
    }
    assert compiled.benchmarks["softmax"].sweep == "N"


def test_the_ceilings_are_measured_in_the_same_run(compiled):
    assert compiled.ceilings.copy_gbps > 0
    assert compiled.ceilings.matmul_tflops > 0


def test_no_kernel_spills_and_odd_rows_keep_wide_loads(compiled, one):
    assert {kernel.spill_bytes for result in compiled.results for kernel in result.kernels} == {0}
    assert "ld.global.v4" in one(compiled, "softmax", "triton").kernels[0].code["ptx"]


def test_a_row_that_is_split_over_programs_is_checked_in_the_interpreter(compiled, one):
    assert one(compiled, "softmax", "triton").notes == ["Checked in Triton's interpreter."]


def test_the_interpreter_is_not_trusted_with_bf16(compiled, one):
    result = one(compiled, "mxfp8_matmul", "1cta")
    assert (result.flags, result.notes) == (
        ["unchecked"],
        ["Not checked: the interpreter has no bf16 arithmetic."],
    )
    assert "wgmma" in result.kernels[-1].code["ptx"]


@pytest.mark.parametrize(
    ("target", "fitted"),
    [
        (("cuda", 90, 32), {"warps": 32, "maxnreg": 64, "prefetch_mib": 4, "cluster": 1}),
        (("cuda", 120, 32), {"warps": 32, "maxnreg": 64, "prefetch_mib": 4}),
        (("cuda", 89, 32), {"warps": 32, "maxnreg": 64}),
        (("hip", "gfx942", 64), {"warps": 16}),
    ],
)
def test_a_configuration_asks_for_nothing_that_the_card_lacks(target, fitted):
    from triton.backends.compiler import GPUTarget

    from warpwatch.suite.tuned import fit_to

    choice = {"warps": 32, "maxnreg": 64, "prefetch_mib": 4, "cluster": 1}
    assert fit_to(choice, GPUTarget(*target)) == fitted

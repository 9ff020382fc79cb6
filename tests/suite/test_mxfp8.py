"""The mxfp8 kernels: what they compile to for Hopper and Blackwell, and their answers on a GPU."""

import re

import pytest
import torch

from warpwatch.analysis.kernels.occupancy import LIMITS
from warpwatch.suite.mxfp8.reference import pack_scales


def kernels_for(target, under_later_triton, *files, **selection):
    run = under_later_triton(*files, target=target, **selection)
    assert [(each.status, each.message) for each in run.results] == [("compiled", None)] * 2
    one, two = (result.kernels[-1] for result in run.results)
    assert (one.ctas, two.ctas) == (1, 2)
    for kernel in (one, two):
        assert kernel.spill_bytes == 0
        assert kernel.shared_bytes <= LIMITS[target].shared_bytes_a_block
        assert "warp_specialize" in kernel.code["ttgir"]
    return one, two


def multicast_loads(kernel):
    return len(re.findall(r"cp\.async\.bulk\.tensor\S*multicast::cluster", kernel.code["ptx"]))


def test_on_hopper_two_ctas_share_an_operand_by_multicast(under_later_triton):
    # These providers are the Gluon kernels, whatever tuning has chosen for small sizes.
    gluon = {"expression": "not_a_number", "providers": ["1cta wide", "2cta wide"]}
    one, two = kernels_for("sm_90", under_later_triton, "awkward_mxfp8.py", **gluon)
    assert (multicast_loads(one), multicast_loads(two)) == (0, 1)
    for kernel in (one, two):
        # A is a list of registers, and B a descriptor.
        assert re.search(r"wgmma\.mma_async\S*f32\.bf16\.bf16 \{[^}]*\}, \{[^}]*\}, %rd", kernel.code["ptx"])


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize(
    ("provider", "name", "operands"),
    [("specialised", "matmul_streaming", {"bf16"}), ("fp8", "matmul_fp8", {"e4m3", "tf32"})],
)
def test_hoppers_fused_kernels_load_only_through_tma_and_do_not_spill(
    measured, under_later_triton, later, provider, name, operands
):
    selection = {"expression": "not_a_number", "providers": [provider, f"{provider}, split"]}
    run = (under_later_triton if later else measured)("awkward_mxfp8.py", target="sm_90", **selection)
    kernels = [each for result in run.results for each in result.kernels if each.name == name]
    assert len(kernels) == 2
    for kernel in kernels:
        assert (kernel.spill_bytes, "ld.global" in kernel.code["ptx"]) == (0, False)
        assert set(re.findall(r"wgmma\.mma_async\S*\.(\w+) ", kernel.code["ptx"])) == operands
        assert kernel.shared_bytes <= LIMITS["sm_90"].shared_bytes_a_block


@pytest.mark.parametrize("later", [False, True])
def test_the_fp8_kernel_keeps_two_wgmmas_running_even_for_one_row(measured, under_later_triton, later):
    """ptxas gives no error when it serialises them, and Triton would make a constant of M = 1."""
    selection = {"expression": "shape=1x1x96", "providers": ["fp8", "fp8, split"]}
    run = (under_later_triton if later else measured)("awkward_mxfp8.py", target="sm_90", **selection)
    assert ["gsb0, 0x2" in result.kernels[0].code["sass"] for result in run.results] == [True, True]


def test_an_overlapped_launch_waits_for_the_kernel_before_it_and_only_then_loads(measured):
    run = measured("awkward_mxfp8.py", target="sm_90", expression="not_a_number", providers=["fp8"])
    steps = re.findall(r"griddepcontrol\.\w+|async_tma_copy", run.results[0].kernels[0].code["ttgir"])
    assert steps[:3] == ["griddepcontrol.wait", "griddepcontrol.launch_dependents", "async_tma_copy"]


def test_on_blackwell_both_use_the_block_scaled_mma(under_later_triton):
    one, two = kernels_for("sm_100", under_later_triton, expression="size=256", providers=["1cta", "2cta"])
    assert (multicast_loads(one), multicast_loads(two)) == (0, 1)
    for kernel, stages in ((one, 4), (two, 6)):
        ptx, group = kernel.code["ptx"], f"cta_group::{kernel.ctas}"
        # A K tile of 128 is four MMAs, and three blocks of scales: one for A's rows and two for B's.
        assert ptx.count(f"tcgen05.mma.{group}.kind::mxf8f6f4.block_scale") == 4
        assert ptx.count(f"tcgen05.cp.{group}.warpx4.32x128b") == 3
        # 256 columns of accumulators and the scales' own, rounded up to a power of two.
        assert re.findall(r"tcgen05\.alloc\S* \[[^]]*\], (\d+);", ptx) == ["512"]
        buffers = stages * ((128 + 256 // kernel.ctas) * 128 + 3 * 512) + 128 * 64 * 2
        assert buffers <= kernel.shared_bytes < buffers + 1024


@pytest.mark.parametrize("shape", [(256, 8), (130, 5)])
def test_scales_are_packed_in_blocks_of_128_by_4(shape):
    scales = torch.randint(1, 256, shape, dtype=torch.uint8)
    packed = pack_scales(scales)
    assert packed.shape == (2, 2, 512)
    rows, groups = torch.meshgrid(*map(torch.arange, shape), indexing="ij")
    within = 16 * (rows % 32) + 4 * (rows % 128 // 32) + groups % 4
    assert torch.equal(packed[rows // 128, groups // 4, within], scales)
    assert packed.count_nonzero() == scales.numel()


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("sm_80", "f32.bf16.bf16.f32"),
        ("sm_89", "cvt.rn.f16x2.e4m3x2"),
        ("sm_120", "kind::mxf8f6f4.block_scale"),
    ],
)
def test_other_cards_compile_the_portable_kernel_and_skip_two_ctas(measured, target, instruction):
    one, two = measured(target=target, expression="size=256", providers=["1cta", "2cta"]).results
    assert (one.status, one.message, two.status, "clusters" in two.message) == (
        "compiled",
        None,
        "skipped",
        True,
    )
    (kernel,) = one.kernels
    assert instruction in kernel.code["ptx"]
    assert (kernel.spill_bytes, kernel.shared_bytes <= LIMITS[target].shared_bytes_a_block) == (0, True)


@pytest.mark.gpu
def test_each_path_of_the_portable_kernel_is_right_on_this_gpu(measured):
    run = measured(
        "awkward_mxfp8.py", device="gpu", quick=False, providers=["sm_80", "sm_89", "sm_120", "upcast bytes"]
    )
    assert len(run.results) == 28
    assert [(e.params, e.provider, e.message) for e in run.results if e.max_error is None] == []


@pytest.mark.gpu
def test_the_fused_kernel_is_right_on_this_gpu(measured):
    run = measured("awkward_mxfp8.py", device="gpu", quick=False, providers=["fused", "fused, split"])
    assert len(run.results) == 14
    assert [(e.params, e.provider, e.message) for e in run.results if e.max_error is None] == []


@pytest.mark.gpu
@pytest.mark.parametrize("provider", ["specialised", "fp8"])
def test_the_specialised_fused_kernels_are_right_on_hopper(measured, provider):
    providers = [provider, f"{provider}, split"]
    run = measured("awkward_mxfp8.py", device="gpu", quick=False, providers=providers)
    if {each.status for each in run.results} == {"skipped"}:
        pytest.skip(run.results[0].message)
    assert len(run.results) == 14
    assert [(e.params, e.provider, e.message) for e in run.results if e.max_error is None] == []


@pytest.mark.gpu
def test_awkward_shapes_and_scales_are_within_tolerance(under_later_triton):
    gluon = ["1cta", "2cta", "1cta wide", "2cta wide"]
    run = under_later_triton("awkward_mxfp8.py", device="gpu", quick=False, providers=gluon)
    assert len(run.results) == 28
    assert [
        (each.params, each.provider, each.message) for each in run.results if each.max_error is None
    ] == []


@pytest.mark.gpu
def test_one_cta_is_right_under_torchs_own_triton_too(measured):
    run = measured("awkward_mxfp8.py", device="gpu", providers=["1cta wide"])
    if {each.status for each in run.results} == {"skipped"}:
        pytest.skip(run.results[0].message)
    assert [(each.params, each.message) for each in run.results if each.max_error is None] == []


@pytest.mark.gpu
def test_no_index_overflows_past_two_to_the_31st(measured):
    run = measured("huge.py", device="gpu", quick=False)
    if {each.status for each in run.results} == {"skipped"}:
        pytest.skip(run.results[0].message)
    assert len(run.results) == 6
    assert [
        (each.benchmark, each.params, each.message) for each in run.results if each.max_error is None
    ] == []

"""Traces of PyTorch's profiler become a step and its kernels."""

import json

import pytest
from traces import FILES, Trace

from warpwatch.formats.summary import kernel_shares, step_times
from warpwatch.formats.traces.names import stable_name

pytestmark = pytest.mark.slow


def named(run, benchmark):
    return [each for each in run.results if each.benchmark == benchmark]


def test_a_real_trace_gives_its_step_its_machine_and_all_of_its_gpu_time(read):
    [run] = read.file(FILES / "llama-a.json.gz")
    assert (run.source, run.machine.device, run.machine.arch) == (
        "torch-profiler",
        "NVIDIA H100 80GB HBM3",
        "sm_90",
    )
    assert (f"{run.started_at:%Y-%m-%d}", run.software, run.notes) == ("2026-12-29", {"cuda": "13.0"}, [])
    [step] = step_times(run.results)
    assert (step.name, step.steps) == ("step", 5)
    assert (step.wall_ns, step.gpu_ns) == pytest.approx((19_265_000, 13_433_000), rel=1e-4)
    shares = kernel_shares(run.results)
    assert sum(each.launches for each in shares) == 875 + 250 + 20
    assert sum(each.total_ns for each in shares) == pytest.approx(67_166_000, rel=0.002)
    [norm] = named(run, "_rms_norm_forward_kernel")
    assert norm.params == {"op": "LigerRMSNormFunction", "inputs": "bf16[4,2048,2048], bf16[2048]"}
    assert (norm.step.launches, norm.kernels[0].grid) == (5, [8192, 1, 1])
    assert norm.time_ns == pytest.approx(23_808, abs=10)


@pytest.mark.parametrize("absent", [(), ("cpu_op",), ("cpu_op", "user_annotation")])
def test_one_name_and_grid_on_two_shapes_are_never_pooled(absent):
    run = Trace().without(*absent).run()
    own = [each for each in run.results if each.kernels and each.kernels[0].name.endswith("_bz_coopA_NNT")]
    assert sorted({round(each.time_ns, -5) for each in own}) == [100_000, 300_000]
    assert all(min(abs(each.time_ns / usual - 1) for usual in (88_000, 346_000)) < 0.03 for each in own)
    assert sum(each.step.launches for each in own) == 14


@pytest.mark.parametrize("absent", [(), ("cpu_op",)])
def test_series_survive_a_new_grid_a_new_number_and_another_variant(absent):
    base = Trace().without(*absent).renamed("_swiglu_forward", "triton_poi_fused_mul_silu_12")
    head = (
        Trace("b").without(*absent).renamed("_swiglu_forward", "triton_poi_fused_mul_silu_9", grid=[64, 1, 1])
    )
    head.renamed(
        "320x128_64x3_1x2_h_bz_coopB_TNT", "sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x256x64"
    )
    keys = [{each.series_key for each in trace.run().results} for trace in (base, head)]
    assert keys[0] == keys[1]


def test_with_no_ranges_the_step_is_found_wherever_the_trace_was_cut():
    runs = []
    for cut in (0, 37, 101):
        trace = Trace().without("user_annotation", "cpu_op")
        kernels = sorted(each["ts"] for each in trace.kernels())
        trace.events[:] = [
            each for each in trace.events if kernels[cut] - 500 <= each["ts"] <= kernels[-1 - cut]
        ]
        runs.append(trace.run())
    for run in runs:
        [step] = step_times(run.results)
        assert step.gpu_ns == pytest.approx(13_422_000, rel=0.005)
        assert step.wall_ns == pytest.approx(19_400_000, rel=0.02)
        assert {each.series_key for each in run.results} == {each.series_key for each in runs[0].results}
        assert "Warm-up and parts of steps are left out" in run.notes[0]


def test_kernels_whose_launches_the_profiler_missed_stay_in_their_step():
    whole, partial = (step_times(each.run().results) for each in (Trace(), Trace().without("cuda_driver")))
    assert partial == whole


def test_work_with_no_times_moves_neither_the_step_nor_the_date():
    whole, trace = Trace().run(), Trace()
    trace.events.append(trace.kernels()[200] | {"ts": 0, "dur": 0})
    run = trace.run()
    assert (step_times(run.results), run.started_at) == (step_times(whole.results), whole.started_at)


def test_ranks_and_programs_are_told_apart():
    trace = Trace()
    trace.document["distributedInfo"] = {"rank": 3, "world_size": 8}
    run = trace.run(benchmark="train")
    assert [each.provider for each in named(run, "train, rank 3")] == ["wall", "gpu"]
    assert {each.params["step"] for each in run.results if each.kernels} == {"train, rank 3"}


def test_a_trace_without_kernels_or_with_a_broken_event_is_refused_with_the_cause(read):
    assert "holds no GPU kernel" in read.error(json.dumps(Trace().without("kernel").document))
    trace = Trace()
    trace.kernels()[0]["dur"] = "soon"
    assert f"traceEvents[{trace.events.index(trace.kernels()[0])}]: dur" in read.error(
        json.dumps(trace.document)
    )
    assert "cut short" in read.error(json.dumps(Trace().document, indent=1)[:100_000])


@pytest.mark.parametrize(
    ("name", "stable"),
    [
        ("triton_red_fused_mean_pow_12", "triton_red_fused_mean_pow"),
        ("my_kernel_12", "my_kernel_12"),
        ("ampere_bf16_s16816gemm_bf16_128x128_ldg8_f2f_tn", "cuBLAS matmul"),
        ("void cutlass::Kernel2<cutlass_80_simt_sgemm_128x32_8x5_nn_align1>(Params)", "cuBLAS matmul"),
        (
            "std::enable_if<true, void>::type internal::gemvx::kernel<int, cublasGemvParams<float> >()",
            "cuBLAS matmul",
        ),
        ("my_gemm_kernel", "my_gemm_kernel"),
        ("void ns::scale<float, 4>(float*, int)", "scale"),
        (
            "void at::native::vectorized_elementwise_kernel<4, at::native::AUnaryFunctor<float, "
            "at::native::binary_internal::MulFunctor<float> >, std::array<char*, 2ul> >(int)",
            "elementwise_kernel<MulFunctor>",
        ),
        ("Memcpy DtoH (Device -> Pinned)", "Memcpy DtoH (Device -> Pinned)"),
    ],
)
def test_a_stable_name_keeps_what_the_kernel_does(name, stable):
    assert stable_name(name) == stable

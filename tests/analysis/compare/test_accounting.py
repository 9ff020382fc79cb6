"""A comparison accounts for the whole change of a step. The changes are planted in real traces."""

import functools

import pytest
from traces import FILES, Trace

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.analysis.compare.report.markdown import as_markdown
from warpwatch.analysis.compare.report.phrases import largest_changes
from warpwatch.formats.base.options import Options
from warpwatch.formats.detect import read_bytes
from warpwatch.formats.traces.program import program_results

pytestmark = pytest.mark.slow
WITH_AND_WITHOUT_SHAPES = pytest.mark.parametrize("absent", [(), ("cpu_op",)])


@functools.cache
def base_run(*absent):
    return Trace().without(*absent).run()


def compared(head, *absent):
    comparison = compare_runs([base_run(*absent)], [head.without(*absent).run()])
    [account] = comparison.steps
    for changes in (account.changes, largest_changes(account, 2)):
        assert sum(each.change_ns for each in changes) == pytest.approx(
            account.head_ns - account.base_ns, abs=1
        )
    return comparison, account


def slower(comparison):
    return [(each.benchmark, each.provider) for each in comparison.items if each.verdict == "slower"]


def of_kernels(account):
    return [(each.kind, each.kernel) for each in account.changes if each.kernel]


@pytest.mark.parametrize("sides", ["ab", "ba"])
def test_the_same_program_twice_passes(warpwatch, sides):
    status, out, _ = warpwatch("compare", *(FILES / f"llama-{side}.json.gz" for side in sides))
    assert (status, "No regression\n" in out, "the GPU waits for the host" in out) == (0, True, True)


@pytest.mark.parametrize("absent", [("cpu_op",), ("user_annotation",), ("cpu_op", "user_annotation")])
def test_it_passes_without_shapes_or_ranges_too(absent):
    comparison, account = compared(Trace("b"), *absent)
    assert (set(comparison.counts), comparison.inconclusive) == ({"same", "unsure"}, False)
    assert not of_kernels(account)


@WITH_AND_WITHOUT_SHAPES
@pytest.mark.parametrize("name", ["_rms_norm_forward_kernel", "_swiglu_backward_kernel", "_triton_rope"])
def test_a_kernel_that_is_a_tenth_slower_is_named_alone(name, absent):
    comparison, account = compared(Trace("b").slower(name, 1.1), *absent)
    assert set(slower(comparison)) == {(name, "default")}
    assert set(of_kernels(account)) == {("time", name)}
    lost_ns = 100 * sum(each["dur"] for each in Trace().kernels(name)) / 5
    assert sum(each.change_ns for each in account.changes if each.kernel) == pytest.approx(lost_ns, rel=0.1)


def test_a_recording_without_ranges_or_shapes_accounts_for_each_kind_of_change(monkeypatch):
    """`record` sees neither, and knows that the program ended after its last step."""
    whole = functools.partial(program_results, has_ended=True)
    monkeypatch.setattr("warpwatch.formats.traces.torch_profiler.program_results", whole)
    base = Trace().without("cpu_op", "user_annotation").run()

    def against(head):
        comparison = compare_runs([base], [head.without("cpu_op", "user_annotation").run()])
        [account] = comparison.steps
        rest_ns = sum(each.change_ns for each in account.changes if each.kind == "rest")
        assert abs(rest_ns) < abs(account.head_ns - account.base_ns) / 10
        return set(slower(comparison)), sorted(of_kernels(account))

    assert against(Trace("b")) == (set(), [])
    for name in ("_rms_norm_forward_kernel", "_swiglu_backward_kernel", "_triton_rope"):
        assert against(Trace("b").slower(name, 1.1)) == ({(name, "default")}, [("time", name)])
    unfused = Trace("b").followed_by("_swiglu_backward", "silu").renamed("_swiglu_backward", "mul")
    assert against(unfused)[1] == [
        ("appeared", "mul"),
        ("appeared", "silu"),
        ("went", "_swiglu_backward_kernel"),
    ]
    assert against(Trace("b").waiting("_rms_norm_forward", 2000)) == ({("step", "wall")}, [])


def test_kernels_rank_by_the_time_that_the_step_loses():
    comparison, _ = compared(Trace().slower("_rms_norm_forward", 1.5).slower("coopB_TNT", 1.1))
    assert slower(comparison) == [("cuBLAS matmul", "default"), ("_rms_norm_forward_kernel", "default")]


@WITH_AND_WITHOUT_SHAPES
def test_a_fusion_that_is_turned_off_shows_the_kernels_that_came_and_went(absent):
    head = (
        Trace().followed_by("_swiglu_backward", "silu_backward").renamed("_swiglu_backward", "mul_backward")
    )
    _, account = compared(head, *absent)
    assert sorted(of_kernels(account)) == [
        ("appeared", "mul_backward"),
        ("appeared", "silu_backward"),
        ("went", "_swiglu_backward_kernel"),
    ]
    assert account.head_ns - account.base_ns == pytest.approx(449_000, rel=0.02)


@pytest.mark.parametrize(("absent", "kind"), [((), "launches"), (("cpu_op",), "shapes")])
def test_more_launches_of_the_same_speed_fail_the_gate(absent, kind):
    comparison, account = compared(Trace().followed_by("coopB_TNT"), *absent)
    assert slower(comparison) == [("step", "gpu")]
    assert of_kernels(account) == [(kind, "cuBLAS matmul")]
    assert account.changes[0].change_ns == pytest.approx(4 * 366_400, rel=0.01)
    assert comparison.items[0].causes[0].text.startswith("+1.46")


def test_a_kernel_that_runs_beside_another_costs_the_step_nothing():
    head = Trace()
    head.events += [{**each, "name": "beside"} for each in head.kernels("_swiglu_backward")]
    parts = {each.kind: each.change_ns for each in compared(head)[1].changes}
    assert parts["appeared"] == pytest.approx(449_000, rel=0.02)
    assert parts["overlap"] == pytest.approx(-parts["appeared"], abs=5)


def test_a_kernel_that_differs_between_the_runs_of_a_side_is_counted_once():
    head = [Trace().run(), Trace().renamed("_swiglu_backward", "tuned_otherwise").run()]
    [account] = compare_runs([Trace().run()], head).steps
    parts = {each.kind: each.change_ns for each in account.changes}
    assert parts["appeared"] == pytest.approx(-parts["launches"])
    assert parts["appeared"] == pytest.approx(449_000 / 2, rel=0.02)
    assert parts.get("rest", 0) == pytest.approx(0, abs=1)


def test_a_wait_for_the_host_is_idle_time():
    comparison, account = compared(Trace().waiting("_rms_norm_forward", 2000))
    assert (slower(comparison), account.changes[0].kind) == ([("step", "wall")], "idle")
    assert account.changes[0].change_ns == pytest.approx(10_000_000, rel=0.001)
    assert "| +10.00 ms | the GPU waits for the host 5.832 ms → 15.83 ms |" in as_markdown(comparison)


def summary(gemms, others):
    rows = [("gemm", gemms, 300_000), ("softmax", others, 50_000), ("add", others, 20_000)]
    whole = sum(count * time for _, count, time in rows)
    text = "Time (%),Total Time (ns),Instances,Avg (ns),Med (ns),Name\n" + "".join(
        f"{100 * count * time / whole:.1f},{count * time},{count},{time}.0,{time}.0,{name}\n"
        for name, count, time in rows
    )
    return read_bytes("kernels.csv", text.encode(), Options())


def test_a_summary_with_twice_the_matmuls_is_slower():
    comparison = compare_runs(summary(100, 100), summary(200, 100))
    [account] = comparison.steps
    assert (slower(comparison), account.base_ns, account.head_ns) == ([("all kernels", "gpu")], 37e6, 67e6)
    assert [(each.change_ns, each.text) for each in account.changes] == [
        (30e6, "gemm has 100 → 200 launches")
    ]


def test_a_longer_run_of_the_same_program_is_not_slower():
    comparison = compare_runs(summary(100, 100), summary(200, 200))
    assert (comparison.regressed, comparison.inconclusive) == (False, False)
    assert "as in a longer run" in comparison.notes[-1]
    assert compare_runs(summary(100, 100), summary(100, 100)).counts == {"unsure": 3}

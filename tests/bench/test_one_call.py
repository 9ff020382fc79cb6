"""`measure` checks and times functions in this process, here on the CPU."""

import re
import uuid
from pathlib import Path

import pytest
import torch
import triton
from triton.compiler import CompiledKernel
from triton.runtime import Autotuner

from warpwatch.bench import Case, benchmark, measure
from warpwatch.bench.device.machine import Device
from warpwatch.bench.invoke.given_inputs import GivenInputs
from warpwatch.bench.runtime import in_process
from warpwatch.cli.support.wiring import configured_client
from warpwatch.schema.errors import WarpwatchError

X = torch.linspace(-1, 1, 4096)
DOUBLING = {"inputs": X, "reference": lambda x: x.double() * 2}


@pytest.fixture(autouse=True)
def _briefly_on_the_cpu(monkeypatch):
    monkeypatch.setattr("warpwatch.worker.measure.runner.BUDGET_S", 0.01)
    monkeypatch.setattr("warpwatch.bench.timing.buffer_rotation.MOST_SETS", 2)
    monkeypatch.setattr("warpwatch.bench.device.machine._last_level_cache_bytes", lambda: 1024)
    monkeypatch.setattr("warpwatch.bench.checking.consistency.MOST_REPEATS", 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(in_process, "Device", lambda _: Device("cpu"))
    # The hooks that it installs are taken out again after the test.
    monkeypatch.setattr(CompiledKernel, "launch_metadata", CompiledKernel.launch_metadata)
    monkeypatch.setattr(Autotuner, "run", Autotuner.run)
    yield
    in_process._only_one.cache_clear()


def test_only_right_providers_get_a_time_and_the_caller_is_left_as_it_was():
    providers = {
        "right": lambda x: x + x,
        "wrong": lambda x: x * 3,
        "global": lambda _: X * 2,
        "in_place": lambda x: x.mul_(2),
        "raises": lambda x: x.no_such_method(),
    }
    before = X.clone(), torch.get_rng_state(), dict(vars(triton.runtime.driver))
    result = measure(providers, bytes=2 * X.nbytes, **DOUBLING)
    frame = result.to_pandas().set_index("provider")
    assert frame.status.tolist() == ["ok", "wrong", "wrong", "wrong", "error"]
    assert frame.time_ns.notna().tolist() == frame.gbps.notna().tolist() == [True] + [False] * 4
    assert frame.gbps["right"] == pytest.approx(2 * X.nbytes / result["right"].time_ns)
    assert (result["right"].cache, result["right"].params) == ("cold", {"inputs": "float32[4096]"})
    assert "stays the same when input 0 changes" in result["global"].message
    assert "it changed input 0" in str(result)
    assert torch.equal(X, before[0])
    assert torch.equal(torch.get_rng_state(), before[1])
    assert vars(triton.runtime.driver) == before[2]


def test_a_function_that_takes_no_inputs_is_labelled_warm_and_unchecked():
    result = measure({"closure": lambda: X * 2})["closure"]
    assert (result.status, result.cache, "unchecked" in result.flags) == ("ok", "warm", True)


def test_the_callers_tensors_and_arrays_keep_their_values():
    buffer, array, sums = torch.ones(64), X.numpy().copy(), []
    providers = {"view": lambda: buffer[9:20].contiguous(), "reader": lambda: sums.append(buffer.sum())}
    measure(providers)
    assert (sums[0], buffer.tolist()) == (64, [1] * 64)
    measure({"in_place": lambda each: each.__iadd__(1)}, inputs=array)
    assert array.tolist() == X.tolist()


@pytest.mark.parametrize("array", [X.numpy(), X.numpy().reshape(64, 64).T, X.numpy()[::-2]])
def test_a_provider_that_changes_an_array_is_blamed_and_the_next_is_not(array):
    providers = {"in_place": lambda x: x.__imul__(2).copy(), "right": lambda x: (x * 2).copy()}
    for inputs in (array, lambda: X.numpy().copy()[::-2]):
        result = measure(providers, inputs=inputs, reference=lambda x: (x * 2).copy())
        assert "it changed input 0" in result["in_place"].message
        assert result["right"].status == "ok"
    declared = measure(providers, inputs=array, reference=lambda x: (x * 2).copy(), overwrites=[0])
    assert [each.status for each in declared.run.results] == ["ok", "ok"]


def test_a_kept_output_buffer_is_still_checked_to_be_written():
    out = torch.empty_like(X)
    providers = {"writes": lambda x: torch.mul(x, 2, out=out), "inherits": lambda _: out}
    assert [each.status for each in measure(providers, **DOUBLING).run.results] == ["ok", "wrong"]


def test_copies_keep_the_attributes_of_a_tensor():
    weight = torch.ones(4)
    weight.scale = 0.5
    assert GivenInputs((weight,))()[0].scale == 0.5


def test_a_gain_without_a_reference_is_said_to_be_unchecked():
    result = measure({"mine": torch.neg}, inputs=X)
    quick, slow = (result.run.model_copy(deep=True) for _ in range(2))
    for run, time_ns in ((quick, 10.0), (slow, 1000.0)):
        run.results[0].samples_ns, run.results[0].flags = [time_ns] * 20, ["unchecked"]
    slow.id = uuid.uuid4()
    assert "so it may be wrong" in str(type(result)(quick).compare(slow))


def test_a_right_provider_may_rely_on_what_halving_breaks():
    def of_probabilities(p):
        return 1 - p[:, 1:].sum(1)

    p = torch.rand(64, 2).add(1).softmax(1)
    result = measure({"mine": of_probabilities}, inputs=p, reference=lambda p: p[:, 0].double())
    assert result["mine"].status == "ok"


def test_gradients_are_checked_for_plain_tensors():
    providers = {"right": lambda x: x + x, "detached": lambda x: x + x.detach()}
    result = measure(providers, **DOUBLING | {"inputs": X.clone().requires_grad_()}, mode="backward")
    assert [each.status for each in result.run.results] == ["ok", "wrong"]


def test_copies_keep_strides_alignment_and_sharing_and_leave_out_the_rest_of_a_buffer():
    buffer = torch.arange(10_000.0)
    left, right = buffer[1001:1025].view(4, 6).chunk(2, dim=1)
    first, (second, scale), module = GivenInputs((left, [right.T, 0.5], torch.nn.Linear(2, 2)))()
    for copied, given in ((first, left), (second, right.T)):
        assert torch.equal(copied, given)
        assert (copied.stride(), copied.data_ptr() % 16) == (given.stride(), given.data_ptr() % 16)
    assert second.data_ptr() - first.data_ptr() == 12
    assert first.untyped_storage().nbytes() == 100
    assert (scale, type(module.weight), module.weight.requires_grad) == (0.5, torch.nn.Parameter, True)


def test_arrays_of_other_shapes_are_other_cases():
    assert measure({"mine": abs}, inputs=X.numpy())["mine"].params == {"inputs": "ndarray[4096]"}


def test_a_result_compares_with_a_saved_one_and_is_stored(tmp_path):
    first = measure({"mine": lambda x: x * 2}, **DOUBLING)
    first.save(file := tmp_path / "new folder" / "first.json")
    comparison = measure({"mine": lambda x: x}, **DOUBLING).compare(file)
    assert (comparison.counts, comparison.regressed) == ({"broke": 1}, True)
    assert "1 broke" in str(comparison)
    with pytest.raises(WarpwatchError, match=r"earlier one has measure inputs=float32\[4096\].*float32\[8\]"):
        measure({"mine": lambda x: x * 2}, inputs=X[:8]).compare(first)
    stored = first.store("scratch")
    with configured_client() as client:
        assert client.run(stored) == first.run.model_copy(update={"project": "scratch"})


def test_a_sweep_is_selected_and_charted_and_its_names_stay_text(monkeypatch):
    @benchmark(n=[64, 128, 256])
    def negate(n):
        return Case(
            inputs=lambda: (torch.randn(n),), providers={"<img src=x>": torch.neg}, reference=torch.neg
        )

    result, shown = measure(negate, select="not n=128"), []
    ((line,),) = [figure.data for figure in result.charts()]
    assert (line.name, line.x) == ("&lt;img src=x&gt;", (64, 256))
    monkeypatch.setattr("IPython.display.publish_display_data", shown.append)
    result._ipython_display_()
    assert "&lt;img src=x&gt;" in shown[0]["text/html"]
    assert "<img" not in shown[0]["text/html"]
    with pytest.raises(KeyError, match="use to_pandas"):
        result["<img src=x>"]
    with pytest.raises(TypeError, match="negate makes its own cases"):
        measure(negate, inputs=X)


@pytest.mark.parametrize(
    ("what", "arguments", "cause"),
    [
        (torch.neg, {}, "takes a dict such as"),
        ({}, {}, "at least one name"),
        ({"f": torch.neg}, {"input": X}, "no argument 'input'"),
        ({"f": torch.neg}, {"reference": X}, "reference must be a function"),
        ({"f": torch.neg}, {"inputs": X.to("meta")}, "the inputs are on meta"),
        ({"f": torch.neg}, {"inputs": X, "select": "other"}, "no case matches"),
    ],
)
def test_bad_input_names_its_cause(what, arguments, cause):
    with pytest.raises((TypeError, ValueError, WarpwatchError), match=cause):
        measure(what, **arguments)


def test_it_refuses_to_wait_for_its_own_lock_and_to_time_the_interpreter(monkeypatch):
    nested = measure({"nested": lambda: measure({"inner": lambda: X})})["nested"]
    assert "while Warpwatch is measuring" in nested.message
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    with pytest.raises(RuntimeError, match="TRITON_INTERPRET is set"):
        measure({"f": lambda: X})


def test_the_guides_example_prints_two_checked_times(capsys):
    guide = (Path(__file__).parents[2] / "docs" / "guides" / "edit-loop.md").read_text()
    exec(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1], {})
    printed = capsys.readouterr().out
    assert (printed.count("GB/s"), "2 ok" in printed, "unchecked" in printed) == (2, True, False)

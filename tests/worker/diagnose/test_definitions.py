"""A kernel that is spread over modules keeps its lines, and is written as one file with the same binary."""

import importlib.util
import sys
from types import ModuleType

import pytest
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental.gluon import language as gl
from triton.tools.tensor_descriptor import TensorDescriptor

from warpwatch.bench.device.cubin import binary_hash
from warpwatch.bench.device.kernel_source import source_lines
from warpwatch.bench.device.sass import disassemble
from warpwatch.bench.experiment.definitions import Definitions

IMPORTS = "import triton\nimport triton.language as tl\n"
HELPERS = """
SCALE = tl.constexpr(2.0)

@triton.constexpr_function
def doubled(count):
    return 2 * count

@triton.jit
def act(x):
    return tl.exp(x) * SCALE
"""
KERNEL = """
import team

SCALE = tl.constexpr(3.0)

@triton.autotune([
    triton.Config({}),
], key=[])
@triton.jit
def launch(values):
    größe = tl.arange(0, team.ops.act.doubled(128))
    act = team.ops.act.act(tl.load(values + größe)); größe += 1; act *= SCALE
    tl.store(values + größe, act)
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    def module_of(name, source):
        (file := tmp_path / f"{name}.py").write_text(IMPORTS + source)
        spec = importlib.util.spec_from_file_location(name, file)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        return module

    team = ModuleType("team")
    team.ops = ModuleType("team.ops")
    team.ops.act = module_of("act", HELPERS)
    monkeypatch.setitem(sys.modules, "team", team)
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    return module_of


def compiled(function):
    return triton.compile(ASTSource(function, {"values": "*fp32"}), target=GPUTarget("cuda", 90, 32))


def test_names_that_clash_in_one_file_keep_their_meanings(load):
    kernel, definitions = load("kernel", KERNEL).launch.fn, Definitions()
    name = definitions.expression(kernel)
    written = getattr(load("written", definitions.source()), name)
    assert (name != "launch", "team" in definitions.source()) == (True, False)
    assert binary_hash(compiled(written).kernel) == binary_hash(compiled(kernel).kernel)


def test_a_layout_is_written_as_it_is(load):
    layout, definitions = gl.SliceLayout(0, gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0])), Definitions()
    expression = definitions.expression(layout)
    assert load("written", f"{definitions.source()}\nlayout = {expression}").layout == layout


def test_a_descriptor_keeps_its_padding(load):
    definitions, descriptor = Definitions(), TensorDescriptor.from_tensor(torch.ones(8, 16), [8, 16], "nan")
    expression = definitions.expression(descriptor, lambda tensor: "torch.ones(128)")
    written = load("written", f"import torch\n{definitions.source()}\nmade = {expression}").made
    assert (list(written.shape), list(written.strides), written.padding) == ([8, 16], [16, 1], "nan")


def test_a_cached_kernel_keeps_its_lines_when_its_autotuner_gains_one(load):
    # Triton answers with this binary for as long as the first decorator stays on its line.
    cached = compiled(load("kernel", KERNEL).launch.fn)
    kernel = load("kernel", KERNEL.replace("({}),", "({}),\n    triton.Config({}, num_warps=8),")).launch.fn
    lines = source_lines(
        kernel, disassemble(triton.knobs.nvidia.nvdisasm.path, cached.kernel), cached.asm["ptx"]
    )
    assert [each["text"].strip() for each in lines if "global_stores" in each["instructions"]] == [
        "tl.store(values + größe, act)"
    ]
    assert any(each["instructions"] for each in lines if each["file"].endswith("act.py"))

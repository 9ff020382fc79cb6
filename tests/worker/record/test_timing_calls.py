"""Each timing call of a recorded script is a case, with a name that lasts."""

import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import median

import pytest

from warpwatch.schema.run import Run

pytestmark = pytest.mark.slow

# With this, Triton's own do_bench runs on the CPU.
HARNESS = """
import time, types, torch, triton

class Event:
    def __init__(self, enable_timing): pass
    def record(self): self.at = time.perf_counter()
    def elapsed_time(self, end): return (end.at - self.at) * 1000

host = types.SimpleNamespace(Event=Event, synchronize=int)
triton.runtime.driver.set_active(types.SimpleNamespace(
    get_device_interface=lambda: host, get_empty_cache_for_benchmark=int, clear_cache=int))

def on_a_gpu():
    torch.cuda.is_initialized, torch.get_device_module = lambda: True, lambda: torch.cuda
    torch.cuda.synchronize = torch.cuda.set_sync_debug_mode = lambda *_: None

def report(title, function, results=None, rep=1):
    return triton.testing.do_bench(function, warmup=1, rep=rep, quantiles=[0.5, 0.2])
"""
SCRIPT = """
import argparse, contextlib, dataclasses, functools, json, os, random, runpy, sys, time, pytest, torch, triton
import flashinfer.testing.utils as flashinfer
import fancy_autotuner
import helion.autotuner.benchmarking as helion
from harness import on_a_gpu, report
from torch.utils.benchmark import Timer

BLOCK = random.randrange(10**6)

def scaled(x, block): return x * 2

def bare_loop():
    for index, n in enumerate([8, 16]):
        x = torch.ones(n)
        for name, function in {"sine": torch.sin, "cosine": torch.cos}.items():
            triton.testing.do_bench(lambda: function(x), warmup=1, rep=1)

@dataclasses.dataclass
class Input:
    x: int
    kernel_provider: str
    extra: dict
    mode: str = "forward"

def through_a_harness(given, options, out_dir, earlier_ms, block=1024):
    x = torch.ones(given.x, 2, dtype=given.extra["dtype"])
    def forward(): return scaled(x, BLOCK)
    return report(f"{given.kernel_provider} {given.x}", lambda: forward(), {"first": random.randrange(10**6)})

def twice():
    report("same", lambda: torch.ones(1))
    report("same", lambda: torch.ones(2))
    try: report("fails", lambda: 1 / 0)
    except ZeroDivisionError: pass

def others(n):
    x = torch.ones(n)
    Timer("f(x)", globals={"f": torch.exp, "x": x}, label="exponent", sub_label="small").timeit(3)
    assert flashinfer.bench_gpu_time(torch.neg, input_args=(x,), use_cuda_graph=True) == [1.5, 2.5]

def eager(x): return lambda: x.abs()
def fused(x): return lambda: x.abs()

def collecting(so_far, bm_name, baseline, iterations=10):
    timed_ms = triton.testing.do_bench(globals()[bm_name](torch.ones(5)), warmup=1, rep=1)
    so_far[bm_name] = {"gbps": round(timed_ms, 3)}

use_gems = contextlib.nullcontext

def switched():
    x = torch.ones(6)
    @torch.no_grad()
    def double(): return x * 2
    compiled = functools.wraps(double)(lambda: double())
    compiled._torchdynamo_orig_callable = double
    report("", double)
    report("", lambda: compiled())
    with use_gems():
        report("", double)

def around(op, x):
    def wrapper(): op(x)
    Timer("wrapper()", globals=locals(), num_threads=torch.get_num_threads()).timeit(1)
    out = op(x)
    report("", lambda: out.sum())

class Problem:
    def __init__(self, n): self.x, self.lazy = torch.ones(n), torch.nn.UninitializedParameter()
    @property
    def unused(self): raise SystemExit("a property ran")
    def method(self): return self.x.sin(), self.lazy, self.x is None and self.unused

def objects():
    for problem in (Problem(3), Problem(5)):
        triton.testing.do_bench(problem.method, warmup=1, rep=1)
    triton.testing.do_bench(functools.wraps(torch.nn.ReLU())(lambda: None), warmup=1, rep=1)

def square(rows): report("", lambda: None)

def in_helion():
    assert helion.do_bench(torch.ones(7).exp) == 0.25
    assert helion.interleaved_bench([torch.ones(7).sin, torch.ones(7).cos], repeat=3) == [0.5, 0.75]

def on_the_host():
    def launching(): time.sleep(0.001)
    def waiting(): torch.cuda.synchronize()
    report("", launching)
    report("", waiting)
    Timer("launching()", globals=locals(), description="timer").timeit(1)

def hooks_in_launches():
    methods = triton.compiler.CompiledKernel.launch_metadata, triton.runtime.Autotuner.run
    return sum(each.__module__.startswith("warpwatch") for each in methods)

def unhooked():
    seen = set()
    report("", lambda: seen.add(hooks_in_launches()))
    print("hooks", seen, hooks_in_launches())

bare_loop()
given = Input(4, "liger", {"dtype": torch.bfloat16, "eps": 1e-6})
print(json.dumps(through_a_harness(given, argparse.Namespace(flag=BLOCK), f"out{BLOCK}", random.random())))
fancy_autotuner.tune()
fancy_autotuner.tune_with(lambda: report("candidate", int))
torch.set_num_threads(2)
around(torch.sin, torch.ones(2))
around(torch.nn.GELU(), torch.ones(2))
objects()
for m in [8]:
    for n in (4, 8):
        square(m)
twice()
others(3)
os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
pytest.main(["-q", "test_autotuned.py"])
so_far = {}
for name in ("eager", "fused"):
    collecting(so_far, name, name == "eager", 20)
switched()
in_helion()
runpy.run_path("reports.py")
unhooked()
on_a_gpu()
on_the_host()
"""
TESTS = """
import pytest, torch
from harness import report

@pytest.mark.parametrize("shape", [(2, 3), pytest.param((9,), id="long")])
@pytest.mark.parametrize("impl", ["ours", "torch"])
def test_sum(shape, impl, tmp_path):
    report("", torch.ones(shape).sum)
"""
REPORTS = """
import sys, torch, unittest.mock
from triton.testing import Benchmark, do_bench, perf_report

sys.modules["matplotlib"] = sys.modules["matplotlib.pyplot"] = unittest.mock.MagicMock()

def chart(sizes, title, **args):
    return Benchmark(["M", "N"], sizes, "fused", [False, True], ["Plain", "Fused"], title, args)

@perf_report([chart((2**n for n in (1, 2)), "even", dtype=torch.half), chart([(3, 5)], "", dtype=None)])
def sums(M, N, fused, dtype, scale):
    return do_bench(torch.ones(M, N, dtype=dtype).sum, warmup=1, rep=1)

sums.run(print_data=True, scale=2.0)
"""
FLASHINFER = """
def bench_gpu_time_with_cudagraph(fn): return [1.5, 2.5]
def bench_gpu_time(fn, use_cuda_graph=False, input_args=(), cold_l2_cache=True):
    return bench_gpu_time_with_cudagraph(fn)
"""
AUTOTUNER = """
from harness import report
def tune(): report("candidate", int)
def tune_with(do_bench): do_bench()
"""
HELION = """
def do_bench(fn, grad_to_none=None): return 0.25
def interleaved_bench(fns, *, repeat): return [2 * do_bench(fns[0]), 3 * do_bench(fns[1])]
"""


@pytest.fixture(scope="module")
def recorded(tmp_path_factory, home):
    folder = tmp_path_factory.mktemp("scripts")
    files = {"bench.py": SCRIPT, "harness.py": HARNESS, "test_autotuned.py": TESTS}
    files |= {"flashinfer/testing/utils.py": FLASHINFER, "helion/autotuner/benchmarking.py": HELION}
    files |= {"fancy_autotuner.py": AUTOTUNER, "reports.py": REPORTS}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [
        Path(sys.executable).with_name("warpwatch"),
        "record",
        "--out",
        "run.json",
        sys.executable,
        "bench.py",
    ]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    variables |= {"WARPWATCH_HOME": str(home), "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return Run.model_validate_json((folder / "run.json").read_bytes()), done.stdout


def cases_of(recorded, benchmark):
    return [(each.params, each.provider) for each in recorded[0].results if each.benchmark == benchmark]


def test_a_bare_loop_is_named_by_its_loop_variables_and_shapes(recorded):
    assert cases_of(recorded, "bench.py: bare_loop") == [
        ({"n": n, "inputs": f"fp32[{n}]"}, name) for n in (8, 16) for name in ("sine", "cosine")
    ]


def test_constants_defaults_paths_and_earlier_results_are_no_part_of_a_name(recorded):
    params = {"x": 4, "dtype": "bfloat16", "eps": 1e-6, "inputs": "bf16[4,2]"}
    assert cases_of(recorded, "bench.py: through_a_harness") == [(params, "liger")]


def test_the_script_gets_its_usual_answer_from_the_samples_that_are_stored(recorded):
    run, printed = recorded
    (result,) = (each for each in run.results if each.provider == "liger")
    middle_ms, low_ms = json.loads(printed.splitlines()[0])
    assert low_ms <= middle_ms == pytest.approx(median(result.samples_ns) / 1e6, rel=1e-4)
    assert (result.method, result.cache, result.flags) == ("events", "cold", ["unchecked"])


def test_calls_of_one_name_are_numbered_and_a_failure_is_a_result(recorded):
    own = [
        (each.provider, each.message) for each in recorded[0].results if each.benchmark == "bench.py: twice"
    ]
    assert own == [
        ("torch.ones", None),
        ("torch.ones #2", None),
        ("default", "ZeroDivisionError: division by zero"),
    ]


def test_an_autotuners_timings_are_no_cases(recorded):
    assert "candidate" not in [value for each in recorded[0].results for value in each.params.values()]


def test_torchs_timer_and_flashinfers_make_one_case_each(recorded):
    params = {"n": 3, "inputs": "fp32[3]"}
    assert cases_of(recorded, "bench.py: exponent") == [(params | {"sub_label": "small"}, "exp")]
    (result,) = (each for each in recorded[0].results if each.benchmark == "bench.py: others")
    assert (result.params, result.provider, result.method, result.time_ns) == (params, "neg", "graph", 2e6)


def test_a_test_is_named_by_its_id_and_its_providers_share_their_cases(recorded):
    shapes = [{"shape": "2x3", "inputs": "fp32[2,3]"}, {"shape": "9", "test_id": "long", "inputs": "fp32[9]"}]
    expected = [(params, impl) for impl in ("ours", "torch") for params in shapes]
    assert cases_of(recorded, "test_autotuned: test_sum") == expected


def test_results_that_a_harness_collects_are_no_part_of_the_next_name(recorded):
    assert cases_of(recorded, "bench.py: collecting") == [
        ({"inputs": "fp32[5]"}, n) for n in ("eager", "fused")
    ]


def test_one_function_that_is_compiled_or_switched_to_a_library_is_another_provider(recorded):
    providers = ("double", "compiled double", "gems")
    assert cases_of(recorded, "bench.py: switched") == [({"inputs": "fp32[6]"}, each) for each in providers]


def test_a_harnesss_closure_is_named_after_the_function_that_it_wraps(recorded):
    assert cases_of(recorded, "bench.py: around") == [
        ({"inputs": "fp32[2]"}, f"{op} {timed}") for op in ("sin", "GELU") for timed in ("wrapper", "out.sum")
    ]


def test_tensors_that_an_object_holds_tell_its_cases_apart(recorded):
    assert cases_of(recorded, "bench.py: objects") == [
        ({"inputs": "fp32[3]"}, "method"),
        ({"inputs": "fp32[5]"}, "method"),
        ({}, "ReLU"),
    ]


def test_a_loop_variable_that_equals_an_argument_by_chance_is_kept(recorded):
    assert [params for params, _ in cases_of(recorded, "bench.py: square")] == [
        {"rows": 8, "n": n} for n in (4, 8)
    ]


def test_a_perf_report_has_the_cases_that_the_run_command_gives_it(recorded, tmp_path, warpwatch):
    (file := tmp_path / "reports.py").write_text(REPORTS)
    warpwatch("run", file, "--device", "cpu", "--out", tmp_path / "run.json")
    measured = Run.model_validate_json((tmp_path / "run.json").read_bytes()), ""
    square, oblong = (cases_of(recorded, f"bench.py: {title}") for title in ("even", "sums"))
    assert square == cases_of(measured, "reports:even")
    assert oblong == cases_of(measured, "reports:sums")
    params = {"M": 3, "N": 5, "dtype": None, "scale": 2}
    assert (len(square), oblong) == (4, [(params, "Plain"), (params, "Fused")])
    assert "even:" in recorded[1]


def test_each_function_that_helion_times_is_a_case(recorded):
    own = {
        each.provider: each.time_ns for each in recorded[0].results if each.benchmark.endswith("in_helion")
    }
    assert own == {"exp": 250_000, "sin": 500_000, "cos": 750_000}


def test_no_hook_slows_tritons_launches_while_the_script_times_them(recorded):
    assert "hooks {0} 2" in recorded[1]


def test_a_call_has_its_time_on_the_host_unless_it_waits_for_the_gpu(recorded):
    own = {each.provider: each.host_ns for each in recorded[0].results if each.benchmark.endswith("the_host")}
    assert (min(own["launching"], own["timer"]) >= 1e6, own["waiting"]) == (True, None)

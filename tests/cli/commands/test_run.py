"""`warpwatch run` as a user starts it, with real measuring processes."""

import json
import os
import signal
import sys
import time

import pytest

from warpwatch.schema.run import Run

pytestmark = pytest.mark.slow

COMPILED = """
def backend(graph, inputs):
    if os.getenv("OTHER_TRITON"):
        raise ImportError("cannot import name 'triton_key'")
    return graph.forward
"""


def statuses(run):
    return {(result.benchmark, result.provider): result.status for result in run.results}


@pytest.fixture(scope="module")
def in_two_environments(shared_workspace):
    space = shared_workspace
    space.write("other-python", f'#!/bin/sh\nOTHER_TRITON=1 exec "{sys.executable}" "$@"\n').chmod(0o755)
    space.write("warpwatch.toml", "[environments.'other/1.0']\npython = './other-python'\n")
    space.suite("suite/broken.py", "print('importing')\nimport no_such_library\n")
    space.write("suite/setup.py", "raise SystemExit('this is no benchmark file')\n")
    providers = "first=torch.neg, compiled=torch.compile(lambda x: -x, backend=backend), last=torch.neg"
    space.suite("suite/negate.py", COMPILED, negate=providers, unselected="torch=torch.abs")
    options = "-k negate --quick --json --out results/run.json --project ops --env default --env other/1.0"
    done = space.command("run", "suite", *options.split())
    assert done.stdout, done.stderr
    return done, [Run.model_validate(each) for each in json.loads(done.stdout)]


def test_json_stands_alone_on_stdout_and_progress_goes_to_stderr(in_two_environments):
    done, runs = in_two_environments
    assert [(run.project, run.environment) for run in runs] == [("ops", "default"), ("ops", "other/1.0")]
    assert "Measuring in default [" in done.stderr
    assert "Measuring in other/1.0 [" in done.stderr


def test_out_writes_a_file_for_each_environment_and_stores_nothing(in_two_environments, shared_workspace):
    files = sorted((shared_workspace.folder / "results").iterdir())
    assert [file.name for file in files] == ["run.default.json", "run.other%2F1.0.json"]
    assert [Run.model_validate_json(file.read_bytes()) for file in files] == in_two_environments[1]
    assert shared_workspace.stored() == []


def test_a_run_records_its_selection_software_and_ceilings(in_two_environments):
    run = in_two_environments[1][0]
    assert (run.selection.paths, run.selection.expression, run.selection.quick) == (["suite"], "negate", True)
    assert set(run.software) == {"triton", "torch", "python", "warpwatch"}
    assert None not in (run.ceilings.copy_gbps, run.ceilings.matmul_tflops)
    assert run.notes[0].startswith("No GPU")


def test_a_file_that_fails_to_import_is_one_error_and_the_rest_run(in_two_environments):
    done, (run, _) = in_two_environments
    fine = {("negate", provider): "ok" for provider in ("first", "compiled", "last")}
    assert statuses(run) == {("broken", "all"): "error", **fine}
    assert "No module named 'no_such_library'\n  at broken.py:4" in run.results[0].message
    assert done.returncode == 0


def test_a_failing_torch_compile_is_one_error_in_its_own_environment(in_two_environments):
    default, other = in_two_environments[1]
    assert statuses(other) == statuses(default) | {("negate", "compiled"): "error"}
    assert "triton_key" in next(each.message for each in other.results if each.provider == "compiled")


def test_a_wrong_result_exits_1_and_is_stored_and_shown_without_a_rate(workspace):
    workspace.suite("negate.py", negate="right=torch.neg, unsigned=torch.abs")
    done = workspace.command("run", "negate.py", "--quick")
    (run,) = workspace.stored()
    assert done.returncode == 1
    assert statuses(run) == {("negate", "right"): "ok", ("negate", "unsigned"): "wrong"}
    (row,) = [line for line in done.stdout.splitlines() if " µs " in line]
    assert (row.count("GB/s"), row.split()[-1]) == (1, "wrong")
    assert "beyond the bound" in done.stdout
    assert f"Stored run {run.id}" in done.stderr


def test_ctrl_c_keeps_what_was_measured_and_starts_no_other_environment(workspace):
    code = "def endless(x):\n    open('reached', 'w').close()\n    time.sleep(600)\n"
    workspace.suite("negate.py", code, early="torch=torch.neg", stuck="torch=endless", late="torch=torch.neg")
    workspace.write("warpwatch.toml", "[environments.second]\n")
    with workspace.started("run", "negate.py", "--quick", "--env", "default", "--env", "second") as process:
        while not (workspace.folder / "reached").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
        stdout, _ = process.communicate()
    (run,) = workspace.stored()
    assert (process.returncode, run.interrupted, statuses(run)) == (130, True, {("early", "torch"): "ok"})
    assert "1 ok; stopped early" in stdout


def test_when_nothing_could_be_measured_it_exits_2_with_the_cause(workspace):
    workspace.suite("typo.py", "def negate(:\n")
    done = workspace.command("run", "typo.py", "--out", "run.json")
    assert done.returncode == 2
    assert "SyntaxError: invalid syntax (typo.py, line 3)" in done.stdout
    run = Run.model_validate_json((workspace.folder / "run.json").read_bytes())
    assert statuses(run) == {("typo", "all"): "error"}


def test_a_selection_that_matches_nothing_exits_2_and_lists_the_benchmarks(workspace):
    workspace.suite("negate.py", negate="torch=torch.neg")
    done = workspace.command("run", "negate.py", "-k", "softmax", "--json")
    assert (done.returncode, json.loads(done.stdout)) == (2, [])
    assert "no case matches -k 'softmax'; the benchmarks are negate" in done.stderr


def test_a_gpu_that_was_asked_for_is_never_replaced_by_the_cpu(workspace):
    done = workspace.command("run", "--device", "gpu")
    assert (done.returncode, done.stdout) == (2, "")
    assert "finds no GPU" in done.stderr


def test_a_benchmark_and_a_case_are_chosen_exactly(workspace):
    source = """
import torch
from warpwatch.bench import Case, benchmark

def case(shape):
    return Case(inputs=lambda: (torch.ones(4),), providers={"torch": torch.neg})

negate = benchmark(name="negate", shape=["a (1, 2)", "A (1, 2)"])(case)
negate_more = benchmark(name="negate_more", shape=["a (1, 2)"])(case)
"""
    workspace.write("negate.py", source)
    exact = ("--benchmark=negate", '--case={"shape":"a (1, 2)"}')
    done = workspace.command("run", "negate.py", *exact, "--json")
    [run] = json.loads(done.stdout)
    assert [(each["benchmark"], each["params"]) for each in run["results"]] == [
        ("negate", {"shape": "a (1, 2)"})
    ]

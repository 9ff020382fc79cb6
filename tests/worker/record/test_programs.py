"""`warpwatch record` on programs that launch kernels. Their GPU is a stand-in, so their times are exact."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from rig import until

from warpwatch.schema.run import Run
from warpwatch.store.db.engine import Database
from warpwatch.store.recent_activity import last_measured

pytestmark = pytest.mark.slow

STEPS = """
launch("initialize", 5)
for step in range(12):
    launch("_Z4normILi128EEvPf", NORM_US, blocks=7)
    launch("nvjet_sm90_tst_256x128_NNT", 9000)
    launch("nvjet_sm90_tst_256x128_NNT", 20000)
    driver.fake_copy(2000)
"""
TRAINING = "NORM_US = 4000\n" + STEPS


def times_us(run):
    return {
        (each.benchmark, each.provider, *each.params.values()): each.time_ns / 1000 for each in run.results
    }


@pytest.mark.parametrize("headers", ["cuda-12", "cuda-13"])
def test_each_kernel_and_the_step_get_their_times(record, fake_cuda, monkeypatch, headers):
    for name, value in fake_cuda(headers).items():
        monkeypatch.setenv(name, value)
    status, run, _ = record(TRAINING)
    assert status == 0
    assert times_us(run) == {
        ("train.py", "wall"): 33_002,
        ("train.py", "gpu"): 33_002,
        ("cuBLAS matmul", "default", "train.py", "2 of 2"): 20_000,
        ("cuBLAS matmul", "default", "train.py", "1 of 2"): 9000,
        ("norm", "default", "train.py"): 4000,
        ("Memcpy DtoH (Device -> Pinned)", "default", "train.py"): 2,
        ("initialize", "default", "train.py outside the steps"): 5,
    }
    (norm,) = next(each for each in run.results if each.benchmark == "norm").kernels
    assert (norm.name, norm.grid, norm.warps) == ("void norm<128>(float*)", [7, 2, 3], 4)
    assert (norm.registers, norm.shared_bytes, norm.occupancy.limit) == (40, 1024, "registers")
    assert (run.machine.device, run.machine.arch, run.machine.sm_count) == ("Stand-in GPU", "sm_90", 132)
    assert (run.project, run.selection.command) == ("model", "python train.py")


def test_ranges_name_the_steps_unless_they_are_a_librarys(record):
    _, run, _ = record("""
for request in range(3):
    with nvtx("prefill"):
        launch("attention", 900)
    for token in range(4):
        with nvtx(f"decode {token}"):
            launch("attention", 100)
    with nvtx("ncclAllReduce", b"NCCL"):
        launch("reduce", 10)
""")
    steps = {
        each.benchmark: (each.step.steps, each.time_ns) for each in run.results if each.provider == "gpu"
    }
    assert steps == {"train.py prefill": (3, 900_000), "train.py decode": (12, 100_000)}


def test_each_rank_and_each_child_process_has_its_own_step(record):
    ranks = "for r in 0 1; do RANK=$r WORLD_SIZE=2 python train.py & done; wait"
    for line, places in (
        (ranks, ("rank 0", "rank 1")),
        (
            "export RANK=1 WORLD_SIZE=2; python train.py; python train.py",
            ("rank 1, process 1", "rank 1, process 2"),
        ),
        ("python train.py; python train.py", ("process 1", "process 2")),
    ):
        _, run, _ = record(TRAINING, "sh", "-c", line, options=["--name", "job"])
        assert {each.benchmark for each in run.results if each.provider == "gpu"} == {
            f"job, {p}" for p in places
        }


def test_the_program_keeps_its_arguments_input_output_and_own_sitecustomize(repository, tmp_path):
    (repository.folder / "train.py").write_text(
        f"from gpu import *\n{TRAINING}"
        "print(sys.argv[1:], input(), sys.greeting)\nprint('aside', file=sys.stderr)"
    )
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.greeting = 'hello'")
    done = subprocess.run(
        ["warpwatch", "record", "python", "train.py", "--json", "a b", "--api-key", "hunter22"],
        input="typed\n",
        env=os.environ | {"PYTHONPATH": f"{tmp_path}:{os.environ['PYTHONPATH']}"},
        capture_output=True,
        text=True,
    )
    first, summary = done.stdout.split("\n", 1)
    assert (done.returncode, first) == (0, "['--json', 'a b', '--api-key', 'hunter22'] typed hello")
    assert "train.py --json a b --api-key ***: 33.00 ms, the mean of 10 steps" in summary
    assert "87.9%" in summary
    assert done.stderr.startswith("aside\nStored run")


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("sys.exit(3)", "exited with status 3"),
        ("import os; driver.cuptiActivityFlushAll(0); os.kill(os.getpid(), 9)", "signal 9"),
    ],
)
def test_what_a_failed_command_measured_is_kept(record, ending, cause):
    status, run, _ = record(f"import time; time.sleep(0.2)\n{TRAINING}{ending}")
    assert (status, run.results[0].time_ns, run.results[-1].status) == (2, 33_002_000, "error")
    assert cause in run.results[-1].message


def test_ctrl_c_stops_the_program_and_keeps_its_steps(repository, tmp_path):
    source = f"from gpu import *\n{TRAINING}open('ready', 'w')\nimport time; time.sleep(100)"
    (repository.folder / "train.py").write_text(source)
    command = ["warpwatch", "record", "--json", sys.executable, "train.py"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as recording:
        until((repository.folder / "ready").exists)
        recording.send_signal(signal.SIGINT)
        (run,) = map(Run.model_validate, json.load(recording.stdout))
    assert (recording.returncode, run.interrupted, run.results[0].time_ns) == (130, True, 33_002_000)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (["python", "train.py"], "train.py launched no kernel and timed nothing."),
        (["python", "absent.py"], "nothing was recorded. The command exited with status 2."),
        (["python train.py"], "'python train.py' is not a program; give the program and each"),
        (["python", ""], "nothing was recorded. The command exited with status"),
        (["pythn"], "pythn could not be started: No such file or directory"),
        (["env", "CUDA_FAKE_REFUSES=1", "python", "train.py"], "CUPTI gave error 39"),
    ],
)
def test_a_command_that_measures_nothing_stores_nothing_and_says_why(record, command, cause):
    status, run, said = record("", *command)
    assert (status, run) == (2, None)
    assert cause in said


def test_a_command_that_launches_nothing_costs_the_others_none_of_their_results(record, repository):
    (repository.folder / "warpwatch.toml").write_text(
        '[projects.model.record]\ntrain = "python train.py"\nidle = "true"'
    )
    status, run, _ = record(TRAINING, configured=True)
    assert (status, run.results[0].time_ns) == (2, 33_002_000)
    assert run.results[-1].message == "idle launched no kernel and timed nothing."


def test_each_ranks_own_profile_is_kept(record):
    profile = Path(__file__).parents[2] / "formats" / "traces" / "add.hatchet"
    saving = f"from warpwatch.recorder import own_profilers\nown_profilers._keep('Proton', '{profile}')"
    ranks = "for r in 0 1; do RANK=$r WORLD_SIZE=2 python train.py; done"
    _, run, _ = record(saving, "sh", "-c", ranks, options=["--name", "job"])
    assert {each.params["program"] for each in run.results} == {"job, rank 0", "job, rank 1"}


def test_only_the_latest_launches_of_a_long_program_are_kept(record):
    _, run, _ = record("""
with nvtx("all of it"):
    driver.fake_launches(b"early", 300_000)
for step in range(6):
    with nvtx("step"):
        launch("late", 100)
""")
    assert times_us(run)["late", "default", "train.py"] == 100
    assert any(note.startswith("Only the last 262,1") for note in run.notes)


DETACHING = """
import os, threading
from unittest.mock import Mock
from warpwatch.recorder import tracer
torch = sys.modules["torch"] = Mock(**{"cuda.device_count.return_value": 1})
for step in range(8):
    for name, time_us in (("first", 100), ("second", 30)):
        with nvtx(name):
            launch(f"{name}_kernel", time_us)
        if step == 7 and name == "second":
            threading.Thread(target=threading.Event().wait, daemon=True).start()
        with tracer.paused():
            tracer.detach()
            is_unsafe = threading.active_count() > 1 or "CUDA_FAKE_OLD" in os.environ
            assert driver.fake_is_attached() == is_unsafe
            launch("timed", 5)
"""


@pytest.mark.parametrize("variables", [[], ["CUDA_FAKE_OLD=1"]])
def test_cupti_leaves_the_driver_during_a_timing_call_where_that_is_safe(record, variables):
    status, run, said = record(DETACHING, "env", *variables, "python", "train.py")
    assert status == 0, said
    kernels = {each.benchmark: each.samples_ns for each in run.results if each.step.part == "kernel"}
    assert kernels == {"first_kernel": [100_000] * 8, "second_kernel": [30_000] * 8}


def test_a_kernel_that_went_is_not_waited_for_and_gets_no_card(repository, warpwatch, monkeypatch):
    url = os.environ["WARPWATCH_DATABASE_URL"]
    for source in (TRAINING, TRAINING.replace("_Z4normILi128EEvPf", "fused_norm")):
        repository.commit(files={"train.py": f"from gpu import *\n{source}"})
        assert warpwatch("record", "--name", "train", "python", "train.py")[0] == 0
        # The command erases this from its process, which is the test's too.
        monkeypatch.setenv("WARPWATCH_DATABASE_URL", url)
    status, printed, _ = warpwatch("status", "--json")
    assert (status, json.loads(printed)["verdict"]) == (0, "ok")
    with Database(url) as database, database.read() as connection:
        assert list(last_measured(connection, "model", ())) == ["train"]

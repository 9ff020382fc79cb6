"""The gate, jobs and bisection work for a recorded command as they do for a suite."""

import json
import subprocess
import sys

import httpx
import pytest
from rig import Fleet, until

from warpwatch.schema.config.file import load_config
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.measure.launcher import Launcher
from warpwatch.worker.measure.request import Command, Request
from warpwatch.worker.record.commands import command_line, default_name, selected_commands

TRAINING = """
from gpu import *
from kernels import NORM_US
launch("initialize", 1)
for step in range(STEPS):
    launch("norm", NORM_US)
    launch("matmul", 20000)
    launch("tiny", 1)
"""


@pytest.mark.slow
def test_the_gate_names_the_slower_kernel_alone_and_passes_unchanged_code(repository, warpwatch, monkeypatch):
    monkeypatch.setattr(Launcher, "start_ahead", lambda *_: pytest.fail("a process was started beside it"))
    source = TRAINING.replace("STEPS", "int(open('data/steps').read())")
    files = {"train.py": source, "kernels.py": "NORM_US = 1000", ".gitignore": "data/\n", "data/steps": "9"}
    repository.commit(files=files)
    # An absolute path must not make both sides run the working tree.
    command = (
        "record",
        "--against",
        "main",
        "--rounds",
        "2",
        "--json",
        "--",
        "python",
        repository.folder / "train.py",
    )
    status, printed, _ = warpwatch(*command)
    assert (status, json.loads(printed)["inconclusive"]) == (0, False)
    (repository.folder / "kernels.py").write_text("NORM_US = 1100")
    status, printed, _ = warpwatch(*command)
    comparison = json.loads(printed)
    assert (status, [each["benchmark"] for each in comparison["items"] if each["verdict"] == "slower"]) == (
        1,
        ["norm"],
    )
    ((change,),) = (each["changes"] for each in comparison["steps"])
    assert (change["kernel"], change["change_ns"]) == ("norm", 100_000)
    (repository.folder / "kernels.py").write_text("raise ImportError('no such kernel')")
    status, printed, said = warpwatch(*command)
    assert status in (1, 2)
    assert "no such kernel" in printed + said
    assert (repository.folder / "data" / "steps").exists()


@pytest.mark.slow
def test_a_slower_kernel_is_bisected_to_its_commit_unattended(tmp_path, fake_cuda):
    with Fleet(tmp_path, f"sqlite:///{tmp_path}/runs.db", None) as fleet:
        project = '[projects.kernels]\nrepository = "repository"\ncounters = false\n'
        project += 'record.train = "python train.py"'
        (tmp_path / "warpwatch.toml").write_text(project)
        files = {"train.py": TRAINING.replace("STEPS", "9")}
        commits = [
            fleet.repository.commit(
                files=files | {"kernels.py": f"NORM_US = {1100 if number >= 2 else 1000}"}
            )
            for number in range(4)
        ]
        fleet.do_without_redis()
        fleet.start_server()
        for sha in (commits[0], commits[-1]):
            fleet.client.enqueue("kernels", sha)
        fleet.start_worker("gpu-0", "gpu", **fake_cuda("cuda-13"))
        alert = until(lambda: next((each for each in fleet.client.alerts() if each.conclusion), None), 0.3)
        signed = {"Authorization": f"Bearer {fleet.tokens['write']}"}
        asked = httpx.post(f"{fleet.url}/api/v1/alerts/{alert.id}/diagnose", headers=signed)
    assert (asked.status_code, "only benchmark files" in asked.text) == (409, True)
    assert (alert.lead.benchmark, alert.lead.commit, alert.lead.commits) == ("norm", commits[2], 1)


@pytest.mark.slow
def test_a_projects_commands_are_recorded_by_name_or_together(repository, warpwatch):
    config = '[projects.model.record]\ntrain = "python train.py"\n"long run" = "python train.py --long"'
    files = {
        "train.py": TRAINING.replace("STEPS", "9"),
        "kernels.py": "NORM_US = 5",
        "warpwatch.toml": config,
    }
    repository.commit(files=files)

    def steps(*arguments):
        status, printed, said = warpwatch(*arguments, "--json")
        assert status == 0, said
        (run,) = json.loads(printed)
        return [each["benchmark"] for each in run["results"] if each["provider"] == "gpu"]

    assert steps("run") == steps("record") == ["train", "long run"]
    assert steps("record", "--name", "long run") == ["long run"]
    assert "has no command named 'tran'; it has train, long run" in warpwatch("record", "--name", "tran")[2]


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (
            ["/opt/bin/python3.12", "-u", "{root}/models/train.py", "--steps", "20"],
            "models/train.py --steps 20",
        ),
        (["python", "-m", "pytest", "-k", "a or b"], "pytest -k a or b"),
        (["python3", "-u", "-c", "import model\nmodel.train()"], "python -c import model model.train()"),
        (["./serve", "--hf-token=abcdefg", "--max-tokens", "64"], "./serve --hf-token=*** --max-tokens 64"),
        (["env", "API_KEY=abc", "fetch", "https://me:pass@host/x"], "env API_KEY=*** fetch https://host/x"),
    ],
)
def test_a_programs_name_holds_its_arguments_but_no_secret_and_no_checkouts_path(tmp_path, words, name):
    assert default_name(command_line([each.format(root=tmp_path) for each in words], tmp_path)) == name


@pytest.mark.parametrize(
    ("narrowing", "names", "needs_suite"),
    [
        ({}, ["train", "train-long"], True),
        ({"quick": True}, [], True),
        ({"cases": [("norm", {"step": "train, rank 1"})]}, ["train"], False),
        ({"cases": [("train-long", {}), ("softmax", {"N": 8})]}, ["train-long"], True),
        ({"cases": [("tests/test_speed: test_add", {})]}, ["train", "train-long"], False),
        ({"benchmarks": ["softmax"]}, [], True),
    ],
)
def test_a_narrowed_request_runs_only_what_can_give_its_cases(tmp_path, narrowing, names, needs_suite):
    commands = [Command(name, ("true",)) for name in ("train", "train-long")]
    chosen, suite = selected_commands(Request("model", paths=[tmp_path], commands=commands, **narrowing))
    assert ([each.name for each in chosen], suite) == (names, needs_suite)


def test_a_pasted_no_break_space_in_a_command_is_named(tmp_path):
    (file := tmp_path / "warpwatch.toml").write_text('projects.model.record.train = "python\xa0train.py"')
    with pytest.raises(WarpwatchError, match=r"record\.train: holds U\+00A0"):
        load_config(file)


def test_measuring_commands_start_without_the_readers_of_other_tools_files():
    imports = "import sys, warpwatch.cli.commands.record, warpwatch.cli.commands.run"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; assert 'warpwatch.formats.detect' not in sys.modules"], check=True
    )

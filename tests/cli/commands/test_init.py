"""`warpwatch init` writes a configuration that loads, from what a repository holds."""

import json
import subprocess

import pytest
from typer.testing import CliRunner

from warpwatch.cli.main import app
from warpwatch.cli.support.run_target import find_run_target
from warpwatch.schema.config.file import load_config
from warpwatch.schema.errors import WarpwatchError

REPORT = (
    "import triton, fla\nfrom flash_attn import attention\n@triton.testing.perf_report([])\ndef f(): ...\n"
)


def init(*arguments):
    return CliRunner().invoke(app, ["init", *arguments], catch_exceptions=False).stdout


@pytest.fixture
def library(workspace, monkeypatch):
    subprocess.run(["git", "init", "-q", "-b", "trunk"], cwd=workspace.folder, check=True)
    for name in ("benchmarks/ops/a.py", "fla/one.py", "fla/two.py"):
        workspace.write(name, REPORT)
    workspace.write("tools/table.py", "print(do_bench(f))")
    monkeypatch.chdir(workspace.folder)
    return workspace.folder


def test_it_finds_the_branch_the_suite_and_other_libraries_and_says_what_to_run(library):
    name = 'our "kernels".v2 🙂'
    said = init("--project", name)
    config = load_config(None)
    project = config.projects[name]
    assert (project.branch, project.suite, project.packages) == ("trunk", "benchmarks", ["flash-attn"])
    assert find_run_target(config, None, []).request.paths == [library / "benchmarks"]
    for words in ("fla/one.py, fla/two.py", "tools/table.py", "warpwatch run --quick", "--against"):
        assert words in said


def test_it_never_writes_over_a_configuration(library):
    (library / "warpwatch.toml").write_text("# mine")
    with pytest.raises(WarpwatchError, match="exists already"):
        init()
    found = json.loads(init("--dry-run", "--json", "--suite", "fla"))
    assert (found["written"], found["benchmarks"]) == (False, ["fla/one.py", "fla/two.py"])
    assert (library / "warpwatch.toml").read_text() == "# mine"


def test_a_suite_must_lie_in_the_repository(library):
    with pytest.raises(WarpwatchError, match="outside the repository"):
        init("--suite", "..")


@pytest.mark.parametrize("source", ["print(do_bench(f))", "from utils import run_benchmarks"])
def test_it_finds_the_real_folder_of_a_library_with_a_harness_of_its_own(workspace, monkeypatch, source):
    subprocess.run(["git", "init", "-q"], cwd=workspace.folder, check=True)
    workspace.write("benchmark/scripts/rms_norm.py", source)
    workspace.write("src/tune.py", "print(do_bench(f))")
    monkeypatch.chdir(workspace.folder)
    assert 'suite = "benchmark"\n' in init("--dry-run")


def test_it_proposes_the_commands_that_time_something_or_run_a_model(workspace, monkeypatch):
    subprocess.run(["git", "init", "-q"], cwd=workspace.folder, check=True)
    workspace.write("bench/utils.py", "def run(f):\n    return do_bench(f)")
    workspace.write("bench/rms norm.py", "from utils import run\nif __name__ == '__main__':\n    run(f)")
    workspace.write("tests/test_speed.py", "def test_add():\n    do_bench(f)")
    workspace.write("train.py", "import torch\nfor batch in data:\n    step(batch)")
    workspace.write("setup.py", "if __name__ == '__main__':\n    setup()")
    monkeypatch.chdir(workspace.folder)
    assert "warpwatch record -- python 'bench/rms norm.py'" in init("--project", "ours")
    file = workspace.folder / "warpwatch.toml"
    file.write_text(file.read_text().replace('\n# "', '\n"'))
    project = load_config(None).projects["ours"]
    assert project.suite is None
    assert project.record == {
        "bench/rms norm": "python 'bench/rms norm.py'",
        "tests/test_speed": "pytest tests/test_speed.py",
        "train": "python train.py",
    }

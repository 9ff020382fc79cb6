"""`warpwatch diagnose` checks its sides, and writes its files. The measuring is a stand-in."""

import json

import pytest
from rig import Repository, write_config


@pytest.fixture
def repository(tmp_path, monkeypatch):
    made = Repository(tmp_path / "repository")
    monkeypatch.setenv("WARPWATCH_CONFIG", str(write_config(tmp_path)))
    monkeypatch.chdir(made.folder)
    made.commit(files={"bench.py": ""}, add={}, other={})
    made.commit(add={"time_ns": 100_000}, other={})
    return made


def test_two_commits_are_diagnosed_and_the_report_is_written(warpwatch, repository, tmp_path):
    arguments = "diagnose", "HEAD~1", "HEAD", "bench.py", "--no-counters", "--rounds", "1"
    (tmp_path / "out").mkdir()
    for earlier in ("diagnosis.json", "reproducer_2.py", "reproducer_mine.py"):
        (tmp_path / "out" / earlier).touch()
    status, printed, _ = warpwatch(*arguments, "--out", tmp_path / "out")
    assert [each.name for each in (tmp_path / "out").glob("*.py")] == ["reproducer_mine.py"]
    assert (status, "add, triton: 50.00 µs → 100.0 µs" in printed, "other" in printed) == (0, True, False)
    assert "## add, triton: 50.00 µs → 100.0 µs" in (tmp_path / "out/report.md").read_text()
    sides = json.loads((tmp_path / "out/diagnosis.json").read_text())
    assert [sides[each]["commit"] for each in ("base", "head")] == repository.git(
        "rev-parse", "HEAD~1", "HEAD"
    ).split()


def test_the_working_tree_can_be_a_side_and_nothing_is_written_if_nothing_is_slower(warpwatch, repository):
    status, _, said = warpwatch("diagnose", "HEAD", ".", "bench.py", "--rounds", "1")
    assert (status, "No case was shown to be slower" in said) == (0, True)
    assert repository.git("status", "--porcelain") == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["HEAD", "second"], "two commits or two environments, and got one of each"),
        (["HEAD", "nothing"], "'nothing' names no commit here, and no environment is named 'nothing'"),
        (["first", "first"], "nothing can differ"),
        (["first", "second", "--env", "first"], "--env is for two commits"),
        (["HEAD~1", "HEAD"], "two commits need your benchmarks"),
        (["first", "second", "--out", "bench.py"], "is a file; name a folder"),
        (["first", "second", "--out", "bench.py/why"], "bench.py is a file"),
    ],
)
def test_sides_that_make_no_sense_are_refused(warpwatch, repository, arguments, cause):
    status, _, said = warpwatch("diagnose", *arguments)
    assert (status, cause in said) == (2, True)

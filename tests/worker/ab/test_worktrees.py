"""The two sides of a gate are whole copies, whatever kind of checkout they come from."""

import subprocess
import sys
from importlib.machinery import PathFinder
from types import SimpleNamespace

import pytest

from warpwatch.bench.collect.import_redirect import Redirect
from warpwatch.worker.ab.worktrees import Worktrees
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.measure.request import Request

SETTINGS = ("user.name=T", "user.email=t@example.com", "commit.gpgsign=false", "protocol.file.allow=always")


def git(folder, *arguments):
    options = [word for each in SETTINGS for word in ("-c", each)]
    subprocess.run(["git", *options, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def commit(folder, **files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    for arguments in (("init", "-b", "main"), ("add", "."), ("commit", "-m", "A change")):
        git(folder, *arguments)


@pytest.fixture
def clone(tmp_path):
    """Shallow, with a submodule, as CI checks one out."""
    commit(tmp_path / "vendor", header="old")
    commit(origin := tmp_path / "origin", **{"kernel.py": "first", "gone.py": "", ".gitignore": "*.so\n"})
    git(origin, "submodule", "add", tmp_path / "vendor")
    commit(origin, **{"kernel.py": "old"})
    git(tmp_path, "clone", "--depth=1", "--recurse-submodules", origin.as_uri(), "clone")
    return tmp_path / "clone"


def test_edits_deletions_submodules_and_new_files_are_on_the_right_side(clone, tmp_path):
    for name in ("kernel.py", "vendor/header", "bench.py", "run.json", "fast.so"):
        (clone / name).write_text("new")
    (clone / "gone.py").unlink()
    sides = Worktrees.create(Checkout(clone), "origin/main", tmp_path / "sides", tmp_path, will_build=False)
    assert sides.changed() == ["bench.py", "gone.py", "kernel.py", "vendor/header"]
    for side, text in ((sides.base, "old"), (sides.head, "new")):
        assert [(side / name).read_text() for name in ("vendor/header", "fast.so")] == [text, "new"]
    base, head = sides.requests(Request("ours", paths=[clone / "bench.py"]))
    assert (base.paths, head.paths) == ([sides.base / "bench.py"], [sides.head / "bench.py"])
    assert ["fast.so" in sides.notes[0], "took the working tree's" in sides.notes[1]] == [True, True]


def test_an_editable_install_with_a_finder_of_its_own_is_redirected(tmp_path, monkeypatch):
    for side in ("tree", "copy"):
        (package := tmp_path / side / "python" / "ours").mkdir(parents=True)
        (package / "__init__.py").touch()
    installed = [str(tmp_path / "tree" / "python")]
    finder = SimpleNamespace(find_spec=lambda name, *_: PathFinder.find_spec(name, installed))
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, finder])
    found = Redirect(tmp_path / "tree", tmp_path / "copy").find_spec("ours", None)
    assert found.origin == str(package / "__init__.py")

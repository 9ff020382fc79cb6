"""An edit is traced to the benchmarks that it can affect, and to all of them in case of doubt."""

import pytest

from warpwatch.cli.commands.watch import _write_source
from warpwatch.worker.watch.attempts import SavedAttempt
from warpwatch.worker.watch.sources import read_sources
from warpwatch.worker.watch.touched import touched_by

BENCH = """
import triton
from warpwatch.bench import Case, benchmark
from library import helper
BLOCK = 64

@triton.jit
def add_kernel(): return 1

def add(): return add_kernel()

def exact(x): return x.double()

@torch.library.custom_op("ours::op")
def registered(): return 2

def unused(): return 3

@benchmark(name="adding")
def bench_add(): return Case(providers={"ours": add}, reference=exact, bytes=4)

@benchmark
def norm():
    expected = lambda x: x.norm()
    return Case(providers={"ours": load("norm.cu")}, reference=expected)
"""
FILES = {
    "bench.py": BENCH,
    "other.py": "import warpwatch\nimport missing\n",
    "library/__init__.py": "helper = 1\n",
    "norm.cu": '#include "norm.h"\n',
    "norm.h": "// 1\n",
    "unrelated.py": "x = 1\n",
}
BOTH = ["bench.py", "other.py"]


@pytest.mark.parametrize(
    ("file", "old", "new", "files", "benchmarks"),
    [
        ("bench.py", "return 1", "return 5", ["bench.py"], ["adding"]),
        ("bench.py", "x.norm()", "x.sum()", ["bench.py"], ["norm"]),
        ("bench.py", "BLOCK = 64", "\n\nBLOCK = 64  # a comment", [], []),
        ("bench.py", "BLOCK = 64", "BLOCK = 32", ["bench.py"], []),
        ("bench.py", "return 2", "return 5", ["bench.py"], []),
        ("bench.py", "return 3", "return 5", ["bench.py"], []),
        ("bench.py", "return 1", "return globals()", ["bench.py"], []),
        ("bench.py", '"adding"', '"renamed"', BOTH, []),
        ("bench.py", "return 1", "return (", BOTH, []),
        ("library/__init__.py", "1", "2", ["bench.py"], []),
        ("norm.h", "1", "2", ["bench.py"], []),
        ("missing.py", "", "x = 1", ["other.py"], []),
        ("unrelated.py", "1", "2", [], []),
    ],
)
def test_what_an_edit_touches(tmp_path, file, old, new, files, benchmarks):
    (tmp_path / "library").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    before = read_sources([tmp_path], None, tmp_path, tmp_path / "home")
    (tmp_path / file).write_text(FILES.get(file, "").replace(old, new))
    touched = touched_by(before, read_sources([tmp_path], None, tmp_path, tmp_path / "home"))
    assert (touched.files, touched.benchmarks) == (files, benchmarks)


def test_a_library_that_is_imported_from_elsewhere_is_watched_and_written_out(tmp_path, monkeypatch):
    files = {
        "scratch/bench.py": "import json, pytest, far_library.kernels as k\n",
        "checkout/far_library/__init__.py": "",
        "checkout/far_library/kernels.py": "from far_tables import BLOCK\n",
        "current/far_tables.py": "BLOCK = 1\n",
    }
    for name, text in {**files, "checkout/far_library/unused.py": "", "best/notes.txt": "mine"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "checkout")
    root = tmp_path / "scratch"
    before = read_sources([root / "bench.py"], None, root, tmp_path / "home", [tmp_path / "current"])
    (tmp_path / "current/far_tables.py").write_text("BLOCK = 16\n")
    assert before.were_saved()
    folder = _write_source(SavedAttempt(1, before, []), tmp_path / "best")
    assert {str(each.relative_to(folder)): each.read_text() for each in folder.rglob("*.py")} == files
    assert folder.parent == tmp_path / "best"

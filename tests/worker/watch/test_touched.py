"""An edit is traced to the benchmarks that it can affect, and to all of them in case of doubt."""

import pytest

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

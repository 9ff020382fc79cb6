"""An edit to what a case asks for is noticed wherever its code lies, and an edit to a kernel is not."""

import subprocess

import pytest

from warpwatch.worker.ab.edited_checks import files_with_edited_checks

BENCH = """
import library.references as references
from library import exact_norm, softmax
from library.kernels import Layer
from warpwatch.bench import Case, benchmark
LIMIT: float = 1e-3

def unused(): return 3

@benchmark(N=[512])
def bench_softmax(N):
    rows = 4096
    return Case(
        inputs=lambda: (Layer(), randn(rows, N)),
        providers={"ours": softmax, "torch": lambda x: x.softmax(0)},
        reference=lambda x: references.wide(x).softmax(1),
        bytes=4,
    )

@benchmark
def norm():
    rows = 8
    return Case(inputs=tuple, providers={}, reference=exact_norm, tolerance=2 * LIMIT)
"""
FILES = {
    "suite/bench.py": BENCH,
    "other.py": "from warpwatch.bench import Case\nCase(tolerance=0.5)\n",
    "library/__init__.py": "from .kernels import softmax\nfrom .references import *\n",
    "library/kernels.py": "def softmax(x): return 1\nclass Layer: width = 2\n",
    "library/references.py": "EPS = 1e-6\ndef wide(x): return x.double()\ndef exact_norm(x): return EPS\n",
}


def git(root, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


@pytest.fixture
def root(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    for arguments in (("init",), ("add", "."), ("commit", "-m", "First")):
        git(tmp_path, *arguments)
    return tmp_path


def edited(root):
    return files_with_edited_checks(root, "HEAD", [root / "suite"], root / "home")


@pytest.mark.parametrize(
    ("file", "old", "new", "noticed"),
    [
        ("suite/bench.py", "softmax(1)", "softmax(0)", True),
        ("suite/bench.py", "bytes=4", "tolerance=1", True),
        ("suite/bench.py", "reference=exact_norm, ", "", True),
        ("suite/bench.py", "1e-3", "1e-1", True),
        ("suite/bench.py", "randn", "zeros", True),
        ("suite/bench.py", "4096", "64", True),
        ("library/references.py", "double", "half", True),
        ("library/references.py", "1e-6", "1", True),
        ("library/kernels.py", "return 1", "return 5", False),
        ("library/kernels.py", "width = 2", "width = 4", False),
        ("suite/bench.py", "softmax(0)", "softmax(1)", False),
        ("suite/bench.py", "bytes=4", "bytes=8", False),
        ("suite/bench.py", "rows = 8", "rows = 9", False),
        ("suite/bench.py", "return 3", "return Case(reference=abs)", False),
        ("other.py", "0.5", "1", False),
    ],
)
def test_only_an_edit_to_a_measured_check_is_noticed(root, file, old, new, noticed):
    (root / file).write_text(FILES[file].replace(old, new))
    assert edited(root) == ["suite/bench.py"] * noticed


def test_renaming_a_file_is_no_edit_and_hides_none(root):
    git(root, "mv", "suite/bench.py", "suite/renamed.py")
    assert edited(root) == []
    (root / "suite/renamed.py").write_text(BENCH.replace("1e-3", "1"))
    assert edited(root) == ["suite/bench.py"]

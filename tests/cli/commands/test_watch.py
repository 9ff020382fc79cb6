"""`warpwatch watch` judges each save, survives bad ones, and never measures stale code."""

import os
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

STAND_IN = Path(__file__).parents[2] / "support" / "stand_in.py"
# It waits for its plan, and only then imports the kernels, whose times are made up. It writes bytecode.
PYTHON = f"""
import io, json, runpy, sys
plan = open(sys.argv[2]).read()
sys.path.insert(0, ".")
from kernels import RESULTS
files = {{sys.argv[2]: plan, "kernels.json": json.dumps(RESULTS)}}
runpy.run_path({str(STAND_IN)!r}, {{"open": lambda name: io.StringIO(files[name])}})
"""


def kernels(time_ns, spills=0, **fields):
    kernel = {"name": "add", "spill_bytes": spills, "binary_hash": str(spills)}
    results = {"add": {"time_ns": time_ns, "kernels": [kernel], **fields}}
    return f"RESULTS = {results}\n"


@contextmanager
def watching(workspace, *arguments):
    """Yields the process, and a function that saves a file and returns what the watch prints about it."""
    with workspace.started("watch", *arguments, PYTHONDONTWRITEBYTECODE="") as process:

        def save(name=None, text=None):
            if name:
                # With the same time and size, Python would take the last save's bytecode for this one's.
                os.utime(draft := workspace.write("draft", text), (10**9, 10**9))
                draft.replace(workspace.folder / name)
            lines = []
            while not lines or not lines[-1].endswith(("Waiting for a save.\n", "nothing was measured.\n")):
                lines.append(process.stdout.readline())
                assert lines[-1], f"{lines} {process.stderr.read()}"
            return "".join(lines)

        (watchdog := threading.Timer(120, process.kill)).start()
        try:
            yield process, save
        finally:
            watchdog.cancel()


def test_each_save_is_judged_and_the_best_is_written(workspace, program, tmp_path_factory):
    program("python", PYTHON)
    workspace.write("warpwatch.toml", '[environments.default]\npython = "./python"\n')
    workspace.write("bench.py", "import warpwatch, kernels\n")
    workspace.write("kernels.py", kernels(50_000))
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (("init", "-b", "main"), ("add", "."), ("commit", "-m", "First")):
        subprocess.run(["git", *identity, *arguments], cwd=workspace.folder, check=True, capture_output=True)
    best, started = tmp_path_factory.mktemp("best"), workspace.folder / "started"
    with watching(workspace, "bench.py", "--best", best) as (process, save):
        assert "add, triton: 50.00 µs; against main: same" in save()
        slower = save("kernels.py", kernels(60_000, spills=8))
        assert "Attempt 2: kernels.py\n  add, triton: 60.00 µs; slower, +20.0%" in slower
        assert "\n      spills 0 \N{RIGHTWARDS ARROW} 8" in slower
        faster = save("kernels.py", kernels(40_000))
        assert "40.00 µs; faster, -33.3%" in faster
        assert "against main: faster, -20.0%" in faster
        assert "that of attempt 3" in save("kernels.py", kernels(40_000) + "# A comment.\n")
        wrong = save("kernels.py", kernels(10_000, status="wrong", message="it is off"))
        assert wrong.splitlines()[2:-1] == ["  wrong: add, triton: it is off"]
        crash = save("kernels.py", kernels(10_000, first="os.abort()"))
        assert "error: add, triton: The process was ended by signal 6" in crash
        workspace.write("kernels.py", kernels(10_000, first="open('started', 'w'); time.sleep(600)"))
        while not started.exists() and process.poll() is None:
            time.sleep(0.01)
        assert "Attempt 6: kernels.py\n  add, triton: 44.00 µs; slower, +10.0%" in save(
            "kernels.py", kernels(44_000)
        )
        process.send_signal(signal.SIGINT)
        table, errors = process.communicate()
    assert process.returncode == 0, errors
    ends = [line.split()[-1] for line in table.splitlines() if line.strip()[:1].isdigit()]
    assert ends == ["+0.0%", "+20.0%", "best", "wrong", "error", "-12.0%"]
    assert {file.name: file.read_text() for file in best.iterdir()} == {
        "bench.py": "import warpwatch, kernels\n",
        "kernels.py": kernels(40_000),
    }


def test_a_scratch_file_outside_git_is_really_checked_after_a_syntax_error(workspace):
    source = workspace.suite("scratch.py", negate="ours=lambda x: +x").read_text()
    workspace.write("scratch.py", source.replace("+x", "x+"))
    (workspace.folder / "later").mkdir()
    with watching(workspace, "scratch.py") as (_, save):
        assert "error at scratch.py:8: scratch, all: SyntaxError" in save()
        assert "No module named 'later.part'" in save("scratch.py", f"import later.part\n{source}")
        # No folder that is watched shows this file's arrival.
        workspace.write("later/part.py", "")
        assert "wrong: negate, ours: " in save()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "watch needs your benchmarks"),
        (["bench.py", "--against", "main"], "needs a git repository"),
        (["bench.py", "--best", "."], "must be a new or an empty folder"),
    ],
)
def test_bad_input_names_its_cause(warpwatch, workspace, monkeypatch, arguments, cause):
    monkeypatch.chdir(workspace.write("bench.py", "").parent)
    monkeypatch.setattr("warpwatch.cli.commands.watch.conceal", lambda config: None)
    status, _, errors = warpwatch("watch", *arguments)
    assert (status, cause in errors) == (2, True), errors

"""Runs real children over the benchmark files in suites/."""

import sys
import threading
from pathlib import Path

import pytest

from warpwatch.schema.config.file import Environment
from warpwatch.worker.env.environments import prepare_interpreter
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.runner import measure


class Silent:
    def __init__(self, said=None):
        self.said = [] if said is None else said

    def say(self, message):
        self.said.append(message)

    def advance(self, phase, done, total, doing):
        self.said.append(doing)


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="session")
def measured(home):
    """Measures files of suites/, or any paths, and gives the run."""

    def run(*files, device="cpu", environment=None, said=None, **options):
        paths = [Path(__file__).parents[1] / "worker" / "suites" / file for file in files]
        options = {"counters": False, "ceilings": False, "quick": True, **options}
        request = Request("tests", paths=paths, device=device, **options)
        progress, stop = Silent(said), threading.Event()
        interpreter = prepare_interpreter("default", environment or Environment(), home, progress.say, stop)
        with pytest.MonkeyPatch.context() as patch:
            # A CPU's samples never settle, so each provider would be timed for its whole budget.
            for name in ("BUDGET_S", "QUICK_BUDGET_S") if device == "cpu" else ():
                patch.setattr(f"warpwatch.worker.measure.runner.{name}", 0.05)
            return measure(request, interpreter, home, progress, stop)

    return run


@pytest.fixture
def program(tmp_path):
    """Writes a stand-in program in Python, with these constants, and returns its path."""

    def write(name, source, **constants):
        settings = "".join(f"{key} = {value!r}\n" for key, value in constants.items())
        (tmp_path / f"{name}.py").write_text(settings + source)
        (file := tmp_path / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$0.py" "$@"\n')
        file.chmod(0o755)
        return str(file)

    return write


@pytest.fixture(scope="module", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def one():
    def find(run, benchmark, provider, **params):
        (result,) = [
            result
            for result in run.results
            if (result.benchmark, result.provider) == (benchmark, provider)
            and params.items() <= result.params.items()
        ]
        return result

    return find

"""An environment's requirements go into an overlay, from wheels that the tests make."""

import os
import subprocess
import sys
import threading
from datetime import UTC, datetime

import pytest

from warpwatch.schema.config.file import Config, Environment
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.env.environments import Interpreter, prepare_interpreter
from warpwatch.worker.env.runtime_copy import copy_runtime
from warpwatch.worker.measure.launcher import Launcher

pytestmark = pytest.mark.slow


@pytest.fixture
def publish(wheels):
    """Publishes a release of a stand-in Triton, which depends on a torch that pip cannot find."""
    return lambda version, code="": wheels.publish("triton", version, ["torch"], code)


@pytest.fixture
def said():
    return []


@pytest.fixture
def prepared(tmp_path, said):
    def prepare_named(name, environment=None, since=None):
        environment = environment or Config().environment(name)
        return prepare_interpreter(
            name, environment, tmp_path / "a home", said.append, threading.Event(), since
        )

    return prepare_named


@pytest.fixture
def evaluate_in(tmp_path):
    """Evaluates an expression under an interpreter, with the variables of a measuring process."""

    def evaluate(interpreter, module, expression):
        launcher = Launcher(
            interpreter, copy_runtime(tmp_path), tmp_path, tmp_path / "log", threading.Event()
        )
        command = [interpreter.python, "-c", f"import {module}; print({expression})"]
        return subprocess.check_output(command, env=launcher.variables(), text=True).strip()

    return evaluate


def age(interpreter):
    os.utime(interpreter.overlay, (0, 0))


def test_default_is_this_interpreter_with_nothing_installed(prepared, said):
    assert (prepared("default"), said) == (Interpreter("default", sys.executable), [])


def test_a_release_goes_ahead_of_the_installed_one_without_its_dependencies(publish, prepared, evaluate_in):
    for version in ("3.9.0", "3.9.1", "3.10.0"):
        publish(version)
    interpreter = prepared("triton-3.9")
    assert evaluate_in(interpreter, "triton", "triton.__version__") == "3.9.1"
    assert {path.name for path in interpreter.overlay.iterdir()} == {"triton", "triton-3.9.1.dist-info"}


def test_a_pinned_release_is_built_once_even_by_two_runs_at_a_time(publish, prepared, said):
    publish("3.9.0")
    other_run = threading.Thread(target=prepared, args=["triton-3.9.0"])
    other_run.start()
    first = prepared("triton-3.9.0")
    other_run.join()
    age(first)
    assert prepared("triton-3.9.0") == first
    assert said == ["Installing triton==3.9.0 for triton-3.9.0"]


def test_the_newest_release_is_looked_for_once_a_day_and_kept_if_that_fails(publish, prepared, evaluate_in):
    wheels = [publish("3.9.0")]
    first = prepared("triton-latest")
    wheels.append(publish("3.10.0"))
    assert prepared("triton-latest") == first

    age(first)
    second = prepared("triton-latest")
    assert evaluate_in(second, "triton", "triton.__version__") == "3.10.0"
    assert first.overlay.exists()

    age(second)
    for wheel in wheels:
        wheel.unlink()
    third = prepared("triton-latest")
    assert third.overlay == second.overlay
    assert third.notes[0].startswith("An earlier installation was used.")


def test_an_unpinned_release_is_resolved_again_after_each_tick_of_the_schedule(
    publish, prepared, evaluate_in, said
):
    publish("3.9.0")
    before, first = datetime.now(UTC), prepared("triton-latest")
    assert (prepared("triton-latest", since=datetime.now(UTC)), len(said)) == (first, 2)
    publish("3.10.0")
    assert prepared("triton-latest", since=before) == first
    assert (
        evaluate_in(prepared("triton-latest", since=datetime.now(UTC)), "triton", "triton.__version__")
        == "3.10.0"
    )


def test_a_wheel_is_cached_by_its_content(publish, prepared, evaluate_in):
    patched = Environment(requirements=[str(publish("3.9.0", "patch = 1"))])
    age(first := prepared("patched", patched))
    assert prepared("patched", patched) == first
    publish("3.9.0", "patch = 2")
    assert evaluate_in(prepared("patched", patched), "triton", "triton.patch") == "2"


def test_a_failed_build_gives_the_installers_message_and_is_not_kept(publish, prepared, evaluate_in):
    publish("3.9.0")
    cause = r"(?s)environment triton-9\.9\.0: installing triton==9\.9\.0 failed.*from versions: 3\.9\.0"
    with pytest.raises(WarpwatchError, match=cause):
        prepared("triton-9.9.0")
    publish("9.9.0")
    assert evaluate_in(prepared("triton-9.9.0"), "triton", "triton.__version__") == "9.9.0"


def test_a_missing_interpreter_is_named(tmp_path):
    with pytest.raises(
        WarpwatchError, match=r"environment nightly: .*/gone is not a program that can be run"
    ):
        prepare_interpreter(
            "nightly", Environment(python=str(tmp_path / "gone")), tmp_path, print, threading.Event()
        )


def test_an_interpreter_without_torch_is_explained(measured, tmp_path):
    (bare := tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "$@"\n')
    bare.chmod(0o755)
    with pytest.raises(WarpwatchError, match=r"(?s)environment default: .*No module named 'torch'"):
        measured(environment=Environment(python=str(bare)))


def test_benchmark_code_gets_no_token(monkeypatch, prepared, evaluate_in):
    monkeypatch.setenv("WARPWATCH_TOKEN", "made-up")
    monkeypatch.setenv("KERNEL_FLAVOUR", "plain")
    asked = "os.getenv('WARPWATCH_TOKEN'), os.getenv('KERNEL_FLAVOUR')"
    assert evaluate_in(prepared("default"), "os", asked) == "None plain"

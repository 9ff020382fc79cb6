"""Checks on a GPU that the first cause is the true one, on planted commits and three real changes.

python benchmarks/causes.py FOLDER [--checks planted later autotuner liger release ptxas]

Each run and diagnosis is kept in FOLDER, and one that is already there is not measured again. Each planted
commit slows another benchmark, so only the first and the last commit are measured.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

from causes_commits import COMMITS, LATER_COMMITS, Planted
from verdicts import SUITE as VERDICTS_SUITE
from verdicts import measured, run_checks

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.cli.output.compare_table import print_comparison
from warpwatch.cli.output.diagnosis_table import print_diagnosis
from warpwatch.schema.answers.diagnosis import Diagnosis
from warpwatch.schema.config.file import load_config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.env.environments import prepare_interpreter

SUITE = VERDICTS_SUITE.with_name("causes_suite.py")
REAL_SUITE = VERDICTS_SUITE.with_name("causes_real_suite.py")
LONGEST_DIAGNOSIS_S = 300


def commit(suite, text, subject):
    git = ["git", "-C", suite.parent, "-c", "user.name=Check", "-c", "user.email=check@example.com"]
    suite.write_text(text)
    subprocess.run([*git, "add", suite.name], check=True)
    subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "-m", subject], check=True)


@contextmanager
def healthy_suite():
    """Gives the suite's file in a new repository, whose only commit is on `main`."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["git", "-C", folder, "init", "--quiet", "--initial-branch=main"], check=True)
        commit(suite := Path(folder, SUITE.name), SUITE.read_text(), "Add twelve healthy benchmarks")
        subprocess.run(["git", "-C", folder, "checkout", "--quiet", "-b", "planted-causes"], check=True)
        yield suite


def plant(suite, changes):
    for each in changes:
        if (text := suite.read_text()).count(each.old) != 1:
            raise WarpwatchError(f"{SUITE.name} must hold {each.old!r} exactly once")
        commit(suite, text.replace(each.old, each.new), each.subject)


def planted(options, name="planted", changes=COMMITS):
    with healthy_suite() as suite:
        fields = {"paths": [suite], "cwd": suite.parent, "counters": True, "quick": True, "ceilings": False}
        base = measured(options, "planted-base", labels=["planted"], **fields)
        plant(suite, changes)
        head = measured(options, f"{name}-head", labels=["planted"], **fields)
    scores = []
    for verdict, comparison in (
        ("slower", compare_runs([base], [head])),
        ("faster", compare_runs([head], [base])),
    ):
        print_comparison(comparison)
        pairs = {pair.benchmark: pair for pair in comparison.items if pair.provider == "triton"}
        wrong = [each.subject for each in changes if not is_named(each, pairs[each.benchmark], verdict)]
        print(f"\nRight as {verdict}: {len(changes) - len(wrong)} of {len(changes)}. Wrong: {wrong}\n")
        scores.append(len(changes) - len(wrong))
    return min(scores) >= len(changes) - 1


def later(options):
    return planted(options, "later", LATER_COMMITS)


def autotuner(options):
    """Diagnoses two commits, of which the second leaves the autotuner only worse choices."""
    with healthy_suite() as suite:
        plant(suite, [each for each in COMMITS if each.benchmark == "matmul_tuned"])
        _, found = diagnosed(options, "autotuner", "main", "planted-causes", suite, "-k", "matmul_tuned")
    return found["autotuner"].outcome == "found" and (found["autotuner"].trials[-1].won_back or 0) > 0.9


def is_named(commit, pair, verdict):
    if pair.verdict != verdict or not pair.causes or not (first := pair.causes[0]).explains:
        return False
    on_its_line = commit.line is None or (first.location is not None and commit.line in first.location.text)
    return on_its_line and not {first.kind, first.name}.isdisjoint(commit.causes)


def liger(options):
    fields = {
        "paths": [REAL_SUITE],
        "benchmarks": ["liger_layer_norm_backward"],
        "packages": ["liger-kernel"],
    }
    base, head = (
        measured(options, f"liger-{side}", name, counters=True, ceilings=False, **fields)
        for side, name in zip(("old", "new"), options.liger, strict=True)
    )
    print_comparison(comparison := compare_runs([base], [head]), everything=True)
    return is_named(
        Planted("", "", "", "", ("atomics", "atomic_contention"), "atomic_add"), comparison.items[0], "faster"
    )


def diagnosed(options, name, *arguments, config=None):
    """Returns the diagnosis, and its first case's experiments by name."""
    if not (file := options.folder / name / "diagnosis.json").exists():
        command = [
            sys.executable,
            "-m",
            "warpwatch.cli",
            "diagnose",
            *arguments,
            "--json",
            "--out",
            file.parent,
        ]
        command += ["--device", options.device, *(["--rounds", options.rounds] if options.rounds else [])]
        variables = os.environ | ({"WARPWATCH_CONFIG": str(config)} if config else {})
        subprocess.run(command, env=variables, stdout=subprocess.DEVNULL, check=False)
    if not file.exists():
        raise WarpwatchError("no case was diagnosed")
    print_diagnosis(diagnosis := Diagnosis.model_validate_json(file.read_bytes()))
    return diagnosis, {each.name: each for each in diagnosis.cases[0].experiments}


def release(options):
    arguments = options.old, options.new, VERDICTS_SUITE, "-k", "dot_scaled and warps=8"
    diagnosis, found = diagnosed(options, "release", *arguments)
    causes = [each for each in diagnosis.cases[0].pair.causes if each.explains and each.location]
    took_s = (diagnosis.finished_at - diagnosis.started_at).total_seconds()
    best = max((each.won_back or 0 for each in found["settings"].trials[1:] if each.checked), default=0)
    goals = {
        "ptxas is cleared": found["ptxas"].outcome == "cleared",
        "the shared-memory loads have a line": any(each.name == "shared_loads" for each in causes),
        "a setting is as fast as the base": best >= 1,
        "the first slow release is named": "3.9.0, after" in found["releases"].conclusion,
        "the reproducer shows the ratio": found["reproducer"].outcome == "found",
        f"it took {took_s:.0f} s": took_s <= LONGEST_DIAGNOSIS_S,
    }
    print(goals)
    return all(goals.values())


def ptxas(options):
    """Both sides have the new Triton. The head's Python is a script that gives it the old one's ptxas."""
    settings, interpreters = Settings(), []
    config = load_config(settings.config)
    for name in (options.old, options.new):
        found = prepare_interpreter(name, config.environment(name), settings.home, print, threading.Event())
        interpreters.append(
            f"PYTHONPATH={shlex.quote(str(found.overlay or ''))}:$PYTHONPATH exec {shlex.quote(found.python)}"
        )
    locate = shlex.quote("import triton; print(triton.knobs.nvidia.ptxas.path)")
    old_ptxas = subprocess.check_output(f"{interpreters[0]} -c {locate}", shell=True, text=True).strip()
    with tempfile.TemporaryDirectory() as folder:
        scripts = {"own-ptxas": "", "old-ptxas": f"TRITON_PTXAS_BLACKWELL_PATH={shlex.quote(old_ptxas)} "}
        for name, variable in scripts.items():
            (script := Path(folder, name)).write_text(f'#!/bin/sh\n{variable}{interpreters[1]} "$@"\n')
            script.chmod(0o755)
        (file := Path(folder, "warpwatch.toml")).write_text(
            "".join(f"[environments.{name}]\npython = {json.dumps(f'./{name}')}\n" for name in scripts)
        )
        _, found = diagnosed(options, "ptxas", *scripts, REAL_SUITE, "-k", "dot_scaled_spilling", config=file)
    return found["ptxas"].conclusion.startswith("It is ptxas") and "spills" in found["ptxas"].conclusion


def main():
    checks = {check.__name__: check for check in (planted, later, autotuner, liger, release, ptxas)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--rounds", help="passed on to warpwatch diagnose")
    parser.add_argument("--old", default="triton-3.6.0", help="an environment with Triton 3.6.0")
    parser.add_argument("--new", default="triton-3.9.0", help="an environment with Triton 3.9.0")
    parser.add_argument(
        "--liger",
        nargs=2,
        default=["liger-0.6.3", "liger-0.6.4"],
        help="the environments of warpwatch.toml that have liger-kernel 0.6.3 and 0.6.4",
    )
    return run_checks(checks, parser.parse_args())


if __name__ == "__main__":
    sys.exit(main())

"""Checks that tuning from nothing comes within 2% of the configurations that ship for this GPU.

python benchmarks/tuning.py FOLDER [--env NAME] [-k EXPRESSION]

It tunes twice, and hides the shipped file from both. The first tuning makes the choices. The second times
them beside the shipped ones, because a choice would always look best in the times that it was chosen by. A
tuning that is already in FOLDER is not repeated.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from warpwatch.schema.run import Run
from warpwatch.schema.values import params_label
from warpwatch.suite.tables import SHIPPED, file_name, look_up, read_files
from warpwatch.worker.host.gpu import find_gpu
from warpwatch.worker.tune.files import configuration_files, kept_folder, tables_of
from warpwatch.worker.tune.winners import choice_of

LIMIT = 1.02


def tune_from_nothing(home, options):
    if any(json.loads(each)["kernels"] for each in read_files(kept_folder(home)).values()):
        return
    kept_folder(home).mkdir(parents=True, exist_ok=True)
    empty = {"device": None, "triton": None, "kernels": {}}
    (kept_folder(home) / file_name(find_gpu().name)).write_text(json.dumps(empty))
    command = [sys.executable, "-m", "warpwatch.cli", "tune", *options, "--out", home / "run.json"]
    subprocess.run(command, env=os.environ | {"WARPWATCH_HOME": str(home)}, check=True)


def ratios(run, tuned, shipped):
    """Yields each case, and the time of the tuned choice over that of the shipped one if both were timed."""
    cases = {}
    for each in run.results:
        if each.status == "ok":
            cases.setdefault((each.benchmark, tuple(each.params.items())), []).append(each)
    for (kernel, items), results in cases.items():
        choices = (look_up(tables, kernel, **dict(items)) for tables in (tuned, shipped))
        new, old = (next((e.time_ns for e in results if choice_of(e) == choice), None) for choice in choices)
        yield f"{kernel} {params_label(dict(items))}", new and old and new / old


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--env", default="default")
    parser.add_argument("-k")
    options = parser.parse_args()
    first, second = options.folder.absolute() / "first", options.folder.absolute() / "second"
    for home in (first, second):
        tune_from_nothing(home, ["--env", options.env, *(["-k", options.k] if options.k else [])])
    run, shipped = Run.model_validate_json((second / "run.json").read_bytes()), read_files(SHIPPED)
    if file_name(run.machine.device) not in shipped:
        sys.exit(f"No configurations ship for the {run.machine.device}.")
    found = dict(ratios(run, tables_of(run, configuration_files(first)), tables_of(run, shipped)))
    missed = {case: ratio for case, ratio in found.items() if ratio is None or ratio > LIMIT}
    for case, ratio in missed.items():
        print(f"MISSED {case}: " + (f"{ratio - 1:+.1%}" if ratio else "a choice was not timed"))
    worst, case = max((ratio, case) for case, ratio in found.items() if ratio)
    print(f"{len(found) - len(missed)} of {len(found)} cases are within 2%.")
    print(f"The worst is {case}, at {worst - 1:+.1%}.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())

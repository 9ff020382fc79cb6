"""Checks verdicts on a GPU, on the unchanged suite, a planted slowdown of 2% and a real Triton regression.

python benchmarks/verdicts.py FOLDER [--checks unchanged planted release]

Each run is a new process, and its document is kept in FOLDER. One that is already there is not measured
again, so a check that was cut short goes on where it stopped. `--device cpu` tries the script with no GPU:
torch is then timed on the CPU and Triton kernels are only compiled, so no slowdown can show.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.cli.output.compare_table import print_comparison
from warpwatch.cli.output.terminal import TerminalProgress
from warpwatch.schema.config.file import load_config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Run, Selection
from warpwatch.worker.env.environments import prepare_interpreter
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.runner import measure
from warpwatch.worker.spool import write_atomically

SUITE = Path(__file__).resolve().with_name("verdicts_suite.py")
PLANTED_PERCENT = 2


def measured(options, name, environment="default", labels=(), **fields):
    file = options.folder / f"{name}.json"
    if file.exists():
        return Run.model_validate_json(file.read_bytes())
    settings = Settings()
    request = replace(Request("verdicts", device=options.device, counters=False), **fields)
    checkout = Checkout.around(request.paths[0] if request.paths else SUITE)
    request = replace(
        request,
        commit=checkout and checkout.commit("main", request.paths),
        selection=Selection(benchmarks=request.benchmarks, providers=request.providers, quick=request.quick),
    )
    declared = load_config(settings.config).environment(environment)
    progress, stop = TerminalProgress(name), threading.Event()
    interpreter = prepare_interpreter(environment, declared, settings.home, progress.say, stop)
    run = measure(request, interpreter, settings.home, progress, stop)
    run.labels = list(labels)
    write_atomically(file, run.to_json() + "\n")
    return run


def unchanged(options):
    """Compares runs of the unchanged suite without any history. Every two of them must agree."""
    runs = [
        measured(options, f"unchanged-{number:02}", quick=True, providers=options.providers)
        for number in range(options.comparisons + 1)
    ]
    alarms = 0
    for title, couples in (("neighbours", list(pairwise(runs))), ("any two", list(combinations(runs, 2)))):
        comparisons = [compare_runs([base], [head]) for base, head in couples]
        counts = sum((Counter(each.counts) for each in comparisons), Counter())
        print(f"{len(couples)} comparisons of {title}: {dict(counts)}")
        alarms += counts["slower"] + counts["faster"]
    for each in comparisons:
        if each.counts.keys() & {"slower", "faster"}:
            print_comparison(each)
    return not alarms and counts["same"] > 0


def planted(options):
    """The slowdown is a commit on a branch of a clone, as a pull request would be."""
    with tempfile.TemporaryDirectory() as clone:
        git = ["git", "-C", clone, "-c", "user.name=Check", "-c", "user.email=check@example.com"]
        subprocess.run([*git, "clone", "--quiet", SUITE.parents[1], "."], check=True)
        suite = Path(clone, SUITE.parent.name, SUITE.name)
        fields = {"paths": [suite], "benchmarks": ["planted_add"], "counters": True}
        base = measured(options, "planted-base", **fields)
        suite.write_text(suite.read_text().replace("PERCENT = 0", f"PERCENT = {PLANTED_PERCENT}"))
        subject = f"Add {PLANTED_PERCENT}% of the blocks twice"
        subprocess.run([*git, "checkout", "--quiet", "-b", "planted-slowdown"], check=True)
        subprocess.run([*git, "commit", "--quiet", "--no-gpg-sign", "--all", "-m", subject], check=True)
        head = measured(options, "planted-head", labels=["planted"], **fields)
    print_comparison(comparison := compare_runs([base], [head]), everything=True)
    return [pair.provider for pair in comparison.items if pair.verdict == "slower"] == ["triton"]


def release(options):
    base, head = (
        measured(options, f"release-{side}", name, paths=[SUITE], benchmarks=["dot_scaled"], counters=True)
        for side, name in (("old", options.old), ("new", options.new))
    )
    print_comparison(comparison := compare_runs([base], [head]), everything=True)
    return any(
        pair.verdict == "slower" and {"triton", "registers"} <= {cause.name for cause in pair.causes}
        for pair in comparison.items
    )


def main():
    checks = {check.__name__: check for check in (planted, release, unchanged)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--comparisons", type=int, choices=range(1, 31), default=10, metavar="N")
    parser.add_argument("--providers", nargs="+", default=[], help="of the unchanged suite; left out: all")
    parser.add_argument("--old", default="triton-3.6.0", help="an environment with Triton 3.6.0")
    parser.add_argument("--new", default="triton-3.9.0", help="an environment with Triton 3.9.0")
    return run_checks(checks, parser.parse_args())


def run_checks(checks, options):
    options.folder.mkdir(parents=True, exist_ok=True)
    outcomes = {}
    for name in options.checks:
        print(f"\n== {name}", flush=True)
        try:
            outcomes[name] = "met" if checks[name](options) else "NOT met"
        except WarpwatchError as error:
            outcomes[name] = f"NOT run: {error}"
    print("", *(f"{name}: {outcome}" for name, outcome in outcomes.items()), sep="\n")
    return 0 if set(outcomes.values()) == {"met"} else 1


if __name__ == "__main__":
    sys.exit(main())

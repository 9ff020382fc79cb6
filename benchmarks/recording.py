"""Checks `warpwatch record` on a GPU, with the programs in benchmarks/programs, which know nothing of it.

    python benchmarks/recording.py FOLDER [--checks models scripts] [--repeats 10]

`models` records a small Llama in three modes, unchanged and with three planted changes. It needs
transformers and liger-kernel. `scripts` records a timing script in each of five styles.

The runs are kept in FOLDER, and one that is there already is not measured again. Several processes import at
once, but only one at a time uses the GPU.
"""

import argparse
import fcntl
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import permutations
from pathlib import Path
from statistics import mean, median, stdev

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.schema.run import Run

PROGRAMS = Path(__file__).resolve().with_name("programs")
MODES = ("train", "compiled", "decode")
CHANGES = {
    "slower": "the kernel is named alone",
    "unfused": "kernels came and went",
    "item": "idle time is the largest part",
}
SCRIPTS = {
    "bare": "bare_loop.py",
    "options": "with_options.py --powers 25 27",
    "pytest": "pytest -q -s -p no:cacheprovider -c /dev/null --rootdir . under_pytest.py",
    "timer": "torch_timer.py",
    "proton": "with_proton.py",
}
UNRECORDED = 2
# This many processes keep the GPU busy. More would only disturb the host's part of a step.
IMPORTING = 5


class Bench:
    def __init__(self, folder):
        self.folder, self.missed = folder.resolve(), False
        self.turn, self.started = self.folder / "locks" / "turn", time.monotonic()
        self.turn.parent.mkdir(parents=True, exist_ok=True)

    def measure(self, warm_ups, jobs):
        """A job is a label, a command, and the name to record it under, or None to run it by itself.

        The warm-ups fill the compilers' caches, all at once. The first jobs do their imports meanwhile.
        """
        with ThreadPoolExecutor(IMPORTING) as pool:
            with self.turn.open("w") as turn, ThreadPoolExecutor(len(warm_ups)) as warming:
                fcntl.flock(turn, fcntl.LOCK_EX)
                warm = warming.map(lambda job: self._run(*job, in_turn=False), warm_ups)
                measured = pool.map(lambda job: self._run(*job, in_turn=True), jobs)
                list(warm)
            list(measured)

    def _run(self, label, line, name, in_turn):
        if (output := self.folder / f"{label}.txt").exists():
            return
        command = [sys.executable, "in_turn.py", *line.split()]
        if name:
            options = ["--project=programs", f"--name={name}", f"--out={output.with_suffix('.json')}"]
            command = [sys.executable, "-m", "warpwatch.cli", "record", *options, "--", *command]
        # The scripts take turns by themselves, so each gets a lock of Warpwatch's to itself.
        variables = {"WARPWATCH_LOCKS": f"{self.folder}/locks/{label}"}
        Path(variables["WARPWATCH_LOCKS"]).mkdir(parents=True, exist_ok=True)
        # With warm caches, Inductor's workers would only have to be started and waited for.
        variables |= {"TURN": str(self.turn), "TORCHINDUCTOR_COMPILE_THREADS": "1"} if in_turn else {}
        done = subprocess.run(
            command, cwd=PROGRAMS, env=os.environ | variables, capture_output=True, text=True
        )
        if done.returncode:
            print(f"{label} failed:\n{done.stdout[-1500:]}{done.stderr[-2500:]}", flush=True)
        else:
            output.write_text(done.stdout)
            print(f"{time.monotonic() - self.started:4.0f} s  {label}", file=sys.stderr, flush=True)

    def run(self, label):
        return Run.model_validate_json((self.folder / f"{label}.json").read_bytes())

    def figures_ms(self, label):
        text = (self.folder / f"{label}.txt").read_text()
        return [float(each) for each in re.findall(r"^figure .* (\S+)$", text, re.MULTILINE)]

    def check(self, holds, words):
        self.missed |= not holds
        print(f"  {'met' if holds else 'MISSED':7}{words}")


def model_line(mode, change=None):
    return f"llama.py {mode}" + f" --change {change}" * bool(change)


def model_jobs(repeats):
    """Returns the warm-ups and the jobs. If they are cut short, a smaller --repeats judges the rest."""
    compiling = [(mode, None) for mode in MODES]
    compiling += [("train", "slower"), ("decode", "slower"), ("compiled", "unfused")]
    jobs = []
    for number in range(repeats):
        jobs += [(f"{mode}-{number}", model_line(mode), mode) for mode in MODES]
        jobs += [(f"{mode}-alone-{number}", model_line(mode), None) for mode in MODES if number < UNRECORDED]
        if number == 1:
            jobs += [(f"{m}-{change}", model_line(m, change), m) for change in CHANGES for m in MODES]
    return [(f"warm-{mode}-{change}", model_line(mode, change), mode) for mode, change in compiling], jobs


def judge_model(bench, mode, repeats):
    runs = [bench.run(f"{mode}-{number}") for number in range(repeats)]
    print(f"{mode}, on {runs[0].machine.device}:")
    parts = [each for each in runs[0].results if each.step]
    (gpu,), kernels = ([each for each in parts if each.step.part == part] for part in ("gpu", "kernel"))
    attributed = sum(each.time_ns * each.step.launches for each in kernels) / gpu.time_ns
    bench.check(attributed >= 0.99, f"{len(kernels)} series hold {attributed:.1%} of the step's GPU time")
    recorded = median(bench.figures_ms(f"{mode}-{number}")[0] for number in range(repeats))
    alone = median(
        bench.figures_ms(f"{mode}-alone-{number}")[0] for number in range(min(repeats, UNRECORDED))
    )
    bench.check(
        recorded <= 1.05 * alone, f"its step of {alone:.3f} ms is {recorded / alone - 1:+.1%} when recorded"
    )
    wall = next(each for each in parts if each.step.part == "wall").time_ns / 1e6
    bench.check(abs(wall / recorded - 1) < 0.05, f"the step that was found takes {wall:.3f} ms")
    times = [{each.series_key: each.time_ns for each in run.results} for run in runs]
    columns = [[each.get(kernel.series_key) for each in times] for kernel in kernels]
    bench.check(all(map(all, columns)), f"{sum(map(all, columns))} of those series are in every run")
    spread = median(stdev(column) / mean(column) for column in columns if all(column))
    bench.check(spread <= 0.005, f"the median kernel repeats to {spread:.2%}")
    quiet = [
        not (named(each := compare_runs([a], [b])) or each.inconclusive) for a, b in permutations(runs, 2)
    ]
    bench.check(all(quiet), f"{sum(quiet)} of {len(quiet)} comparisons of unchanged runs give no verdict")
    for change in CHANGES:
        judge_change(bench, mode, change, runs)


def judge_change(bench, mode, change, bases):
    """The planted change is compared with each of the unchanged runs."""
    head, found, rests = bench.run(f"{mode}-{change}"), [], []
    for comparison in (compare_runs([base], [head]) for base in bases):
        (step,) = comparison.steps
        kinds, whole_ns = {each.kind for each in step.changes}, step.head_ns - step.base_ns
        is_right = {
            "slower": named(comparison) - {mode} == {"squash_kernel"},
            "unfused": {"appeared", "went"} <= kinds,
            "item": step.changes[0].kind == "idle" and step.changes[0].change_ns > 0 and whole_ns > 0,
        }
        found.append(is_right[change])
        rest_ns = sum(each.change_ns for each in step.changes if each.kind == "rest")
        rests.append((abs(rest_ns / whole_ns), whole_ns))
    bench.check(all(found), f"{change}: {CHANGES[change]} against {sum(found)} of {len(bases)} runs")
    share, whole_ns = max(rests)
    bench.check(share <= 0.1, f"{change}: at most {share:.1%} is in no part, of {whole_ns / 1000:+.0f} us")


def named(comparison):
    return {pair.benchmark for pair in comparison.items if pair.verdict in ("slower", "faster")}


def script_jobs():
    jobs = [
        (f"{style}-{label}", line, None if label == "alone" else style)
        for style, line in SCRIPTS.items()
        for label in ("0", "alone", "1")
    ]
    return [(f"warm-{style}", SCRIPTS[style], style) for style in ("bare", "options")], jobs


def judge_script(bench, style):
    first, second = (bench.run(f"{style}-{number}") for number in (0, 1))
    own = bench.figures_ms(f"{style}-alone")
    print(f"{style}, on {first.machine.device}:")
    cases = [[each.series_key for each in run.results] for run in (first, second)]
    bench.check(cases[0] == cases[1] and len(cases[0]) == len(own), f"both runs have its {len(own)} cases")
    worst = max(abs(each.time_ns / 1e6 / ms - 1) for each, ms in zip(first.results, own, strict=False))
    bench.check(worst <= 0.03, f"they are within {worst:.1%} of what it prints by itself")
    bench.check(all(each.kernels for each in first.results), "each case has its kernels")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checks", nargs="+", choices=["models", "scripts"], default=["models", "scripts"])
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    if options.repeats < 2:
        parser.error("--repeats must be at least 2")
    bench, judges = Bench(options.folder), []
    if "scripts" in options.checks:
        bench.measure(*script_jobs())
        judges += [partial(judge_script, bench, style) for style in SCRIPTS]
    if "models" in options.checks:
        bench.measure(*model_jobs(options.repeats))
        judges += [partial(judge_model, bench, mode, options.repeats) for mode in MODES]
    for judge in judges:
        try:
            judge()
        except FileNotFoundError as error:
            bench.check(False, f"{Path(error.filename).stem} failed; this command measures it again")
    return int(bench.missed)


if __name__ == "__main__":
    sys.exit(main())

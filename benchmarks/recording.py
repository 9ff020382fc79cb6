"""Checks `warpwatch record` on a GPU, with the programs in benchmarks/programs, which know nothing of it.

    python benchmarks/recording.py FOLDER [--checks CHECK...] [--modes MODE...] [--repeats 10]

`models` records a small Llama in three modes, unchanged and with three planted changes. Both kinds of
training run with a wide model and with a narrow one. It needs transformers and liger-kernel. `overhead`
runs the same modes recorded and by themselves. `scripts` does that for a timing script in each of five
styles. `periodic` records a program that evaluates in every eighth step. `gate` runs `record --against` on a
small program and on a timing script that the host holds up, each unchanged and with a slower kernel.

A host's speed drifts over minutes. So a recorded run is compared with an unrecorded one right beside it, and
the median of three such pairs counts.

The runs are kept in FOLDER, and one that is there already is not measured again.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from functools import partial, reduce
from itertools import permutations
from pathlib import Path
from statistics import mean, median, stdev

from recording_runner import PROGRAMS, RECORD, Bench

from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.schema.answers.comparison import Comparison

MODES = ("train", "compiled", "decode", "train-narrow", "compiled-narrow")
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
PLANTED = {"ROUNDS = 200": "ROUNDS = 220", "KEPT_MIB = 1000": "KEPT_MIB = 1200"}
# Each gate's program, and what it must name. A program in which it must name something gets those edits.
GATES = {
    "unchanged": ("replay.py", set()),
    "slower": ("replay.py", {"squash_kernel"}),
    "host-bound-unchanged": ("many_launches.py", set()),
    "host-bound-slower": ("many_launches.py", {"squash_kernels"}),
}
STEP_PROVIDERS = ("wall", "gpu", "default")
MARKINGS = {"marked": " --marked", "unmarked": ""}
CHECKS = ("scripts", "periodic", "overhead", "models", "gate")
PAIRS = 3


def model_line(mode, change=None):
    return f"llama.py {mode.replace('-', ' --')}" + f" --change {change}" * bool(change)


def paired_jobs(label, line, name):
    """Every second pair runs backwards, so that neither side always follows the other."""
    sides = [("alone", None), ("recorded", name)]
    return [
        (f"{label}-{side}-{number}", line, recorded_as)
        for number in range(PAIRS)
        for side, recorded_as in sides[:: (-1) ** number]
    ]


def model_warm_up(mode, change=None):
    return f"warm-{mode}-{change}", model_line(mode, change), mode


def overhead_jobs(modes):
    jobs = [job for mode in modes for job in paired_jobs(mode, model_line(mode), mode)]
    return [model_warm_up(mode) for mode in modes], jobs


def judge_overhead(bench, mode):
    alone, recorded = (
        [bench.figures(f"{mode}-{side}-{number}") for number in range(PAIRS)]
        for side in ("alone", "recorded")
    )
    print(f"{mode}, recorded and by itself, on {bench.run(f'{mode}-recorded-0').machine.device}:")
    more = [ours[0] / own[0] - 1 for ours, own in zip(recorded, alone, strict=True)]
    words = f"its step of {median(each[0] for each in alone):.3f} ms is {median(more):+.1%} when recorded"
    bench.check(median(more) <= 0.05, f"{words} ({', '.join(f'{each:+.1%}' for each in more)})")
    own, more_bytes = alone[0][1], recorded[0][1] / alone[0][1] - 1
    words = f"it reads a peak of {own / 2**20:,.0f} MiB by itself, and {more_bytes:+.2%} when recorded"
    bench.check(abs(more_bytes) <= 0.01, words)


def model_jobs(modes, repeats):
    """Returns the warm-ups and the jobs. If they are cut short, a smaller --repeats judges the rest."""
    compiling = [(mode, None) for mode in modes]
    compiling += [(mode, "unfused" if mode.startswith("compiled") else "slower") for mode in modes]
    jobs = []
    for number in range(repeats):
        jobs += [(f"{mode}-{number}", model_line(mode), mode) for mode in modes]
        if number == 1:
            jobs += [(f"{m}-{change}", model_line(m, change), m) for change in CHANGES for m in modes]
    return [model_warm_up(*each) for each in compiling], jobs


def wall_ms(run):
    return next(each for each in run.results if each.step and each.step.part == "wall").time_ns / 1e6


def judge_model(bench, mode, repeats):
    runs = [bench.run(f"{mode}-{number}") for number in range(repeats)]
    print(f"{mode}, on {runs[0].machine.device}:")
    parts = [each for each in runs[0].results if each.step]
    (gpu,), kernels = ([each for each in parts if each.step.part == part] for part in ("gpu", "kernel"))
    attributed = sum(each.time_ns * each.step.launches for each in kernels) / gpu.time_ns
    bench.check(attributed >= 0.99, f"{len(kernels)} series hold {attributed:.1%} of the step's GPU time")
    own_ms = [bench.figures(f"{mode}-{number}")[0] for number in range(repeats)]
    worst = max(abs(wall_ms(run) / own - 1) for run, own in zip(runs, own_ms, strict=True))
    bench.check(worst < 0.05, f"the step that was found is within {worst:.1%} of what each run prints")
    times = [{each.series_key: each.time_ns for each in run.results} for run in runs]
    columns = [[each.get(kernel.series_key) for each in times] for kernel in kernels]
    bench.check(all(map(all, columns)), f"{sum(map(all, columns))} of those series are in every run")
    spread = median(stdev(column) / mean(column) for column in columns if all(column))
    bench.check(spread <= 0.005, f"the median kernel repeats to {spread:.2%}")
    quiet = are_quiet(runs)
    bench.check(all(quiet), f"{sum(quiet)} of {len(quiet)} comparisons of unchanged runs give no verdict")
    for change in CHANGES:
        judge_change(bench, mode, change, runs)
    judge_memory(bench, mode, runs)


def judge_memory(bench, mode, runs):
    """The warm-up compiled and tuned its kernels, and the other runs found them in the caches."""
    own = bench.figures(f"{mode}-0")[1]
    for words, some in (("stored peaks", runs), ("peak with cold caches", [bench.run(f"warm-{mode}-None")])):
        worst = max(abs(max(each.peak_memory_bytes or 0 for each in run.results) / own - 1) for run in some)
        bench.check(worst <= 0.01, f"the {words}: within {worst:.2%} of what it prints")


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
        rests.append((abs(rest_ns / (whole_ns or 1)), whole_ns))
    bench.check(all(found), f"{change}: {CHANGES[change]} against {sum(found)} of {len(bases)} runs")
    share, whole_ns = max(rests)
    bench.check(share <= 0.1, f"{change}: at most {share:.1%} is in no part, of {whole_ns / 1000:+.0f} us")


def named(comparison):
    return {pair.benchmark for pair in comparison.items if pair.verdict in ("slower", "faster")}


def are_quiet(runs):
    """Says for every two runs, both ways round, whether their comparison has an answer and no verdict."""
    comparisons = (compare_runs([a], [b]) for a, b in permutations(runs, 2))
    return [not (named(each) or each.inconclusive) for each in comparisons]


def script_jobs():
    jobs = [job for style, line in SCRIPTS.items() for job in paired_jobs(style, line, style)]
    return [(f"warm-{style}", SCRIPTS[style], style) for style in ("bare", "options")], jobs


def judge_script(bench, style):
    runs = [bench.run(f"{style}-recorded-{number}") for number in range(PAIRS)]
    first, own = runs[0], [bench.figures(f"{style}-alone-{number}") for number in range(PAIRS)]
    print(f"{style}, on {first.machine.device}:")
    cases = [[each.series_key for each in run.results] for run in runs]
    bench.check(
        cases == [cases[0]] * PAIRS and len(cases[0]) == len(own[0]), f"each run has its {len(own[0])} cases"
    )
    pairs = [
        [each.time_ns / 1e6 / ms - 1 for each, ms in zip(run.results, figures, strict=False)]
        for run, figures in zip(runs, own, strict=True)
    ]
    worst = max(abs(median(case)) for case in zip(*pairs, strict=False))
    singly = max(abs(each) for pair in pairs for each in pair)
    bench.check(
        worst <= 0.03,
        f"they are within {worst:.1%} of what it prints by itself, and single pairs {singly:.1%}",
    )
    bench.check(all(each.kernels for each in first.results), "each case has its kernels")
    if style != "proton":
        bench.check(all(each.peak_memory_bytes for each in first.results), "each case has its peak memory")


def periodic_jobs():
    changes = {"warm": "", "cold": " --change cold", "slower": " --change slower"}
    jobs = [
        (f"{marking}-{change}", f"evaluating.py{option}{changed}", marking)
        for marking, option in MARKINGS.items()
        for change, changed in changes.items()
    ]
    compiling = ("marked-warm", "marked-slower")
    return [(f"warm-{label}", line, name) for label, line, name in jobs if label in compiling], jobs


def judge_periodic(bench, marking):
    warm, cold, slower = (bench.run(f"{marking}-{change}") for change in ("warm", "cold", "slower"))
    print(f"an evaluation in every eighth step, {marking}, on {warm.machine.device}:")
    # With no marks, what repeats is all eight steps.
    (own,), found_ms = bench.figures(f"{marking}-warm"), wall_ms(warm) / (1 if marking == "marked" else 8)
    bench.check(
        abs(found_ms / own - 1) < 0.05, f"its mean step of {own:.3f} ms is found as {found_ms:.3f} ms"
    )
    bench.check(all(are_quiet([warm, cold])), "cold caches against warm ones give no verdict")
    found = [named(compare_runs([base], [slower])) - {marking} for base in (warm, cold)]
    bench.check(found == [{"squash_kernel"}] * 2, f"a slower evaluation names {found}")


def measure_gates(bench):
    repository = shutil.copytree(PROGRAMS, bench.scratch / "repository", ignore=lambda *_: ["__pycache__"])
    git = ["git", "-C", repository, "-c", "user.name=Warpwatch", "-c", "user.email=benchmark@example.com"]
    for words in ("init -q -b main", "add .", "commit -q -m Programs"):
        subprocess.run([*git, *words.split()], check=True)
    for change, (program, slower) in GATES.items():
        if not bench.has(label := f"gate-{change}"):
            edits, source = PLANTED.items() if slower else (), (PROGRAMS / program).read_text()
            (repository / program).write_text(reduce(lambda text, edit: text.replace(*edit), edits, source))
            options = ["--against=main", "--rounds=3", "--json", f"--out={bench.folder / label}.json"]
            command = [*RECORD, *options, "--", sys.executable, program]
            done = subprocess.run(command, cwd=repository, capture_output=True, text=True)
            bench.keep(label, done.stdout.startswith("{"), f"{done.returncode} {done.stdout}", done.stderr)


def judge_gate(bench, change):
    status, _, printed = (bench.folder / f"gate-{change}.txt").read_text().partition(" ")
    comparison, (program, slower) = Comparison.model_validate_json(printed), GATES[change]
    print(f"the gate, {change}, on {comparison.head.device}:")
    rounds = len(comparison.head.run_ids)
    bench.check(int(status) == bool(slower), f"it exits with {status} after {rounds} rounds")
    # A kernel is its pair's benchmark, and a timed function is its pair's provider.
    moved = [pair for pair in comparison.items if pair.verdict in ("slower", "faster")]
    found = {name for pair in moved for name in (pair.benchmark, pair.provider)} - {program, *STEP_PROVIDERS}
    bench.check(found == slower, f"it names {sorted(found)}")
    memory = [each.text for pair in comparison.items for each in pair.costs if each.cost == "peak_memory"]
    bench.check(len(memory) == (change == "slower"), f"it reports {memory or 'no change of the peak memory'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=CHECKS)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    if options.repeats < 2:
        parser.error("--repeats must be at least 2")
    checks = {
        "scripts": (script_jobs(), judge_script, SCRIPTS),
        "periodic": (periodic_jobs(), judge_periodic, MARKINGS),
        # This comes before the models, and brings the GPU to the temperature that it then keeps.
        "overhead": (overhead_jobs(options.modes), judge_overhead, options.modes),
        "models": (
            model_jobs(options.modes, options.repeats),
            partial(judge_model, repeats=options.repeats),
            options.modes,
        ),
        "gate": (([], []), judge_gate, GATES),
    }
    chosen = [check for name, check in checks.items() if name in options.checks]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.folder, Path(scratch))
        warm_ups = dict.fromkeys(each for (some, _), _, _ in chosen for each in some)
        bench.measure(warm_ups, [each for (_, some), _, _ in chosen for each in some])
        if "gate" in options.checks:
            measure_gates(bench)
    judges = [partial(judge, bench, subject) for _, judge, subjects in chosen for subject in subjects]
    for judge in judges:
        try:
            judge()
        except FileNotFoundError as error:
            bench.check(False, f"{Path(error.filename).stem} failed; this command measures it again")
    return int(bench.missed)


if __name__ == "__main__":
    sys.exit(main())

"""Checks on a GPU that an existing library works unchanged: perf_report files, Liger-Kernel and the gate.

python benchmarks/adopting.py [--checks reports liger waiting gate counters] [--files FILE...]

`--device cpu` tries the script with no GPU. Triton kernels are then only compiled, so the checks fail.
"""

import argparse
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean, median, stdev

HERE = Path(__file__).resolve().parent
REPORTS = HERE / "adopting_reports.py"
OWN_FIGURES = "own.json"
WITHIN, STEADY = 0.03, 0.01
# At the power cap, a file's own figure varies by more than that, so both sides are repeated and interleaved.
RUNS = 5
GATED = """
import torch, triton, triton.language as tl
from warpwatch.bench import Case, benchmark

WORK = {"first": 1.0, "second": 1.0}  # the share of its blocks that each kernel negates

@triton.jit
def negate(source, target, blocks):
    places = (tl.program_id(0) % blocks).to(tl.int64) * 1024 + tl.arange(0, 1024)
    tl.store(target + places, -tl.load(source + places))

def declare(name):
    def launch(x):
        target, blocks = torch.empty_like(x), len(x) // 1024
        negate[(round(blocks * WORK[name]),)](x, target, blocks)
        return target

    @benchmark(name=name)
    def case(device):
        n = 2**26 if device.type == "cuda" else 2**12
        return Case(inputs=lambda: (torch.randn(n, device=device),), providers={"triton": launch})

for name in WORK:
    declare(name)
"""


def warpwatch(options, *arguments, cwd=None):
    command = [sys.executable, "-m", "warpwatch.cli", "run", *arguments, "--device", options.device, "--json"]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if not done.stdout.strip("[]\n"):
        sys.exit(done.stderr)
    return done.returncode, json.loads(done.stdout)


def results_of(options, folder, *arguments):
    return warpwatch(options, *arguments, "--out", folder / "run.json", cwd=folder)[1][0]["results"]


def save_own_figures(file):
    """Runs the file by itself and saves its tables. It also plots, because the GPU cools meanwhile."""
    import triton.testing

    from warpwatch.bench.perf_report.hooks import PerfReport
    from warpwatch.bench.perf_report.reports import benchmarks_of

    tabulate, reports, figures = triton.testing.Mark.run, [], {}

    def run(mark, show_plots=False, print_data=False, save_path="", return_df=False, **arguments):
        for config in mark.benchmarks if isinstance(mark.benchmarks, list) else [mark.benchmarks]:
            table = tabulate(triton.testing.Mark(mark.fn, config), return_df=True, **arguments)
            reports.append(PerfReport(mark.fn, config, config.args | arguments, surroundings=None))
            figures[id(reports[-1])] = table.to_numpy()[:, len(config.x_names) :].tolist()

    triton.testing.Mark.run = run
    sys.argv, sys.path[0] = [str(file)], str(file.parent)
    runpy.run_path(str(file), run_name="__main__")
    rows = []
    for benchmark in benchmarks_of(file, reports):
        for params in benchmark.cases:
            for provider, line in benchmark.lines_at(params).items():
                row, column = line.place
                figure = figures[id(line.report)][row][column]
                rows.append([benchmark.name, params, provider, line.report.config.ylabel, figure])
    Path(OWN_FIGURES).write_text(json.dumps(rows))


def figure_of(result):
    """Returns the result as the file would report it, in GB/s, TFLOPS or ms."""
    time_ns, work = median(result["samples_ns"]), result.get("bytes") or result.get("flops", 0) / 1000
    return work / time_ns if work else time_ns / 1e6


def reports(options, folder):
    for file in options.files:
        yield from against_own_figures(options, folder, file.resolve())


def say(words):
    print(words, file=sys.stderr, flush=True)


def against_own_figures(options, folder, file):
    """Compares with the file's own figures. If it is stopped, it still reports the rounds that finished."""
    results, own_figures = [], defaultdict(list)
    command = [sys.executable, HERE / Path(__file__).name, "--own-figures", file]
    for turn in range(RUNS):
        try:
            start = time.monotonic()
            if (own := subprocess.run(command, cwd=folder, capture_output=True, text=True)).returncode:
                yield False, f"{file.name} does not run by itself: {own.stderr.strip()[-300:]}"
                return
            own_s = time.monotonic() - start
            results += results_of(options, folder, file, "--no-counters")
        except KeyboardInterrupt:
            yield False, f"{file.name} was stopped after {turn} of {RUNS} turns"
            yield from compared(results, own_figures)
            raise
        for *line, figure in json.loads((folder / OWN_FIGURES).read_text()):
            own_figures[json.dumps(line)].append(figure)
        ours_s = time.monotonic() - start - own_s
        say(f"{file.name}, turn {turn + 1} of {RUNS}: {own_s:.0f} s by itself, {ours_s:.0f} s in Warpwatch")
    if not own_figures:
        yield False, f"{file.name} runs no report by itself"
    yield from compared(results, own_figures)


def compared(results, own_figures):
    for line, figures in own_figures.items():
        (name, params, provider, unit), figure = json.loads(line), median(figures)
        key = (name, params, provider)
        runs = [each for each in results if (each["benchmark"], each["params"], each["provider"]) == key]
        if failed := [result for result in runs if result["status"] != "ok"]:
            yield False, f"{key}: {failed[0]['status']}: {failed[0].get('message')}"
            continue
        if not figure or not runs or not all(result.get("samples_ns") for result in runs):
            yield False, f"{key}: one side has no figure under this name"
            continue
        ours = [figure_of(result) for result in runs]
        singly = [" ".join(f"{each / figure - 1:+.1%}" for each in side) for side in (ours, figures)]
        yield (
            abs(median(ours) / figure - 1) <= WITHIN,
            f"{key}: {median(ours) / figure - 1:+.1%} against its own {figure:.4g} {unit}, "
            f"at {median(runs[-1]['samples_ns']) / 1000:,.0f} us; "
            f"single runs {singly[0]}, its own {singly[1]}",
        )


def counters(options, folder):
    for result in results_of(options, folder, *(file.resolve() for file in options.files), "--counters"):
        kernels = result["kernels"]
        counted = sum(bool(kernel.get("counters")) for kernel in kernels)
        subject = f"{result['benchmark']} {result['params']} {result['provider']}"
        yield 0 < counted == len(kernels), f"{subject}: counters for {counted} of {len(kernels)} kernels"


def liger(options, folder):
    files = sorted((HERE.parent / "examples" / "adopting").glob("liger_*.py"))
    for result in results_of(options, folder, *files, "--no-counters"):
        registers = [kernel["registers"] for kernel in result["kernels"]]
        whole = "peak_memory_bytes" in result and (result["provider"] == "torch" or bool(registers))
        figures = result.get("message") or f"registers {registers}, peak {result.get('peak_memory_bytes')} B"
        subject = f"{result['benchmark']} {result['params']} {result['provider']}"
        yield result["status"] == "ok" and whole, f"{subject}: {result['status']}, {figures}"


def waiting(options, folder):
    """Liger's cross-entropy waits for the GPU. Its time wanders with the host, and its kernels' must not."""
    file, times = HERE.parent / "examples" / "adopting" / "liger_cross_entropy.py", defaultdict(list)
    for turn in range(RUNS):
        say(f"{file.name}, turn {turn + 1} of {RUNS}")
        for result in results_of(options, folder, file, "--no-counters", "--provider", "liger"):
            if result["status"] == "ok":
                times[result["params"]["rows"], result["provider"]].append(median(result["samples_ns"]))
    if not times:
        yield False, "it was never timed"
    for rows in sorted({rows for rows, _ in times}):
        whole, alone = (times.get((rows, name), []) for name in ("liger", "liger (kernels)"))
        if len(whole) < RUNS or len(alone) < RUNS:
            yield False, f"{rows} rows: {len(whole)} runs have its time, and {len(alone)} its kernels'"
            continue
        spreads = [stdev(each) / mean(each) for each in (whole, alone)]
        words = f"{rows} rows: the call's {mean(whole) / 1000:.0f} us vary by {spreads[0]:.2%}"
        yield (
            spreads[1] <= STEADY,
            f"{words}, and its kernels' {mean(alone) / 1000:.0f} us by {spreads[1]:.2%}",
        )


def gate(options, folder):
    (file := folder / "kernels.py").write_text(GATED)
    identity = ["-c", "user.name=Check", "-c", "user.email=check@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Two kernels"]):
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)
    for title, source, expected in (
        ("5% more work", GATED.replace('"second": 1.0', '"second": 1.05'), (1, ["second"])),
        ("a comment", GATED.replace("the share", "which share"), (0, [])),
    ):
        file.write_text(source)
        status, comparison = warpwatch(options, file, "--against", "HEAD", "--rounds", "2", cwd=folder)
        pairs = {pair["benchmark"]: (pair["verdict"], pair["ratio"]) for pair in comparison["items"]}
        slower = [name for name, (verdict, _) in pairs.items() if verdict == "slower"]
        yield (status, slower) == expected, f"{title}: exit {status}, {pairs}"


CHECKS = {"reports": reports, "liger": liger, "waiting": waiting, "gate": gate, "counters": counters}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument(
        "--files", nargs="+", type=Path, default=[REPORTS], help="perf_report files in GB/s, TFLOPS or ms"
    )
    parser.add_argument("--own-figures", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.own_figures:
        return save_own_figures(options.own_figures)
    # The commands run in other folders.
    paths = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    os.environ["PYTHONPATH"] = os.pathsep.join(str(Path(each).resolve()) for each in paths)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    passed = True
    for name in options.checks:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            for reached, words in CHECKS[name](options, Path(folder)):
                print(f"{'ok   ' if reached else 'SHORT'} {name}: {words}", flush=True)
                passed &= reached
        print(f"{name} took {time.monotonic() - start:.0f} s", flush=True)
    return int(not passed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit("Stopped.")

"""Times the edit loop on a GPU: `measure`, `warpwatch watch` and `warpwatch run --against`.

    mkdir /tmp/peer && git archive d7f4a65 backend cli worker | tar -x -C /tmp/peer
    python benchmarks/edit_loop.py --peer /tmp/peer [--checks measure watch gate] [--edits comment slower]

All three use a Triton softmax beside PyTorch's, with warm caches.

`measure` calls `warpwatch.bench.measure` on two compiled providers. Each call must take under 1 s, and its
times must be within 1% of those of `warpwatch run`. The first call of a process also imports Warpwatch.
The inputs are a tensor and a function in turns.

`watch` saves kernels that were never compiled. Each verdict must come within the compile time plus 2 s.

`gate` runs `--against` on three cases, with this checkout and then with the peer, an earlier checkout. It
must take under 15 s, and at most half of the peer's time. A changed comment takes two rounds, and a slower
kernel four. The peer comes last, and `--peer-edits` limits which edits it is timed on.
"""

import argparse
import compileall
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from gate import commit_benchmark

SOFTMAX = """
import torch, triton, triton.language as tl
from warpwatch.bench import Case, benchmark

@triton.jit
def softmax_row(source, target, N: tl.constexpr):
    offsets = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(source + offsets)
    powers = tl.exp(row - tl.max(row, 0) - {shift})
    tl.store(target + offsets, powers / tl.sum(powers, 0))

def ours(x):
    y = torch.empty_like(x)
    for _ in range({launches}):
        softmax_row[(len(x),)](x, y, x.shape[1])
    return y

PROVIDERS = dict(triton=ours, torch=lambda x: x.softmax(1))

def reference(x):
    return x.double().softmax(1)

@benchmark(N=[512, 1024, 2048])
def softmax(N, device):
    inputs = lambda: (torch.randn(4096, N, device=device),)
    return Case(inputs=inputs, providers=PROVIDERS, reference=reference)
"""
UNCHANGED = SOFTMAX.format(shift=0, launches=1)
EDITS = {"comment": (f"{UNCHANGED}# A comment.\n", 0), "slower": (SOFTMAX.format(shift=0, launches=2), 1)}
ONE_CALL = """
import json, time, torch
from bench import PROVIDERS, reference
from warpwatch.bench import measure

x = torch.randn(4096, 2048, device="cuda" if torch.cuda.is_available() else "cpu")
if x.is_cuda:
    for provider in PROVIDERS.values():
        provider(x)
for inputs in [x, lambda: torch.randn_like(x)] * 4:
    start = time.monotonic()
    result = measure(PROVIDERS, inputs=inputs, reference=reference)
    spent_s = time.monotonic() - start
    print(json.dumps([spent_s, json.loads(result.run.to_json())["results"]]))
"""
WARPWATCH = [sys.executable, "-m", "warpwatch.cli"]
SOURCE_FOLDERS = ("backend", "cli", "worker")
ONE_CASE = ["bench.py", "-k", "N=2048"]
# How long a person takes over an edit, at the least. The next process starts meanwhile.
EDIT_S = 4


def timed(command, repository, status=0, **variables):
    start = time.monotonic()
    done = subprocess.run(command, cwd=repository, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode != status:
        sys.exit(f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return time.monotonic() - start, done.stdout


def verdict(passed, text):
    print(f"{'ok  ' if passed else 'MISS'} {text}", flush=True)
    return passed


def times_ns(results):
    return {each["provider"]: median(each["samples_ns"]) for each in results if each["status"] == "ok"}


def conditions(results):
    """Says how a call was sampled, which helps to explain a time that differs."""
    timed_results = [each for each in results if each["status"] == "ok"]
    first, flags = (
        timed_results[0],
        sorted({flag for each in timed_results for flag in each.get("flags", [])}),
    )
    clock = (first.get("clocks") or {}).get("lowest_sm_mhz")
    return ", ".join([f"{len(first['samples_ns'])} samples", *[f"{clock} MHz"] * bool(clock), *flags])


def check_measure(repository, options):
    (run,) = json.loads((repository.parent / "first.json").read_text())
    results = [each for each in run["results"] if each["params"] == {"N": 2048}]
    of_run = times_ns(results)
    listed = ", ".join(f"{provider} {time_ns:,.0f} ns" for provider, time_ns in of_run.items())
    print(f"     run: {listed} ({conditions(results)})")
    passed = True
    for number, line in enumerate(timed([sys.executable, "-c", ONE_CALL], repository)[1].splitlines(), 1):
        spent_s, results = json.loads(line)
        changes = {provider: times_ns(results)[provider] / of_run[provider] - 1 for provider in of_run}
        listed = ", ".join(f"{provider} {change:+.2%}" for provider, change in changes.items())
        passed &= verdict(
            spent_s < 1 and max(map(abs, changes.values())) <= 0.01,
            f"measure, call {number}: {spent_s:.2f} s, {listed} ({conditions(results)})",
        )
    return passed


def check_watch(repository, options):
    def compile_times_ns():
        return {file: float(file.read_text()) for file in repository.parent.rglob("compile_ns")}

    def next_verdict():
        lines = []
        while "Waiting for a save" not in (line := watch.stdout.readline()):
            lines.append(line or sys.exit(f"the watch ended:\n{''.join(lines)}"))
        return "".join(lines)

    passed = True
    command = [*WARPWATCH, "watch", *ONE_CASE]
    with subprocess.Popen(command, cwd=repository, stdout=subprocess.PIPE, text=True) as watch:
        try:
            next_verdict()
            for shift in range(1, options.saves + 1):
                time.sleep(EDIT_S)
                before, start = compile_times_ns(), time.monotonic()
                (repository / "bench.py").write_text(SOFTMAX.format(shift=shift, launches=shift))
                report, spent_s = next_verdict(), time.monotonic() - start
                compile_s = sum(ns for file, ns in compile_times_ns().items() if file not in before) / 1e9
                text = (
                    f"watch: {spent_s:.2f} s from the save to the verdict, {compile_s:.2f} s of it to compile"
                )
                passed &= verdict(
                    spent_s <= compile_s + 2 and "against main" in report, text + report.rstrip()
                )
        finally:
            watch.send_signal(signal.SIGINT)
            print(watch.stdout.read())
    return passed


def check_gate(repository, options):
    def gate(edit, **variables):
        source, status = EDITS[edit]
        (repository / "bench.py").write_text(source)
        return timed([*WARPWATCH, "run", "bench.py", "--against=main"], repository, status, **variables)

    passed, ours_s = True, {}
    for edit in options.edits:
        ours_s[edit], report = gate(edit)
        passed &= verdict(ours_s[edit] < 15, f"gate, {edit}: {ours_s[edit]:.1f} s. {report.splitlines()[-1]}")
    peer = os.pathsep.join(str(options.peer.absolute() / part) for part in SOURCE_FOLDERS)
    for edit in (each for each in options.edits if each in options.peer_edits):
        peer_s, _ = gate(edit, PYTHONPATH=peer)
        ratio = ours_s[edit] / peer_s
        passed &= verdict(ratio <= 0.5, f"gate, {edit}: {ratio:.2f} of the peer's {peer_s:.1f} s")
    return passed


def main():
    checks = {"measure": check_measure, "watch": check_watch, "gate": check_gate}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--checks", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--peer", type=Path, help="A checkout of the earlier commit.")
    parser.add_argument("--edits", nargs="+", choices=EDITS, default=list(EDITS))
    parser.add_argument("--peer-edits", nargs="*", choices=EDITS, default=list(EDITS))
    parser.add_argument("--saves", type=int, default=3)
    options = parser.parse_args()
    if "gate" in options.checks and not (options.peer and (options.peer / "cli" / "warpwatch").is_dir()):
        parser.error("the check `gate` needs --peer, a checkout of Warpwatch")
    # An installed package has its bytecode, so neither checkout is timed while Python compiles it.
    for checkout in filter(None, [Path(__file__).parents[1], options.peer]):
        for folder in SOURCE_FOLDERS:
            compileall.compile_dir(checkout / folder, quiet=1, workers=0)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WARPWATCH_HOME"] = f"{scratch}/home"
        os.environ["TRITON_CACHE_DIR"] = f"{scratch}/triton"
        commit_benchmark(repository := Path(scratch, "repository"), UNCHANGED)
        # This run warms the caches, and is what `measure` is compared with.
        _, runs = timed([*WARPWATCH, "run", "bench.py", "--no-counters", "--json"], repository)
        Path(scratch, "first.json").write_text(runs)
        print(f"On {json.loads(runs)[0]['machine']['device']}:", flush=True)
        results = []
        for name in options.checks:
            (repository / "bench.py").write_text(UNCHANGED)
            results.append(checks[name](repository, options))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())

"""Measures how much unchanged kernels vary over ten processes, in Warpwatch and in do_bench. It needs a GPU.

The processes start together, and use the GPU one after another.

python benchmarks/noise.py
"""

import json
import os
import sys
import tempfile
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import mean, median, stdev

from warpwatch.cli.output.terminal import TerminalProgress
from warpwatch.schema.config.settings import Settings
from warpwatch.worker.env.environments import Interpreter
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.runner import measure

RUNS = 10
SHORTEST_NS = 20_000
TARGET_PERCENT = 0.5


def spread_percent(times):
    return 100 * stdev(times) / mean(times)


def one_run(request):
    return measure(
        request,
        Interpreter("default", sys.executable),
        Settings().home,
        TerminalProgress("noise"),
        threading.Event(),
    )


def main():
    ours, theirs = defaultdict(list), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        times = Path(scratch, "do_bench.jsonl")
        os.environ["DO_BENCH_TIMES"] = str(times)
        suite = Path(__file__).with_name("noise_suite.py")
        request = Request("noise", paths=[suite], device="gpu", counters=False, ceilings=False)
        with ThreadPoolExecutor(RUNS) as pool:
            # The suite locks the GPU itself, so the processes can do their start-up at the same time.
            runs = list(
                pool.map(one_run, [replace(request, locks=Path(scratch, str(n))) for n in range(RUNS)])
            )
        for run in runs:
            for result in run.results:
                if result.status != "ok":
                    sys.exit(f"{result.params} {result.provider}: {result.message}")
                ours[result.params["case"], result.provider].append(result.time_ns)
        for case, provider, time_ns in map(json.loads, times.read_text().splitlines()):
            theirs[case, provider].append(time_ns)

    print(f"{run.machine.device}, Triton {run.software['triton']}: median time, and its CV over {RUNS} runs")
    print(f"{'':28}{'Warpwatch':>22}{'do_bench':>22}")
    long = [key for key in ours if median(ours[key]) > SHORTEST_NS]
    for key in long:
        cells = (
            f"{median(each[key]) / 1000:11.1f} us {spread_percent(each[key]):6.2f}%"
            for each in (ours, theirs)
        )
        print(f"{' '.join(key):28}{''.join(cells)}")
    middle = [median(spread_percent(each[key]) for key in long) for each in (ours, theirs)]
    print(f"{'the median case':28}{middle[0]:21.2f}%{middle[1]:21.2f}%")
    return 0 if middle[0] < TARGET_PERCENT else 1


if __name__ == "__main__":
    sys.exit(main())

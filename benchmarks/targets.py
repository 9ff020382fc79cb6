"""Checks the built-in suite against its targets. Each target is a ratio within one run.

python benchmarks/targets.py FOLDER [--env NAME]...    measures the whole suite in each environment first
python benchmarks/targets.py RUN.json...               checks runs that were already measured

It exits with 1 if a target is missed or was not measured, or if a result failed.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from warpwatch.schema.run import FAILURES, Run
from warpwatch.schema.values import params_label

ENVIRONMENTS = ["triton-3.6.0", "triton-3.9.0"]
DRAM_BYTES = ("dram__bytes_read.sum", "dram__bytes_write.sum")
# The lowest and the highest ratio that is allowed. A speed's target of 1.00 is rounded to two decimal places.
TARGETS = {
    "vector add / torch": (0.995, None),
    "softmax float32 / copy": (0.97, None),
    "softmax bfloat16 / copy": (0.93, None),
    "softmax float16 / copy": (0.93, None),
    "softmax float32 / torch": (0.995, None),
    "softmax float32 / torch_compile": (0.995, None),
    "softmax bfloat16 / torch": (0.995, None),
    "softmax float16 / torch": (0.995, None),
    "mxfp8 at 512 and 1024 / library": (1.1, None),
    "mxfp8 from 2048 / library": (1.05, None),
    "skinny mxfp8 / copy": (0.8, None),
    "skinny mxfp8 / library": (2, None),
    "any rate / physical bandwidth": (0, 1),
}
# These need counters, or a Triton that compiles 2cta.
WHERE_MEASURED = {
    "DRAM bytes / model, softmax triton": (0.9, 1.1),
    "DRAM bytes / model, softmax naive": (0.9, 1.1),
    "mxfp8 2cta from 8192 / library": (0.95, None),
    "L2 bytes, 2cta / 1cta": (0, 1),
}


def counted(result, *names):
    kernels = result.kernels if result else []
    if kernels and all(name in kernel.counters for kernel in kernels for name in names):
        return sum(kernel.counters[name] for kernel in kernels for name in names)
    return None


def speed(results, provider, peer):
    return results[peer].time_ns / results[provider].time_ns if {provider, peer} <= results.keys() else None


def to_copy(run, result):
    copy_gbps = run.ceilings and run.ceilings.copy_gbps
    return result.bytes / result.time_ns / copy_gbps if result and copy_gbps else None


def add_ratios(run, params, results):
    if params["n"] >= 2**20:
        yield "vector add / torch", speed(results, "triton", "torch")


def softmax_ratios(run, params, results):
    dtype = params.get("dtype", "float32")
    yield f"softmax {dtype} / copy", to_copy(run, results.get("triton"))
    for peer in ("torch", "torch_compile"):
        yield f"softmax {dtype} / {peer}", speed(results, "triton", peer)
    models = {"triton": 2 * params["N"], "naive": 8 * params["N"] + 4}
    for provider, elements in models.items() if dtype == "float32" else ():
        if moved := counted(results.get(provider), *DRAM_BYTES):
            yield f"DRAM bytes / model, softmax {provider}", moved / (elements * params["M"] * 4)


def mxfp8_ratios(run, params, results):
    one, two = (speed(results, each, "torch") for each in ("1cta", "2cta"))
    sizes = "at 512 and 1024" if params["size"] < 2048 else "from 2048"
    yield f"mxfp8 {sizes} / library", max(filter(None, [one, two]), default=None)
    if params["size"] >= 8192:
        yield "mxfp8 2cta from 8192 / library", two
        shared, alone = (counted(results.get(each), "lts__t_bytes.sum") for each in ("2cta", "1cta"))
        yield "L2 bytes, 2cta / 1cta", shared / alone if shared and alone else None


def skinny_ratios(run, params, results):
    yield "skinny mxfp8 / copy", to_copy(run, results.get("triton"))
    yield "skinny mxfp8 / library", speed(results, "triton", "torch")


RATIOS = {
    "vector_add": add_ratios,
    "softmax": softmax_ratios,
    "softmax_half": softmax_ratios,
    "mxfp8_matmul": mxfp8_ratios,
    "mxfp8_skinny": skinny_ratios,
}


def ratios(run):
    """Returns each target's ratios, with the size at which each was found."""
    cases, found = defaultdict(dict), defaultdict(list)
    for result in run.results:
        if result.status == "ok":
            cases[result.benchmark, tuple(result.params.items())][result.provider] = result
    for (benchmark, items), results in cases.items():
        params, bandwidth = dict(items), run.machine.bandwidth_gbps
        rows = list(RATIOS[benchmark](run, params, results))
        for result in results.values() if bandwidth else ():
            rows.append(("any rate / physical bandwidth", result.bytes / result.time_ns / bandwidth))
        for what, ratio in rows:
            if ratio is not None:
                found[what].append((ratio, params[run.benchmarks[benchmark].sweep]))
    return found


def report(run):
    print(f"{run.machine.device}, Triton {run.software['triton']}, Warpwatch {run.software['warpwatch']}")
    found, all_met, faults = ratios(run), True, []
    for what, (lowest, highest) in (TARGETS | WHERE_MEASURED).items():
        if what in found:
            (least, least_at), (most, most_at) = min(found[what]), max(found[what])
            met = least >= lowest and (highest is None or most <= highest)
            goal = f"{lowest} to {highest}" if highest else f"from {lowest}"
            span = f"{least:.3f} at {least_at} to {most:.3f} at {most_at}"
            print(f"  {'met' if met else 'MISSED':7}{what:36}{goal:12}{span}")
            all_met &= met
        elif what in TARGETS:
            faults.append(f"{what} was not measured")
    for each in run.results:
        if each.status in FAILURES:
            faults.append(f"{each.benchmark} {params_label(each.params)} {each.provider} is {each.status}")
    if run.interrupted or (run.selection and run.selection.is_narrowed):
        faults.append("the run has only a part of the suite")
    for fault in faults:
        print(f"  MISSED {fault}")
    return all_met and not faults


def measure(folder, environment):
    """It leaves out the counters, which no target of speed needs."""
    folder.mkdir(parents=True, exist_ok=True)
    (file := folder.absolute() / f"{environment}.json").unlink(missing_ok=True)
    options = [
        "--env",
        environment,
        "--device",
        "gpu",
        "--no-counters",
        "--project",
        "targets",
        "--out",
        file,
    ]
    subprocess.run([sys.executable, "-m", "warpwatch.cli", "run", *options], stdout=subprocess.DEVNULL)
    return file


def check(file):
    if not file.exists():
        print(f"MISSED {file} holds no run")
        return False
    return report(Run.model_validate_json(file.read_bytes()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--env", action="append")
    given = parser.parse_args()
    files = given.paths
    if files[0].suffix != ".json":
        files = (measure(given.paths[0], each) for each in given.env or ENVIRONMENTS)
    verdicts = [check(file) for file in files]
    sys.exit(0 if all(verdicts) else 1)

"""Writes one file that shows the slowdown with only torch and Triton, and runs it on both sides."""

import re
from pathlib import Path
from textwrap import indent

from warpwatch.schema.answers.diagnosis import Experiment, Trial
from warpwatch.schema.values import storable_text
from warpwatch.units.formatting import ratio
from warpwatch.worker.ab.interleave import SideName
from warpwatch.worker.diagnose.trials import Study, TrialResult, launcher_of
from warpwatch.worker.host.gpu import find_gpu, lock_device
from warpwatch.worker.host.processes import run_to_end

# The reproducer counts as showing the slowdown if its ratio is this close to the measured one.
TOLERANCE = 0.1

_OPENING = '''"""Times the Triton launches of one call, on random inputs of the same sizes.

{usage}
"""

import sys

import torch
import triton
import triton.language as tl

DEVICE = "cuda"
torch.manual_seed(0)
triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device=DEVICE))


def random(mean, spread, low, high, size):
    return torch.normal(mean, spread, (size,), device=DEVICE).clamp(low, high)'''
_CLOSING = """if __name__ == "__main__":
    launch()
    time_ms = triton.testing.{timer}(launch, rep=300, return_mode="median")
    print(f"Triton {{triton.__version__}}, {{torch.cuda.get_device_name()}}: {{time_ms:.5f}} ms")
"""
_CHOICE = """if sys.argv[1:] not in (["base"], ["head"]):
    sys.exit(f"usage: python {sys.argv[0]} base|head")"""


def reproduce(study: Study) -> tuple[Experiment, str | None]:
    """Returns what running the file showed, and the file."""
    sides: dict[SideName, TrialResult] = {"base": study.base, "head": study.head}
    scripts = []
    for name, side in sides.items():
        if not side.capture or not side.capture["script"]:
            reason = side.capture["no_script"] if side.capture else "its launches could not be captured"
            conclusion = f"No file was written, because in the {name} {reason}."
            return Experiment(name="reproducer", outcome="skipped", conclusion=conclusion), None
        scripts.append(side.capture["script"])
    text = reproducer_file(*scripts, warm=study.head.result.cache == "warm")
    if not study.is_timed:
        conclusion = "The file was written, but running it takes a GPU."
        return Experiment(name="reproducer", outcome="skipped", conclusion=conclusion), text
    trials = [_run(study, name, side, text) for name, side in sides.items()]
    found = Experiment(name="reproducer", outcome="failed", conclusion="", trials=trials)
    measured = study.pair.ratio or 1
    if not (trials[0].time_ns and trials[1].time_ns):
        found.conclusion = "The file was written, but it does not run on both sides."
    elif abs((shown := trials[1].time_ns / trials[0].time_ns) / measured - 1) <= min(
        TOLERANCE, (measured - 1) / 2
    ):
        found.outcome = "found"
        found.conclusion = (
            f"The file shows {ratio(shown)} the time, as the benchmark shows {ratio(measured)}."
        )
    else:
        found.conclusion = (
            f"The file shows {ratio(shown)} the time, and the benchmark {ratio(measured)}. "
            "The file has only the Triton launches, random inputs, and Triton's own timer."
        )
    return found, text


def reproducer_file(base: tuple[str, str], head: tuple[str, str], *, warm: bool) -> str:
    """A piece that differs between the sides is written twice, and the file's argument chooses."""
    pieces, usage = [], "Run it in both environments."
    for old, new in zip(base, head, strict=True):
        if _without_values(old) == _without_values(new):
            pieces.append(new)
        else:
            pieces.append(
                f'if sys.argv[1] == "base":\n{indent(old, " " * 4)}\n\nelse:\n{indent(new, " " * 4)}'
            )
    if pieces != list(head):
        usage = "Run it with the argument `base`, and then with `head`, each in its own environment."
        pieces.insert(0, _CHOICE)
    closing = _CLOSING.format(timer="do_bench_cudagraph" if warm else "do_bench")
    return "\n\n\n".join([_OPENING.format(usage=usage), *pieces, closing])


def _without_values(script: str) -> str:
    """An output's values differ by rounding between the sides, which is no reason to write both."""
    return re.sub(r"= random\(.*, size=", "", script)


def _run(study: Study, name: SideName, side: TrialResult, text: str) -> Trial:
    prepared, request = side.prepared, side.prepared.request
    launcher = launcher_of(prepared)
    with (
        launcher.scratch() as scratch,
        study.open_progress(f"the reproducer, on the {name}") as progress,
        lock_device(find_gpu(request.device), request.locks, prepared.stop, progress.say) as lock,
    ):
        (file := Path(scratch, "reproducer.py")).write_text(text)
        # Random inputs could keep a kernel from ever ending.
        command = [
            "timeout",
            "--signal=KILL",
            f"{request.timeout_s:g}",
            prepared.interpreter.python,
            str(file),
            name,
        ]
        done = run_to_end(
            command, prepared.stop, launcher.variables(), Path(scratch), None, [lock], request.sandbox
        )
    if done.returncode or not (printed := re.search(r": (\d+\.\d+) ms$", done.output, re.MULTILINE)):
        message = done.last_lines(1) or f"it ended with status {done.returncode}"
        return Trial(label=name, status="error", message=storable_text(message, 1000))
    return Trial(label=name, status="ok", time_ns=max(float(printed[1]) * 1e6, 1))

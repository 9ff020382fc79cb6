"""Adds hardware counters to a recording, by running its command again under Nsight Compute."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from warpwatch.formats.ncu.binary_report import find_ncu
from warpwatch.formats.ncu.errors import error_message
from warpwatch.formats.traces.names import function_name
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.run import Result
from warpwatch.worker.measure.extra import ncu
from warpwatch.worker.measure.request import Command
from warpwatch.worker.record.program_process import ProgramRunner
from warpwatch.worker.record.results import Recording, read_recording

# Each kernel takes the profiler about half a second, so only a step's costliest are counted.
MOST_KERNELS, LEAST_SHARE = 24, 0.005
# Sampling a warp's state needs the profiler's binary report, which a whole program would make very large.
_COUNTERS = tuple(each for each in ncu.COUNTERS if each != ncu.STALLS)


def add_counters(runner: ProgramRunner, command: Command, recording: Recording) -> str | None:
    """Returns why there are no counters, if there are none."""
    if (program := find_ncu()) is None:
        return "Nsight Compute (ncu) was not found on PATH or in the CUDA toolkit."
    costliest = [] if recording.cases else _costliest(recording.results)
    if not recording.cases and not costliest:
        return "the program has no step whose kernels could be counted."
    profiler = ncu.Profiler.of_this_gpu(program)
    if costliest:
        names = sorted({re.escape(function_name(each.name)) for each in costliest})
        profiler = replace(profiler, first_launches_of=f"^({'|'.join(names)})(_[0-9]+)?$")
    with runner.launcher.scratch() as scratch:
        report = Path(scratch, "counters.csv")
        ended = runner.run(command, Path(scratch), profiler.command(report, _COUNTERS))
        text = report.read_text(errors="replace") if report.exists() and not report.is_symlink() else ""
        counted = read_recording(Path(scratch), command.name, has_ended=ended.reason == "done")
    if not (ranges := ncu.read_report(text, outside_ranges=bool(costliest))):
        return error_message(text) or ended.output or "Nsight Compute saw no kernel."
    if costliest:
        every = [kernel for result in recording.results if result.step for kernel in result.kernels]
        _attach(every, [kernel for kernels in ranges.values() for kernel in kernels], per_launch=True)
    for label, (result, *others) in recording.cases.items():
        # The second run must have made the same call at the same place, in one process only.
        if not others and [each.series_key for each in counted.cases.get(label, [])] == [result.series_key]:
            _attach(result.kernels, ranges.get(label, []), per_launch=False)
    return None


def _costliest(results: Sequence[Result]) -> list[Kernel]:
    loads = [
        (each.step.launches * each.time_ns, each.kernels[0])
        for each in results
        if each.step and each.time_ns and each.kernels and each.kernels[0].grid
    ]
    least_ns = LEAST_SHARE * sum(load for load, _ in loads)
    loads.sort(key=lambda each: -each[0])
    return [kernel for load, kernel in loads[:MOST_KERNELS] if load >= least_ns]


def _attach(kernels: Sequence[Kernel], profiled: Sequence[ncu.ProfiledKernel], *, per_launch: bool) -> None:
    """A kernel gets counters only if no other has its name, its grid and its resources."""

    def key(name: str, grid: Sequence[int] | None, warps: int | None) -> tuple[object, ...]:
        return function_name(name), tuple(grid or ()), warps

    ours, theirs = defaultdict(list), defaultdict(list)
    for kernel in kernels:
        ours[key(kernel.name, kernel.grid, kernel.warps)].append(kernel)
    for seen in profiled:
        theirs[key(seen.name, seen.grid, -(-seen.threads // 32))].append(seen)
    for each, (kernel, *alike) in ours.items():
        found = theirs.get(each, [])
        # An autotuner's candidates can share all three, and then pool in the report.
        launches = 1 if per_launch else kernel.launches
        if not alike and [len(seen.launches) for seen in found] == [launches]:
            kernel.counters = found[0].counters()

"""Adds hardware counters to a recording, by running its command again under Nsight Compute."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from warpwatch.formats.ncu.binary_report import find_ncu
from warpwatch.formats.ncu.errors import error_message
from warpwatch.formats.traces.names import function_name, stable_name
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.profiles import DURATION
from warpwatch.schema.run import Result
from warpwatch.schema.values import storable_text
from warpwatch.worker.measure.extra import ncu
from warpwatch.worker.measure.request import Command
from warpwatch.worker.record.program_process import Profiling, ProgramExit, ProgramRunner
from warpwatch.worker.record.results import Recording, read_recording

# Each kernel takes the profiler about half a second, so only a step's costliest are counted.
MOST_KERNELS, LEAST_SHARE = 24, 0.005
# A program that hangs under the profiler must not cost a job its times, so the second run has a limit.
MOST_SLOWDOWN, PROFILING_S = 5, 600
# A counted launch did other work than the timed ones if its time differs by more than this share and gap.
# The profiler adds up to 2.5 µs to a launch.
SAME_SHARE, SAME_GAP_NS = 0.3, 3000
OTHER_WORK = "No counters: the profiler saw no launch of it with the same resources and about the same time."
SHARED = "No counters: another series has the same kernel and grid, and the profiler cannot tell them apart."
# Sampling a warp's state needs the profiler's binary report, which a whole program would make very large.
_COUNTERS = tuple(each for each in ncu.COUNTERS if each != ncu.STALLS)
# The profiler reports no fewer registers than this.
_FEWEST_REGISTERS = 16


def add_counters(
    runner: ProgramRunner,
    command: Command,
    recording: Recording,
    first: ProgramExit,
    say: Callable[[str], None],
) -> str | None:
    """Returns why there are no counters, if there are none. ``first`` is how the recorded run ended."""
    if (program := find_ncu()) is None:
        return "Nsight Compute (ncu) was not found on PATH or in the CUDA toolkit."
    if obstacle := _obstacle(recording, first):
        return obstacle
    costliest = [] if recording.cases else _costliest(recording.results)
    if not recording.cases and not costliest:
        return "the program has no step whose kernels could be counted."
    say(f"Running {command.name} again, under Nsight Compute")
    profiler, process = ncu.Profiler.of_this_gpu(program), recording.stepping[0].name if costliest else None
    if costliest:
        functions = sorted({re.escape(function_name(each.kernels[0].name)) for each in costliest})
        pattern = f"^({'|'.join(functions)})(_[0-9]+)?$"
        profiler = replace(profiler, first_launches_of=pattern, with_children=not process)
    with runner.launcher.scratch() as scratch:
        report = Path(scratch, "counters.csv")
        limit_s = MOST_SLOWDOWN * first.took_s + PROFILING_S
        line = profiler.command(report, _COUNTERS)
        profiling = Profiling(line, "steps" if costliest else "calls", limit_s, process)
        ended = runner.run(command, Path(scratch), profiling)
        text = report.read_text(errors="replace") if report.exists() and not report.is_symlink() else ""
        counted = read_recording(Path(scratch), command.name, has_ended=ended.reason == "done")
    if not (ranges := ncu.read_report(text, outside_ranges=bool(costliest))):
        if ended.reason == "hung":
            return f"it had not ended after {limit_s:.0f} s under Nsight Compute."
        failure = ended.output if ended.reason == "died" else None
        return error_message(text) or failure or "Nsight Compute saw no kernel."
    if costliest:
        _attach(costliest, [kernel for kernels in ranges.values() for kernel in kernels])
    for label, (result, *others) in recording.cases.items():
        # The second run must have made the same call at the same place, in one process only.
        if not others and [each.series_key for each in counted.cases.get(label, [])] == [result.series_key]:
            _attach([result], ranges.get(label, []))
    return None


def _obstacle(recording: Recording, first: ProgramExit) -> str | None:
    if any(kernel.name.startswith("nccl") for result in recording.results for kernel in result.kernels):
        return "its NCCL kernels wait for other GPUs, and would hang under Nsight Compute."
    if recording.cases:
        return None
    if len(recording.stepping) > 1:
        return "several of its processes used the GPU, and a step is counted in only one."
    if any(not each.name and each.id != first.process_id for each in recording.stepping):
        return "the GPU was used by a fork, or by a child that is not Python. Start that program directly."
    return None


def _costliest(results: Sequence[Result]) -> list[Result]:
    """A series that shares its kernel with another is left out, with a note."""
    launched = [each for each in results if each.step and each.kernels and each.kernels[0].grid]
    alike = Counter(_key(each.kernels[0]) for each in launched)
    loads = [(each.step.launches * each.time_ns, each) for each in launched if each.step and each.time_ns]
    least_ns, chosen = LEAST_SHARE * sum(load for load, _ in loads), []
    for load, result in sorted(loads, key=lambda each: -each[0]):
        if not load or load < least_ns:
            break
        if alike[_key(result.kernels[0])] > 1:
            result.notes.append(SHARED)
        else:
            chosen.append(result)
    return chosen[:MOST_KERNELS]


def _key(kernel: Kernel) -> tuple[object, ...]:
    """The tracer and the profiler spell a C++ kernel's whole name differently."""
    resources = tuple(kernel.grid or ()), kernel.warps, max(kernel.registers or 0, _FEWEST_REGISTERS)
    return function_name(kernel.name), stable_name(kernel.name), *resources


def _attach(results: Sequence[Result], profiled: Sequence[ncu.ProfiledKernel]) -> None:
    """Gives each kernel the counters of its launches, if they did the work that was timed."""
    ours = Counter(_key(kernel) for result in results for kernel in result.kernels)
    theirs = defaultdict(list)
    for each in profiled:
        seen = Kernel.model_validate(each.fields() | {"name": storable_text(each.name)})
        theirs[_key(seen)].append(seen)
    for result in results:
        for kernel in result.kernels:
            # A step's series is of one launch, and a timing call's kernel is of all its launches in a call.
            launches, time_ns = (1, result.time_ns) if result.step else (kernel.launches, kernel.time_ns)
            found = theirs[key := _key(kernel)]
            is_alone = ours[key] == 1 and [each.launches for each in found] == [launches]
            if is_alone and _took(found[0], time_ns):
                kernel.counters = found[0].counters
        if result.kernels and not any(kernel.counters for kernel in result.kernels):
            result.notes.append(OTHER_WORK)


def _took(seen: Kernel, time_ns: float | None) -> bool:
    if time_ns is None or DURATION not in seen.counters:
        return False
    return abs(seen.counters[DURATION] - time_ns) <= SAME_SHARE * time_ns + SAME_GAP_NS * (seen.launches or 1)

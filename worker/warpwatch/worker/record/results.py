"""Makes results of a recorded program's files: its steps and their kernels, and its timing calls."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from statistics import median
from typing import TYPE_CHECKING, Any

from warpwatch.formats.base.builder import short_name
from warpwatch.formats.base.options import Options
from warpwatch.formats.traces.program import program_results
from warpwatch.formats.traces.timeline import Activity, Resources
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.run import Result
from warpwatch.schema.values import params_key, storable_text
from warpwatch.worker.record.clocks import ClockLog, read_clocks
from warpwatch.worker.record.process_files import RecordedProcess, read_processes
from warpwatch.worker.record.trace_files import NO_CUPTI, has_work, rank_of

if TYPE_CHECKING:
    from warpwatch.recorder.journal import CaseEntry

CLOCKS_FILE = "clocks"
UNCHECKED = "Not checked: a recorded timing call has no reference."


@dataclass
class Recording:
    # Whether the command ran to its end, so that its last step is whole.
    has_ended: bool
    # The processes that gave the results of a step.
    stepping: list[RecordedProcess] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    software: dict[str, str] = field(default_factory=dict)
    machine: dict[str, Any] = field(default_factory=dict)
    # The timing calls, by the NVTX range that each has under Nsight Compute. Each process counts from 0.
    cases: dict[str, list[Result]] = field(default_factory=lambda: defaultdict(list))


def read_recording(folder: Path, program: str, *, has_ended: bool) -> Recording:
    """``program`` is the name that the results get."""
    recording, log = Recording(has_ended), read_clocks(folder / CLOCKS_FILE)
    processes = read_processes(folder)
    ranks = {each.id: rank_of(each.trace_file) for each in processes}
    working = [each for each in processes if each.profilers or has_work(each.trace_file)]
    on_gpu, seen = max(len(working), 1), Counter[tuple[str, str, str]]()
    for process in processes:
        trace, before = process.trace, len(recording.results)
        for entry in process.cases:
            result = _case_result(entry, process, program, seen)
            result.clocks, flags = log.between(entry["start_ns"], entry["end_ns"], on_gpu)
            result.flags += flags
            recording.results.append(result)
            recording.cases[entry["nvtx_range"]].append(result)
        alike = [each.id for each in working if not each.cases and ranks[each.id] == trace.rank]
        place = _place(process, alike)
        if not _add_own_profiles(recording, process, program, place, folder):
            _add_steps(recording, process, program, place, log, on_gpu)
        recording.notes += _trace_notes(process)
        if any(each.step for each in recording.results[before:]):
            recording.stepping.append(process)
        if len(recording.results) > before:
            recording.software = process.software | recording.software
            used = min(trace.activities, default=0)
            recording.machine = recording.machine or next(iter(trace.devices[used:]), {})
        # A trace is large, so only one is held at a time.
        del process.trace, trace
    recording.machine |= log.limits
    recording.notes += filter(None, [log.absent] if recording.results else [])
    return recording


def _place(process: RecordedProcess, alike: Sequence[int]) -> str:
    """``alike`` has the ids of the processes of its rank. A command may start ``torchrun`` twice."""
    places = [f"rank {process.trace.rank}"] * (process.trace.rank is not None)
    if len(alike) > 1 and process.id in alike:
        places.append(f"process {alike.index(process.id) + 1}")
    return ", ".join(places)


def _add_steps(
    recording: Recording, process: RecordedProcess, program: str, place: str, log: ClockLog, on_gpu: int
) -> None:
    trace = process.trace
    # What a benchmark script launches between its timing calls only prepares them.
    last_call = max(
        (max(each["end_ns"], *(end for _, end in each["calls"]), 0) for each in process.cases), default=0
    )
    binaries: dict[str, dict[str, Any]] = {}

    @functools.cache
    def with_binary(name: str, launched: Resources) -> Resources:
        if (fields := process.triton_kernel(name, launched)) is None:
            return launched
        binaries[fields["binary_hash"]] = fields
        return launched._replace(binary_hash=fields["binary_hash"])

    for device, activities in sorted(trace.activities.items()):
        later = [
            each._replace(resources=with_binary(each.name, each.resources))
            for each in activities
            if each.launched_ns > last_call - trace.origin_ns
        ]
        where = ", ".join(filter(None, [place, f"GPU {device}" * (len(trace.activities) > 1)]))
        traced = program_results(
            later, trace.ranges, program, where, only_steps=bool(process.cases), has_ended=recording.has_ended
        )
        start_ns, end_ns = (trace.origin_ns + each for each in traced.span_ns)
        clocks, flags = log.between(start_ns, end_ns, on_gpu) if device == 0 else (None, [])
        for result in traced.results:
            result.clocks, result.flags = clocks, list(flags)
            result.kernels = [
                _with_code(each, binaries.get(each.binary_hash or "")) for each in result.kernels
            ]
        _add_peak(traced.results, process.peaks_bytes.get(device))
        recording.results += traced.results
        recording.notes += traced.notes


def _add_peak(results: Sequence[Result], peak_bytes: int | None) -> None:
    for result in results:
        if result.step and result.step.part == "gpu":
            result.peak_memory_bytes = peak_bytes


def _with_code(traced: Kernel, fields: dict[str, Any] | None) -> Kernel:
    """Triton's description comes first, because a trace rounds some of the resources."""
    return Kernel.model_validate({**dict(traced), **fields, "name": traced.name}) if fields else traced


def _case_result(
    entry: CaseEntry, process: RecordedProcess, program: str, seen: Counter[tuple[str, str, str]]
) -> Result:
    name = entry["name"]
    benchmark = f"{program}: {name['function']}" if name["function"] else program
    if name["test"]:
        file, _, function = name["test"].partition("::")
        benchmark = f"{PurePosixPath(file).with_suffix('')}: {function}"
    params = name["params"] | ({} if process.trace.rank is None else {"rank": process.trace.rank})
    params = {
        _name(axis): _name(value) if isinstance(value, str) else value for axis, value in params.items()
    }
    benchmark, provider = _name(benchmark), _name(name["provider"])
    # Calls that nothing tells apart may time different work, so they are numbered and not pooled.
    seen[key := (benchmark, params_key(params), provider)] += 1
    fields: dict[str, Any] = {"benchmark": benchmark, "params": params, "method": entry["method"]}
    fields["cache"] = entry["cache"]
    fields["provider"] = provider if seen[key] == 1 else _name(f"{provider} #{seen[key]}")
    if entry["error"]:
        return Result.model_validate(fields | {"status": "error", "message": storable_text(entry["error"])})
    fields |= {"samples_ns": entry["samples_ns"], "host_ns": entry["host_ns"]}
    fields["peak_memory_bytes"] = entry["peak_memory_bytes"]
    fields |= {"flags": ["unchecked"], "notes": [UNCHECKED], "kernels": list(_kernels_of(entry, process))}
    return Result.model_validate(fields)


def _name(text: str) -> str:
    return short_name(storable_text(text)) or "default"


def _kernels_of(entry: CaseEntry, process: RecordedProcess) -> Iterator[Kernel]:
    """Describes the kernels of one call, in launch order, from the calls that were traced."""
    trace, groups = process.trace, defaultdict[tuple[str, Resources], list[list[Activity]]](list)
    for start_ns, end_ns in entry["calls"]:
        call = defaultdict(list)
        for each in trace.launched_between(start_ns, end_ns):
            call[each.name, each.resources].append(each)
        for key, launches in call.items():
            groups[key].append(launches)
    for (name, launched), calls in groups.items():
        if launched.grid:
            kernel = launched.kernel(name)
            kernel.launches = round(median(map(len, calls)))
            kernel.time_ns = median(float(sum(each.time_ns for each in call)) for call in calls)
            yield _with_code(kernel, process.triton_kernel(name, launched, entry["triton_keys"]))


def _add_own_profiles(
    recording: Recording, process: RecordedProcess, program: str, place: str, folder: Path
) -> bool:
    """Reads what the program's own profiler saved, and says whether there was any."""
    # The readers are slow to import, and most commands need none.
    from warpwatch.formats.detect import read_path

    saved = [each for each in process.profilers if each["file"]]
    program = _name(", ".join(filter(None, [program, place])))
    # PyTorch's profiler saves the same steps again in each cycle of its schedule.
    for entry in saved[-1:] if saved and saved[-1]["profiler"] != "Proton" else saved:
        try:
            # Only its name is trusted, since the worker may open more than a job may.
            file = folder / Path(entry["file"] or "").name
            runs = [] if file.is_symlink() else read_path(file, Options(benchmark=program))
        except WarpwatchError as error:
            recording.notes.append(f"What {entry['profiler']} saved could not be read: {error}")
            continue
        number = f" {saved.index(entry) + 1}" * (entry["profiler"] == "Proton" and len(saved) > 1)
        for result in (result for run in runs for result in run.results):
            if result.method is None:
                result.method, result.params = "trace", {"program": _name(program + number), **result.params}
            recording.results.append(result)
        if len(process.peaks_bytes) == 1:
            _add_peak([each for run in runs for each in run.results], *process.peaks_bytes.values())
        recording.notes.append(f"The program ran {entry['profiler']}, so its figures are from that.")
    if process.profilers and not saved:
        recording.notes.append(f"Tracing ended when the program started {process.profilers[0]['profiler']}.")
    return bool(saved)


def _trace_notes(process: RecordedProcess) -> Sequence[str]:
    trace, notes = process.trace, []
    if trace.error == NO_CUPTI:
        notes.append(
            "Nothing was traced, because CUPTI was not found. Install the CUDA toolkit, or set CUDA_HOME."
        )
    elif trace.error:
        notes.append(f"Nothing was traced: CUPTI gave error {trace.error}. Another profiler may be attached.")
    if trace.dropped:
        notes.append(f"CUPTI lost {trace.dropped:,} records, so some launches are missing.")
    if trace.overflowed:
        notes.append(f"Only the last {sum(map(len, trace.activities.values())):,} launches were kept.")
    return notes

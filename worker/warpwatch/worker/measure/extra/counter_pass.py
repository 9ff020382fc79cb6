"""Adds hardware counters to timed results, by running them again under Nsight Compute."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from warpwatch.formats.ncu.binary_report import find_ncu
from warpwatch.formats.ncu.errors import NO_PERMISSION, error_message
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.measure.extra import ncu
from warpwatch.worker.measure.extra.extra_passes import ExtraPasses, MeasuredResult, nvtx_range
from warpwatch.worker.measure.partial_results import PartialResults

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Fields, Plan


def add_counters(passes: ExtraPasses) -> list[str]:
    """Adds counters to each timed result, and returns notes for the run as a whole."""
    if not (chosen := passes.results("ok")):
        return []
    if (program := find_ncu()) is None:
        _add_kernel_names(passes, chosen)
        return ["No counters: Nsight Compute (ncu) was not found on PATH or in the CUDA toolkit."]
    profiler, notes = ncu.Profiler.of_this_gpu(program), []
    if not profiler.dram_bytes:
        notes.append("This GPU has no counters of the bytes that DRAM moves.")
    for warm in (False, True):
        if group := [each for each in chosen if passes.is_warm(each) == warm]:
            notes += _count(passes, replace(profiler, flush=not warm), group)
    return list(dict.fromkeys(notes))


def _count(passes: ExtraPasses, profiler: ncu.Profiler, chosen: Sequence[MeasuredResult]) -> list[str]:
    plan, notes = passes.plan("profile", chosen), []
    ranges, partial, failure = _profile(passes, profiler, plan, ncu.COUNTERS)
    if not ranges and "metric" in (failure or "").lower():
        notes.append(f"Fewer counters were taken: {failure}")
        ranges, partial, failure = _profile(passes, profiler, plan, ncu.ESSENTIAL)
    if not ranges:
        _add_kernel_names(passes, chosen)
        return [f"No counters: {failure or 'Nsight Compute saw no kernel'}"]
    for number, (key, provider, fields) in enumerate(chosen):
        outcome, profiled = partial.outcome(key, provider), ranges.get(nvtx_range(number))
        if outcome.get("status") != "profiled" or not profiled:
            fields["notes"].append(f"No counters: {outcome.get('message') or failure or 'no kernel ran'}")
        elif not _ran_same_kernels(outcome, fields):
            fields["notes"].append("No counters: under the profiler it ran other kernels than were timed.")
        else:
            fields["kernels"] = _merge_kernels(fields["kernels"], [each.fields() for each in profiled])
    return notes


def _profile(
    passes: ExtraPasses, profiler: ncu.Profiler, plan: Plan, counters: Sequence[str]
) -> tuple[dict[str, list[ncu.ProfiledKernel]], PartialResults, str | None]:
    """Returns the kernels of each NVTX range, what the processes reported, and any error."""
    with passes.launcher.scratch() as scratch:
        reports: list[Path] = []

        def wrapper() -> list[str]:
            # If ncu lacked a permission or a metric once, it would fail for every other result too.
            last = _read(reports[-1]) if reports else ""
            if not ncu.read_report(last) and (
                NO_PERMISSION in last or "metric" in (error_message(last) or "")
            ):
                raise WarpwatchError(last)
            reports.append(Path(scratch, f"{len(reports)}.csv"))
            return profiler.command(reports[-1], counters)

        partial, failure = passes.run(plan, "Reading counters", wrapper, {"LC_ALL": "C.UTF-8"})
        texts = [_read(report) for report in reports]
    ranges = {label: kernels for text in texts for label, kernels in ncu.read_report(text).items()}
    if not passes.launcher.stop.is_set():
        failure = error_message("\n".join(texts)) or failure
    return ranges, partial, failure


def _add_kernel_names(passes: ExtraPasses, chosen: Sequence[MeasuredResult]) -> None:
    """Without Nsight Compute, torch's profiler can still name the kernels that Triton did not compile."""
    partial, _ = passes.run({**passes.plan("profile", chosen), "traced": True}, "Naming kernels")
    for key, provider, fields in chosen:
        outcome = partial.outcome(key, provider)
        if outcome.get("status") == "profiled" and _ran_same_kernels(outcome, fields):
            fields["kernels"] = _merge_kernels(fields["kernels"], outcome["kernels"])


def _read(report: Path) -> str:
    return report.read_text(errors="replace") if report.exists() else ""


def _ran_same_kernels(outcome: Fields, timed: Fields) -> bool:
    return bool(outcome["hashes"] == [kernel["binary_hash"] for kernel in timed["kernels"]])


def _merge_kernels(from_triton: list[Fields], profiled: list[Fields]) -> list[Fields]:
    """Returns the profiler's kernels in launch order, each with what Triton recorded about it."""
    unmatched, kernels = list(from_triton), []
    for seen in profiled:
        known = next((kernel for kernel in unmatched if kernel["name"] == seen["name"]), None)
        if known is not None:
            unmatched.remove(known)
        kernels.append(seen | (known or {}) | {"launches": seen["launches"]})
    return kernels + unmatched

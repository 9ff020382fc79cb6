"""Adds hardware counters to timed results, by running them again under Nsight Compute."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from warpwatch.formats.ncu.binary_report import find_ncu
from warpwatch.formats.ncu.errors import NO_PERMISSION, error_message
from warpwatch.formats.ncu.source_page import CountedLaunch, CutShort, read_launches
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.host.processes import run_to_end
from warpwatch.worker.measure.extra import ncu
from warpwatch.worker.measure.extra.extra_passes import ExtraPasses, MeasuredResult, nvtx_range
from warpwatch.worker.measure.extra.kernel_times import binary_hashes, merge_kernels
from warpwatch.worker.measure.extra.line_counters import add_line_counters, attach_pages
from warpwatch.worker.measure.partial_results import PartialResults

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Fields, Plan

# These follow from the traffic, so they are no longer true once that has been counted again.
_FROM_TRAFFIC = ("gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed", "lts__t_sector_hit_rate.pct")


def add_counters(passes: ExtraPasses) -> list[str]:
    """Adds counters to each timed result, and returns notes for the run as a whole."""
    if not (chosen := passes.results("ok")):
        return []
    if (program := find_ncu()) is None:
        return ["No counters: Nsight Compute (ncu) was not found on PATH or in the CUDA toolkit."]
    profiler, notes = ncu.Profiler.of_this_gpu(program), []
    if not profiler.dram_bytes:
        notes.append("This GPU has no counters of the bytes that DRAM moves.")
    for warm in (False, True):
        if group := [each for each in chosen if passes.is_warm(each) == warm]:
            notes += _count(passes, replace(profiler, flush=not warm), group)
    # Replaying a kernel displaces what L2 held for it, from a warm cache or from the kernel before it.
    cached = [each for each in chosen if _counted_launches(each.fields) > (0 if passes.is_warm(each) else 1)]
    if profiler.dram_bytes and cached:
        _count_traffic(passes, replace(profiler, flush=False), cached)
    return list(dict.fromkeys(notes))


def _count(passes: ExtraPasses, profiler: ncu.Profiler, chosen: Sequence[MeasuredResult]) -> list[str]:
    plan, notes = passes.plan("profile", chosen), []
    ranges, partial, failure = _profile(passes, profiler, plan, ncu.COUNTERS)
    if not ranges and "metric" in (failure or "").lower():
        notes.append(f"Fewer counters were taken: {failure}")
        ranges, partial, failure = _profile(passes, profiler, plan, ncu.ESSENTIAL)
    if not ranges:
        return [f"No counters: {failure or 'Nsight Compute saw no kernel'}"]
    for number, (key, provider, fields) in enumerate(chosen):
        outcome, profiled = partial.outcome(key, provider), ranges.get(nvtx_range(number))
        if outcome.get("status") != "profiled" or not profiled:
            fields["notes"].append(f"No counters: {outcome.get('message') or failure or 'no kernel ran'}")
        elif outcome["hashes"] != binary_hashes(fields):
            fields["notes"].append("No counters: under the profiler it ran other kernels than were timed.")
        else:
            fields["kernels"] = merge_kernels(fields["kernels"], [each.fields() for each in profiled])
            _add_lines(fields["kernels"], profiled, outcome.get("binaries", ()))
    return notes


def _add_lines(kernels: list[Fields], profiled: list[ncu.ProfiledKernel], binaries: Sequence[Fields]) -> None:
    instructions = {each["binary_hash"]: each.get("instructions", ()) for each in binaries}
    for kernel, seen in zip(kernels, profiled, strict=False):
        add_line_counters(kernel, instructions.get(kernel.get("binary_hash"), ()), seen.pages)


def _counted_launches(fields: Fields) -> int:
    return sum(kernel["launches"] for kernel in fields["kernels"] if "counters" in kernel)


def _count_traffic(passes: ExtraPasses, profiler: ncu.Profiler, chosen: Sequence[MeasuredResult]) -> None:
    """Counts DRAM's bytes again, with each kernel finding in L2 what the one before it left there."""
    plan = passes.plan("profile", chosen)
    plan["cold_ranges"] = passes.cold_ranges(chosen)
    ranges, _, _ = _profile(passes, profiler, plan, ncu.TRAFFIC)
    for number, (_, _, fields) in enumerate(chosen):
        kernels = [kernel for kernel in fields["kernels"] if "counters" in kernel]
        again = ranges.get(nvtx_range(number), [])
        launched = [(each.name, len(each.launches)) for each in again]
        if launched != [(each["name"], each["launches"]) for each in kernels]:
            continue
        for kernel, seen in zip(kernels, again, strict=True):
            if (traffic := seen.counters()).keys() >= set(ncu.TRAFFIC):
                kept = {name: each for name, each in kernel["counters"].items() if name not in _FROM_TRAFFIC}
                kernel |= {"counters": kept | traffic, "traffic_as_timed": True}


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
        ranges: dict[str, list[ncu.ProfiledKernel]] = {}
        names = {name for case in partial.cases.values() for name in _triton_names(case.results.values())}
        for report, text in zip(reports, texts, strict=True):
            ranges |= (own := ncu.read_report(text))
            if names and report.with_suffix(ncu.BINARY).exists():
                pages = _source_pages(passes, profiler, report, names)
                attach_pages([kernel for kernels in own.values() for kernel in kernels], pages)
    if not passes.launcher.stop.is_set():
        failure = error_message("\n".join(texts)) or failure
    return ranges, partial, failure


def _triton_names(outcomes: Collection[Fields]) -> list[str]:
    return [each["name"] for outcome in outcomes for each in outcome.get("binaries", ())]


def _source_pages(
    passes: ExtraPasses, profiler: ncu.Profiler, report: Path, names: Collection[str]
) -> list[CountedLaunch]:
    """The counters of whole kernels stand without these, so a failure here only leaves the lines bare."""
    launcher, command = passes.launcher, profiler.source_page_command(report, names)
    with contextlib.suppress(WarpwatchError, CutShort):
        run_to_end(command, launcher.stop, {"LC_ALL": "C.UTF-8"}, log=launcher.log, sandbox=launcher.sandbox)
        return read_launches(_read(report.with_suffix(".sass")))
    return []


def _read(report: Path) -> str:
    return report.read_text(errors="replace") if report.exists() else ""

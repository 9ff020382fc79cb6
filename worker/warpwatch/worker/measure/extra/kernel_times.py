"""Gives each kernel of a call its name and its own time, by running the call again under torch's profiler.

That happens in a process of its own, because a process that has been profiled launches more slowly.
"""

from __future__ import annotations

from statistics import median
from typing import TYPE_CHECKING

from warpwatch.schema.profiles import KERNELS_ONLY
from warpwatch.worker.measure.extra.extra_passes import ExtraPasses, MeasuredResult

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Fields

_NOTE = "This is the time of its kernels and copies alone, without the host's work between them."


def add_kernel_times(passes: ExtraPasses, *, only_waiting: bool) -> None:
    """A call that is known to be one kernel is left alone, since its time is that kernel's."""
    chosen = [
        each
        for each in passes.results("ok")
        if "host_wait" in each.fields or not (only_waiting or _is_one_counted_launch(each.fields))
    ]
    if not chosen:
        return
    plan = passes.plan("profile", chosen)
    plan["traced"] = True
    plan["cold_ranges"] = passes.cold_ranges(chosen)
    partial, _ = passes.run(plan, "Timing kernels")
    for result in chosen:
        outcome = partial.outcome(result.case, result.provider)
        # The counter pass may have reordered the kernels, so only here is their order not compared.
        timed = sorted(binary_hashes(result.fields))
        if outcome.get("status") == "profiled" and sorted(outcome["hashes"]) == timed:
            _add_times(result.fields, outcome["kernels"])
            if "host_wait" in result.fields and median(outcome.get("gpu_samples_ns") or [0]):
                _add_result(passes, result, outcome["gpu_samples_ns"])


def _is_one_counted_launch(fields: Fields) -> bool:
    return [("counters" in each, each.get("launches")) for each in fields["kernels"]] == [(True, 1)]


def _add_times(fields: Fields, traced: list[Fields]) -> None:
    kernels = fields["kernels"]
    if not any("counters" in each for each in kernels):
        fields["kernels"] = merge_kernels(kernels, traced)
    # The two profilers spell a C++ kernel's name differently, but both list the kernels in launch order.
    elif [(each.get("grid"), each.get("launches")) for each in kernels] == [
        (e.get("grid"), e["launches"]) for e in traced
    ]:
        for kernel, seen in zip(kernels, traced, strict=True):
            kernel["time_ns"] = seen.get("time_ns")


def _add_result(passes: ExtraPasses, result: MeasuredResult, samples_ns: list[float]) -> None:
    case, name = passes.measured.cases[result.case], result.provider + KERNELS_ONLY
    whole = passes.measured.results_by_provider(case)[result.provider]
    assert case.providers is not None
    case.providers[name] = {"method": "trace", "cache": whole.get("cache")}
    flags = [each for each in whole["flags"] if each in ("unchecked", "throttled", "contended")]
    # The compile time stays with the provider's own result, so that a rise is reported once.
    kernels = [
        {key: value for key, value in each.items() if key != "compile_ns"} for each in whole["kernels"]
    ]
    case.results[name] = {
        "status": "ok",
        "samples_ns": samples_ns,
        "flags": flags,
        "notes": [_NOTE],
        "kernels": kernels,
    }


def binary_hashes(timed: Fields) -> list[str]:
    """Returns the hashes of a result's Triton binaries, which an extra pass must launch again."""
    return [kernel["binary_hash"] for kernel in timed["kernels"] if "binary_hash" in kernel]


def merge_kernels(from_triton: list[Fields], profiled: list[Fields]) -> list[Fields]:
    """Returns the profiler's kernels in launch order, each with what Triton recorded about it."""
    unmatched, kernels = list(from_triton), []
    for seen in profiled:
        known = next((kernel for kernel in unmatched if kernel["name"] == seen["name"]), None)
        if known is not None:
            unmatched.remove(known)
        kernels.append(seen | (known or {}) | {"launches": seen["launches"]})
    return kernels + unmatched

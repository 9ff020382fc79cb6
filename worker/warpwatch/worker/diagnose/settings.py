"""Searches the head's launch options and its autotuner's configurations for one that wins the time back.

Each setting is first tried alone. The best ones are then combined, and timed again in a new process, so
that the winner's time is not merely the luckiest of many.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from warpwatch.schema.answers.diagnosis import Experiment
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.values import LONGEST_NAME
from warpwatch.units.formatting import duration, percent, shortened
from warpwatch.worker.diagnose.trials import Study, TrialResult, observe

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import CapturedKernel, Variant

WARPS, STAGES, REGISTER_LIMITS = (1, 2, 4, 8, 16, 32), (1, 2, 3, 4, 5), (32, 64, 96, 128, 168, 255)
MOST_CONFIGS = 24
_AS_IT_IS = "as it is"


def search_settings(study: Study) -> Experiment:
    kernel, captured = study.kernel_of(study.head), study.captured_of(study.head)
    if not kernel or not captured or not captured["takes_options"]:
        conclusion = "The call launches no kernel of @triton.jit itself, so it has no settings to try."
        return Experiment(name="settings", outcome="skipped", conclusion=conclusion)
    if not study.is_timed:
        return Experiment(name="settings", outcome="skipped", conclusion="Timing a setting takes a GPU.")
    variants = {_label(each): _with_options(study, each) for each in _options(kernel, captured)}
    others = [config for config in captured["configs"] if config != kernel.autotune]
    variants |= {_label(each): _with_config(study, each) for each in others[:MOST_CONFIGS]}
    seen = _observe(study, "the head's settings", variants)
    details = [f"Of the autotuner's {len(others)} other configurations, {MOST_CONFIGS} were tried."] * (
        len(others) > MOST_CONFIGS
    )
    if gains := _gains(seen):
        finalists = {gains[0]: variants[gains[0]]}
        options = [variants[name]["options"].get(kernel.name, {}) for name in reversed(gains)]
        if len(combined := {key: value for each in options for key, value in each.items()}) > 1:
            finalists[_label(combined)] = _with_options(study, combined)
        again = _observe(study, "the best settings", finalists)
        seen, gains = seen | again, _gains(again)
    by_time = sorted(seen.items(), key=lambda each: each[1].result.time_ns or math.inf)
    trials = [
        study.trial("base", study.base),
        *(study.trial(f"head, {name}", each) for name, each in by_time),
    ]
    found = Experiment(name="settings", outcome="found", conclusion="", details=details, trials=trials)
    timed = [name for name in variants if seen[name].result.time_ns]
    if gains:
        found.conclusion = _advice(study, gains[0], seen[gains[0]])
    elif timed and seen[_AS_IT_IS].result.time_ns:
        found.outcome = "cleared"
        found.conclusion = (
            f"No setting makes the head faster. Of {len(variants)}, {len(timed)} could be timed."
        )
    else:
        found.outcome, found.conclusion = "failed", "No setting could be timed against the head as it is."
    return found


def _options(kernel: Kernel, captured: CapturedKernel) -> Iterator[dict[str, int]]:
    warps, registers = kernel.warps or 4, kernel.registers or 0
    # A thread of fewer warps holds more. A kernel that spills would only spill more, and compile for minutes.
    fewest = warps if kernel.spill_bytes else warps / 2 if registers > 64 else warps / 4
    yield from ({"num_warps": each} for each in WARPS if each != warps and fewest <= each <= warps * 4)
    # Stages apply only to loops.
    if "scf.for" in captured["code"].get("ttir", kernel.code.get("ttgir", "")):
        yield from ({"num_stages": each} for each in STAGES if each != kernel.stages)
    # A lower limit fits more warps on an SM. A higher one can help only a kernel that spills.
    if kernel.spill_bytes:
        limits = [each for each in REGISTER_LIMITS if each > registers]
    else:
        limits = [each for each in REGISTER_LIMITS if each < registers]
    yield from ({"maxnreg": each} for each in limits[-2:])


def _label(settings: Mapping[str, Any]) -> str:
    return shortened(", ".join(f"{name}={value}" for name, value in settings.items()), LONGEST_NAME)


def _with_options(study: Study, options: dict[str, Any]) -> Variant:
    return {"autotune": study.head.as_tuned["autotune"], "options": {study.kernel or "": options}}


def _with_config(study: Study, config: dict[str, Any]) -> Variant:
    return {"autotune": study.head.as_tuned["autotune"] | {study.kernel or "": [config]}, "options": {}}


def _observe(study: Study, title: str, variants: Mapping[str, Variant]) -> dict[str, TrialResult]:
    with_control = {_AS_IT_IS: study.head.as_tuned, **variants}
    return observe(study.head.prepared, study.pair, study.open_progress, title, with_control)


def _gains(seen: Mapping[str, TrialResult]) -> list[str]:
    """Names the settings that beat the unchanged head of their own process, fastest first."""
    faster = [name for name, each in seen.items() if each.against(seen[_AS_IT_IS]).verdict == "faster"]
    return sorted(faster, key=lambda name: seen[name].result.time_ns or math.inf)


def _advice(study: Study, label: str, best: TrialResult) -> str:
    trial, base_time = study.trial(label, best), duration(study.base.result.time_ns)
    if trial.won_back is None:
        gain = f"where the base takes {base_time}"
    elif trial.won_back >= 1:
        gain = f"which is at least as fast as the base's {base_time}"
    else:
        gain = f"which wins back {percent(trial.won_back)} of the loss"
    check = (
        "Its output is right." if trial.checked else "Its output was not checked, as there is no reference."
    )
    return f"With {label} for {study.kernel}, the call takes {duration(trial.time_ns)}, {gain}. {check}"

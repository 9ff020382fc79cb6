"""Measures one case with something changed, which is what every experiment does."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from warpwatch.analysis.compare.causes.find import failure
from warpwatch.analysis.compare.causes.ranking import slows_down
from warpwatch.analysis.compare.measurement import Reading
from warpwatch.analysis.compare.verdicts import judge
from warpwatch.schema.answers.comparison import Pair
from warpwatch.schema.answers.diagnosis import Trial
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.run import FAILURES, Result, Run
from warpwatch.worker.ab.interleave import ProgressFactory, measure_completely
from warpwatch.worker.env.prepare import Prepared
from warpwatch.worker.measure.launcher import Launcher
from warpwatch.worker.measure.runner import launcher_for

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Capture, CapturedKernel, ExperimentPlan, Variant

UNCHANGED: Variant = {"autotune": {}, "options": {}}
# An experiment that wins back this share of the lost time has found the cause. One below CLEARS has not.
EXPLAINS, CLEARS = 2 / 3, 0.2
TOO_SMALL = "the slowdown is too small to tell that from the noise of single runs"

Launch = TypeVar("Launch")


@dataclass(frozen=True)
class TrialResult:
    """One result of an experiment, with what the measuring process captured of its kernels."""

    prepared: Prepared
    run: Run
    result: Result
    capture: Capture | None

    def launched(self, name: str | None) -> list[Kernel]:
        """Returns a Triton kernel once for each binary and grid that it was launched with."""
        return [each for each in self.result.kernels if each.name == name and each.binary_hash]

    @property
    def ptxas(self) -> tuple[str, str] | None:
        """The path and the version of the ptxas that ran."""
        return self.capture["ptxas"] if self.capture else None

    @property
    def as_tuned(self) -> Variant:
        """The variant that holds each autotuner to what it chose here."""
        choices: dict[str, list[dict[str, object]]] = {}
        for kernel in self.result.kernels:
            if kernel.autotune:
                choices.setdefault(kernel.name, []).append(dict(kernel.autotune))
        return {"autotune": choices, "options": {}}

    def against(self, base: TrialResult) -> Pair:
        return judge([(base.run, base.result)], [(self.run, self.result)])


def got_worse(pair: Pair) -> bool:
    """With no GPU there are no times, so worse resources or more instructions stand in for them."""
    if pair.head is None or pair.head.status != "compiled":
        return pair.verdict == "slower"
    grew = any(each.kind == "instructions" and slows_down(each) for each in pair.causes)
    return grew or pair.verdict == "worse_resources"


def observe(
    prepared: Prepared,
    pair: Pair,
    open_progress: ProgressFactory,
    title: str,
    variants: Mapping[str, Variant],
    *,
    ptxas: str | None = None,
    counters: bool = False,
) -> dict[str, TrialResult]:
    """Checks the variants of the pair's provider, and times them interleaved in one process."""
    with launcher_of(prepared).scratch() as scratch, open_progress(title) as progress:
        file = Path(scratch, "capture.json")
        plan: ExperimentPlan = {
            "provider": pair.provider,
            "variants": dict(variants),
            "ptxas": ptxas,
            "capture": str(file),
        }
        case = [(pair.benchmark, pair.params)]
        run = measure_completely(
            prepared, progress, cases=case, providers=[], counters=counters, experiment=plan
        )
        capture = _read_capture(file)
    results = {each.provider: each for each in run.results if each.benchmark == pair.benchmark}
    if missing := [name for name in variants if name not in results]:
        failed = next((each for each in run.results if each.status in FAILURES), None)
        raise WarpwatchError(failure(Reading.of(run, failed)) if failed else f"{missing[0]} has no result")
    return {name: TrialResult(prepared, run, results[name], capture) for name in variants}


def launcher_of(prepared: Prepared) -> Launcher:
    return launcher_for(prepared.request, prepared.interpreter, prepared.home, prepared.stop)


def _read_capture(file: Path) -> Capture | None:
    """A job's code writes this file, so it must not be a link to one that the job may not read."""
    try:
        with open(file, "rb", opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW)) as opened:
            capture: Capture = json.load(opened)
    except (OSError, ValueError):
        return None
    return capture


@dataclass(frozen=True)
class Study:
    """A case that got slower, as both sides ran it.

    ``kernel`` names the head's Triton kernel that changed most, and ``base_kernel`` the one that it replaced.
    ``place`` says which of its binaries and grids is meant.
    """

    pair: Pair
    base: TrialResult
    head: TrialResult
    open_progress: ProgressFactory
    kernel: str | None = None
    base_kernel: str | None = None
    place: int = 0

    @property
    def is_timed(self) -> bool:
        return bool(self.base.result.time_ns and self.head.result.time_ns)

    @property
    def noise(self) -> float:
        """The share of the lost time by which one trial can differ from another by chance."""
        pair = self.head.against(self.base)
        if not pair.ratio or not pair.interval or pair.ratio <= 1:
            return math.inf
        return math.log(pair.interval[1] / pair.ratio) / math.log(pair.ratio)

    def kernel_of(self, seen: TrialResult) -> Kernel | None:
        return self._at_place(seen.launched(self.kernel) or seen.launched(self.base_kernel))

    def captured_of(self, seen: TrialResult) -> CapturedKernel | None:
        if not (kernel := self.kernel_of(seen)) or not seen.capture:
            return None
        return self._at_place([each for each in seen.capture["kernels"] if each["name"] == kernel.name])

    def _at_place(self, launches: list[Launch]) -> Launch | None:
        return launches[min(self.place, len(launches) - 1)] if launches else None

    def observe(
        self, prepared: Prepared, title: str, variant: Variant, ptxas: str | None = None
    ) -> TrialResult:
        variants = {self.pair.provider: variant}
        return observe(prepared, self.pair, self.open_progress, title, variants, ptxas=ptxas)[
            self.pair.provider
        ]

    def won_back(self, time_ns: float | None) -> float | None:
        fast, slow = self.base.result.time_ns, self.head.result.time_ns
        return (
            round((slow - time_ns) / (slow - fast), 2) if time_ns and fast and slow and slow > fast else None
        )

    def trial(self, label: str, seen: TrialResult) -> Trial:
        result, kernel = seen.result, self.kernel_of(seen)
        return Trial(
            label=label,
            status=result.status,
            message=failure(Reading.of(seen.run, result)) if result.message else None,
            time_ns=result.time_ns,
            won_back=self.won_back(result.time_ns),
            checked=result.max_error is not None,
            registers=kernel.registers if kernel else None,
            spill_bytes=kernel.spill_bytes if kernel else None,
        )

    def both_sides(self, base_words: str = "", head_words: str = "") -> list[Trial]:
        return [self.trial(f"base{base_words}", self.base), self.trial(f"head{head_words}", self.head)]

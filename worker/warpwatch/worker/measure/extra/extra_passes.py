"""What the extra passes share. An extra pass runs measured providers again, to add to their results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.measure.launcher import Launcher
from warpwatch.worker.measure.partial_results import PartialResults
from warpwatch.worker.measure.passes import Progress, run_pass

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Fields, PassName, Plan, Rerun


class MeasuredResult(NamedTuple):
    """A result of the timing pass. An extra pass changes ``fields`` in place."""

    case: str
    provider: str
    fields: Fields


@dataclass(frozen=True)
class ExtraPasses:
    """``timing_plan`` and ``measured`` are the plan and the results of the timing pass."""

    launcher: Launcher
    timing_plan: Plan
    measured: PartialResults
    progress: Progress
    timeout_s: float

    def results(self, status: str) -> list[MeasuredResult]:
        """Returns the results with this status that can be run again.

        That leaves out the measured peaks, and perf_report functions that did their own timing.
        """
        return [
            MeasuredResult(key, provider, fields)
            for key, case in self.measured.cases.items()
            for provider, fields in case.results.items()
            if fields["status"] == status and case.ceiling is None
            if "origin" not in fields or fields["origin"]["call"] is not None
        ]

    def is_warm(self, result: MeasuredResult) -> bool:
        whole = self.measured.results_by_provider(self.measured.cases[result.case])[result.provider]
        return whole.get("cache") == "warm"

    def cold_ranges(self, chosen: Sequence[MeasuredResult]) -> list[str]:
        return [nvtx_range(number) for number, each in enumerate(chosen) if not self.is_warm(each)]

    def plan(self, name: PassName, chosen: Sequence[MeasuredResult]) -> Plan:
        """Returns a plan that runs only these results, with the configurations that autotuners chose."""
        only: dict[str, dict[str, Rerun]] = {}
        for number, (key, provider, fields) in enumerate(chosen):
            choices: dict[str, list[Fields]] = {}
            for kernel in fields.get("kernels", []):
                if "autotune" in kernel:
                    choices.setdefault(kernel["name"], []).append(kernel["autotune"])
            only.setdefault(key, {})[provider] = {
                "autotune": choices,
                "range": nvtx_range(number),
                "origin": fields.get("origin"),
            }
        return {**self.timing_plan, "pass": name, "only": only, "ceilings": False}

    def run(
        self,
        plan: Plan,
        phase: str,
        wrapper: Callable[[], Sequence[str]] = tuple,
        variables: Mapping[str, str] | None = None,
        partial: PartialResults | None = None,
    ) -> tuple[PartialResults, str | None]:
        """Returns what the pass reported, and why it ended early if it did. Its failure fails no run."""
        partial = partial or PartialResults()
        try:
            if not self.launcher.stop.is_set():
                run_pass(
                    self.launcher,
                    plan,
                    partial,
                    phase=phase,
                    progress=self.progress,
                    timeout_s=self.timeout_s,
                    wrapper=wrapper,
                    variables=variables,
                )
        except WarpwatchError as error:
            return partial, str(error)
        return partial, "the run was stopped" if self.launcher.stop.is_set() else None


def nvtx_range(number: int) -> str:
    """Names the range that the chosen result with this index runs in."""
    return f"warpwatch-{number}"

"""Finds the cases that got slower between two prepared sides, and runs the experiments on each."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from warpwatch.analysis.compare.report.phrases import case_words
from warpwatch.analysis.findings.profile import profiled_ns
from warpwatch.schema.answers.comparison import Comparison, Pair
from warpwatch.schema.answers.diagnosis import CaseDiagnosis, Diagnosis, Experiment, ExperimentName
from warpwatch.schema.config.file import Thresholds
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Run
from warpwatch.schema.values import storable_text
from warpwatch.worker.ab.interleave import Interleaver, ProgressFactory, SideName, errors_of
from warpwatch.worker.ab.rounds import USUAL_ROUNDS, compare_rounds, measure_until_decided
from warpwatch.worker.diagnose.autotuner import hold_autotuner
from warpwatch.worker.diagnose.ptxas import swap_ptxas
from warpwatch.worker.diagnose.releases import bisect_releases
from warpwatch.worker.diagnose.reproducer import reproduce
from warpwatch.worker.diagnose.settings import search_settings
from warpwatch.worker.diagnose.stages import compare_stages
from warpwatch.worker.diagnose.trials import UNCHANGED, Study, TrialResult, got_worse, launcher_of, observe
from warpwatch.worker.env.prepare import Prepared
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.standby import Standby

STOPPED = "The diagnosis was stopped before its end."


class Diagnosed(NamedTuple):
    diagnosis: Diagnosis
    # Of every case, including those that did not get slower.
    comparison: Comparison
    # For each diagnosed case, the base's run and the head's that have its counters.
    runs: list[tuple[Run, Run]]


@dataclass(frozen=True)
class Procedure:
    sides: Mapping[SideName, Prepared]
    open_progress: ProgressFactory
    thresholds: Thresholds | None
    most_cases: int
    rounds: int | None = None

    def diagnose(self) -> Diagnosed:
        """If it is stopped during the experiments, it returns what it has."""
        launchers = [launcher_of(side) for side in self.sides.values()]
        with Standby(launchers, self.sides["head"].request.device, USUAL_ROUNDS):
            return self._diagnose()

    def _diagnose(self) -> Diagnosed:
        started_at = datetime.now(UTC)
        interleaver = Interleaver(
            {name: _plain(side) for name, side in self.sides.items()}, self.open_progress
        )
        comparison = measure_until_decided(interleaver, self.thresholds, self.rounds)
        worse = [pair for pair in comparison.items if got_worse(pair)]
        worse.sort(key=lambda pair: -(pair.ratio or 1))
        notes, cases = list(comparison.notes), list[CaseDiagnosis]()
        runs = []
        if len(worse) > self.most_cases:
            notes.append(
                f"Of the {len(worse):,} cases that got slower, the worst {self.most_cases} were diagnosed."
            )
        try:
            for pair in worse[: self.most_cases]:
                study = self._study(pair, interleaver.runs)
                cases.append(case := CaseDiagnosis(pair=study.pair, kernel=study.kernel))
                runs.append((study.base.run, study.head.run))
                _run_experiments(study, case)
        except StoppedError:
            notes.append(STOPPED)
        diagnosis = Diagnosis(
            id=uuid.uuid4(),
            project=comparison.head.project,
            started_at=started_at,
            finished_at=datetime.now(UTC),
            base=comparison.base,
            head=comparison.head,
            notes=notes,
            cases=cases,
        )
        return Diagnosed(diagnosis, comparison, runs)

    def _study(self, pair: Pair, earlier: Mapping[SideName, list[Run]]) -> Study:
        """Measures the case once more on each side, with counters, and captures its kernels."""
        seen: dict[SideName, TrialResult] = {}
        for name, side in self.sides.items():
            title, variants = f"the {name}, on {case_words(pair)}", {pair.provider: UNCHANGED}
            with errors_of(name):
                observed = observe(
                    side, pair, self.open_progress, title, variants, counters=side.request.counters
                )
            seen[name] = observed[pair.provider]
        again = compare_rounds(
            [*earlier["base"], seen["base"].run], [*earlier["head"], seen["head"].run], self.thresholds
        )
        key = pair.benchmark, pair.params, pair.provider
        pair = next(each for each in again.items if (each.benchmark, each.params, each.provider) == key)
        return Study(
            pair, seen["base"], seen["head"], _changed_most(seen["base"], seen["head"]), self.open_progress
        )


def _plain(side: Prepared) -> Prepared:
    return replace(side, request=replace(side.request, counters=False, kernel_times=False))


def _changed_most(base: TrialResult, head: TrialResult) -> str | None:
    """Names the head's Triton kernel that lost most time. Without profiles, it takes a recompiled one."""

    def loss(name: str) -> tuple[float, bool]:
        before, after = ([each for each in side.result.kernels if each.name == name] for side in (base, head))
        times = [sum(profiled_ns(each) or 0 for each in kernels) for kernels in (before, after)]
        return times[1] - times[0], {each.binary_hash for each in before} != {
            each.binary_hash for each in after
        }

    return max((each.name for each in head.result.kernels if each.binary_hash), key=loss, default=None)


def _run_experiments(study: Study, case: CaseDiagnosis) -> None:
    """Adds each experiment to the case as it ends. One that fails leaves the others to run."""

    def write_reproducer(study: Study) -> Experiment:
        experiment, case.reproducer = reproduce(study)
        return experiment

    experiments: dict[ExperimentName, Callable[[Study], Experiment]] = {
        "autotuner": hold_autotuner,
        "ptxas": swap_ptxas,
        "stages": compare_stages,
        "settings": search_settings,
        "releases": bisect_releases,
        "reproducer": write_reproducer,
    }
    for name, run in experiments.items():
        try:
            case.experiments.append(run(study))
        except StoppedError:
            raise
        except WarpwatchError as error:
            conclusion = storable_text(f"It could not be run: {error}", 2000)
            case.experiments.append(Experiment(name=name, outcome="failed", conclusion=conclusion))

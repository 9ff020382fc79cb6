"""Finds the cases that got slower between two prepared sides, and runs the experiments on each."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from warpwatch.analysis.compare.causes.find import failure
from warpwatch.analysis.compare.measurement import Reading
from warpwatch.analysis.compare.report.phrases import case_words
from warpwatch.analysis.findings.profile import profiled_ns
from warpwatch.analysis.kernels.ir_diff import kernel_pairs
from warpwatch.schema.answers.comparison import Comparison, Pair
from warpwatch.schema.answers.diagnosis import CaseDiagnosis, Diagnosis, Experiment, ExperimentName
from warpwatch.schema.config.file import Thresholds
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.run import FAILURES, Run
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
    # The base's run and the head's that have a case's counters, by the index of each case that was studied.
    runs: dict[int, tuple[Run, Run]]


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
        notes, cases = list(comparison.notes), [CaseDiagnosis(pair=pair) for pair in worse[: self.most_cases]]
        runs = {}
        if len(worse) > self.most_cases:
            notes.append(
                f"Of the {len(worse):,} cases that got slower, the worst {self.most_cases} were diagnosed."
            )
        for index, case in enumerate(cases):
            try:
                study = self._study(case.pair, interleaver.runs)
                case.pair, case.kernel, runs[index] = (
                    study.pair,
                    study.kernel,
                    (study.base.run, study.head.run),
                )
                notes += _guess_note(study)
                _run_experiments(study, case)
            except StoppedError:
                notes.append(STOPPED)
                break
            except WarpwatchError as error:
                note = f"{case_words(case.pair)} has no experiments, since it then failed in {error}"
                notes.append(storable_text(note, 2000))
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
                seen[name] = one = observed[pair.provider]
                if one.result.status in FAILURES:
                    raise WarpwatchError(failure(Reading.of(one.run, one.result)))
        again = compare_rounds(
            [*earlier["base"], seen["base"].run], [*earlier["head"], seen["head"].run], self.thresholds
        )
        key = pair.benchmark, pair.params, pair.provider
        pair = next(each for each in again.items if (each.benchmark, each.params, each.provider) == key)
        return _changed_most(Study(pair, seen["base"], seen["head"], self.open_progress))


def _plain(side: Prepared) -> Prepared:
    return replace(side, request=replace(side.request, counters=False, kernel_times=False))


def _changed_most(study: Study) -> Study:
    """Chooses the Triton kernel that lost most time. Without profiles, it goes by the order of the causes."""
    pairs = [(old, new) for old, new in kernel_pairs(study.base.result, study.head.result) if new]
    blamed = [each.kernel for each in study.pair.causes if each.explains]

    def lost_ns(old: Kernel | None, new: Kernel) -> float:
        before, after = profiled_ns(old) if old else 0, profiled_ns(new)
        return after - before if after and before is not None else 0

    def loss(old: Kernel | None, new: Kernel) -> tuple[float, float, int, bool]:
        on_all_grids = sum(lost_ns(*pair) for pair in pairs if pair[1].name == new.name)
        rank = blamed.index(new.name) if new.name in blamed else len(blamed)
        return on_all_grids, lost_ns(old, new), -rank, not old or old.binary_hash != new.binary_hash

    if not (compiled := [pair for pair in pairs if pair[1].binary_hash]):
        return study
    old, new = max(compiled, key=lambda pair: loss(*pair))
    place = study.head.launched(new.name).index(new)
    return replace(study, kernel=new.name, base_kernel=old.name if old else None, place=place)


def _guess_note(study: Study) -> list[str]:
    kernels = [each for each in study.head.result.kernels if each.binary_hash]
    if not study.is_timed or len(kernels) < 2 or all(map(profiled_ns, kernels)):
        return []
    return [
        f"Without counters, it is not known which kernel of {case_words(study.pair)} lost the time. "
        f"The experiments study {study.kernel}, which differs most."
    ]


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

"""Confirms a regression by measuring both of its commits interleaved, and bisects the commits between."""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from warpwatch.analysis.changepoints.bisection import Bisection
from warpwatch.analysis.compare.causes.find import CONTROL
from warpwatch.analysis.compare.likeness import has_change
from warpwatch.analysis.compare.verdicts import judge
from warpwatch.schema.answers.comparison import Pair
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import (
    CONFIRMATION,
    BisectRequest,
    CandidateRegression,
    Conclusion,
    InterleavedRuns,
)
from warpwatch.schema.run import Result, Run, Selection
from warpwatch.schema.values import params_label, storable_text
from warpwatch.worker.ab.interleave import Interleaver, SideName, measure_completely
from warpwatch.worker.env.prepare import Prepared
from warpwatch.worker.git.mirror import FetchError
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.passes import Progress
from warpwatch.worker.measure.request import Request
from warpwatch.worker.service.workspace import Workspace

ROUNDS = 3
_FINDINGS = {True: "has the change", False: "is before the change", None: "cannot be measured"}

Candidates = Sequence[CandidateRegression]
RunsBySide = dict[SideName, list[Run]]


@dataclass(frozen=True)
class Bisector:
    """Decides which commits to measure, and passes each run to ``store``. The server judges the runs."""

    task: BisectRequest
    head: str
    environment: str
    request: Request
    workspace: Workspace
    progress: Progress
    store: Callable[[Run], object]

    def conclude(self) -> Conclusion:
        base, say = self.task.base, self.progress.say
        ends = self._interleave(base, self.head, self.task.suspects)
        if not ends["base"]:
            say("The commit is the same on both sides")
            return Conclusion(ends=_run_ids(ends))
        pairs = [(each, _judge(ends["base"], ends["head"], each)) for each in self.task.suspects]
        confirmed = [(each, pair) for each, pair in pairs if pair and pair.verdict in ("slower", "broke")]
        if not confirmed:
            say("No difference between the two commits was shown")
            return Conclusion(ends=_run_ids(ends))
        candidates = [each for each, _ in confirmed]
        worst, pair = max(confirmed, key=lambda each: each[1].ratio or math.inf)
        search = Bisection([base, *self.workspace.mirror.commits_between(base, self.head)])
        skipped, step = [], None
        try:
            while sha := search.next_commit():
                run = self._measure_commit(sha, candidates)
                changed = has_change(_judge(ends["base"], [run], worst), pair) if run else None
                say(f"{sha[:7]} {_FINDINGS[changed]}")
                if changed is None:
                    skipped.append(sha[:7])
                search.record(sha, changed)
            if search.ends != (base, self.head):
                step = _run_ids(self._interleave(*search.ends, candidates))
        except StoppedError:
            good, bad = (sha[:7] for sha in search.ends)
            remark = f"Bisecting was stopped when it had narrowed the range to {good}..{bad}."
            return Conclusion(ends=_run_ids(ends), remark=remark)
        unmeasured = f"These could not be measured: {', '.join(skipped[:20])}." if skipped else None
        return Conclusion(ends=_run_ids(ends), step=step, remark=unmeasured)

    def _interleave(self, base: str, head: str, candidates: Candidates) -> RunsBySide:
        """If both are one commit, only the head is measured."""
        commits: dict[SideName, str] = {"head": head} if base == head else {"base": base, "head": head}
        sides = {side: self._prepare(sha, candidates, side) for side, sha in commits.items()}
        interleaver = Interleaver(sides, lambda _: nullcontext(self.progress), self._store)
        for _ in range(ROUNDS - 1):
            interleaver.measure_round(counters=False, ceilings=False)
        # Only the last round takes the counters and measured peaks, which are needed to explain the change.
        interleaver.measure_round()
        return interleaver.runs

    def _measure_commit(self, sha: str, candidates: Candidates) -> Run | None:
        """Returns None for a commit that cannot be built or measured."""
        try:
            prepared = self._prepare(sha, candidates, "base")
            run = measure_completely(prepared, self.progress, counters=False, ceilings=False)
        except (StoppedError, FetchError):
            raise
        except WarpwatchError as error:
            self.progress.say(str(error))
            return None
        self._store(run)
        return run

    def _prepare(self, sha: str, candidates: Candidates, side: SideName) -> Prepared:
        providers = list(dict.fromkeys([*(each.provider for each in candidates), CONTROL]))
        cases = dict.fromkeys(f"({each.benchmark} {params_label(each.params)})" for each in candidates)
        request = replace(
            self.request,
            cases=[(each.benchmark, each.params) for each in candidates],
            providers=providers,
            selection=Selection(expression=storable_text(" or ".join(cases)), providers=providers),
        )
        return self.workspace.prepare(request, self.environment, sha, None, side)

    def _store(self, run: Run) -> None:
        run.labels.append(CONFIRMATION)
        self.store(run)


def _judge(base: Sequence[Run], head: Sequence[Run], candidate: CandidateRegression) -> Pair | None:
    def results(runs: Sequence[Run]) -> list[tuple[Run, Result]]:
        wanted = (candidate.benchmark, candidate.params, candidate.provider)
        return [
            (run, each)
            for run in runs
            for each in run.results
            if (each.benchmark, each.params, each.provider) == wanted
        ]

    before, after = results(base), results(head)
    return judge(before, after, threshold_percent=candidate.threshold_percent) if before else None


def _run_ids(runs: RunsBySide) -> InterleavedRuns:
    return InterleavedRuns(base=[run.id for run in runs["base"]], head=[run.id for run in runs["head"]])

"""Judges the runs of a bisect job that has ended, and updates its changes with the outcome."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import sqlalchemy as sa

from warpwatch.alerts.backlog import invalidate
from warpwatch.alerts.reconcile import change_columns
from warpwatch.alerts.summary import refresh_alerts
from warpwatch.analysis.changepoints.blame import place_words
from warpwatch.analysis.changepoints.observations import Key
from warpwatch.analysis.compare.causes.find import CONTROL
from warpwatch.analysis.compare.measurement import Reading
from warpwatch.analysis.compare.verdicts import judge_readings
from warpwatch.schema.alerts import upgrades_between
from warpwatch.schema.answers.comparison import Pair
from warpwatch.schema.config.file import Config
from warpwatch.schema.jobs import ENDED, BisectRequest, CandidateRegression, Conclusion, InterleavedRuns
from warpwatch.store.alerts import CHANGES, load_change
from warpwatch.store.db.alert_tables import alerts, bisect_jobs, changes
from warpwatch.store.db.engine import Database, Lock
from warpwatch.store.db.tables import Row, job_runs, jobs, results, runs, series
from warpwatch.store.runs.branches import load_graph
from warpwatch.store.series.readings import Readings

# A commit is blamed only if it caused at least this share of the whole slowdown.
_BLAMED_SHARE = 1 / 3
# The alert's conclusion if no change was traced to a commit. The first that applies is used.
_UNPLACED = {
    "spread": {
        "verification": "not_reproduced",
        "conclusion": "Not reproduced at any one commit: the ends differ, but bisection found no step.",
    },
    "unsure": {"conclusion": "Measured again on one GPU, it is too noisy to confirm or to refute."},
    "refuted": {
        "verification": "not_reproduced",
        "conclusion": "Not reproduced: measured again on one GPU, the two sides do not differ.",
    },
}

_ENDED = (
    sa.select(bisect_jobs, *jobs.c["project", "work", "state", "message"], alerts.c.project_id)
    .join_from(bisect_jobs, jobs)
    .join(alerts, alerts.c.id == bisect_jobs.c.alert_id)
    .where(~bisect_jobs.c.settled, jobs.c.state.in_(ENDED))
)


class _ResultKeys(NamedTuple):
    """The results of a change's provider in one set of interleaved runs, and the control's ratio in them."""

    base: list[Key]
    head: list[Key]
    control_ratio: float | None = None


class _Judged(NamedTuple):
    """A comparison of two sides. ``least_ratio`` is the head's fastest run over the base's slowest."""

    before: Key
    after: Key
    pair: Pair
    least_ratio: float
    control_ratio: float | None


def apply_bisect_results(database: Database, config: Config) -> None:
    with database.read() as connection:
        if connection.execute(_ENDED).first() is None:
            return
    with database.write(Lock.ALERTS) as connection:
        for row in connection.execute(_ENDED).all():
            unfinished = f"Job {row.job_id} {row.state} before it could tell. {row.message or ''}".strip()
            words = _BisectOutcome(connection, row).apply() if row.conclusion else {"conclusion": unfinished}
            connection.execute(alerts.update().where(alerts.c.id == row.alert_id).values(words))
            connection.execute(
                bisect_jobs.update().where(bisect_jobs.c.job_id == row.job_id).values(settled=True)
            )
            refresh_alerts(connection, config, [row.alert_id], by_a_run=True)
            invalidate(connection, row.project_id)


class _BisectOutcome:
    def __init__(self, connection: sa.Connection, row: Row) -> None:
        self._connection, self._job_id, self._results = connection, row.job_id, Readings(connection)
        self._request = BisectRequest.model_validate(row.work["inquiry"])
        self._conclusion = Conclusion.model_validate(row.conclusion)
        self._parents = load_graph(connection, row.project).parents

    def apply(self) -> dict[str, str]:
        """Updates the changes, and returns the alert's verification and conclusion."""
        outcomes = {}
        for candidate in reversed(self._request.suspects):
            change = self._connection.execute(CHANGES.where(changes.c.id == candidate.change_id)).first()
            if change and (ends := self._sides(self._conclusion.ends, change)).head:
                outcome, shown = self._judge(change, candidate, ends)
                self._record(change, outcome, shown)
                outcomes[outcome] = change.id
        if "placed" in outcomes:
            place = place_words(load_change(self._connection, outcomes["placed"]))
            words = f"Measured again on one GPU, and confirmed {place}. {self._conclusion.remark or ''}"
            return {"verification": "confirmed", "conclusion": words.strip()}
        unmeasured = {"conclusion": f"Job {self._job_id} did not get to measure the cases that had changed."}
        return next((words for outcome, words in _UNPLACED.items() if outcome in outcomes), unmeasured)

    def _judge(
        self, change: Row, candidate: CandidateRegression, sides: _ResultKeys
    ) -> tuple[str, _Judged | None]:
        """The outcome, which is "placed" or one of ``_UNPLACED``, and the sides that show the change."""
        ends = self._judged(sides, candidate)
        if ends and ends.pair.verdict == change.kind:
            if self._conclusion.step is None:
                return "placed", ends
            step = self._judged(self._sides(self._conclusion.step, change), candidate)
            return ("placed", step) if step and _is_to_blame(step, ends) else ("spread", ends)
        upgrade = self._against_stored(change, candidate, sides)
        if upgrade and upgrade.pair.verdict == change.kind:
            return "placed", upgrade
        is_unsure = any(each and each.pair.verdict == "unsure" for each in (ends, upgrade))
        return "unsure" if is_unsure else "refuted", None

    def _record(self, change: Row, outcome: str, shown: _Judged | None) -> None:
        update = changes.update().where(changes.c.id == change.id)
        if shown:
            values = change_columns(
                self._results, self._parents, shown.before, shown.after, shown.pair.ratio, shown.control_ratio
            )
            drift = outcome == "spread" and change.kind == "slower"
            self._connection.execute(
                update.values(
                    **values,
                    drift=drift,
                    evidence="found",
                    verification="confirmed",
                    confirmed=True,
                    negligible=False,
                    explanation=None,
                )
            )
        elif outcome == "refuted":
            self._connection.execute(update.values(verification="not_reproduced"))

    def _sides(self, interleaved: InterleavedRuns, change: Row) -> _ResultKeys:
        base, head = (self._keys(side, change) for side in (interleaved.base, interleaved.head))
        controls = [self._loaded(side[CONTROL]) for side in (base, head)]
        control_ratio = judge_readings(controls[0], controls[1]).ratio if all(controls) else None
        return _ResultKeys(base[change.provider], head[change.provider], control_ratio)

    def _against_stored(
        self, change: Row, candidate: CandidateRegression, ends: _ResultKeys
    ) -> _Judged | None:
        """Compares with the stored result, since no checkout can restore old software or an earlier run."""
        now = ends.base if self._conclusion.ends.base else ends.head
        later = [change.software, *(self._results.run(run_id).software for run_id, _ in now)]
        is_upgrade = all(upgrades_between(change.previous_software, each) for each in later)
        if not is_upgrade and change.commit != change.previous_commit:
            return None
        return self._judged(_ResultKeys([(change.before_run, change.before_position)], now), candidate)

    def _judged(self, sides: _ResultKeys, candidate: CandidateRegression) -> _Judged | None:
        if not sides.base or not sides.head:
            return None
        old, new = self._loaded(sides.base), self._loaded(sides.head)
        fastest = min(result.time_ns or 0 for result in new)
        slowest = max(result.time_ns or math.inf for result in old)
        pair = judge_readings(old, new, threshold_percent=candidate.threshold_percent)
        return _Judged(sides.base[-1], sides.head[-1], pair, fastest / slowest, sides.control_ratio)

    def _loaded(self, keys: Sequence[Key]) -> list[Reading]:
        return [self._results[key] for key in keys]

    def _keys(self, run_ids: Sequence[UUID], change: Row) -> defaultdict[str, list[Key]]:
        """By provider, the results on the change's case, in those of the runs that are this job's."""
        rows = self._connection.execute(
            sa.select(results.c.run_id, results.c.position, series.c.params, series.c.provider)
            .join_from(runs, job_runs)
            .join_from(runs, results)
            .join_from(results, series)
            .where(runs.c.uuid.in_(run_ids), job_runs.c.job_id == self._job_id)
            .where(series.c.benchmark == change.benchmark)
            .order_by(runs.c.started_at)
        )
        found = defaultdict(list)
        for row in rows:
            if row.params == change.params:
                found[row.provider].append((row.run_id, row.position))
        return found


def _is_to_blame(step: _Judged, ends: _Judged) -> bool:
    """Whether to blame a commit. A step with an unsure verdict counts if all its runs are clearly slower."""
    if ends.pair.ratio is None:
        return step.pair.verdict == ends.pair.verdict
    ratio = step.pair.ratio if step.pair.verdict == "slower" else step.least_ratio
    return bool((ratio or 0) >= ends.pair.ratio**_BLAMED_SHARE)

"""Compares a series' detected changes with its stored ones, and works out what must be written."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from warpwatch.alerts.summary import blame_of
from warpwatch.alerts.triage import why_reopened
from warpwatch.analysis.changepoints.events import SeriesChanges
from warpwatch.analysis.changepoints.line import DetectionRules
from warpwatch.analysis.changepoints.matching import StoredChange, match
from warpwatch.analysis.changepoints.observations import DetectedChange, Key, Observation
from warpwatch.analysis.compare.causes.find import causes_of
from warpwatch.analysis.compare.comparison import step_causes
from warpwatch.analysis.compare.costs import only_the_host_differs
from warpwatch.analysis.compare.steps.comparable import OTHER_STEPS
from warpwatch.analysis.series.commit_order import commits_between
from warpwatch.schema.alerts import WORSE
from warpwatch.schema.levels import BY_KIND, LEVELS
from warpwatch.store.db.tables import Row
from warpwatch.store.series.project_history import ProjectHistory
from warpwatch.store.series.readings import Readings

Values = dict[str, Any]

# With fewer runs after it, a change may still move, and its ratio with it.
_SETTLING_RUNS = 10


@dataclass
class ChangeDiff:
    """The writes that a scan needs. ``added`` holds each new change with the order of the run after it."""

    added: list[tuple[int, Values]] = field(default_factory=list)
    updated: dict[int, Values] = field(default_factory=dict)
    removed: list[int] = field(default_factory=list)
    alert_ids: set[int] = field(default_factory=set)

    def update(self, row: Row, values: Values) -> None:
        if changed := {name: value for name, value in values.items() if not _same(getattr(row, name), value)}:
            self.updated[row.id] = changed
            self.alert_ids.add(row.alert_id)


def change_columns(
    results: Readings,
    parents: Mapping[str, str],
    before: Key,
    after: Key,
    ratio: float | None,
    control_ratio: float | None,
) -> Values:
    """Returns the columns of a change that follow from the results before and after it."""
    base, head = results[before], results[after]
    old, new = (each.run.commit.sha if each.run.commit else None for each in (base, head))
    causes = causes_of(base, head, ratio, control_ratio)
    if base.step and head.step and head.step["part"] != "kernel":
        causes[:0] = step_causes(head.series, results.of_run(base.run), results.of_run(head.run))
    return {
        "step_ns": (base.time_ns or 0) * base.step.get("launches", 1) if base.step else None,
        "before_run": before[0],
        "before_position": before[1],
        "after_run": after[0],
        "after_position": after[1],
        "ratio": ratio,
        "blame": blame_of(base.run, head.run),
        "commits": commits_between(old, new, parents),
        "causes": [cause.model_dump(exclude_defaults=True) for cause in causes],
    }


@dataclass(frozen=True)
class Reconciler:
    """Reconciles one series. ``control`` holds the torch provider's observations on the same case.

    The observations include the series that this one is joined with. Their results are ``foreign``, and a
    change that shows in one of those belongs to that series.
    """

    series_id: int
    observations: Sequence[Observation]
    foreign: Collection[Key]
    control: Sequence[Observation]
    stored: Sequence[Row]
    rules: DetectionRules
    history: ProjectHistory
    results: Readings

    @cached_property
    def _changes(self) -> SeriesChanges:
        return SeriesChanges(self.observations, self.rules)

    def shows_nothing_new(self, first_order: int, length: int) -> bool:
        """Whether the end of the history agrees with what is stored. No step can be seen near its start."""
        if len(self.observations) < length // 2:
            return not self.observations and not self.stored
        again, new = self._find()
        seen_from, settling_from = first_order + length // 4, self.observations[-_SETTLING_RUNS].order
        for row in self.stored:
            order, is_shown = self._order(row.after_run), row.evidence == "found"
            if order >= seen_from and (order >= settling_from or is_shown != (row.id in again)):
                return False
            if self._order(row.recovered_run) >= settling_from:
                return False
            is_standing = is_shown and row.kind in WORSE and not row.recovered_run
            if is_standing and (row.decision == "fixed" or self._changes.ends_faster):
                return False
            if is_standing and row.levels and self._ends_below(row.kind, row.levels[1]):
                return False
        return all(each.after.order < seen_from for each in new)

    def reconcile(self, diff: ChangeDiff) -> None:
        again, new = self._find()
        for row in self.stored:
            found, places = again.get(row.id), self.history.places
            if row.verification == "confirmed" and row.before_run in places and row.after_run in places:
                # A change that a worker has confirmed keeps the position that the worker found.
                own = self._order(row.before_run), self._order(row.after_run)
                sides = (found.before.order, found.after.order) if found else own
                diff.update(row, {"evidence": "found", **self._outcome(row, row.kind, *sides, row.ratio)})
            elif found:
                diff.update(row, self._values(found, row))
            elif row.evidence == "suspected" and row.job_id is None:
                diff.removed.append(row.id)
            else:
                diff.update(row, {"evidence": "gone" if row.after_run in places else "dropped"})
        diff.added += [
            (each.after.order, {**self._values(each, None), "series_id": self.series_id}) for each in new
        ]

    def _ends_below(self, kind: str, risen: float) -> bool:
        newest = self.observations[-1].levels[LEVELS.index(level := BY_KIND[kind])]
        return newest is not None and newest < risen / math.sqrt(level.factor)

    def _is_own(self, found: DetectedChange) -> bool:
        """A change of the compile time or the host time, with the same code, shows only another host."""
        before, after = found.before.results[-1], found.after.results[-1]
        if after in self.foreign:
            return False
        level = BY_KIND.get(found.kind)
        return not (level and only_the_host_differs(level, self.results[before], self.results[after]))

    def _order(self, run: int | None) -> int:
        return place.order if (place := self.history.places.get(run or 0)) else -1

    def _find(self) -> tuple[dict[int, DetectedChange], list[DetectedChange]]:
        """Returns the changes that were found again, by stored id, and those that are new."""
        found = list(filter(self._is_own, self._changes.found))
        placed = [(row, known) for row in self.stored if (known := self._known(row, found))]
        matches = match([known for _, known in placed], found, [each.order for each in self.observations])
        again = {placed[index][0].id: found[other] for index, other in matches.items()}
        for row, known in placed:
            if row.kind == "slower" and row.evidence == "found" and row.confirmed and not row.negligible:
                now = again.get(row.id)
                if not now or not now.confirmed or self._is_negligible(now):
                    kept = self._changes.recheck(known.before, known.after, row.ratio, row.drift)
                    again |= {row.id: kept} if kept and kept.after.results[-1] not in self.foreign else {}
        return again, [each for index, each in enumerate(found) if index not in matches.values()]

    def _is_negligible(self, found: DetectedChange) -> bool:
        return bool(found.explanation) or 1 < (found.ratio or 0) < 1 + self.rules.negligible

    def _known(self, row: Row, found: Sequence[DetectedChange]) -> StoredChange | None:
        """A change that a force-push dropped is recognised in a commit with the same place and subject."""
        if (before := self.history.places.get(row.before_run)) is None:
            return None
        if after := self.history.places.get(row.after_run):
            exact = not row.confirmed or row.verification == "not_reproduced"
            return StoredChange(row.kind, before.order, after.order, row.ratio, exact)
        dropped = self.results.run(row.after_run).commit
        for each in found if dropped and dropped.subject else ():
            subject = self.history.summary(each.after.results[-1][0]).subject
            if each.before.point is before.point and dropped and subject == dropped.subject:
                return StoredChange(row.kind, each.before.order, each.after.order, row.ratio, True)
        return None

    def _values(self, found: DetectedChange, row: Row | None) -> Values:
        before, after = found.before.results[-1], found.after.results[-1]
        values: Values = {
            "kind": found.kind,
            "drift": found.drift,
            "evidence": "suspected" if found.suspected else "found",
            "confirmed": found.confirmed,
            "ratio": found.ratio,
            "levels": found.levels and list(found.levels),
            "negligible": self._is_negligible(found),
            "explanation": found.explanation,
            **self._outcome(row, found.kind, found.before.order, found.after.order, found.ratio),
        }
        if row and row.verification == "confirmed":
            values.update(verification=None, job_id=None)
        parents = self.history.parents
        if row and (row.before_run, row.after_run) == (before[0], after[0]):
            values["commits"] = commits_between(found.before.point.commit, found.after.point.commit, parents)
            causes = row.causes
        else:
            costs = {each.order: each.cost for each in self.control}
            old, new = costs.get(found.before.order), costs.get(found.after.order)
            values |= change_columns(
                self.results, parents, before, after, found.ratio, new / old if old and new else None
            )
            causes = values["causes"]
        if found.ratio and any(each.get("name") == OTHER_STEPS for each in causes):
            values.update(negligible=True, explanation="steps")
        return values

    def _outcome(self, row: Row | None, kind: str, before: int, after: int, ratio: float | None) -> Values:
        """Returns the columns that say if a regression has recovered, or else if its decision still holds."""
        if kind not in WORSE:
            return {}
        if recovery := self._changes.recovery(kind, before, after, ratio):
            return {"recovered_run": recovery.results[-1][0]}
        newest = next((each for each in reversed(self.observations) if each.cost or not ratio), None)
        reason = row and newest and why_reopened(row, ratio, newest)
        return {"recovered_run": None} | ({"decision": "open", "reopened": reason} if reason else {})


def _same(old: object, new: object) -> bool:
    """Each new run nudges a ratio's last digits, which is not worth a write."""
    if isinstance(old, float) and isinstance(new, float):
        return math.isclose(old, new, rel_tol=1e-5)
    return old == new

"""Keeps each project's changes up to date with its history."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence

import sqlalchemy as sa

from warpwatch.analysis.causes import PEER
from warpwatch.analysis.verdicts import threshold_percent
from warpwatch.jobs.alerting.alerts import add_change, least_change, refresh_alerts
from warpwatch.jobs.alerting.backlog import Backlog, backlogs
from warpwatch.jobs.alerting.blackouts import Blackouts, is_blackout
from warpwatch.jobs.alerting.examination import Amendments, Examination
from warpwatch.jobs.states import Row
from warpwatch.schema.config import Config
from warpwatch.schema.values import params_key
from warpwatch.store.alert_tables import changes
from warpwatch.store.database import Database, Lock, batches
from warpwatch.store.joins import successors, with_predecessors
from warpwatch.store.marks import Past, Results, load_entries, load_past, marks_of, series_of_runs
from warpwatch.store.tables import series

# The series of one case, on one device, in one environment.
Case = list[Row]

# After a run at the tip, a case is read whole only if this many of its last points show something new...
GLANCE = 100
# ...and in any event at one in this many looks, which finds what takes longer to show.
_WHOLE_EVERY = 50
# Of one provider. With more in hand, the garbage collector would keep searching them.
_POINTS_AT_A_TIME = 5000
# Other processes may look at the same time, and the first to finish wins. This one's threads take turns.
_turn = threading.Lock()


def catch_up(database: Database, config: Config, project: str | None = None) -> None:
    """On return, the changes reflect every run that was stored before the call."""
    with database.read() as connection:
        behind = [backlog.name for backlog in backlogs(connection, config, project)]
    for name in behind:
        with _turn:
            while not _examine(database, config, name):
                pass


def _examine(database: Database, config: Config, name: str) -> bool:
    """False where it must be done again. All reading comes first, so that no writer waits for it."""
    with database.read() as connection:
        if (backlog := next(backlogs(connection, config, name), None)) is None:
            return True
        past = load_past(connection, backlog.project_id, name, config.branches)
        amendments = _Look(connection, config, backlog, past).amendments()
    with database.write(Lock.ALERTS) as connection:
        if not backlog.clear(connection, past):
            return False
        for batch in batches(amendments.removed):
            connection.execute(changes.delete().where(changes.c.id.in_(batch), changes.c.job_id.is_(None)))
        for change_id, values in amendments.updated.items():
            connection.execute(changes.update().where(changes.c.id == change_id).values(values))
        # Oldest first, so that ids follow history where many are found at once.
        for _, values in sorted(amendments.added, key=lambda each: each[0]):
            amendments.alert_ids.add(add_change(connection, backlog.project_id, values))
        refresh_alerts(connection, config, sorted(amendments.alert_ids))
    return True


class _Look:
    def __init__(self, connection: sa.Connection, config: Config, backlog: Backlog, past: Past) -> None:
        self._connection, self._config, self._backlog, self._past = connection, config, backlog, past
        self._joined, self._results = successors(connection), Results(connection)
        self._blackouts = Blackouts(connection, past)

    def amendments(self) -> Amendments:
        moved, amendments = self._backlog.moved_runs(self._connection, self._past), Amendments()
        for track, cases in self._cases(moved).items():
            slots = self._past.tracks.get(track, [])
            old = {run_id for slot in slots[: -GLANCE // 4] for run_id in slot.run_ids}
            if moved and len(slots) > 2 * GLANCE and moved <= self._past.slots.keys() - old:
                first_run = min(run_id for slot in slots[-GLANCE:] for run_id in slot.run_ids)
                cases = [
                    case
                    for case, examinations in self._examinations(cases, first_run, GLANCE)
                    if (case[0].id // len(case) + self._backlog.version) % _WHOLE_EVERY == 0
                    or not all(each.shows_nothing_new(len(slots) - GLANCE, GLANCE) for each in examinations)
                ]
            for _, examinations in self._examinations(cases, 0, len(slots)):
                for each in examinations:
                    each.amend(amendments)
        return amendments

    def _cases(self, moved: set[int] | None) -> dict[tuple[str, str, str], list[Case]]:
        """Those with a stale series, by track. The peer comes first, as a witness for the others."""
        cases, tracks = defaultdict(list), defaultdict(list)
        query = sa.select(series).where(series.c.project_id == self._backlog.project_id)
        rows, stale = self._connection.execute(query.order_by(series.c.id)).all(), None
        if moved is not None:
            stale = series_of_runs(self._connection, moved)
            stale |= self._blackouts.touched([row.id for row in rows if is_blackout(row)], moved)
        for row in rows:
            cases[(row.device, row.environment, row.source), row.benchmark, params_key(row.params)].append(
                row
            )
        for (track, *_), case in cases.items():
            if stale is None or any(
                stale.intersection(with_predecessors(self._joined, row.id)) for row in case
            ):
                tracks[track].append(sorted(case, key=lambda row: row.provider != PEER))
        return tracks

    def _examinations(
        self, cases: Sequence[Case], first_run: int, points: int
    ) -> Iterator[tuple[Case, list[Examination]]]:
        name, past = self._backlog.name, self._past
        project = self._config.projects.get(name)
        size = 1 + _POINTS_AT_A_TIME // max(points, GLANCE)
        for start in range(0, len(cases), size):
            chunk = cases[start : start + size]
            families = {row.id: with_predecessors(self._joined, row.id) for case in chunk for row in case}
            wanted = list({each for family in families.values() for each in family})
            entries, stored = load_entries(self._connection, wanted, first_run), defaultdict(list)
            for batch in batches(list(families)):
                for change in self._connection.execute(
                    sa.select(changes).where(changes.c.series_id.in_(batch))
                ):
                    stored[change.series_id].append(change)
            for case in chunk:
                examinations: list[Examination] = []
                for row in case:
                    own = entries[row.id] + [entry for each in _untold(case, row) for entry in entries[each]]
                    inherited = [entry for each in families[row.id][1:] for entry in entries[each]]
                    ranks = (past.slots[each[0]].rank for each in own if each[0] in past.slots)
                    percent = threshold_percent(project, row.benchmark)
                    can_confirm = project and project.confirms and project.can_measure(row.source)
                    marks = [] if _is_told_by_another(case, row) else marks_of([*inherited, *own], past)
                    examination = Examination(
                        series_id=row.id,
                        marks=self._blackouts.completed(row, marks) if is_blackout(row) else marks,
                        own_from=min(ranks, default=0) if inherited else 0,
                        peer=examinations[0].marks if examinations and case[0].provider == PEER else [],
                        stored=stored[row.id],
                        smallest=None if percent is None else percent / 100,
                        suspect_from=least_change(self._config, name, row.benchmark) if can_confirm else None,
                        past=past,
                        results=self._results,
                    )
                    examinations.append(examination)
                yield case, examinations


def _says_how(row: Row) -> bool:
    return bool(row.method or row.cache or row.target)


def _untold(case: Case, row: Row) -> list[int]:
    """A failure that does not say how it would have been timed lies in a series of its own."""
    siblings = (each for each in case if each.provider == row.provider and not _says_how(each))
    return [each.id for each in siblings] if _says_how(row) else []


def _is_told_by_another(case: Case, row: Row) -> bool:
    return not _says_how(row) and any(each.provider == row.provider and _says_how(each) for each in case)

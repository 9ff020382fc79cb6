"""Reads the series that new runs have touched, and updates their changes and their latest results."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, partial

import sqlalchemy as sa

from warpwatch.alerts.backlog import Backlog
from warpwatch.alerts.coverage import LatestResult
from warpwatch.alerts.methods import assign_results
from warpwatch.alerts.reconcile import ChangeDiff, Reconciler
from warpwatch.alerts.suite_failures import SuiteFailures, is_suite_failure
from warpwatch.alerts.summary import least_change
from warpwatch.analysis.changepoints.line import DetectionRules
from warpwatch.analysis.changepoints.observations import Observation
from warpwatch.analysis.compare.causes.find import CONTROL
from warpwatch.analysis.compare.noise import RunNoise, resolution
from warpwatch.analysis.compare.verdicts import threshold_percent, verdict_of
from warpwatch.analysis.machine.track import SeriesInTrack, TrackView
from warpwatch.analysis.series.points import is_speed
from warpwatch.schema.api import Track
from warpwatch.schema.config.file import Config
from warpwatch.schema.run import FAILURES
from warpwatch.schema.values import params_key
from warpwatch.store.db.alert_tables import changes
from warpwatch.store.db.engine import batches
from warpwatch.store.db.tables import Row, series
from warpwatch.store.series.project_history import ProjectHistory, observations_of
from warpwatch.store.series.readings import Readings
from warpwatch.store.series.renames import joined_with, successors, with_predecessors
from warpwatch.store.series.result_rows import ResultRow, load_rows, series_of_runs
from warpwatch.store.series.tracks import load_track

# The series of one case on one track. The control's come first.
CaseSeries = list[Row]

# After a run at the tip, a case's whole history is read only if this many recent runs show something new.
RECENT_RUNS = 100
# Every case is also read whole once in this many scans, which finds changes that take longer to show.
_WHOLE_EVERY = 50
# This many results of one provider are loaded at once. More would keep the garbage collector busy.
_RESULTS_AT_A_TIME = 5000


def _track_of(row: Row) -> Track:
    return Track(row.device, row.environment, row.source)


class Scan:
    """One pass over a project. It updates ``latest``, each series' latest result, in place."""

    def __init__(
        self,
        connection: sa.Connection,
        config: Config,
        backlog: Backlog,
        history: ProjectHistory,
        latest: dict[int, LatestResult],
    ) -> None:
        self._connection, self._config, self._backlog, self._history = connection, config, backlog, history
        self._latest, self._joined, self._results = latest, successors(connection), Readings(connection)
        self._suites = SuiteFailures(connection, history)
        query = sa.select(series).filter_by(project_id=backlog.project_id).order_by(series.c.id)
        self._series = {row.id: row for row in connection.execute(query)}
        self.suite_failures = {row.id for row in self._series.values() if is_suite_failure(row)}
        self.traced = {row.id for row in self._series.values() if row.method == "trace"}
        self._by_track = defaultdict[Track, list[Row]](list)
        for row in self._series.values():
            self._by_track[_track_of(row)].append(row)
        self._indices = {row.id: index for rows in self._by_track.values() for index, row in enumerate(rows)}
        self.view_of = cache(self._load_track)

    def run(self, moved: set[int] | None) -> ChangeDiff:
        """Finds the changes, given the runs that joined or left the history. None reads everything."""
        diff = ChangeDiff()
        for track, cases in self._stale_cases(moved).items():
            runs = self._history.tracks.get(track, [])
            elsewhere = self._history.places.keys() - runs
            if moved and len(runs) > 2 * RECENT_RUNS and moved <= elsewhere.union(runs[-RECENT_RUNS // 4 :]):
                cases = [
                    case
                    for case, reconcilers in self._read(cases, set(runs[-RECENT_RUNS:]), whole=False)
                    if (case[0].id // len(case) + self._backlog.version) % _WHOLE_EVERY == 0
                    or reconcilers is None
                    or not all(
                        each.shows_nothing_new(len(runs) - RECENT_RUNS, RECENT_RUNS) for each in reconcilers
                    )
                ]
            for _, reconcilers in self._read(cases, set(runs), whole=True):
                for each in reconcilers or ():
                    each.reconcile(diff)
        return diff

    def _stale_cases(self, moved: set[int] | None) -> dict[Track, list[CaseSeries]]:
        stale = set(self._series)
        if moved is not None:
            stale = series_of_runs(self._connection, moved)
            stale |= self._suites.touched(list(self.suite_failures), moved)
            stale |= self.suite_failures & self._latest.keys()
        cases, tracks = defaultdict(list), defaultdict(list)
        for row in self._series.values():
            cases[_track_of(row), row.benchmark, params_key(row.params)].append(row)
        for (track, *_), case in cases.items():
            if any(not stale.isdisjoint(joined_with(self._joined, row.id)) for row in case):
                tracks[track].append(sorted(case, key=lambda row: row.provider != CONTROL))
        return tracks

    def _read(
        self, cases: Sequence[CaseSeries], runs: Collection[int], *, whole: bool
    ) -> Iterator[tuple[CaseSeries, list[Reconciler] | None]]:
        """Yields each case with its reconcilers, or with None if its failures need its whole history."""
        size = 1 + _RESULTS_AT_A_TIME // max(len(runs), RECENT_RUNS)
        for start in range(0, len(cases), size):
            chunk = cases[start : start + size]
            own = [row.id for case in chunk for row in case]
            wanted = {each for series_id in own for each in joined_with(self._joined, series_id)}
            rows, stored = load_rows(self._connection, list(wanted), runs), defaultdict(list)
            for batch in batches(own):
                for change in self._connection.execute(
                    sa.select(changes).where(changes.c.series_id.in_(batch))
                ):
                    stored[change.series_id].append(change)
            for case in chunk:
                is_clear = whole or not any(row.status in FAILURES for each in case for row in rows[each.id])
                yield case, self._reconcilers(case, rows, stored, whole) if is_clear else None

    def _reconcilers(
        self,
        case: CaseSeries,
        rows: Mapping[int, list[ResultRow]],
        stored: Mapping[int, list[Row]],
        whole: bool,
    ) -> list[Reconciler]:
        shared: dict[int, list[ResultRow]] = {}
        for provider in {row.provider for row in case}:
            shared |= assign_results([row for row in case if row.provider == provider], rows, self._history)
        found: list[Reconciler] = []
        for row in case:
            others = self._joined_rows(row.id, rows) or self._rows_without_the_wait(row, case, rows)
            merged = self._history.in_order([*others, *shared[row.id]]) if others else shared[row.id]
            observations = observations_of(merged, self._history)
            if row.id in self.suite_failures:
                observations = self._suites.completed(row, observations)
            if observations or whole:
                self._note_latest(row.id, shared[row.id], observations)
            reconciler = Reconciler(
                series_id=row.id,
                observations=observations,
                foreign={(each.run, each.position) for each in others},
                control=found[0].observations if found and case[0].provider == CONTROL else [],
                stored=stored[row.id],
                rules=self._rules(row, shared[row.id]),
                history=self._history,
                results=self._results,
            )
            found.append(reconciler)
        return found

    def _joined_rows(self, series_id: int, rows: Mapping[int, list[ResultRow]]) -> list[ResultRow]:
        """Returns the results of the series that this one is joined with, before and after its own."""
        if not (others := joined_with(self._joined, series_id)[1:]):
            return []
        order, earlier = self._history.order_of, with_predecessors(self._joined, series_id)
        own = set(map(order, rows[series_id]))
        last = max(own, default=-1)
        return [
            row
            for joined in others
            for row in rows[joined]
            if (order(row) not in own if joined in earlier else order(row) > last)
        ]

    def _rows_without_the_wait(
        self, row: Row, case: CaseSeries, rows: Mapping[int, list[ResultRow]]
    ) -> list[ResultRow]:
        """Returns a provider's results in a graph, for the series that it has while it waits for the GPU.

        No graph can hold such a wait, so adding one starts that series. It must not hide what the wait costs.
        """
        if row.method != "events":
            return []
        in_graph = (
            each
            for each in case
            if (each.provider, each.method, each.cache) == (row.provider, "graph", row.cache)
        )
        others = [result for each in in_graph for result in rows[each.id] if result.status == "ok"]
        timed = [each for each in rows[row.id] if each.status == "ok"]
        if not (others and timed and "host_wait" in self._results[max(timed)[:2]].detail):
            return []
        own = set(map(self._history.order_of, rows[row.id]))
        return [each for each in others if self._history.order_of(each) not in own]

    def _note_latest(
        self, series_id: int, rows: Sequence[ResultRow], observations: Sequence[Observation]
    ) -> None:
        """Records the latest result, unless another series took over or a failed file imports again."""
        self._latest.pop(series_id, None)
        if not rows or series_id in self._joined:
            return
        last = rows[-1]
        stands = not observations[-1].works if last.status in FAILURES else last.series_id == series_id
        if stands:
            self._latest[series_id] = LatestResult(last.run, last.position, last.status)

    def _rules(self, row: Row, results: Sequence[ResultRow]) -> DetectionRules:
        name = self._backlog.name
        project = self._config.projects.get(name)
        percent = threshold_percent(project, row.benchmark)
        can_confirm = project and project.confirms and project.can_measure(row.source)
        time_ns = next((each.time_ns for each in reversed(results) if each.time_ns), None)
        return DetectionRules(
            smallest=None if percent is None else percent / 100,
            negligible=max(least_change(self._config, name, row.benchmark), resolution(time_ns)),
            suspects=bool(can_confirm),
            verdict=partial(self._verdict, percent),
            levels_after_run=self._backlog.levels_after_run,
            others=SeriesInTrack(
                self.view_of(_track_of(row)), self._indices[row.id], all(map(is_speed, results[-1:]))
            ),
        )

    def _verdict(
        self,
        percent: float | None,
        before: Sequence[Observation],
        after: Sequence[Observation],
        noise: RunNoise | None,
    ) -> str:
        base = [self._results[each.results[-1]] for each in before]
        head = [self._results[key] for key in [key for each in after for key in each.results][-5:]]
        return verdict_of(base, head, noise, percent)

    def _load_track(self, track: Track) -> TrackView:
        summaries = [self._history.summary(run) for run in self._history.tracks.get(track, [])]
        return load_track(self._connection, self._by_track[track], summaries)

"""Builds the history of a failure of a whole file, benchmark or case.

Such a failure is stored under the provider `all`, and a file's under the file's name. Its series has no
result while things work, so the results that the failure prevented are used as its working points.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

import sqlalchemy as sa

from warpwatch.analysis.changepoints.observations import Key, Observation
from warpwatch.schema.api import Track
from warpwatch.schema.run import EVERY_PROVIDER, FAILURES
from warpwatch.schema.values import params_key
from warpwatch.store.db.tables import Row, results, series
from warpwatch.store.series.project_history import ProjectHistory
from warpwatch.store.series.result_rows import load_rows

IS_SUITE_FAILURE = (series.c.provider == EVERY_PROVIDER) & series.c.method.is_(None)

# This many runs on either side of a failure are searched for the results that it prevented.
_SEARCHED_RUNS = 64

# By benchmark and params: a result of that case that worked, if any did.
Cases = dict[tuple[str, str], Key | None]


def is_suite_failure(row: Row) -> bool:
    return row.provider == EVERY_PROVIDER and row.method is None


class SuiteFailures:
    def __init__(self, connection: sa.Connection, history: ProjectHistory) -> None:
        self._connection, self._history = connection, history
        self._cases = lru_cache(_SEARCHED_RUNS)(self._read_cases)

    def touched(self, series_ids: Sequence[int], moved_runs: Collection[int]) -> set[int]:
        """Returns the series that failed near one of these runs, since such a run may show that they work."""
        places = self._history.places
        if any(run not in places for run in moved_runs):
            return set(series_ids)
        offsets = range(-_SEARCHED_RUNS, _SEARCHED_RUNS + 1)
        near = {places[run].order + step for run in moved_runs for step in offsets}
        return {
            series_id
            for series_id, rows in load_rows(self._connection, series_ids, places).items()
            if not near.isdisjoint(map(self._history.order_of, rows))
        }

    def completed(self, row: Row, failures: list[Observation]) -> list[Observation]:
        """Adds a working observation before and after each sequence of failures, where a run shows one."""
        if any(each.works for each in failures):
            return failures
        track = self._history.tracks.get(Track(row.device, row.environment, row.source), [])
        failing = {run for each in failures for run, _ in each.results}
        found = {each.order: each for each in failures}
        for order in list(found):
            for others in (track[max(0, order - _SEARCHED_RUNS) : order][::-1], track[order + 1 :]):
                if working := self._nearest(row, track[order], others, failing):
                    found[working.order] = working
        return [found[order] for order in sorted(found)]

    def _nearest(self, row: Row, run: int, others: Iterable[int], failing: set[int]) -> Observation | None:
        own, summary = (row.benchmark, params_key(row.params)), self._history.summary
        for other in others:
            if other in failing:
                break
            left, there = self._cases(run), self._cases(other)
            if row.params:
                evidence = [there.get(own)]
            else:
                names = {name for name, _ in left}
                lost = sorted((c for c in there if c[0] not in names), key=lambda c: c[0] != row.benchmark)
                evidence = [there[case] for case in lost]
            if key := next(filter(None, evidence), None):
                order, point, _ = self._history.places[other]
                return Observation(point, order, True, None, [key])
            if left and left.keys() <= there.keys() and summary(other).covers(summary(run)):
                # An equally complete run had no more cases, so what fails is new or has since been removed.
                break
        return None

    def _read_cases(self, run: int) -> Cases:
        query = (
            sa.select(*series.c["benchmark", "params"], *results.c["position", "status"])
            .join_from(results, series)
            .where(results.c.run_id == run, ~IS_SUITE_FAILURE)
            .order_by(results.c.position)
        )
        cases: Cases = {}
        for benchmark, params, position, status in self._connection.execute(query).all():
            works, case = status not in (*FAILURES, "skipped"), (benchmark, params_key(params))
            cases[case] = cases.get(case) or ((run, position) if works else None)
        return cases

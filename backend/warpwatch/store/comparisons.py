"""Lets the comparison service read runs from the database."""

import json
from collections.abc import Callable, Mapping, Sequence
from uuid import UUID

import sqlalchemy as sa

from warpwatch.analysis.compare import sides
from warpwatch.analysis.compare.comparison import Key, Noises
from warpwatch.analysis.compare.measurement import Reading
from warpwatch.analysis.compare.noise import noises_from
from warpwatch.analysis.compare.service import compare
from warpwatch.schema.answers.comparison import Comparison, Question
from warpwatch.schema.api import RunSummary
from warpwatch.schema.config.file import Config
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Run
from warpwatch.store.db.engine import plain_rows
from warpwatch.store.db.errors import NotFoundError, UnavailableError
from warpwatch.store.db.tables import results, runs
from warpwatch.store.runs.branches import load_graph
from warpwatch.store.runs.documents import load_header
from warpwatch.store.runs.listing import runs_of, summaries_where
from warpwatch.store.series.readings import Readings
from warpwatch.store.series.result_rows import load_costs


def compare_stored(
    connection: sa.Connection,
    config: Config,
    question: Question,
    admit: Callable[[str], None] = lambda project: None,
) -> Comparison:
    """Compares stored runs.

    ``admit`` is called with each project's name before any of its data is revealed.
    """
    try:
        return compare(StoredRuns(connection, admit), config, question)
    except sides.NoSuchSideError as error:
        raise NotFoundError(str(error)) from None


def compare_or_explain(connection: sa.Connection, config: Config, question: Question) -> Comparison | str:
    """Gives the comparison, or the reason why there is none. An outage of the database is no such reason."""
    try:
        return compare_stored(connection, config, question)
    except UnavailableError:
        raise
    except WarpwatchError as error:
        return str(error)


class StoredRuns:
    def __init__(self, connection: sa.Connection, admit: Callable[[str], None]) -> None:
        self._connection, self._admit = connection, admit
        self._readings = Readings(connection)

    def admit(self, project: str) -> None:
        self._admit(project)

    def named(self, text: str) -> list[RunSummary]:
        if run_id := sides.as_run_id(text):
            return summaries_where(self._connection, runs.c.uuid == run_id)
        at_commit = runs.c.sha.startswith(text.lower()) if sides.may_be_commit(text) else sa.false()
        if found := summaries_where(self._connection, at_commit | (runs.c.environment == text)):
            return found
        # This only narrows the search. The caller compares whole versions.
        start = json.dumps(sides.split_release(text)[1]).removesuffix('"')
        return summaries_where(
            self._connection, sa.cast(runs.c.software, sa.Text).contains(start, autoescape=True)
        )

    def runs(self, project: str) -> list[RunSummary]:
        self._admit(project)
        return list(runs_of(self._connection, project).values())

    def parents(self, project: str) -> Mapping[str, str]:
        return load_graph(self._connection, project).parents

    def header(self, run_id: UUID) -> Run:
        return load_header(self._connection, run_id)

    def cases(self, run_id: UUID) -> set[Key]:
        query = sa.select(results.c.series_id).join_from(runs, results).where(runs.c.uuid == run_id)
        ids = [row[0] for row in plain_rows(self._connection, query)]
        series_keys = self._readings.keys_of(ids)
        return {series_keys[each].key for each in ids}

    def readings(self, run: Run) -> list[Reading]:
        return self._readings.of_run(run)

    def noises(self, run_ids: Sequence[UUID]) -> Noises:
        ids, costs = load_costs(self._connection, run_ids)
        series_keys, found = self._readings.keys_of(ids), zip(ids, noises_from(costs), strict=True)
        return {(series_keys[each].key, series_keys[each].timing): noise for each, noise in found if noise}

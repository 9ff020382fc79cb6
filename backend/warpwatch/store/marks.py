"""Reads a project's history for finding changes: its runs as slots, and many series' points at once."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter, itemgetter
from statistics import median

import sqlalchemy as sa

from warpwatch.analysis.lines import Slot, assign_lines
from warpwatch.analysis.points import in_order
from warpwatch.analysis.readings import higher_is_better
from warpwatch.analysis.series_changes import Key, Mark
from warpwatch.schema.run import FAILURES, Result, Run
from warpwatch.store.commits import load_parents
from warpwatch.store.database import batches, plain_rows
from warpwatch.store.documents import load_header, load_results
from warpwatch.store.history import load_branch
from warpwatch.store.tables import results, runs

_KEPT_RESULTS = 256
# Half the time of calling the class, and a long history has millions.
_mark = partial(tuple.__new__, Mark)

# Run, position, status, time, value, unit and series.
Entry = tuple[int, int, str, float | None, float | None, str | None, int]


@dataclass(frozen=True)
class Past:
    """The runs on a project's branch, by row id, in the order of its history."""

    slots: dict[int, Slot]
    parents: dict[str, str]
    # By device, environment and source.
    tracks: dict[tuple[str, str, str], list[Slot]] = field(default_factory=dict)

    def commits_between(self, before: str | None, after: str | None) -> int | None:
        """None where known links do not lead from one to the other."""
        for count in range(len(self.parents) + 1):
            if after is None or after == before:
                return None if after is None else count
            after = self.parents.get(after)
        return None


def load_past(connection: sa.Connection, project_id: int, name: str, branches: Mapping[str, str]) -> Past:
    branch = load_branch(connection, name, branches)
    query = (
        sa.select(*runs.c["id", "sha", "dirty", "started_at", "software", "device", "environment", "source"])
        .where(runs.c.project_id == project_id)
        .order_by(runs.c.started_at, runs.c.id)
    )
    tracks: defaultdict[tuple[str, str, str], dict[object, Slot]] = defaultdict(dict)
    for row in connection.execute(query):
        if branch.holds(row.sha, row.dirty):
            track = tracks[row.device, row.environment, row.source]
            key = row.sha, frozenset(row.software.items())
            track.setdefault(key, Slot(row.sha, row.software, row.started_at)).run_ids.append(row.id)
    ordered = {key: in_order(tracks[key].values(), branch.positions) for key in sorted(tracks)}
    for line in ordered.values():
        assign_lines(line)
    slots = {run_id: slot for line in ordered.values() for slot in line for run_id in slot.run_ids}
    return Past(slots, load_parents(connection, name), ordered)


def series_of_runs(connection: sa.Connection, run_ids: Collection[int]) -> set[int]:
    query = sa.select(results.c.series_id).distinct()
    return {
        each
        for batch in batches(list(run_ids))
        for each in connection.scalars(query.where(results.c.run_id.in_(batch)))
    }


def load_entries(
    connection: sa.Connection, series_ids: Sequence[int], first_run: int
) -> defaultdict[int, list[Entry]]:
    """By series. The covering index answers it alone."""
    query = sa.select(*results.c["run_id", "position", "status", "time_ns", "value", "unit", "series_id"])
    query = query.where(results.c.run_id >= first_run).order_by(results.c.series_id)
    entries: defaultdict[int, list[Entry]] = defaultdict(list)
    for batch in batches(series_ids):
        rows = plain_rows(connection, query.where(results.c.series_id.in_(batch)))
        entries.update((series_id, list(own)) for series_id, own in groupby(rows, itemgetter(6)))
    return entries


def marks_of(entries: Sequence[Entry], past: Past) -> list[Mark]:
    """In order of rank. As for a point, it works if any of its runs did, and its cost is their median."""
    first: dict[Slot, Entry] = {}
    pooled: dict[Slot, list[Entry]] = {}
    slot_of = past.slots.get
    for entry in entries:
        slot = slot_of(entry[0])
        if slot and entry[2] != "skipped" and first.setdefault(slot, entry) is not entry:
            pooled.setdefault(slot, [first[slot]]).append(entry)
    ordered = sorted(first, key=attrgetter("rank"))
    # Times and rates do not compare, nor two units. The latest says which this series is in.
    backwards = (each for slot in reversed(ordered) for each in pooled.get(slot, [first[slot]]))
    latest = next((each for each in backwards if each[2] == "ok"), None)
    unit = latest[5] if latest and not latest[3] else None
    # Nearly every point is one timed run.
    return [
        _mark((slot, True, entry[3], [entry[:2]]))
        if (entry := first[slot])[3] and unit is None and slot not in pooled
        else _pooled_mark(slot, pooled.get(slot, [entry]), unit)
        for slot in ordered
    ]


def _pooled_mark(slot: Slot, group: list[Entry], unit: str | None) -> Mark:
    group.sort(key=lambda entry: slot.run_ids.index(entry[0]))
    working = [each for each in group if each[2] not in FAILURES]
    figures = (
        each[3] if unit is None else each[4] if each[5] == unit else None
        for each in working
        if each[2] == "ok"
    )
    power = -1 if unit and higher_is_better(unit) else 1
    costs = [figure**power for figure in figures if figure]
    return Mark(
        slot, bool(working), median(costs) if costs else None, [each[:2] for each in working or group]
    )


class Results:
    """Loads single results with their runs, and remembers the runs and the latest results."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._headers: dict[int, Run] = {}
        self._load = lru_cache(_KEPT_RESULTS)(self._read)

    def run(self, run_id: int) -> Run:
        if run_id not in self._headers:
            uuid = self._connection.execute(sa.select(runs.c.uuid).where(runs.c.id == run_id)).scalar_one()
            self._headers[run_id] = load_header(self._connection, uuid)
        return self._headers[run_id]

    def __getitem__(self, key: Key) -> tuple[Run, Result]:
        return self._load(key)

    def _read(self, key: Key) -> tuple[Run, Result]:
        run, position = self.run(key[0]), key[1]
        (stored,) = load_results(self._connection, [run.id], positions=range(position, position + 1))
        return run, stored.result

"""Works out which runs change detection has not yet seen.

Storing a run records nothing for this. The branch's runs are compared with those of the last scan.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain

import sqlalchemy as sa

from warpwatch.schema.config.file import Config, Project
from warpwatch.store.db.alert_tables import scans
from warpwatch.store.db.codecs import content_digest, pack_ids, unpack_ids
from warpwatch.store.db.engine import insert_new
from warpwatch.store.db.tables import branch_tips, projects, runs
from warpwatch.store.series.project_history import ProjectHistory
from warpwatch.store.series.renames import successors

_VERSION = version("warpwatch")


@dataclass(frozen=True)
class Backlog:
    project_id: int
    name: str
    version: int
    inputs: bytes
    rules: bytes
    rules_changed: bool
    levels_after_run: int

    def moved_runs(self, connection: sa.Connection, history: ProjectHistory) -> set[int] | None:
        """Returns the runs that joined, left or were regrouped, or None if the rules or the order changed."""
        if self.rules_changed:
            return None
        stored = sa.select(scans.c.run_ids).where(scans.c.project_id == self.project_id)
        numbers = unpack_ids(connection.execute(stored).scalar_one())
        before, now = dict(zip(numbers[::2], numbers[1::2], strict=True)), _signatures(history)
        if [run for run in before if run in now] != [run for run in now if run in before]:
            return None
        return {run for run, _ in before.items() ^ now.items()}

    def clear(self, connection: sa.Connection, history: ProjectHistory) -> bool:
        """Records the scan, or returns False if another process wrote changes since the backlog was read."""
        state = {
            "inputs": self.inputs,
            "rules": self.rules,
            "run_ids": pack_ids([*chain(*_signatures(history).items())]),
        }
        connection.execute(
            insert_new(connection, scans), {"project_id": self.project_id, "version": 0, **state}
        )
        unchanged = scans.update().filter_by(project_id=self.project_id, version=self.version)
        return bool(connection.execute(unchanged.values(version=self.version + 1, **state)).rowcount)


def _signatures(history: ProjectHistory) -> dict[int, int]:
    """Encodes how each run is grouped. A run that arrives late can change that for its neighbours."""
    signatures, previous = {}, None
    for run, (_, point, late) in history.places.items():
        signatures[run], previous = 4 * point.line + 2 * late + (point is previous), point
    return signatures


def backlogs(connection: sa.Connection, config: Config, only: str | None) -> Iterator[Backlog]:
    own_runs = sa.select(sa.func.count()).where(runs.c.project_id == projects.c.id)
    query = sa.select(
        *projects.c["id", "name"],
        own_runs.scalar_subquery().label("runs"),
        own_runs.with_only_columns(sa.func.max(runs.c.id)).scalar_subquery().label("last"),
        *scans.c["version", "inputs", "rules", "levels_after_run"],
    ).outerjoin_from(projects, scans)
    tips = connection.execute(sa.select(branch_tips)).all()
    joined = sorted(successors(connection).items())
    for row in connection.execute(query.where(projects.c.name == only) if only else query).all():
        seen = sorted((tip.branch, tip.sha, str(tip.seen_at)) for tip in tips if tip.project_id == row.id)
        inputs = content_digest([row.runs, row.last, seen])
        project = config.projects.get(row.name, Project())
        settings = [project.branch, project.threshold_percent, project.thresholds, project.confirms]
        rules = content_digest([_VERSION, settings, joined])
        if (inputs, rules) != (row.inputs, row.rules):
            yield Backlog(
                row.id,
                row.name,
                row.version or 0,
                inputs,
                rules,
                rules != row.rules,
                row.levels_after_run or 0,
            )


def invalidate(connection: sa.Connection, project_id: int, *, everything: bool = False) -> None:
    """Makes any scan in progress start over. Code that edits changes outside a scan must call this."""
    bumped = scans.update().filter_by(project_id=project_id).values(version=scans.c.version + 1)
    connection.execute(bumped.values(rules=b"") if everything else bumped)

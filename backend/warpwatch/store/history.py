"""Reads a branch's history: its measured commits, in git's order."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

import sqlalchemy as sa

from warpwatch.analysis.history import branch_order
from warpwatch.analysis.points import Placing
from warpwatch.store.memory import remembered
from warpwatch.store.tables import branch_tips, commits, projects, runs

DEFAULT_BRANCH = "main"


@dataclass(frozen=True)
class Branch:
    name: str
    is_default: bool
    positions: dict[str, int]
    # By row id, the runs that it holds.
    runs: dict[int, Placing] = field(default_factory=dict)

    def holds(self, commit: str | None, dirty: bool) -> bool:
        """Whether a run is part of this history. One with no commit counts for the project's own branch."""
        return self.is_default if commit is None else not dirty and commit in self.positions


def load_branch(
    connection: sa.Connection, project: str, branches: Mapping[str, str], name: str | None = None
) -> Branch:
    """The branch of that name, or else the one that ``branches`` gives the project."""
    default = branches.get(project, DEFAULT_BRANCH)
    name = name or default
    return remembered(connection, project, (default, name), lambda: _read(connection, project, default, name))


def _read(connection: sa.Connection, project: str, default: str, name: str) -> Branch:
    project_id = sa.select(projects.c.id).where(projects.c.name == project).scalar_subquery()
    known = connection.execute(
        sa.select(commits.c.sha, commits.c.parent, commits.c.time).where(commits.c.project_id == project_id)
    ).all()
    stored = connection.execute(
        sa.select(*runs.c["id", "uuid", "sha", "branch", "dirty", "started_at", "software"])
        .where(runs.c.project_id == project_id)
        .order_by(runs.c.started_at, runs.c.id)
    ).all()
    clean = [(row.sha, row.branch, row.started_at) for row in stored if row.sha and not row.dirty]
    committed_at = {sha: time for sha, _, time in known}
    times: dict[str, datetime] = {}
    for sha, _, started_at in clean:
        times.setdefault(sha, committed_at[sha] or started_at)
    heads = [sha for sha, branch, _ in clean if branch == name]
    if not heads and name == default:
        # Some CI only ever checks out a detached head, and its runs are all that is known of the branch.
        heads = [sha for sha, branch, _ in clean if branch is None]
    reported = []
    if tip := connection.execute(
        sa.select(branch_tips).filter_by(project_id=project_id, branch=name)
    ).first():
        reported = [tip.sha, *(sha for sha, branch, start in clean if branch == name and start > tip.seen_at)]
    order = branch_order({sha: parent for sha, parent, _ in known if parent}, times, heads, reported)
    found = Branch(name, name == default, {sha: position for position, sha in enumerate(order)})
    points: dict[object, int] = {}
    for row_id, uuid, sha, _, dirty, started_at, software in stored:
        if found.holds(sha, dirty):
            point = points.setdefault((sha, frozenset(software.items())), len(points))
            found.runs[row_id] = Placing(uuid, started_at, sha, software, point)
    return found

"""Records what runs and workers report of a repository: commits, their first parents, a branch's tip."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise

import sqlalchemy as sa

from warpwatch.schema.run import Commit
from warpwatch.store.database import batches, insert_new
from warpwatch.store.tables import UtcTime, branch_tips, commits, projects


def lock_project(connection: sa.Connection, name: str) -> int:
    """A project's writers take turns from here on, so two cannot deadlock over new commits or series."""
    query = sa.select(projects.c.id).where(projects.c.name == name).with_for_update(key_share=True)
    if (project_id := connection.scalar(query)) is None:
        connection.execute(insert_new(connection, projects), {"name": name})
        project_id = connection.execute(query).scalar_one()
    return int(project_id)


def learn_commit(connection: sa.Connection, project_id: int, commit: Commit) -> None:
    """Fill in what was unknown. A commit never changes, so the first report of each fact stands."""
    _learn_line(connection, project_id, [commit.sha, *commit.ancestors])
    connection.execute(
        commits.update()
        .where(commits.c.project_id == project_id, commits.c.sha == commit.sha)
        .values(
            time=sa.func.coalesce(commits.c.time, sa.literal(commit.time, UtcTime)),
            subject=sa.func.coalesce(commits.c.subject, sa.literal(commit.subject, sa.Text)),
        )
    )


def learn_branch(connection: sa.Connection, project: str, branch: str, line: Sequence[str]) -> None:
    """``line`` is the branch's tip and its first parents, as the repository has them now."""
    project_id = lock_project(connection, project)
    _learn_line(connection, project_id, line)
    key = {"project_id": project_id, "branch": branch}
    connection.execute(branch_tips.delete().filter_by(**key))
    connection.execute(branch_tips.insert(), {**key, "sha": line[0], "seen_at": datetime.now(UTC)})


def load_parents(connection: sa.Connection, project: str) -> dict[str, str]:
    links = sa.select(commits.c.sha, commits.c.parent).join_from(commits, projects)
    rows = connection.execute(links.where(projects.c.name == project)).all()
    return {sha: parent for sha, parent in rows if parent}


def _learn_line(connection: sa.Connection, project_id: int, line: Sequence[str]) -> None:
    in_project = commits.c.project_id == project_id
    links = dict(pairwise([*line, None]))
    known: dict[str | None, str | None] = {}
    for batch in batches(list(links)):
        query = sa.select(commits.c.sha, commits.c.parent).where(in_project, commits.c.sha.in_(batch))
        known.update((row.sha, row.parent) for row in connection.execute(query))
    if new := [sha for sha in links if sha not in known]:
        rows = [{"project_id": project_id, "sha": sha, "parent": links[sha]} for sha in new]
        connection.execute(commits.insert(), rows)
    if linked := [sha for sha, parent in known.items() if parent is None and links[sha]]:
        connection.execute(
            commits.update().where(in_project, commits.c.sha == sa.bindparam("child")),
            [{"child": sha, "parent": links[sha]} for sha in linked],
        )

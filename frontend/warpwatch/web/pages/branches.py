"""A project's other branches, each with the way to its comparison against its fork point."""

from typing import NamedTuple

import sqlalchemy as sa
from fastapi import APIRouter, Response

from warpwatch.analysis.sides import Candidate, NoSuchSideError, fork_point
from warpwatch.api.context import Server
from warpwatch.schema.api import RunSummary
from warpwatch.schema.jobs import CONFIRMATION
from warpwatch.store.documents import load_header
from warpwatch.store.history import DEFAULT_BRANCH
from warpwatch.store.runs import runs_of
from warpwatch.store.search import load_links
from warpwatch.web.pages.projects import choose_project
from warpwatch.web.queries import MaybeName
from warpwatch.web.rendering import render

router = APIRouter()

_MOST_ROWS = 50


class Fork(NamedTuple):
    """A branch's latest run in one place. ``words`` say how its base was found, or why there is none."""

    run: RunSummary
    base: Candidate | None
    words: str


@router.get("/branches")
def show_branches(server: Server, project: MaybeName = None, q: MaybeName = None) -> Response:
    with server.database.read() as connection:
        project, projects = choose_project(connection, server, project)
        trunk = server.config.branches.get(project or "", DEFAULT_BRANCH)
        runs = list(runs_of(connection, project).values()) if project else []
        runs = [run for run in runs if CONFIRMATION not in run.labels]
        latest: dict[object, RunSummary] = {}
        for run in runs:
            if run.branch and run.branch != trunk and (q or "").casefold() in run.branch.casefold():
                latest.setdefault((run.branch, run.device, run.environment, run.source), run)
        candidates, parents = list(map(Candidate.listed, runs)), load_links(connection, project or "")
        heads = list(latest.values())[:_MOST_ROWS]
        forks = [_fork(connection, run, candidates, parents, trunk) for run in heads]
    return render(
        "branches.html",
        project=project,
        projects=projects,
        q=q,
        trunk=trunk,
        forks=forks,
        left_out=len(latest) - len(forks),
    )


def _fork(
    connection: sa.Connection, run: RunSummary, runs: list[Candidate], parents: dict[str, str], trunk: str
) -> Fork:
    header, compiled = load_header(connection, run.id), "compiled" in run.counts
    try:
        base, words = fork_point(header, runs, parents, trunk, compiled=compiled)
    except NoSuchSideError as error:
        return Fork(run, None, str(error))
    return Fork(run, base[-1], words)

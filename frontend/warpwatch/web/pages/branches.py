"""The page that compares the tip of each of a project's branches with its fork point."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import sqlalchemy as sa
from fastapi import APIRouter, Response

from warpwatch.analysis.compare.report import phrases
from warpwatch.api.core.dependencies import Server
from warpwatch.schema.answers.comparison import Question
from warpwatch.schema.api import RunSummary, Track
from warpwatch.schema.config.file import Config
from warpwatch.store.comparisons import compare_or_explain
from warpwatch.store.db.cache import cached
from warpwatch.store.runs.branches import load_branch
from warpwatch.store.runs.listing import DEFAULT_BRANCH, runs_of
from warpwatch.web.core.query_types import MaybeName
from warpwatch.web.core.rendering import render
from warpwatch.web.selection.project import choose_project

router = APIRouter()

# Each row needs a full comparison, which is slow.
_MAX_ROWS = 20


class BranchVerdict(NamedTuple):
    """The verdict on a branch's tip.

    ``explanation`` says how the base was found, or why there is no verdict.
    """

    run: RunSummary
    explanation: str
    base: str | None = None
    headline: str = ""
    tone: str = ""


@router.get("/branches")
def show_branches(server: Server, project: MaybeName = None, q: MaybeName = None) -> Response:
    with server.database.read() as connection:
        project, projects = choose_project(connection, server, project)
        trunk = server.config.branches.get(project or "", DEFAULT_BRANCH)
        by_branch = defaultdict(list)
        for run in runs_of(connection, project).values() if project else ():
            if run.branch not in (None, trunk) and not run.is_confirmation:
                by_branch[run.branch or ""].append(run)
        wanted = [name for name in by_branch if (q or "").casefold() in name.casefold()]
        tips = (tip for name in wanted for tip in _tips(connection, server.config, name, by_branch[name]))
        rows = [_cached_verdict(connection, server.config, tip) for tip in islice(tips, _MAX_ROWS)]
    return render(
        "branches.html",
        project=project,
        projects=projects,
        q=q,
        trunk=trunk,
        rows=rows,
        left_out=len(wanted) - len({row.run.branch for row in rows}),
    )


def _tips(
    connection: sa.Connection, config: Config, name: str, runs: list[RunSummary]
) -> Iterator[RunSummary]:
    """Yields each track's latest run at the branch's last commit. ``runs`` must be newest first."""
    branch = load_branch(connection, runs[0].project, config.branches, name)
    by_track = defaultdict[Track, list[RunSummary]](list)
    for run in [run for run in runs if branch.holds(run.commit, run.dirty)] or runs:
        by_track[run.track].append(run)
    for own in by_track.values():
        yield max(own, key=lambda run: branch.positions.get(run.commit or "", -1))


def _cached_verdict(connection: sa.Connection, config: Config, tip: RunSummary) -> BranchVerdict:
    judge, project = partial(_verdict, connection, config, tip), config.projects.get(tip.project)
    return cached(connection, tip.project, (BranchVerdict, tip.id), judge, also=repr(project))


def _verdict(connection: sa.Connection, config: Config, tip: RunSummary) -> BranchVerdict:
    comparison = compare_or_explain(connection, config, Question(head=str(tip.id), pooled=True))
    if isinstance(comparison, str):
        return BranchVerdict(tip, comparison)
    tone = "bad" if comparison.regressed else "warn" if phrases.gaps(comparison) else "good"
    return BranchVerdict(
        tip, comparison.baseline or "", comparison.base.commit, phrases.headline(comparison), tone
    )

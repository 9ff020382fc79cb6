"""The page that compares the releases of Triton or another package, to show whether to upgrade."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import sqlalchemy as sa
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from warpwatch.analysis.compare.report import phrases
from warpwatch.api.core.dependencies import Server
from warpwatch.schema.answers.comparison import Pair, Question
from warpwatch.schema.api import PREFIX
from warpwatch.schema.config.file import Config
from warpwatch.schema.values import params_key
from warpwatch.store.comparisons import compare_or_explain
from warpwatch.store.diagnoses import state_between
from warpwatch.store.runs.branches import load_branch
from warpwatch.store.runs.documents import load_header
from warpwatch.store.runs.listing import runs_of
from warpwatch.web.core.filters import TONES
from warpwatch.web.core.links import link
from warpwatch.web.core.query_types import Format, MaybeName
from warpwatch.web.core.rendering import render
from warpwatch.web.models.commands import measuring_command
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.releases import Release, Score, Tree, answer_to, default_tree, trees_of
from warpwatch.web.models.share_menu import ShareMenu, about, pair_record
from warpwatch.web.selection.project import choose_project

router = APIRouter()

_MAX_ROWS, _LONGEST_MENU = 200, 200


class ReleasesQuery(BaseModel):
    project: MaybeName = None
    device: MaybeName = None
    commit: MaybeName = None
    base: MaybeName = None  # An environment, a version, or the id of a run.
    provider: MaybeName = None
    format: Format = None


class ReleaseComparison(NamedTuple):
    release: Release
    pairs: list[Pair]
    score: Score
    answer: tuple[str, str]
    problem: str | None
    sides: dict[str, object]


@router.get("/releases")
def show_releases(server: Server, query: Annotated[ReleasesQuery, Query()]) -> Response:
    with server.database.read() as connection:
        project, projects = choose_project(connection, server, query.project)
        runs = list(runs_of(connection, project).values()) if project else []
        branch = load_branch(connection, project or "", server.config.branches)
        devices = {
            device: trees
            for device in dict.fromkeys(run.device for run in runs)
            if (trees := trees_of((run for run in runs if run.device == device), branch))
        }
        if not devices:
            return render("releases.html", project=project, projects=projects, tree=None)
        # The menus are submitted together, so a choice may be left over from another device or commit.
        device = query.device if query.device in devices else next(iter(devices))
        trees = devices[device]
        named = [each for each in trees if query.commit and each.name.startswith(query.commit.lower())]
        tree = default_tree(named or trees)
        wanted = [each for each in tree.releases if query.base and query.base in _names(each, tree)]
        base = wanted[-1] if wanted else tree.default_base
        others = tree.compared_with(base)
        comparisons = [
            _compare_release(connection, server.config, base, each, query.provider) for each in others
        ]
        diagnosed = [
            (each.release, state_between(connection, base.run, each.release.run))
            for each in comparisons
            if each.score.counts["slower"]
        ]
        header, palette = load_header(connection, base.run.id), Palette(connection)
    providers = sorted({pair.provider for each in comparisons for pair in each.pairs})
    met = {"device": query.device == device, "commit": bool(named), "base": bool(wanted)}
    environments = [each.run.environment for each in tree.releases]
    bases = {
        each.run.environment if environments.count(each.run.environment) == 1 else str(each.run.id): each
        for each in tree.releases
    }
    chosen = next(name for name, each in bases.items() if each is base)
    share_menu = ShareMenu(
        about(f"{project} releases", base.run, tree.name[:7]),
        link(
            "/releases",
            project=project,
            device=device,
            commit=tree.name,
            base=chosen,
            provider=query.provider,
        ),
        [link(f"{PREFIX}/compare", **each.sides, provider=query.provider) for each in comparisons],
        measuring_command(header, environments=list(dict.fromkeys(environments))),
    )
    if query.format:
        return share_menu.as_csv(
            {"environment": each.release.run.environment, "release": each.release.label, **pair_record(pair)}
            for each in comparisons
            for pair in _for_provider(each.pairs, query.provider)
        )
    rows = list(_changed_cases(comparisons, query.provider))
    return render(
        "releases.html",
        share_menu=share_menu,
        query=query,
        project=project,
        projects=projects,
        devices=list(devices),
        tree=tree,
        trees={each.name: each.label for each in [*trees[:_LONGEST_MENU], tree]},
        base=base,
        bases={name: f"{each.label} · {each.run.environment}" for name, each in bases.items()},
        chosen=chosen,
        providers=providers,
        unmet={name: value for name in met if (value := getattr(query, name)) and not met[name]},
        comparisons=comparisons,
        diagnosed=diagnosed,
        can_diagnose=project in server.config.projects and server.config.projects[project].confirms,
        groups=_by_benchmark(comparisons, query.provider),
        rows=rows[:_MAX_ROWS],
        left_out=max(0, len(rows) - _MAX_ROWS),
        palette=palette,
        phrases=phrases,
        TONES=TONES,
    )


def _names(release: Release, tree: Tree) -> tuple[str | None, ...]:
    return release.run.environment, str(release.run.id), release.run.software.get(tree.package)


def _for_provider(pairs: Sequence[Pair], provider: str | None) -> list[Pair]:
    return [pair for pair in pairs if provider in (None, pair.provider)]


def _compare_release(
    connection: sa.Connection, config: Config, base: Release, head: Release, provider: str | None
) -> ReleaseComparison:
    question = Question(base=str(base.run.id), head=str(head.run.id), pooled=True)
    sides = question.model_dump(exclude_defaults=True)
    if isinstance(comparison := compare_or_explain(connection, config, question), str):
        answer = "Cannot tell: no pair could be judged", "warn"
        return ReleaseComparison(head, [], Score.of([]), answer, comparison, sides)
    score = Score.of(_for_provider(comparison.items, provider))
    return ReleaseComparison(head, comparison.items, score, answer_to(comparison, score), None, sides)


def _by_benchmark(
    comparisons: Sequence[ReleaseComparison], provider: str | None
) -> dict[tuple[str, str], list[Score]]:
    grouped: defaultdict[tuple[str, str], list[list[Pair]]] = defaultdict(lambda: [[] for _ in comparisons])
    for index, each in enumerate(comparisons):
        for pair in _for_provider(each.pairs, provider):
            grouped[pair.benchmark, pair.provider][index].append(pair)
    return {key: [Score.of(pairs) for pairs in grouped[key]] for key in sorted(grouped)}


def _changed_cases(
    comparisons: Sequence[ReleaseComparison], provider: str | None
) -> Iterator[tuple[Pair, list[Pair | None]]]:
    """Yields each case that changed under any release, worst first, with its pair under each release."""
    rows: defaultdict[object, list[Pair | None]] = defaultdict(lambda: [None] * len(comparisons))
    for index, each in enumerate(comparisons):
        for pair in _for_provider(each.pairs, provider):
            rows[pair.benchmark, params_key(pair.params), pair.provider][index] = pair
    order = list(TONES)

    def badness(pair: Pair) -> tuple[int, float]:
        rank = order.index(pair.verdict) if pair.verdict in TONES else len(order)
        return rank, -abs(math.log(pair.ratio or 1))

    moved = [
        (min(notable, key=badness), row)
        for row in rows.values()
        if (notable := [pair for pair in row if pair and (pair.verdict in TONES or pair.costs)])
    ]
    yield from sorted(moved, key=lambda each: badness(each[0]))

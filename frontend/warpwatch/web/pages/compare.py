"""The page that compares two runs, with a verdict for each pair of results."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Response
from pydantic import Field

from warpwatch.analysis.compare.comparison import narrowed
from warpwatch.analysis.compare.report import phrases
from warpwatch.api.core.dependencies import Server
from warpwatch.schema.answers.comparison import Comparison, ComparisonOptions, Pair, Question, Verdict
from warpwatch.schema.api import PREFIX, RunSummary
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Run
from warpwatch.store.db.errors import NotFoundError, UnavailableError
from warpwatch.store.runs.branches import run_before
from warpwatch.store.runs.documents import load_header
from warpwatch.store.runs.listing import list_runs
from warpwatch.web.charts.waterfall import MOST_BARS, waterfall_figure
from warpwatch.web.core import filters
from warpwatch.web.core.links import link
from warpwatch.web.core.query_types import Format, MaybeName
from warpwatch.web.core.rendering import render
from warpwatch.web.models.commands import measuring_command
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.share_menu import ShareMenu, pair_record
from warpwatch.web.selection.project import choose_project

router = APIRouter()

_RUNS_PER_MENU = 200
_PAIRS_PER_PAGE = 200
_MOST_WATERFALLS = 8
_CHOSEN = ("base", "head", "benchmark", "provider")
_NOISE_WORDS = {
    "history": "The interval is from this series' earlier runs.",
    "runs": "The interval is from the spread between each side's runs.",
    "controls": "The interval is from how far unchanged code moved between these two sides.",
    "assumed": "With too little history, the interval is from the samples, the flags and the method.",
}


class PageQuery(ComparisonOptions):
    base: MaybeName = None
    head: MaybeName = None
    benchmark: MaybeName = None
    provider: MaybeName = None
    verdict: Verdict | None = None
    start: Annotated[int, Field(ge=0)] = 0
    format: Format = None


class Menus(NamedTuple):
    base: dict[str, str]
    head: dict[str, str]
    chosen_base: str
    chosen_head: str


class PairRow(NamedTuple):
    pair: Pair
    tone: str
    bar_percents: list[float]
    code: str | None


@router.get("/compare")
def show_comparison(server: Server, query: Annotated[PageQuery, Query()]) -> Response:
    comparison, problem, status = None, None, 200
    try:
        comparison = (
            server.compare(Question.model_validate(query, from_attributes=True)) if query.head else None
        )
    except UnavailableError:
        raise
    except WarpwatchError as error:
        # Show the error with the menus, so that the reader can choose other runs right away.
        problem, status = str(error), 404 if isinstance(error, NotFoundError) else 400
    every = comparison.items if comparison else []
    comparison = comparison and narrowed(comparison, query.benchmark, query.provider)
    with server.database.read() as connection:
        wanted = comparison.head.project if comparison else query.project
        project, projects = choose_project(connection, server, wanted)
        head = load_header(connection, comparison.head.run_ids[-1]) if comparison else None
        runs = list(list_runs(connection, project, limit=_RUNS_PER_MENU).values()) if project else []
        earlier = (
            run_before(connection, server.config.branches, runs[0], runs)
            if runs and not (query.base or query.head)
            else None
        )
        palette = Palette(connection)
    asked = query.model_dump(exclude={"verdict", "start", "format"}, exclude_defaults=True)
    hidden_fields = {"project": project} | {k: v for k, v in asked.items() if k not in (*_CHOSEN, "project")}
    share_menu = _share_menu(comparison, head, query, asked) if comparison and head else None
    if comparison and share_menu and query.format:
        return share_menu.as_csv(
            pair_record(p) for p in comparison.items if query.verdict in (None, p.verdict)
        )
    steps = sorted(comparison.steps, key=lambda each: each.base_ns - each.head_ns) if comparison else []
    return render(
        "compare.html",
        status,
        share_menu=share_menu,
        query=query,
        branch=head.commit.branch if head and head.commit else None,
        project=project,
        projects=projects,
        menus=_menus(runs, earlier, query) if runs else None,
        hidden_fields=hidden_fields,
        problem=problem,
        comparison=comparison,
        every_pair=every,
        asked=asked,
        palette=palette,
        waterfalls=[
            (each, phrases.largest_changes(each, MOST_BARS), waterfall_figure(each))
            for each in steps[:_MOST_WATERFALLS]
        ],
        **(_table(comparison, query, asked) if comparison else {}),
    )


def _share_menu(comparison: Comparison, head: Run, query: PageQuery, asked: dict[str, object]) -> ShareMenu:
    call = f"{PREFIX}/compare"
    trees = [(side.commit or side.environment)[:7] for side in (comparison.head, comparison.base)]
    return ShareMenu(
        f"{head.project} {' against '.join(trees)}",
        link("/compare", **asked, verdict=query.verdict),
        [link(call, **asked)],
        measuring_command(head, query.benchmark, providers=[query.provider] if query.provider else []),
        files={"Markdown": link(call, format="markdown", **asked), "JSON": link(call, **asked)},
    )


def _menus(runs: Sequence[RunSummary], before: RunSummary | None, query: PageQuery) -> Menus:
    """Builds the two menus. By default they hold the latest run and the one before it in git's order."""
    options = {str(run.id): _label(run) for run in runs}
    head = query.head or str(runs[0].id)
    alike = (run for run in runs[1:] if run.track == runs[0].track)
    earlier = before or next(alike, runs[1] if len(runs) > 1 else None)
    base = query.base or ("" if query.head or not earlier else str(earlier.id))
    # A commit, an environment or an old run that the address names is added to the menu.
    bases = {"": "The head's fork point", **({base: base} if base and base not in options else {}), **options}
    return Menus(bases, ({} if head in options else {head: head}) | options, base, head)


def _label(run: RunSummary) -> str:
    tree = (run.commit[:7] if run.commit else "no commit") + " (uncommitted changes)" * run.dirty
    parts = (tree, run.environment, filters.moment(run.started_at), run.device, (run.subject or "")[:60])
    return " · ".join(filter(None, parts))


def _table(comparison: Comparison, query: PageQuery, asked: dict[str, object]) -> dict[str, object]:
    chosen = [pair for pair in comparison.items if query.verdict in (None, pair.verdict)]
    stop = query.start + _PAIRS_PER_PAGE
    pairs = chosen[query.start : stop]
    outcomes = [outcome for pair in pairs for outcome in (pair.base, pair.head) if outcome]
    return {
        "rows": list(_rows(pairs)),
        "counts": comparison.counts,
        "verdict": query.verdict,
        "changed_axes": list(_changed_axes(comparison.items)),
        "more": stop if stop < len(chosen) else None,
        "flags": [flag for outcome in outcomes for flag in outcome.flags],
        "swapped": link(
            "/compare", **asked | {"base": query.head, "head": query.base or comparison.base.run_ids[-1]}
        ),
        "phrases": phrases,
        "NOISE_WORDS": _NOISE_WORDS,
    }


def _changed_axes(pairs: Sequence[Pair]) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yields each benchmark that has no pairs because its axes changed, with its old and new axes.

    A kernel in a step is left out, since the step's waterfall compares it whatever its axes are.
    """
    sides = defaultdict[str, tuple[set[frozenset[str]], set[frozenset[str]]]](lambda: (set(), set()))
    for pair in pairs:
        for axes, outcome in zip(sides[pair.benchmark], (pair.base, pair.head), strict=True):
            if outcome and pair.params and pair.step_change_ns is None:
                axes.add(frozenset(pair.params))
    for benchmark, (base, head) in sides.items():
        if base and head and not base & head:
            yield benchmark, sorted(frozenset().union(*base)), sorted(frozenset().union(*head))


def _rows(pairs: Sequence[Pair]) -> Iterator[PairRow]:
    """Builds the rows.

    Their bars share a logarithmic scale, capped at a doubling so that one outlier does not flatten the rest.
    """
    largest = max((abs(math.log(pair.ratio or 1)) for pair in pairs), default=0)
    limit = min(max(1.25 * largest, 0.05), math.log(2))
    for pair in pairs:
        ratios = (pair.interval[0], pair.ratio, pair.interval[1]) if pair.interval and pair.ratio else ()
        bar_percents = [round(50 + 50 * min(max(math.log(each) / limit, -1), 1), 1) for each in ratios]
        code = None
        if pair.base and pair.head and pair.base.kernels and pair.head.kernels:
            base, head = (f"{each.run_id}/{each.position}" for each in (pair.base, pair.head))
            code = link("/code", base=base, head=head)
        yield PairRow(pair, filters.TONES.get(pair.verdict, ""), bar_percents, code)

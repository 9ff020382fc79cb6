"""The page that shows one provider's cases against commits as a heat map."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from warpwatch.api.core.dependencies import Server
from warpwatch.schema.api import RunSummary, Series
from warpwatch.schema.run import EVERY_PROVIDER
from warpwatch.schema.values import Scalar, params_key
from warpwatch.store.series.renames import successors, with_predecessors
from warpwatch.store.series.result_rows import load_rows
from warpwatch.web.charts.heatmap import (
    ComparedWith,
    HeatmapColumn,
    HeatmapRow,
    colour_limit_of,
    columns_of,
    heat_figure,
    place_of,
    rows_of,
)
from warpwatch.web.charts.heatmap_facets import groups_of
from warpwatch.web.core.query_types import MaybeName
from warpwatch.web.core.rendering import render
from warpwatch.web.core.search_terms import matcher, words_of
from warpwatch.web.models.commands import measuring_command
from warpwatch.web.models.facets import magnitude, sweep_axis
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.share_menu import Record, ShareMenu, about, case_record
from warpwatch.web.models.snapshots import version_order
from warpwatch.web.selection.commit_range import CommitRangeQuery, load_commit_range

router = APIRouter()

_MAX_CASES = 60


class HeatQuery(CommitRangeQuery):
    against: ComparedWith = "first"
    q: MaybeName = None
    last: Annotated[int, Field(ge=1, le=100_000)] = 100


@router.get("/heatmap")
def show_heatmap(server: Server, query: Annotated[HeatQuery, Query()]) -> Response:
    with server.database.read() as connection:
        commit_range = load_commit_range(connection, server.config, query)
        benchmark, device = commit_range.benchmark, commit_range.device
        benchmark.require("provider", query.provider, query.provider in benchmark.providers)
        environment = query.environment or _most_measured(commit_range.runs_in_range or commit_range.runs)
        here = [each for each in benchmark.series if (each.device, each.environment) == (device, environment)]
        provider = query.provider or (here or benchmark.series)[0].provider
        matches = matcher(words_of(query.q))
        series = [
            each for each in here if each.provider in (provider, EVERY_PROVIDER) and matches(each.params)
        ]
        series.sort(key=lambda each: each.provider != provider)
        series = _by_size([each for each in series if not each.successor], commit_range.info.sweep)
        series.sort(key=lambda each: not commit_range.is_current(each.params))
        cases = list(dict.fromkeys(params_key(each.params) for each in series))
        series = [each for each in series if params_key(each.params) in cases[:_MAX_CASES]]
        runs_in_range = {run.id for run in commit_range.runs_in_range if run.environment == environment}
        runs = {row: run for row, run in benchmark.project_runs.items() if run.id in runs_in_range}
        columns, joined = columns_of(runs, commit_range.branch, query.last), successors(connection)
        continued_by = {member: each.id for each in series for member in with_predecessors(joined, each.id)}
        runs = {row: runs[row] for column in columns for row in column.run_rows}
        results = chain.from_iterable(load_rows(connection, list(continued_by), runs).values())
        heat_rows = rows_of(series, continued_by, results, columns)
        palette = Palette(connection)
    chosen = {"environment": environment, "provider": provider}
    share_menu = ShareMenu.of_chart(
        about(
            f"{benchmark.name} {provider}", (commit_range.runs_in_range or commit_range.runs)[0], environment
        ),
        commit_range.address("/heatmap", query, **chosen, against=query.against, q=query.q),
        measuring_command(
            commit_range.latest, benchmark.name, providers=[provider], environments=[environment]
        ),
    )
    if query.format:
        return share_menu.export(query.format, _records(heat_rows, columns, runs, query.against))
    groups = groups_of(heat_rows, commit_range.info.sweep)
    colour_limit = colour_limit_of(heat_rows, query.against)

    def history_of(params: Mapping[str, Scalar], column: HeatmapColumn) -> str:
        shown = {"case": params_key(params), "commit": column.position.commit, "last": column.commits}
        return commit_range.address("/history", query, **chosen, **shown)

    return render(
        "heatmap.html",
        share_menu=share_menu,
        commit_range=commit_range,
        benchmark=benchmark,
        query=query,
        palette=palette,
        columns=columns,
        runs=runs,
        place_of=partial(place_of, runs, commit_range.parents),
        left_out=max(0, len(cases) - _MAX_CASES),
        charts=[
            (
                each,
                heat_figure(
                    each.heat_rows, each.ticks, columns, runs, query.against, colour_limit, history_of
                ),
            )
            for each in groups
        ],
        **chosen,
    )


def _most_measured(runs: Sequence[RunSummary]) -> str:
    """Chooses the environment that measured the most commits. A tie goes to the newest Triton."""
    commits: dict[str, set[str | None]] = {}
    for run in sorted(runs, key=lambda run: version_order(run.software.get("triton")), reverse=True):
        commits.setdefault(run.environment, set()).add(run.commit)
    return max(commits, key=lambda name: len(commits[name]))


def _by_size(series: Sequence[Series], declared: str | None) -> list[Series]:
    """Sorts series along the swept axis, grouped by their text-valued axes such as dtype."""
    swept = sweep_axis([each.params for each in series], declared)
    first_seen: dict[tuple[str, ...], int] = {}

    def order(each: Series) -> tuple[int, float]:
        named = tuple(value for _, value in sorted(each.params.items()) if isinstance(value, str))
        return first_seen.setdefault(named, len(first_seen)), magnitude(each.params, swept)

    return sorted(series, key=order)


def _records(
    heat_rows: Sequence[HeatmapRow],
    columns: Sequence[HeatmapColumn],
    runs: Mapping[int, RunSummary],
    against: ComparedWith,
) -> Iterator[Record]:
    for heat_row in heat_rows:
        ratios = heat_row.ratios(against)
        for x, tile in heat_row.tiles.items():
            yield case_record(
                heat_row.params,
                commit=columns[x].position.commit,
                commits=columns[x].commits,
                status=tile.last.status,
                time_ns=tile.cost if tile.last.time_ns else None,
                ratio=ratios.get(x),
                run_id=runs[tile.last.run].id,
                precision=tile.last.precision,
            )

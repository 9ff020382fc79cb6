"""The history and counters pages, which show one case over commits with a line for each Triton version."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple
from uuid import UUID

import sqlalchemy as sa
from fastapi import APIRouter, Query, Response

from warpwatch.api.core.dependencies import RequestContext, Server
from warpwatch.schema.alerts import Change
from warpwatch.schema.api import RunSummary, Series
from warpwatch.schema.run import EVERY_PROVIDER
from warpwatch.schema.values import Scalar, params_key, params_label
from warpwatch.store.alerts import list_changes
from warpwatch.store.series.details import Detail
from warpwatch.store.series.points import count_ok_results, load_points
from warpwatch.web.charts.base import Figure
from warpwatch.web.charts.history import history_figure
from warpwatch.web.core.query_types import MaybeName, MaybeText
from warpwatch.web.core.rendering import render
from warpwatch.web.models.commands import measuring_command
from warpwatch.web.models.facets import magnitude, sweep_axis
from warpwatch.web.models.measures.cost_metrics import cost_metrics
from warpwatch.web.models.measures.counter_steps import CounterStep, moved_counters, steps_of
from warpwatch.web.models.measures.kernel_metrics import RESOURCES, KernelMetric, kernel_metric, offered
from warpwatch.web.models.measures.metrics import ERROR, DetailMetric, Metric, choose_metric, metrics_of
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.share_menu import Record, ShareMenu, about, point_record
from warpwatch.web.models.timeline import (
    ChartLine,
    Timeline,
    fails_for,
    flags_of,
    lay_out,
    load_timeline_details,
)
from warpwatch.web.selection.commit_range import CommitRange, CommitRangeQuery, load_commit_range

router = APIRouter()

_MAX_CHANGES, _MAX_WATCHED = 200, 60
_RUNS_THAT_CHOOSE_THE_CASE = 20


class CountersQuery(CommitRangeQuery):
    counter: MaybeName = None
    kernel: MaybeText = None


class Chart(NamedTuple):
    provider: str
    lines: list[ChartLine]
    figure: Figure | None
    cautions: list[str]
    changes: list[Change]
    steps: list[CounterStep]


@dataclass(frozen=True)
class _History:
    commit_range: CommitRange
    cases: dict[str, list[Series]]
    case: str
    timeline: Timeline
    details: dict[tuple[UUID, int], list[Detail]]
    changes: list[Change]
    palette: Palette

    @property
    def params(self) -> dict[str, Scalar]:
        return self.cases[self.case][0].params

    @property
    def related_cases(self) -> list[str]:
        """The cases that differ from this one only by an axis that was added or removed."""
        own, is_current = self.params.items(), self.commit_range.is_current
        return [
            key
            for key, (first, *_) in self.cases.items()
            if (first.params.items() < own or own < first.params.items())
            and first.params
            and is_current(first.params) != is_current(self.params)
            and not first.successor
        ]


@router.get("/history")
def show_history(server: Server, query: Annotated[CommitRangeQuery, Query()]) -> Response:
    history = _load(server, query)
    metrics = metrics_of(history.timeline.points())
    if any(point.max_error is not None for point in history.timeline.points()):
        metrics.append(ERROR)
    metrics += cost_metrics(history.details)
    metric = choose_metric(metrics, query.metric)
    return _show("history", history, query, metric, {"metric": query.metric}, metrics=metrics)


@router.get("/counters")
def show_counters(server: Server, query: Annotated[CountersQuery, Query()]) -> Response:
    history = _load(server, query)
    pooled = {key: [each.get("kernels", []) for each in found] for key, found in history.details.items()}
    kernels = [kernel for found in pooled.values() for kernel in found[0]]
    counters, names = offered(kernels), list(dict.fromkeys(kernel["name"] for kernel in kernels))
    key = query.counter if query.counter in counters else next(iter(counters), "registers")
    kernel = query.kernel if query.kernel in names else None
    watched = [kernel_metric(*each, pooled, kernel) for each in list(counters.items())[:_MAX_WATCHED]]
    return _show(
        "counters",
        history,
        query,
        kernel_metric(key, (RESOURCES | counters)[key], pooled, kernel),
        {"counter": key, "kernel": kernel},
        metrics=[],
        moved=moved_counters(history.timeline, watched, history.commit_range.parents),
        unwatched=len(counters) - len(watched),
        counters=counters,
        kernels=names,
        kernel=kernel,
        unknown=[each for each in (query.counter, query.kernel) if each not in (None, key, kernel)],
    )


def _load(server: RequestContext, query: CommitRangeQuery) -> _History:
    with server.up_to_date(query.project) as connection:
        commit_range = load_commit_range(connection, server.config, query)
        benchmark, branch = commit_range.benchmark, commit_range.branch
        known = any(params_key(each.params) == query.case for each in benchmark.series)
        benchmark.require("case", query.case, known)
        benchmark.require("provider", query.provider, query.provider in benchmark.providers)
        cases = _cases(commit_range)
        case = query.case or ""
        if case not in cases:
            current = {key: found for key, found in cases.items() if commit_range.is_current(found[0].params)}
            case = _best_measured(connection, current, commit_range.runs_in_range or commit_range.runs)
        params = cases[case][0].params
        shown = [
            each
            for key, found in cases.items()
            for each in found
            if query.environment in (None, each.environment)
            if (key == case and query.provider in (None, each.provider))
            or (each.provider == EVERY_PROVIDER and fails_for(each, params))
        ]
        histories = [
            (each, [p for p in load_points(connection, each.id, branch) if query.covers(p.started_at)])
            for each in shown
        ]
        # A commit at which only other benchmarks ran, as in a bisection, is not shown as a gap.
        timeline = lay_out(histories, commit_range.runs_in_range, branch, query.last)
        ids = [each.id for each in shown]
        commits = {position.commit for position in timeline.positions}
        charted_ids = ids if branch.is_default else []
        found = list_changes(
            connection, series_ids=charted_ids, limit=_MAX_CHANGES, worst_first=True
        ).values()
        changes = [change for change in found if change.commit in commits and not change.explanation]
        details = load_timeline_details(connection, ids, timeline)
        return _History(commit_range, cases, case, timeline, details, changes, Palette(connection))


def _show(
    tab: str, history: _History, query: CommitRangeQuery, metric: Metric, pinned: Record, **context: object
) -> Response:
    commit_range, timeline, flags = history.commit_range, history.timeline, flags_of(history.details)
    name, providers = commit_range.benchmark.name, [query.provider] if query.provider else []
    latest, case = commit_range.latest, params_label(history.params)
    lines = [line for lines in timeline.lines.values() for line in lines]
    share_menu = ShareMenu.of_chart(
        about(f"{name} {case}".strip(), (commit_range.runs_in_range or commit_range.runs)[0]),
        commit_range.address(f"/{tab}", query, case=history.case, **pinned),
        measuring_command(
            latest, name, history.params, providers, sorted({each.environment for each in lines})
        ),
    )
    if query.format:
        return share_menu.export(query.format, _records(timeline, metric))
    charts = []
    for provider, lines in timeline.lines.items():
        changes = [change for change in history.changes if change.provider == provider]
        figure = history_figure(timeline.positions, lines, metric, flags, changes)
        cautions = [flag for p in timeline.points(provider) for flag in flags.get((p.run_id, p.result), ())]
        steps = (
            list(steps_of(timeline.positions, lines, metric, commit_range.parents))
            if isinstance(metric, KernelMetric)
            else []
        )
        charts.append(Chart(provider, lines, figure, [*cautions], changes, steps[::-1]))
    return render(
        "history.html",
        tab=tab,
        share_menu=share_menu,
        commit_range=commit_range,
        benchmark=commit_range.benchmark,
        query=query,
        case=history.case,
        related_cases=history.related_cases,
        cases={key: params_label(found[0].params) or "The only case" for key, found in history.cases.items()},
        metric=metric,
        palette=history.palette,
        flags=flags,
        positions=timeline.positions,
        charts=charts,
        **context,
    )


def _records(timeline: Timeline, metric: Metric) -> Iterator[Record]:
    heading = metric.key if isinstance(metric, KernelMetric) else metric.label
    for provider, lines in timeline.lines.items():
        for line in lines:
            for position in timeline.positions:
                for point in line.points.get(position, ()):
                    own = {heading: metric.of(point)} if isinstance(metric, DetailMetric) else {}
                    place = {"commit": position.commit, "subject": position.subject, "provider": provider}
                    software = {"environment": line.environment, "triton": point.software.get("triton")}
                    yield {**place, **software, **own, **point_record(point)}


def _cases(commit_range: CommitRange) -> dict[str, list[Series]]:
    """Groups series by case, smallest first. Cases whose axes the benchmark no longer has come last."""
    series = [each for each in commit_range.benchmark.series if each.device == commit_range.device]
    axis = sweep_axis([each.params for each in series], commit_range.info.sweep)
    cases: dict[str, list[Series]] = {}
    series.sort(key=lambda each: (not commit_range.is_current(each.params), magnitude(each.params, axis)))
    for each in series:
        cases.setdefault(params_key(each.params), []).append(each)
    return cases


def _best_measured(
    connection: sa.Connection, cases: dict[str, list[Series]], runs: Sequence[RunSummary]
) -> str:
    """Chooses the largest of the cases that the latest runs measured most often."""
    counts = Counter(count_ok_results(connection, [run.id for run in runs[:_RUNS_THAT_CHOOSE_THE_CASE]]))
    totals = {key: sum(counts[each.id] for each in series) for key, series in cases.items()}
    # Allow some missing results, so that a case is not skipped for the very failures that are worth seeing.
    most = max(totals.values())
    return next(key for key in reversed(cases) if totals[key] >= 0.8 * most)

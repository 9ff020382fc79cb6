"""The list of alerts, and the page of one alert, which shows the commit, the changes and their causes."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, get_args

import sqlalchemy as sa
from fastapi import APIRouter, Response

from warpwatch.alerts.diagnose import sides_of, slower_changes
from warpwatch.alerts.status import projects_in_view
from warpwatch.analysis.changepoints.blame import series_words
from warpwatch.analysis.compare.report.phrases import cause_label
from warpwatch.analysis.findings.profile import kernel_time_ns
from warpwatch.analysis.kernels.ir_diff import source_diffs
from warpwatch.api.core.dependencies import Server
from warpwatch.api.core.paging import Cursor, RowId, split_page
from warpwatch.schema.alerts import RETRACTED, UNDECIDED, Change, Decision, State
from warpwatch.schema.answers.findings import SourceDiffLine
from warpwatch.schema.api import PREFIX
from warpwatch.schema.config.file import Config
from warpwatch.schema.levels import BY_KIND
from warpwatch.schema.run import EVERY_PROVIDER
from warpwatch.schema.values import params_key
from warpwatch.store.alerts import count_alerts, list_alerts, list_changes, load_alert
from warpwatch.store.diagnoses import state_between
from warpwatch.store.runs.branches import load_branch
from warpwatch.store.runs.documents import load_header, load_result
from warpwatch.store.runs.listing import load_summary, runs_of
from warpwatch.store.runs.search import list_choices
from warpwatch.store.series.points import list_series, load_points, load_series
from warpwatch.web.charts.base import Figure
from warpwatch.web.charts.history import history_figure
from warpwatch.web.core.links import link
from warpwatch.web.core.query_types import Format, MaybeName
from warpwatch.web.core.rendering import render
from warpwatch.web.models.commands import measuring_command
from warpwatch.web.models.measures.cost_metrics import cost_metrics
from warpwatch.web.models.measures.metrics import ERROR, MetricName, choose_metric, metrics_of
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.share_menu import CHARTS, ShareMenu, case_record
from warpwatch.web.models.timeline import fails_for, flags_of, lay_out, load_timeline_details

router = APIRouter()

View = Literal["open", "settled", "faster"]

_PAGE_SIZE, _MAX_CHANGES, _COMMITS_DRAWN, _MAX_KERNELS = 50, 200, 200, 3
_COLUMNS = {"benchmark", "provider", "device", "environment", "kind", "ratio", "commit", "previous_commit"}
_VIEWS: Mapping[View, tuple[Sequence[State], bool]] = {
    "open": (UNDECIDED, True),
    "settled": (("expected", "fixed", "noise", *RETRACTED), True),
    "faster": ((), False),
}


class SourceDiff(NamedTuple):
    kernel: str
    lines: list[SourceDiffLine]
    times_ns: tuple[float | None, float | None]


@router.get("/alerts")
def show_alerts(
    server: Server, project: MaybeName = None, view: View = "open", cursor: Cursor = 0
) -> Response:
    states, regression = _VIEWS[view]
    with server.up_to_date(project) as connection:
        status = server.status(connection, project)
        shown = projects_in_view(connection, status.project)
        found = list_alerts(
            connection,
            projects=shown,
            states=states,
            regression=regression,
            below=cursor,
            limit=_PAGE_SIZE + 1,
        )
        counts = {name: count_alerts(connection, shown, *wanted) for name, wanted in _VIEWS.items()}
        runs = [
            load_summary(connection, each) for each in {alert.lead.after.run_id for alert in found.values()}
        ]
        projects = list_choices(connection, server.only_project, "project")
    share_menu = ShareMenu(
        "alerts",
        link("/alerts", project=project, view=view),
        [link(f"{PREFIX}/alerts", project=project)],
        has_csv=False,
        files={"Feed": link("/feed.atom", project=project), "Badge": link("/badge.svg", project=project)},
    )
    alerts, older = split_page(found, _PAGE_SIZE)
    return render(
        "alerts.html",
        status=status,
        project=project,
        projects=projects,
        share_menu=share_menu,
        view=view,
        counts=counts,
        alerts=alerts,
        runs=runs,
        older=older,
    )


@router.get("/alerts/{id}")
def show_alert(server: Server, id: RowId, format: Format = None) -> Response:
    with server.up_to_date() as connection:
        alert = load_alert(connection, id)
        server.admit(alert.project)
        lead, most = alert.lead, None if format else _MAX_CHANGES
        changes = list(list_changes(connection, alert_id=id, limit=most, worst_first=True).values())
        run = load_header(connection, lead.after.run_id)
        figure, end = _chart(connection, server.config, lead)
        palette = Palette(connection)
        sources, slower = _source_diffs(connection, lead), slower_changes(connection, id)
        diagnosed = state_between(connection, *sides_of(connection, slower[0])) if slower else None
    project = server.config.projects.get(alert.project)
    share_menu = ShareMenu(
        " · ".join([series_words(lead), lead.device, f"alert {id}", *run.labels]),
        f"/alerts/{id}",
        [f"{PREFIX}/alerts/{id}", link(f"{PREFIX}/changes", alert=id), CHARTS + _chart_link(lead, end)],
        measuring_command(run, lead.benchmark, lead.params, [lead.provider]),
    )
    if format:
        return share_menu.as_csv(
            case_record(
                each.params,
                **each.model_dump(include=_COLUMNS),
                causes="; ".join(map(cause_label, each.causes)),
                level_before=each.levels and each.levels[0],
                level_after=each.levels and each.levels[1],
            )
            for each in changes
        )
    return render(
        "alert.html",
        alert=alert,
        level=BY_KIND.get(alert.lead.kind),
        share_menu=share_menu,
        changes=changes,
        figure=figure,
        sources=sources,
        diagnosed=diagnosed,
        can_diagnose=bool(project and project.confirms),
        labels=run.labels,
        palette=palette,
        links=lambda change: _links(change, end),
        decisions=get_args(Decision),
    )


def _source_diffs(connection: sa.Connection, change: Change) -> list[SourceDiff]:
    """Returns the kernels that changed, with the one that lost or gained most time first."""
    before, after = (
        load_result(connection, each.run_id, each.position).result for each in (change.before, change.after)
    )
    diffs = [
        SourceDiff(new.name, lines, (kernel_time_ns(before, old), kernel_time_ns(after, new)))
        for old, new, lines in source_diffs(before, after)
    ]
    diffs.sort(key=lambda diff: -abs((diff.times_ns[1] or 0) - (diff.times_ns[0] or 0)))
    return diffs[:_MAX_KERNELS]


def _chart_link(change: Change, end: str | None) -> str:
    names = change.model_dump(include={"project", "benchmark", "device", "environment", "provider"})
    return link(
        "/history", **names, case=params_key(change.params), commit=end, metric=_metric_name(change) or "time"
    )


def _metric_name(change: Change) -> MetricName | None:
    return level.name if (level := BY_KIND.get(change.kind)) else None


def _chart(connection: sa.Connection, config: Config, change: Change) -> tuple[Figure | None, str | None]:
    """Draws the series' history around the change.

    Also gives the chart's last commit, unless that is the newest.
    """
    branch = load_branch(connection, change.project, config.branches)
    series = load_series(connection, change.series_id)
    whole = load_points(connection, change.series_id, branch)
    place = series.model_dump(include={"project", "benchmark", "device", "environment", "source"})
    # A result that failed before it was timed is stored in a separate series.
    failures = [
        (each, [point for point in load_points(connection, each.id, branch) if point.failures])
        for each in list_series(connection, place)
        if each.id != series.id
        and fails_for(each, series.params)
        and each.provider in (series.provider, EVERY_PROVIDER)
    ]
    later = [
        index for index, point in enumerate(whole) if point.commit in (change.previous_commit, change.commit)
    ]
    points = (whole[: later[-1] + _COMMITS_DRAWN // 4] if later else whole)[-_COMMITS_DRAWN:]
    end = points[-1].commit if points and points[-1] is not whole[-1] else None
    failures = [
        (
            each,
            [p for p in own if not end or branch.positions.get(p.commit or "", 0) <= branch.positions[end]],
        )
        for each, own in failures
    ]
    commits = {point.commit for point in points}
    runs = runs_of(connection, change.project).values()
    timeline = lay_out(
        [(series, points), *failures],
        [run for run in runs if run.commit in commits and branch.holds(run.commit, run.dirty)],
        branch,
        _COMMITS_DRAWN,
    )
    details = load_timeline_details(connection, [series.id], timeline)
    metrics, flags = [*metrics_of(points), ERROR, *cost_metrics(details)], flags_of(details)
    metric = choose_metric(metrics, _metric_name(change) or "time")
    figure = history_figure(
        timeline.positions, timeline.lines.get(series.provider, []), metric, flags, [change]
    )
    return figure, end


def _links(change: Change, end: str | None) -> dict[str, str]:
    before, after = change.before, change.after
    if change.provider == EVERY_PROVIDER:
        # The benchmark failed before it had any cases or kernels, so there is nothing to compare.
        return {"Run": f"/runs/{after.run_id}"}
    here = {"project": change.project, "benchmark": change.benchmark, "device": change.device, "commit": end}
    case = params_key(change.params)
    return {
        "History": link("/history", **here, case=case, metric=_metric_name(change)),
        "Counters": link("/counters", **here, case=case, provider=change.provider),
        "Comparison": link("/compare", base=before.run_id, head=after.run_id),
        "Code": link(
            "/code", base=f"{before.run_id}/{before.position}", head=f"{after.run_id}/{after.position}"
        ),
    }

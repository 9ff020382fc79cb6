"""The front page, which shows each project's status, latest runs and headline figures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import partial

import sqlalchemy as sa
from fastapi import APIRouter, Response

from warpwatch.alerts.backlog import backlogs
from warpwatch.alerts.status import projects_in_view
from warpwatch.api.core.dependencies import RequestContext, Server
from warpwatch.formats.base.builder import is_undated
from warpwatch.schema.alerts import Alert
from warpwatch.schema.answers.status import ProjectStatus
from warpwatch.schema.api import RunSummary
from warpwatch.schema.config.file import Config
from warpwatch.schema.profiles import PROFILERS
from warpwatch.schema.run import Ceilings
from warpwatch.store.alerts import load_alert
from warpwatch.store.db.cache import cached
from warpwatch.store.db.engine import Database
from warpwatch.store.recent_activity import last_measured, recent_coverage
from warpwatch.store.runs.branches import Branch, load_branch
from warpwatch.store.runs.documents import StoredResult, load_result
from warpwatch.store.runs.listing import list_projects, load_summary, runs_of
from warpwatch.web.charts.base import Figure, thumbnail
from warpwatch.web.charts.sweep import rate_figure
from warpwatch.web.core.filters import cautions_of
from warpwatch.web.core.query_types import MaybeName
from warpwatch.web.core.rendering import render
from warpwatch.web.models.facets import Panel, panels_of
from warpwatch.web.models.fleet import load_fleet
from warpwatch.web.models.measures.metrics import Metric
from warpwatch.web.models.palette import Palette
from warpwatch.web.models.results_table import (
    TORCH,
    Cell,
    ProviderColumn,
    ResultsTable,
    Speedups,
    load_results_table,
)
from warpwatch.web.models.snapshots import RECENT, Snapshot, default_snapshot, newer_snapshot, snapshots_of
from warpwatch.web.selection.project import choose_project

router = APIRouter()

_QUIET = timedelta(days=2)
_MAX_CARDS, _MAX_DEVICES, _MAX_ALERTS, _MAX_FAILURES, _MAX_PREPARED = 24, 4, 6, 5, 64


@dataclass(frozen=True)
class Headline:
    """One provider's line on a benchmark's card. ``best`` is its best case, or any case if none was timed."""

    column: ProviderColumn
    best: Cell
    of_ceiling: float | None
    against_torch: Speedups | None
    failures: int


@dataclass(frozen=True)
class BenchmarkCard:
    name: str
    snapshot: Snapshot
    newer: Snapshot | None
    table: ResultsTable
    metric: Metric
    headlines: list[Headline]
    panel: Panel
    figure: Figure | None

    @property
    def cautions(self) -> list[str]:
        shown = [line.best for line in self.headlines if line.best.point.status == "ok"]
        return [caution for cell in shown for caution in cautions_of(cell.result)]


@dataclass(frozen=True)
class DeviceOverview:
    latest: RunSummary
    ceilings: Ceilings
    cards: list[BenchmarkCard]
    other_benchmarks: list[str]


@dataclass(frozen=True)
class RunsOverview:
    """The part of a project's section that depends only on its runs, and so is cached until they change."""

    name: str
    branch: Branch
    runs: list[RunSummary]
    devices: list[DeviceOverview]


@dataclass(frozen=True)
class StatusView:
    """A status, with the alerts of its worst regressions."""

    status: ProjectStatus
    alerts: list[Alert]
    more_alerts: int


@dataclass(frozen=True)
class Section(RunsOverview):
    view: StatusView
    failures: list[tuple[RunSummary, StoredResult]]

    @property
    def is_recorded(self) -> bool:
        return all("recorded" in run.labels for run in self.runs)

    @property
    def is_quiet(self) -> bool:
        latest = self.runs[0].started_at
        return not (self.is_recorded or is_undated(latest)) and datetime.now(UTC) - latest > _QUIET


@router.get("/")
def show_overview(server: Server, project: MaybeName = None) -> Response:
    with server.up_to_date(project) as connection:
        if project:
            choose_project(connection, server, project)
            server = replace(server, view=project)
        projects = list_projects(connection, server.config.branches, only=server.only_project).values()
        fleet, palette = load_fleet(connection, server.only_project), Palette(connection)
        sections = [_section(connection, server, each.name, palette) for each in projects]
        own = projects_in_view(connection, server.only_project) if projects else []
        alone = [section.view for section in sections if [section.name] == own]
        overall = (
            alone[0] if alone else _view(connection, server.status(connection, None)) if projects else None
        )
    views = filter(None, [overall, *(section.view for section in sections)])
    wanted = {alert.lead.after.run_id for view in views for alert in view.alerts}
    since = datetime.now(UTC) - timedelta(days=1)
    sections.sort(key=lambda section: (section.is_recorded, section.name))
    return render(
        "overview.html",
        project=project,
        sections=sections,
        overall=overall,
        alert_runs=[run for section in sections for run in section.runs if run.id in wanted],
        recent_runs=sum(
            run.started_at >= since for each in sections if each.name in own for run in each.runs
        ),
        fleet=fleet,
        palette=palette,
        most_failures=_MAX_FAILURES,
    )


def prepare_overview(database: Database, config: Config) -> None:
    """Fills the cache after a new run, so that the next visitor does not have to wait."""
    with database.read() as connection:
        # Skip projects that have a detection backlog, because somebody may be waiting for that work.
        palette, behind = Palette(connection), {each.name for each in backlogs(connection, config, None)}
        for project in list_projects(connection, config.branches, limit=_MAX_PREPARED).values():
            if project.name not in behind:
                _cached_overview(connection, config, project.name, palette)


def _section(connection: sa.Connection, server: RequestContext, project: str, palette: Palette) -> Section:
    status = server.status(connection, project)
    failures = [
        (
            load_summary(connection, each.run_id),
            load_result(connection, each.run_id, each.position, with_code=False),
        )
        for each in status.failures[:_MAX_FAILURES]
    ]
    overview = _cached_overview(connection, server.config, project, palette)
    return Section(**vars(overview), view=_view(connection, status), failures=failures)


def _view(connection: sa.Connection, status: ProjectStatus) -> StatusView:
    ids = list(dict.fromkeys(change.alert_id for change in status.regressions))
    alerts = [load_alert(connection, each) for each in ids[:_MAX_ALERTS]]
    return StatusView(status, alerts, len(ids) - len(alerts))


def _cached_overview(
    connection: sa.Connection, config: Config, project: str, palette: Palette
) -> RunsOverview:
    read = partial(_read, connection, config, project, palette)
    return cached(connection, project, RunsOverview, read, also=(config.branches.get(project), vars(palette)))


def _read(connection: sa.Connection, config: Config, project: str, palette: Palette) -> RunsOverview:
    """Each device is judged by its own runs, so that newer runs on another one do not hide it."""
    summaries = runs_of(connection, project)
    branch = load_branch(connection, project, config.branches)
    by_device = defaultdict[str, dict[int, RunSummary]](dict)
    for row, run in summaries.items():
        by_device[run.device][row] = run
    devices = []
    for index, (device, own) in enumerate(by_device.items()):
        # A profile's "benchmarks" are its kernels, often hundreds. Its run's page ranks them, so they get no
        # cards.
        benchmarks, latest = last_measured(connection, project, PROFILERS, device), next(iter(own.values()))
        newest = max(benchmarks.values(), default=latest.started_at)
        current = [name for name, last in benchmarks.items() if newest - last <= RECENT][:_MAX_CARDS]
        snapshots = _snapshots(connection, own, branch, current, newest) if index < _MAX_DEVICES else {}
        cards = [_card(connection, name, found, palette) for name, found in snapshots.items()]
        cards.sort(key=lambda card: card.snapshot.position is None)
        # A recorded program's run measures no peaks.
        ceilings = next((run.ceilings for run in own.values() if run.ceilings.copy_gbps), latest.ceilings)
        others = [name for name in benchmarks if name not in snapshots]
        devices.append(DeviceOverview(latest, ceilings, cards, others))
    # A laptop's run, which is only compiled or is off the branch, must not push a GPU's figures down.
    devices.sort(key=lambda each: all(card.snapshot.is_provisional for card in each.cards))
    return RunsOverview(project, branch, list(summaries.values()), devices)


def _snapshots(
    connection: sa.Connection,
    summaries: dict[int, RunSummary],
    branch: Branch,
    names: Sequence[str],
    newest: datetime,
) -> dict[str, list[Snapshot]]:
    """Finds each benchmark's snapshots among one device's recent runs.

    Reading a long history's older runs would take most of the page's time.
    """
    tip = max(summaries.values(), key=lambda run: branch.positions.get(run.commit or "", -1))
    start = min(newest, tip.started_at)
    lately = {row: run for row, run in summaries.items() if start - run.started_at <= 2 * RECENT}
    recent, found = recent_coverage(connection, lately, names), {}
    for name in names:
        found[name] = snapshots_of(recent[name], branch)
        if all(each.is_provisional for each in found[name]):
            found[name] = snapshots_of(recent_coverage(connection, summaries, [name])[name], branch)
    return found


def _card(
    connection: sa.Connection, name: str, snapshots: Sequence[Snapshot], palette: Palette
) -> BenchmarkCard:
    snapshot = default_snapshot(snapshots)
    table = load_results_table(connection, snapshot, name)
    metric = table.metrics[0]
    headlines = []
    for column in table.columns:
        cells = list(table.cells(column))
        timed = [cell for cell in cells if metric.of(cell.point)]
        if metric.name in ("gbps", "tflops") and timed:
            # Prefer cold-cache results, because a warm-cache rate cannot be compared with the DRAM peak.
            best = max(timed, key=lambda cell: (cell.result.cache != "warm", metric.of(cell.point)))
        else:
            best = (timed or cells)[-1]
        rate, ceiling = metric.of(best.point), metric.ceiling(table.ceilings, best.point.precision)
        headlines.append(
            Headline(
                column=column,
                best=best,
                of_ceiling=rate / ceiling if rate and ceiling else None,
                against_torch=None if column == TORCH else table.speedups(column, TORCH),
                failures=sum(cell.point.failures > 0 for cell in cells),
            )
        )
    panel = panels_of(table.rows, table.info.sweep)[0]
    # Bars need their cases' names as labels, and a card has no room for those.
    figure = rate_figure(panel, table.columns, metric, table.ceilings, palette) if panel.axis else None
    newer = newer_snapshot(snapshots, snapshot)
    return BenchmarkCard(name, snapshot, newer, table, metric, headlines, panel, figure and thumbnail(figure))

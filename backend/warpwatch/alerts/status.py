"""The one answer to "did anything get slower?". Every page, the badge, the feed and the command show it.

It reads what detection has stored, so a caller catches up first.
"""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from warpwatch.alerts.coverage import newest_runs
from warpwatch.alerts.machines import list_slow_runs
from warpwatch.analysis.changepoints.blame import EFFECTS
from warpwatch.formats.base.builder import is_undated
from warpwatch.schema.alerts import UNDECIDED, WORSE, Change
from warpwatch.schema.answers.status import EXAMPLE, ProjectStatus, SeriesCounts, SeriesResult, StatusVerdict
from warpwatch.schema.api import RunSummary
from warpwatch.schema.config.file import Config
from warpwatch.store.alerts import STATE, list_changes
from warpwatch.store.db.alert_tables import changes, series_states
from warpwatch.store.db.errors import NotFoundError
from warpwatch.store.db.tables import projects, runs, series
from warpwatch.store.runs.listing import list_projects, runs_of
from warpwatch.store.series.project_history import load_history
from warpwatch.units.formatting import listed

_MOST_UNMEASURED = 100
_STALE = timedelta(days=2)

_STATES = (
    sa.select(
        *series_states.c["series_id", "position", "status"],
        *series.c["benchmark", "params", "provider", "device", "environment"],
        projects.c.name.label("project"),
        runs.c.uuid.label("run_id"),
    )
    .join_from(series_states, series)
    .join_from(series, projects)
    .join(runs, runs.c.id == series_states.c.run_id)
    .order_by(series.c.id)
)


def is_example(connection: sa.Connection, project: str) -> bool:
    """Whether this is the recorded project that ships with Warpwatch, with its planted fault."""
    return project == EXAMPLE and all(
        "recorded" in run.labels for run in runs_of(connection, project).values()
    )


def projects_in_view(connection: sa.Connection, project: str | None) -> list[str]:
    """The named project, or else all of the user's own."""
    names = [each.name for each in list_projects(connection, {}, only=project).values()]
    if project is None:
        return [name for name in names if not is_example(connection, name)]
    if not names:
        raise NotFoundError(f"no project is named {project!r}")
    return names


def load_status(connection: sa.Connection, config: Config, project: str | None) -> ProjectStatus:
    """Returns the status of one project, or of all but the recorded example."""
    names = projects_in_view(connection, project)
    states = _STATES.where(projects.c.name.in_(names))
    histories = [load_history(connection, name, config.branches) for name in names]
    newest = [own for history in histories for own in newest_runs(history).values()]
    regressions = list_changes(connection, projects=names, kinds=WORSE, states=UNDECIDED, worst_first=True)
    failures, unmeasured = (
        [SeriesResult.model_validate(row, from_attributes=True) for row in connection.execute(query)]
        for query in (
            states.where(series_states.c.coverage == "failed"),
            states.where(series_states.c.coverage == "unmeasured").limit(_MOST_UNMEASURED),
        )
    )
    slow = list_slow_runs(connection, names)
    status = ProjectStatus(
        project=project,
        verdict="no_data",
        headline="",
        regressions=list(regressions.values()),
        counts=_count(connection, names),
        failures=failures,
        unmeasured=unmeasured,
        measured_at=max((own[-1].started_at for own in newest), default=None),
        slow_runs=[slow[own[-1].id] for own in newest if own[-1].id in slow],
        notes=[
            f"A run of {name} at {branch.doubted[:7]} says that it is on {branch.name}, but that would drop "
            "measured commits, as a stale clone's run does. It counts once a second run or a worker agrees."
            for name, history in zip(names, histories, strict=True)
            if (branch := history.branch).doubted
        ],
    )
    status.verdict = _verdict(status, newest)
    clauses = [*_findings(status), *_run_remarks(status, newest)]
    status.headline = "; ".join(clauses)
    return status


def _count(connection: sa.Connection, names: Sequence[str]) -> SeriesCounts:
    own = _STATES.where(projects.c.name.in_(names)).order_by(None)
    by_coverage = own.with_only_columns(series_states.c.coverage, sa.func.count()).group_by(
        series_states.c.coverage
    )
    standing = (
        own.with_only_columns(STATE, series.c.id)
        .join(changes, changes.c.series_id == series.c.id)
        .where(changes.c.evidence == "found", changes.c.kind.in_(WORSE), changes.c.recovered_run.is_(None))
        .where(series_states.c.coverage != "retired")
    )
    decided = Counter(state for state, _ in set(connection.execute(standing)))
    counted = {row[0]: row[1] for row in connection.execute(by_coverage)}
    return SeriesCounts.model_validate(
        {**counted, "marked_fixed": decided["fixed"], "expected": decided["expected"]}
    )


def _verdict(status: ProjectStatus, newest: Sequence[Sequence[RunSummary]]) -> StatusVerdict:
    counts = status.counts
    if status.regressions:
        return "regressed"
    # Nobody knows how much an interrupted run had left to do, unless another run did it.
    was_cut_short = any(all(run.interrupted for run in own) for own in newest)
    if counts.failed or counts.unmeasured or counts.marked_fixed or was_cut_short:
        return "incomplete"
    return "ok" if counts.passed else "no_data"


def _findings(status: ProjectStatus) -> list[str]:
    counts = status.counts
    broken = {change.series_id for change in status.regressions if change.kind == "broke"}
    failed = sum(each.series_id not in broken for each in status.failures)
    gaps = listed(
        [
            *[f"{failed:,} {'other ' * bool(broken)}series failed"] * bool(failed),
            *[f"{_series(counts.unmeasured)} not measured"] * bool(counts.unmeasured),
            *[f"{_series(counts.marked_fixed)} marked fixed but not measured since"]
            * bool(counts.marked_fixed),
        ]
    )
    match status.verdict:
        case "regressed":
            return [_regression_words(status.regressions), *[gaps] * bool(gaps)]
        case "incomplete":
            return [f"Incomplete: {gaps or f'{counts.passed:,} series passed'}"]
        case "ok" if counts.expected:
            accepted = f"{_series(counts.expected)} accepted as worse"
            return [f"No regression is open in {counts.passed:,} series", accepted]
        case "ok":
            return [f"Nothing got slower or broke in {counts.passed:,} series"]
    if counts.untimed:
        return ["Nothing was timed"]
    return [
        "Nothing was measured on the project's branch" if status.project else "Nothing of yours was measured"
    ]


def _regression_words(regressions: Sequence[Change]) -> str:
    counts = Counter(kind for kind, _ in {(each.kind, each.series_id) for each in regressions})
    kinds = [kind for kind in sorted(WORSE, key=lambda kind: kind == "broke") if counts[kind]]
    words = listed([f"{counts[kind]:,} {'series ' * (kind == kinds[0])}{EFFECTS[kind]}" for kind in kinds])
    if unconfirmed := sum(not each.confirmed for each in regressions):
        words += f" ({'' if unconfirmed == len(regressions) else f'{unconfirmed:,} '}not yet confirmed)"
    return f"{len(regressions):,} regression{'s' * (len(regressions) > 1)}: {words}"


def _run_remarks(status: ProjectStatus, newest: Sequence[Sequence[RunSummary]]) -> list[str]:
    remarks = []
    if status.counts.untimed:
        remarks.append(f"{_series(status.counts.untimed)} only compiled or profiled")
    if any(own[-1].interrupted for own in newest):
        remarks.append("the latest run was interrupted")
    elif any(all(run.selection.is_narrowed for run in own) for own in newest):
        remarks.append("the latest run was narrowed")
    if status.slow_runs:
        remarks.append("the latest run's machine was slow")
    if (latest := status.measured_at) and not is_undated(latest) and datetime.now(UTC) - latest > _STALE:
        remarks.append(f"last measured on {latest:%Y-%m-%d}")
    return remarks


def _series(count: int) -> str:
    return f"{count:,} series {'was' if count == 1 else 'were'}"

"""Reads changes and alerts as the API shows them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, get_args

import sqlalchemy as sa

from warpwatch.analysis.changepoints.blame import title_words
from warpwatch.schema.alerts import (
    RETRACTED,
    UNDECIDED,
    WORSE,
    Alert,
    Change,
    ChangeKind,
    DecisionRecord,
    Notification,
    State,
)
from warpwatch.store.db.alert_tables import alerts, bisect_jobs, changes, decisions, notifications
from warpwatch.store.db.errors import NotFoundError
from warpwatch.store.db.tables import commits, runs, series
from warpwatch.store.db.tables import projects as project_rows

before, after, recovery = runs.alias("before"), runs.alias("after"), runs.alias("recovery")

# A change's state follows from the runs, unless a person's decision overrides it.
STATE = sa.case(
    (changes.c.evidence == "dropped", "dropped"),
    (changes.c.evidence == "gone", "withdrawn"),
    (changes.c.recovered_run.is_not(None) & changes.c.decision.in_(UNDECIDED), "fixed"),
    (
        ((changes.c.verification == "not_reproduced") | changes.c.negligible)
        & (changes.c.decision == "open")
        & changes.c.decided_run.is_(None),
        "noise",
    ),
    else_=changes.c.decision,
)
_STEP_CHANGE_NS = changes.c.step_ns * (changes.c.ratio - 1)
WORST_FIRST = (
    sa.case({kind: rank for rank, kind in enumerate(get_args(ChangeKind))}, value=changes.c.kind),
    -sa.func.abs(sa.func.coalesce(_STEP_CHANGE_NS, 0)),
    sa.case((changes.c.ratio > 1, -changes.c.ratio), else_=changes.c.ratio),
    changes.c.id,
)
CHANGES = (
    sa.select(
        changes,
        STATE.label("state"),
        _STEP_CHANGE_NS.label("step_change_ns"),
        project_rows.c.name.label("project"),
        *series.c["benchmark", "params", "provider", "device", "environment", "source"],
        before.c.uuid.label("before_id"),
        before.c.sha.label("previous_commit"),
        before.c.software.label("previous_software"),
        after.c.uuid.label("after_id"),
        after.c.sha.label("commit"),
        after.c.software,
        after.c.started_at.label("measured_at"),
        commits.c.subject,
        recovery.c.sha.label("recovered_at"),
    )
    .join_from(changes, series)
    .join(project_rows, project_rows.c.id == series.c.project_id)
    .join(before, before.c.id == changes.c.before_run)
    .join(after, after.c.id == changes.c.after_run)
    .outerjoin(recovery, recovery.c.id == changes.c.recovered_run)
    .outerjoin(commits, (commits.c.project_id == project_rows.c.id) & (commits.c.sha == after.c.sha))
)
_ALERTS = (
    sa.select(alerts, project_rows.c.name.label("project"), bisect_jobs.c.settled)
    .join_from(alerts, project_rows)
    .outerjoin(bisect_jobs, bisect_jobs.c.job_id == alerts.c.job_id)
    .where(alerts.c.lead_id.is_not(None))
)
_RECOVERED = {
    "slower": "is back to its earlier speed",
    "broke": "works again",
    "less_accurate": "is back to its earlier accuracy",
    "more_memory": "is back to its earlier peak memory",
    "slower_to_compile": "is back to its earlier compile time",
    "slower_to_launch": "is back to its earlier host time",
}


def as_change(row: sa.Row[Any]) -> Change:
    sides = {
        "before": {"run_id": row.before_id, "position": row.before_position},
        "after": {"run_id": row.after_id, "position": row.after_position},
    }
    return Change.model_validate({**row._mapping, **sides, "reason": _reason(row)})


def _reason(row: sa.Row[Any]) -> str | None:
    if row.state == "dropped":
        return "Its commit was dropped from the branch, as by a force-push."
    if row.state == "withdrawn":
        return "The runs no longer show this change."
    if row.explanation == "machine":
        return "The controls moved as far between these runs, so the machine changed and not the code."
    if row.explanation == "mode":
        return "This series has often run at this speed and come back, as it would on a slower host."
    if row.explanation == "steps":
        return "The program was cut into other steps in these runs, so their times are not comparable."
    if row.recovered_run:
        place = f"at {row.recovered_at[:7]}" if row.recovered_at else "in a later run"
        return f"It {_RECOVERED[row.kind]} {place}."
    if row.negligible and row.decided_run is None:
        return "It is below the threshold, or within what a kernel this short varies by."
    if row.state == "fixed" and row.kind in WORSE:
        return "No run has measured it since it was marked fixed."
    reopened: str | None = row.reopened
    return reopened


def list_changes(
    connection: sa.Connection,
    *,
    projects: Collection[str] | None = None,
    benchmark: str | None = None,
    series_ids: Collection[int] | None = None,
    alert_id: int | None = None,
    kinds: Collection[ChangeKind] = (),
    states: Collection[State] = (),
    below: int = 0,
    limit: int | None = None,
    worst_first: bool = False,
) -> dict[int, Change]:
    """Gives changes by id, the most recently found first.

    Retracted changes are included only if ``states`` asks for them, or if ``alert_id`` names an alert that is
    itself retracted.
    """
    wanted = [(series.c.benchmark, benchmark), (changes.c.alert_id, alert_id)]
    query = CHANGES.where(*(column == value for column, value in wanted if value is not None))
    alert_state = sa.select(alerts.c.state).filter_by(id=alert_id)
    if set(states) & set(RETRACTED) or (alert_id is not None and connection.scalar(alert_state) in RETRACTED):
        query = query.where(changes.c.evidence != "suspected")
    else:
        query = query.where(changes.c.evidence == "found")
    if projects is not None:
        query = query.where(project_rows.c.name.in_(projects))
    if kinds:
        query = query.where(changes.c.kind.in_(kinds))
    if states:
        query = query.where(STATE.in_(states))
    if series_ids is not None:
        query = query.where(changes.c.series_id.in_(series_ids))
    if below:
        query = query.where(changes.c.id < below)
    query = query.order_by(*(WORST_FIRST if worst_first else [changes.c.id.desc()]))
    return {row.id: as_change(row) for row in connection.execute(query.limit(limit))}


def load_change(connection: sa.Connection, change_id: int) -> Change:
    query = CHANGES.where(changes.c.id == change_id, changes.c.evidence != "suspected")
    if (row := connection.execute(query).first()) is None:
        raise NotFoundError(f"no change has the id {change_id}")
    return as_change(row)


def list_alerts(
    connection: sa.Connection,
    *,
    projects: Collection[str] | None = None,
    states: Collection[State] = (),
    regression: bool | None = None,
    below: int = 0,
    limit: int,
) -> dict[int, Alert]:
    """Gives alerts by id, newest first. Retracted alerts are included only if ``states`` asks for them."""
    query = _filtered(_ALERTS, projects, states, regression)
    if below:
        query = query.where(alerts.c.id < below)
    return _to_alerts(connection, connection.execute(query.order_by(alerts.c.id.desc()).limit(limit)).all())


def count_alerts(
    connection: sa.Connection,
    projects: Collection[str] | None,
    states: Collection[State],
    regression: bool | None,
) -> int:
    chosen = _filtered(_ALERTS, projects, states, regression).subquery()
    return connection.execute(sa.select(sa.func.count()).select_from(chosen)).scalar_one()


def load_alert(connection: sa.Connection, alert_id: int) -> Alert:
    if not (rows := connection.execute(_ALERTS.where(alerts.c.id == alert_id)).all()):
        raise NotFoundError(f"no alert has the id {alert_id}")
    return _to_alerts(connection, rows)[alert_id]


def _filtered(
    query: sa.Select[Any],
    projects: Collection[str] | None,
    states: Collection[State],
    regression: bool | None,
) -> sa.Select[Any]:
    if projects is not None:
        query = query.where(project_rows.c.name.in_(projects))
    if regression is not None:
        query = query.where(alerts.c.regression == regression)
    return query.where(alerts.c.state.in_(states) if states else alerts.c.state.not_in(RETRACTED))


def _to_alerts(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> dict[int, Alert]:
    chosen = connection.execute(CHANGES.where(changes.c.id.in_([row.lead_id for row in rows])))
    leads, notified = {row.id: as_change(row) for row in chosen}, defaultdict(list)
    sent = sa.select(notifications).where(notifications.c.alert_id.in_([row.id for row in rows]))
    for row in connection.execute(sent.order_by(notifications.c.id)):
        notified[row.alert_id].append(Notification.model_validate(row, from_attributes=True))
    decided = defaultdict(list)
    made = sa.select(decisions).where(decisions.c.alert_id.in_([row.id for row in rows]))
    for row in connection.execute(made.order_by(decisions.c.id)):
        decided[row.alert_id].append(DecisionRecord.model_validate(row, from_attributes=True))
    return {
        row.id: Alert.model_validate(
            {
                **row._mapping,
                "lead": leads[row.lead_id],
                "title": title_words(leads[row.lead_id], row.counts),
                "verification": "pending" if row.settled is False else row.verification,
                "notifications": notified[row.id],
                "decisions": decided[row.id],
            }
        )
        for row in rows
    }

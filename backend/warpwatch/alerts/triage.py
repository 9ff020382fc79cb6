"""Records people's decisions, and reopens a change when later runs contradict its decision."""

import math
from datetime import UTC, datetime

import sqlalchemy as sa

from warpwatch.alerts.backlog import invalidate
from warpwatch.alerts.summary import refresh_alerts
from warpwatch.analysis.changepoints.observations import Observation
from warpwatch.analysis.changepoints.steps.jumps import SMALLEST_JUMP
from warpwatch.schema.alerts import RETRACTED, Alert, Triage
from warpwatch.schema.config.file import Config
from warpwatch.store.db.alert_tables import alerts, changes, decisions
from warpwatch.store.db.errors import ConflictError
from warpwatch.store.db.tables import Row, runs
from warpwatch.units import formatting

# A decision holds until its slowdown has grown by half.
_GROWTH = 1.5
_STILL = {
    "slower": "is still slow",
    "broke": "still fails",
    "less_accurate": "is still less accurate",
    "more_memory": "still takes more memory",
    "slower_to_compile": "is still slower to compile",
    "slower_to_launch": "is still slower to launch",
}


def decide(
    connection: sa.Connection,
    config: Config,
    alert: Alert,
    triage: Triage,
    by: str | None,
    change_id: int | None = None,
) -> None:
    """Records a decision on the changes that the alert shows now, or on one of them."""
    if triage.version not in (None, alert.version):
        raise ConflictError(_conflict(alert))
    now = datetime.now(UTC)
    note = {} if triage.note is None else {"note": triage.note or None}
    record = {"alert_id": alert.id, "change_id": change_id, "state": triage.state, **note}
    connection.execute(decisions.insert(), {**record, "decided_by": by, "decided_at": now})
    if change_id is None:
        connection.execute(
            alerts.update().filter_by(id=alert.id).values(**note, decided_by=by, decided_at=now)
        )
        seen = (
            changes.c.evidence != "suspected" if alert.state in RETRACTED else changes.c.evidence == "found"
        )
    else:
        seen = changes.c.id == change_id
    connection.execute(
        changes.update()
        .where(changes.c.alert_id == alert.id, seen)
        .values(
            **note,
            decision=triage.state,
            decided_run=sa.select(sa.func.max(runs.c.id)).scalar_subquery(),
            decided_ratio=changes.c.ratio,
            reopened=None,
        )
    )
    refresh_alerts(connection, config, [alert.id])
    invalidate(
        connection, connection.execute(sa.select(alerts.c.project_id).filter_by(id=alert.id)).scalar_one()
    )


def why_reopened(change: Row, ratio: float | None, newest: Observation) -> str | None:
    """Says why a regression that has not recovered must reopen, if it must. ``newest`` is its latest run."""
    if change.decision == "fixed" and any(run > (change.decided_run or 0) for run, _ in newest.results):
        place = f"at {newest.point.commit[:7]}" if newest.point.commit else "in a later run"
        return f"It was marked fixed, but it {_STILL[change.kind]} {place}."
    seen = change.decided_ratio
    if (
        change.decision != "open"
        and ratio
        and seen
        and math.log(ratio) > _GROWTH * math.log(seen) + SMALLEST_JUMP
    ):
        then, now = formatting.change(seen), formatting.change(ratio)
        return f"It was marked {change.decision} at {then}, and has grown to {now}."
    return None


def _conflict(alert: Alert) -> str:
    words = f"This alert has changed since you opened it, so nothing was saved. It is now: {alert.title}."
    if alert.decisions:
        last = alert.decisions[-1]
        note = f", with the note: {last.note}" if last.note else "."
        words += f" {last.decided_by or 'Somebody'} last marked it {last.state}{note}"
    return words

"""Keeps each alert in step with its changes, and records what people decide."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, get_args

import sqlalchemy as sa

from warpwatch.analysis.verdicts import THRESHOLD_PERCENT, threshold_percent
from warpwatch.schema.changes import WORSE, Decision, Triage, upgrades_between
from warpwatch.schema.config import Config
from warpwatch.schema.run import Run
from warpwatch.store.alert_tables import alerts, changes
from warpwatch.store.changes import STATE, WORST_FIRST
from warpwatch.store.packing import content_digest
from warpwatch.store.tables import projects, series


def least_change(config: Config, project: str, benchmark: str) -> float:
    """The smallest slowdown that is worth a GPU's time or a message, as a share."""
    percent = threshold_percent(config.projects.get(project), benchmark)
    return (THRESHOLD_PERCENT if percent is None else percent) / 100


def blame_of(before: Run, after: Run) -> bytes:
    upgrades = upgrades_between(before.software, after.software)
    return content_digest([after.project, upgrades or (after.commit and after.commit.sha)])


def add_change(connection: sa.Connection, project_id: int, values: dict[str, Any]) -> int:
    """Into the alert that has a change with the same blame, whose decision it takes. Gives its id."""
    kin = sa.select(changes.c.alert_id).where(changes.c.blame == values["blame"])
    alert = connection.execute(sa.select(alerts).where(alerts.c.id.in_(kin)).order_by(alerts.c.id)).first()
    if alert is None:
        blank = {"decision": "open", "state": "open", "counts": {}}
        flags = dict.fromkeys(("announced", "regression", "urgent"), False)
        alert = connection.execute(
            alerts.insert().values(project_id=project_id, **blank, **flags).returning(alerts)
        ).one()
    # Approving of a speed-up says nothing of a slowdown at the same commit that nobody has seen.
    inherits = alert.regression or values["kind"] not in WORSE
    decided = {"decision": alert.decision, "note": alert.note} if inherits else {"decision": "open"}
    connection.execute(changes.insert(), {**values, **decided, "alert_id": alert.id})
    return int(alert.id)


def refresh_alerts(connection: sa.Connection, config: Config, alert_ids: Iterable[int]) -> None:
    query = (
        sa.select(*changes.c["id", "kind", "ratio", "verification"], STATE.label("state"))
        .add_columns(series.c.benchmark, projects.c.name)
        .join_from(changes, series)
        .join_from(series, projects)
        .where(changes.c.evidence == "found", changes.c.alert_id == sa.bindparam("alert"))
        .order_by(*WORST_FIRST)
    )
    order = get_args(Decision)
    for alert_id in alert_ids:
        shown = connection.execute(query, {"alert": alert_id}).all()
        worse = [each for each in shown if each.kind in WORSE]
        lead = min(
            worse or shown,
            key=lambda each: (order.index(each.state), each.verification != "confirmed"),
            default=None,
        )
        urgent = any(
            each.state == "open"
            and (each.ratio is None or each.ratio >= 1 + least_change(config, each.name, each.benchmark))
            for each in worse
        )
        values: dict[str, Any] = {"counts": Counter(each.kind for each in shown), "lead_id": None}
        if lead:
            now = sa.literal(datetime.now(UTC), alerts.c.found_at.type)
            values.update(
                lead_id=lead.id, state=lead.state, found_at=sa.func.coalesce(alerts.c.found_at, now)
            )
        connection.execute(
            alerts.update()
            .where(alerts.c.id == alert_id)
            .values(**values, regression=bool(worse), urgent=urgent)
        )


def triage_alert(
    connection: sa.Connection, config: Config, alert_id: int, triage: Triage, by: str | None
) -> None:
    values, signed = _decided(triage), {"decided_by": by, "decided_at": datetime.now(UTC)}
    connection.execute(alerts.update().where(alerts.c.id == alert_id).values(**values, **signed))
    connection.execute(changes.update().where(changes.c.alert_id == alert_id).values(values))
    refresh_alerts(connection, config, [alert_id])


def triage_change(connection: sa.Connection, config: Config, change_id: int, triage: Triage) -> None:
    update = changes.update().where(changes.c.id == change_id).values(_decided(triage))
    refresh_alerts(connection, config, connection.scalars(update.returning(changes.c.alert_id)).all())


def _decided(triage: Triage) -> dict[str, str | None]:
    return {"decision": triage.state} | ({} if triage.note is None else {"note": triage.note or None})

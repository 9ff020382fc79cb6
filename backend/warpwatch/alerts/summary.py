"""Groups changes into alerts, and keeps each alert's summary in step with its changes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, get_args

import sqlalchemy as sa

from warpwatch.analysis.compare.verdicts import THRESHOLD_PERCENT, threshold_percent
from warpwatch.schema.alerts import WORSE, State, upgrades_between
from warpwatch.schema.config.file import Config
from warpwatch.schema.run import Run
from warpwatch.store.alerts import STATE, WORST_FIRST
from warpwatch.store.db.alert_tables import alerts, changes, decisions
from warpwatch.store.db.codecs import content_digest
from warpwatch.store.db.tables import Row, projects, series

_CHANGES = (
    sa.select(changes, STATE.label("state"), series.c.benchmark, projects.c.name.label("project"))
    .join_from(changes, series)
    .join_from(series, projects)
    .where(changes.c.evidence != "suspected", changes.c.alert_id == sa.bindparam("alert"))
    .order_by(*WORST_FIRST)
)


def least_change(config: Config, project: str, benchmark: str) -> float:
    """The smallest slowdown that is worth a GPU's time or a message, as a share."""
    percent = threshold_percent(config.projects.get(project), benchmark)
    return (THRESHOLD_PERCENT if percent is None else percent) / 100


def blame_of(before: Run, after: Run) -> bytes:
    upgrades = upgrades_between(before.software, after.software)
    return content_digest([after.project, upgrades or (after.commit.sha if after.commit else str(after.id))])


def add_changes(connection: sa.Connection, project_id: int, added: Sequence[dict[str, Any]]) -> set[int]:
    """Adds each change to the alert with the same commit or upgrade, and returns those alerts' ids.

    A change is open whatever was decided on its alert, since whoever decided had not seen it.
    """
    blames = dict.fromkeys(values["blame"] for values in added)
    alert_ids = {blame: _alert_for(connection, project_id, blame) for blame in blames}
    rows = [
        {"recovered_run": None, **values, "decision": "open", "alert_id": alert_ids[values["blame"]]}
        for values in added
    ]
    if rows:
        connection.execute(changes.insert(), rows)
    return set(alert_ids.values())


def _alert_for(connection: sa.Connection, project_id: int, blame: bytes) -> int:
    same_blame = sa.select(sa.func.min(changes.c.alert_id)).where(changes.c.blame == blame)
    if (alert_id := connection.scalar(same_blame)) is None:
        flags = dict.fromkeys(("announced", "regression", "urgent"), False)
        blank = alerts.insert().values(project_id=project_id, state="open", counts={}, **flags)
        alert_id = connection.execute(blank.returning(alerts.c.id)).scalar_one()
    return int(alert_id)


def refresh_alerts(
    connection: sa.Connection, config: Config, alert_ids: Iterable[int], *, by_a_run: bool = False
) -> None:
    """Recomputes the alerts' summaries. An alert that a run has made urgent again is announced again."""
    for alert_id in alert_ids:
        alert = connection.execute(sa.select(alerts).filter_by(id=alert_id)).one()
        every = connection.execute(_CHANGES, {"alert": alert_id}).all()
        # An alert that people have seen stays, with its notes, when none of its changes stands any longer.
        shown = [each for each in every if each.evidence == "found"] or (every if alert.found_at else [])
        values = _summary(connection, config, alert, shown) if shown else {"lead_id": None, "urgent": False}
        if by_a_run and values["urgent"] and not alert.urgent:
            values["announced"] = False
        connection.execute(alerts.update().filter_by(id=alert_id).values(values))


def _summary(connection: sa.Connection, config: Config, alert: Row, shown: Sequence[Row]) -> dict[str, Any]:
    now, order = datetime.now(UTC), get_args(State)
    worse = [each for each in shown if each.kind in WORSE]
    lead = min(
        worse or shown,
        key=lambda each: (order.index(each.state), each.verification != "confirmed", not each.confirmed),
    )
    decided = connection.scalar(sa.select(sa.func.max(decisions.c.id)).filter_by(alert_id=alert.id))
    facts = [
        [each.id, each.state, each.confirmed, each.before_run, each.after_run, round(each.ratio or 0, 3)]
        for each in shown
    ]
    digest = content_digest([decided, alert.conclusion, sorted(facts)])
    return {
        "lead_id": lead.id,
        "state": lead.state,
        "counts": Counter(each.kind for each in shown),
        "regression": bool(worse),
        "urgent": any(_is_urgent(config, each) for each in worse),
        "found_at": alert.found_at or now,
        "updated_at": alert.updated_at if alert.updated_at and alert.digest in (None, digest) else now,
        "digest": digest,
        "version": content_digest([decided, sorted(each.id for each in worse)]).hex()[:12],
    }


def _is_urgent(config: Config, change: Row) -> bool:
    """Only a slowdown must be confirmed, and reach the threshold, before it is worth a message."""
    if change.state != "open" or change.ratio is None:
        return bool(change.state == "open")
    return bool(
        change.confirmed and change.ratio >= 1 + least_change(config, change.project, change.benchmark)
    )

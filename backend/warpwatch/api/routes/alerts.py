"""The routes for a project's status, its changes and alerts, their triage, and joining series."""

from typing import Annotated

from fastapi import APIRouter, Query

from warpwatch.alerts.bisect.requests import ask_again
from warpwatch.alerts.triage import decide
from warpwatch.api.core.dependencies import Admin, Server, Writer
from warpwatch.api.core.paging import Cursor, IdFilter, Limit, RowId, page_of
from warpwatch.api.core.request_body import SmallBodyRoute
from warpwatch.schema.alerts import Alert, Change, State, Successor, Triage
from warpwatch.schema.answers.status import ProjectStatus
from warpwatch.schema.api import PREFIX, Page, Series
from warpwatch.schema.values import Name
from warpwatch.store import alerts
from warpwatch.store.db.engine import Lock
from warpwatch.store.series import renames
from warpwatch.store.series.points import load_series

router = APIRouter(prefix=PREFIX, route_class=SmallBodyRoute)


@router.get("/status")
def get_status(server: Server, project: Name | None = None) -> ProjectStatus:
    """Says whether anything is slower or broken.

    With no `project`, it covers every project but the recorded example.
    """
    with server.up_to_date(project) as connection:
        return server.status(connection, project)


@router.get("/changes")
def list_changes(
    server: Server,
    project: Name | None = None,
    benchmark: Name | None = None,
    series: IdFilter = None,
    alert: IdFilter = None,
    state: State | None = None,
    limit: Limit = 100,
    cursor: Cursor = 0,
) -> Page[Change]:
    """Lists changes, the most recently found first.

    It reflects every run that was accepted before the request.
    """
    project = project or server.only_project
    with server.up_to_date(project) as connection:
        found = alerts.list_changes(
            connection,
            projects=[project] if project else None,
            benchmark=benchmark,
            series_ids=None if series is None else [series],
            alert_id=alert,
            states=[state] if state else (),
            below=cursor,
            limit=limit + 1,
        )
    return page_of(found, limit)


@router.patch("/changes/{id}")
def decide_on_change(server: Writer, id: RowId, triage: Triage) -> Change:
    """Records a triage decision for one change."""
    with server.database.write(Lock.ALERTS) as connection:
        server.admit((change := alerts.load_change(connection, id)).project)
        alert = alerts.load_alert(connection, change.alert_id)
        decide(connection, server.config, alert, triage, server.name, id)
        return alerts.load_change(connection, id)


@router.get("/alerts")
def list_alerts(
    server: Server,
    project: Name | None = None,
    state: Annotated[list[State] | None, Query()] = None,
    regression: bool | None = None,
    limit: Limit = 100,
    cursor: Cursor = 0,
) -> Page[Alert]:
    """Lists alerts, the most recently found first."""
    project = project or server.only_project
    with server.up_to_date(project) as connection:
        found = alerts.list_alerts(
            connection,
            projects=[project] if project else None,
            states=state or (),
            regression=regression,
            below=cursor,
            limit=limit + 1,
        )
    return page_of(found, limit)


@router.get("/alerts/{id}")
def get_alert(server: Server, id: RowId) -> Alert:
    with server.up_to_date() as connection:
        alert = alerts.load_alert(connection, id)
    server.admit(alert.project)
    return alert


@router.patch("/alerts/{id}")
def decide_on_alert(server: Writer, id: RowId, triage: Triage) -> Alert:
    """Records a triage decision for the alert's current changes.

    A change that joins the alert later is open.
    """
    with server.database.write(Lock.ALERTS) as connection:
        server.admit((alert := alerts.load_alert(connection, id)).project)
        decide(connection, server.config, alert, triage, server.name)
        return alerts.load_alert(connection, id)


@router.post("/alerts/{id}/confirm")
def confirm_alert(server: Writer, id: RowId) -> Alert:
    """Queues a job that measures the alert's two commits again and bisects between them."""
    with server.database.write(Lock.ALERTS) as connection:
        server.admit(project := alerts.load_alert(connection, id).project)
        ask_again(connection, server.config, id, project)
        alert = alerts.load_alert(connection, id)
    server.wake()
    return alert


@router.put("/series/{id}/successor")
def join_series(server: Admin, id: RowId, successor: Successor) -> Series:
    """Continues this series' history in another series, for example after a benchmark was renamed."""
    with server.database.write() as connection:
        server.admit(load_series(connection, id).project)
        renames.join_series(connection, id, successor.series_id)
        return load_series(connection, id)


@router.delete("/series/{id}/successor")
def part_series(server: Admin, id: RowId) -> Series:
    """Undoes a join, so that this series has its own history again."""
    with server.database.write() as connection:
        server.admit(load_series(connection, id).project)
        renames.part_series(connection, id)
        return load_series(connection, id)

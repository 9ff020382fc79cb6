"""Serves a project's status badge and the Atom feed of its alerts."""

from datetime import UTC, datetime
from typing import get_args
from uuid import NAMESPACE_URL, uuid5

from fastapi import APIRouter, Request, Response

from warpwatch.alerts.status import projects_in_view
from warpwatch.api.core.dependencies import Server
from warpwatch.schema.alerts import State
from warpwatch.schema.answers.status import StatusVerdict
from warpwatch.store.alerts import list_alerts, list_changes
from warpwatch.units import formatting
from warpwatch.web.core.query_types import MaybeName
from warpwatch.web.core.rendering import render_xml

router = APIRouter()

_ENTRIES, _CHANGES_PER_ENTRY = 50, 10
_LONGEST_NAME = 32
_BADGES: dict[StatusVerdict, tuple[str | None, str]] = {
    "ok": ("no regression", "#13713b"),
    "regressed": (None, "#bf2432"),
    "incomplete": ("incomplete", "#8a5a00"),
    "no_data": ("no data", "#5b6474"),
}


@router.get("/badge.svg")
def show_badge(server: Server, project: MaybeName = None) -> Response:
    with server.up_to_date(project) as connection:
        status = server.status(connection, project)
    words, colour = _BADGES[status.verdict]
    return render_xml(
        "badge.svg",
        "image/svg+xml",
        name=formatting.shortened(status.project or "warpwatch", _LONGEST_NAME),
        state=words or formatting.count(len(status.regressions), "regression"),
        colour=colour,
    )


@router.get("/feed.atom")
def show_feed(server: Server, request: Request, project: MaybeName = None) -> Response:
    with server.up_to_date(project) as connection:
        status = server.status(connection, project)
        shown, names = status.project, projects_in_view(connection, status.project)
        # Retracted alerts are included, so that a reader who saw an alert also sees its retraction.
        alerts = list_alerts(connection, projects=names, states=get_args(State), limit=_ENTRIES).values()
        entries = [
            (
                alert,
                # The id does not depend on the server's address, so it is the same behind any host name.
                uuid5(NAMESPACE_URL, f"warpwatch:{alert.project}/alerts/{alert.id}"),
                list_changes(
                    connection, alert_id=alert.id, limit=_CHANGES_PER_ENTRY, worst_first=True
                ).values(),
            )
            for alert in alerts
        ]
    return render_xml(
        "feed.atom",
        "application/atom+xml",
        project=shown,
        id=uuid5(NAMESPACE_URL, f"warpwatch:{shown or ''}"),
        origin=server.settings.site or str(request.base_url).rstrip("/"),
        updated=max((alert.updated_at for alert in alerts), default=datetime.now(UTC)),
        status=status,
        entries=entries,
    )

"""Keeps each project's stored changes and series' states up to date with its runs."""

import gc
import threading
from collections import defaultdict

import sqlalchemy as sa

from warpwatch.alerts.backlog import Backlog, backlogs
from warpwatch.alerts.coverage import LatestResult, classify
from warpwatch.alerts.machines import judge_machines, store_verdicts
from warpwatch.alerts.reconcile import ChangeDiff
from warpwatch.alerts.scan import Scan
from warpwatch.alerts.summary import add_changes, refresh_alerts
from warpwatch.schema.config.file import Config
from warpwatch.store.db.alert_tables import alerts, changes, series_states
from warpwatch.store.db.engine import Database, Lock, batches, insert_rows, plain_rows
from warpwatch.store.series.project_history import load_history

# Other processes may scan at the same time, and the first to finish wins. Threads scan one at a time.
_scan_lock = threading.Lock()


def catch_up(database: Database, config: Config, project: str | None = None) -> None:
    """On return, what is stored reflects every run that was stored before the call."""
    with database.read() as connection:
        behind = [backlog.name for backlog in backlogs(connection, config, project)]
    for name in behind:
        with _scan_lock:
            while not _scan_project(database, config, name):
                pass
            # A scan's caches form cycles of few but large objects, which could wait long for a collection.
            gc.collect(1)


def _scan_project(database: Database, config: Config, name: str) -> bool:
    """Returns False if the scan must be repeated. All reading comes first, so that no writer waits for it."""
    with database.read() as connection:
        if (backlog := next(backlogs(connection, config, name), None)) is None:
            return True
        history = load_history(connection, name, config.branches)
        moved = backlog.moved_runs(connection, history)
        latest = {} if moved is None else _load_latest(connection, backlog.project_id)
        scan = Scan(connection, config, backlog, history, latest)
        diff, machines = scan.run(moved), judge_machines(history, scan.view_of, moved)
    coverage = classify(latest, scan.suite_failures, scan.traced, history)
    with database.write(Lock.ALERTS) as connection:
        if not backlog.clear(connection, history):
            return False
        connection.execute(series_states.delete().filter_by(project_id=backlog.project_id))
        states = ((each, backlog.project_id, *latest[each], coverage[each]) for each in latest)
        insert_rows(connection, series_states, states)
        store_verdicts(connection, backlog.project_id, machines, everything=moved is None)
        _apply(connection, config, backlog, diff)
    return True


def _load_latest(connection: sa.Connection, project_id: int) -> dict[int, LatestResult]:
    query = sa.select(*series_states.c["series_id", *LatestResult._fields]).filter_by(project_id=project_id)
    return {series_id: LatestResult(*rest) for series_id, *rest in plain_rows(connection, query)}


def _apply(connection: sa.Connection, config: Config, backlog: Backlog, diff: ChangeDiff) -> None:
    for batch in batches(diff.removed):
        connection.execute(changes.delete().where(changes.c.id.in_(batch), changes.c.job_id.is_(None)))
    # Heartbeats wait for this transaction, so rows that set the same columns are written in one statement.
    by_columns = defaultdict(list)
    for change_id, values in diff.updated.items():
        by_columns[frozenset(values)].append({**values, "change_id": change_id})
    for rows in by_columns.values():
        connection.execute(changes.update().where(changes.c.id == sa.bindparam("change_id")), rows)
    # Oldest first, so that ids follow history where many are found at once.
    added = [values for _, values in sorted(diff.added, key=lambda each: each[0])]
    diff.alert_ids |= add_changes(connection, backlog.project_id, added)
    if backlog.rules_changed:
        diff.alert_ids.update(
            connection.scalars(sa.select(alerts.c.id).filter_by(project_id=backlog.project_id))
        )
    refresh_alerts(connection, config, sorted(diff.alert_ids), by_a_run=True)

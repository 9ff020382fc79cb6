"""Keeps the list of runs whose machine was slow up to date, and reads it back as notices."""

from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime
from uuid import UUID

import sqlalchemy as sa

from warpwatch.alerts.coverage import IDLE_AFTER
from warpwatch.analysis.machine.slow_runs import USUAL_RUNS, slow_run_evidence, slower_hosts
from warpwatch.analysis.machine.track import TrackView
from warpwatch.schema.answers.status import SlowRun
from warpwatch.schema.api import Track
from warpwatch.schema.config.file import Config
from warpwatch.store.db.alert_tables import slow_runs
from warpwatch.store.db.engine import batches
from warpwatch.store.db.tables import attempts, job_runs, jobs, projects, runs, series
from warpwatch.store.series.project_history import ProjectHistory, load_history
from warpwatch.store.series.tracks import load_track

# By a run's row id: its host and the evidence that it was slow, or None if it was not.
Verdicts = Mapping[int, tuple[str | None, str] | None]


def judge_machines(
    history: ProjectHistory, view_of: Callable[[Track], TrackView], moved: Collection[int] | None
) -> Verdicts:
    """Judges the runs near those that joined or left the history, or with None all of them."""
    left = [run for run in moved or () if run not in history.places]
    verdicts: dict[int, tuple[str | None, str] | None] = dict.fromkeys(left)
    for track, own in history.tracks.items():
        changed = [order for order, run in enumerate(own) if moved is None or run in moved]
        near = {
            order + step
            for order in changed + [len(own)] * bool(left)
            for step in range(-USUAL_RUNS, USUAL_RUNS + 1)
        }
        for order in sorted(near.intersection(range(len(own)))):
            evidence = slow_run_evidence(view_of(track), order, len(own))
            verdicts[own[order]] = (view_of(track).runs.host(order), evidence) if evidence else None
    return verdicts


def store_verdicts(
    connection: sa.Connection, project_id: int, verdicts: Verdicts, *, everything: bool
) -> None:
    if everything:
        connection.execute(slow_runs.delete().filter_by(project_id=project_id))
    for batch in batches(list(verdicts)):
        connection.execute(slow_runs.delete().where(slow_runs.c.run_id.in_(batch)))
    for run, verdict in verdicts.items():
        if verdict:
            connection.execute(slow_runs.insert().values((run, project_id, *verdict)))


def list_slow_runs(connection: sa.Connection, project_names: Collection[str]) -> dict[UUID, SlowRun]:
    """Returns the notices of these projects by run, oldest first."""
    query = (
        sa.select(
            *slow_runs.c["host", "evidence"],
            *runs.c["started_at", "device", "environment"],
            runs.c.uuid.label("run_id"),
            runs.c.sha.label("commit"),
            projects.c.name.label("project"),
        )
        .join_from(slow_runs, runs)
        .join(projects, projects.c.id == slow_runs.c.project_id)
        .where(projects.c.name.in_(project_names))
        .order_by(runs.c.started_at)
    )
    return {
        row.run_id: SlowRun.model_validate(row, from_attributes=True) for row in connection.execute(query)
    }


def slower_workers(
    connection: sa.Connection, config: Config, project_names: Collection[str]
) -> dict[str, str]:
    """Describes each worker whose recent runs were slower than other workers' on the same model of GPU."""
    recent = (
        sa.select(job_runs.c.run_id, attempts.c.worker)
        .join_from(job_runs, runs)
        .join(attempts, attempts.c.job_id == job_runs.c.job_id)
        .join(jobs, jobs.c.id == job_runs.c.job_id)
        .where(attempts.c.outcome == "done", runs.c.started_at > datetime.now(UTC) - IDLE_AFTER)
    )
    found: dict[str, str] = {}
    for name in project_names:
        workers = {row.run_id: row.worker for row in connection.execute(recent.where(jobs.c.project == name))}
        if len(set(workers.values())) < 2:
            continue
        history = load_history(connection, name, config.branches)
        for track, own in history.tracks.items():
            hosts = {
                history.places[run].order: workers[run] for run in own[-2 * USUAL_RUNS :] if run in workers
            }
            query = (
                sa.select(series).filter_by(**track._asdict()).join(projects).where(projects.c.name == name)
            )
            rows = connection.execute(query.order_by(series.c.id)).all()
            found |= slower_hosts(load_track(connection, rows, [history.summary(run) for run in own]), hosts)
    return found

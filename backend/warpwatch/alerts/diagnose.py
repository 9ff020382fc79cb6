"""Asks for the job that diagnoses a confirmed alert or a release's loss, within the project's GPU budget."""

import contextlib
from collections.abc import Iterable
from datetime import UTC, datetime
from uuid import UUID

import sqlalchemy as sa

from warpwatch.alerts.bisect.requests import RECENT
from warpwatch.jobs.budget import has_time
from warpwatch.jobs.queries import list_jobs
from warpwatch.jobs.queue import enqueue
from warpwatch.jobs.workers import device_of
from warpwatch.schema.alerts import UNDECIDED, Change, upgrades_between
from warpwatch.schema.answers.comparison import Pair, Question
from warpwatch.schema.api import RunSummary
from warpwatch.schema.config.file import Config, Project
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import BUDGETED, ENDED, DiagnosisTask, SlowerCase, Work
from warpwatch.schema.profiles import KERNELS_ONLY, is_from_command, is_recorded_test
from warpwatch.store.alerts import list_changes
from warpwatch.store.comparisons import compare_or_explain
from warpwatch.store.db.alert_tables import alerts, diagnoses
from warpwatch.store.db.engine import Database, Lock
from warpwatch.store.db.errors import ConflictError
from warpwatch.store.db.tables import jobs, projects, runs
from warpwatch.store.diagnoses import sides_key, state_between
from warpwatch.store.runs.listing import load_summary

# One case takes a few minutes, and a day's default budget is 30.
CASES_OF_A_JOB = 2
_RECENT_JOBS = 10


def slower_changes(connection: sa.Connection, alert_id: int) -> list[Change]:
    """Returns the alert's worst slowdown, and its others between the same commits in that environment."""
    found = list_changes(connection, alert_id=alert_id, limit=100, worst_first=True).values()
    slower = [each for each in found if each.kind == "slower" and each.state not in ("dropped", "withdrawn")]
    slower.sort(key=lambda each: each.verification != "confirmed")
    place = {"device", "environment", "previous_commit", "commit"}
    return [each for each in slower if each.model_dump(include=place) == slower[0].model_dump(include=place)]


def sides_of(connection: sa.Connection, change: Change) -> tuple[RunSummary, RunSummary]:
    return load_summary(connection, change.before.run_id), load_summary(connection, change.after.run_id)


def diagnose_alert(connection: sa.Connection, config: Config, alert_id: int) -> int:
    """Returns the id of the job. The caller holds ``Lock.QUEUE``."""
    if not (changes := slower_changes(connection, alert_id)):
        raise ConflictError("only a slowdown can be diagnosed, and this alert has none")
    return _enqueue(connection, config, *sides_of(connection, changes[0]), changes, alert_id)


def slower_pairs(connection: sa.Connection, config: Config, base: UUID, head: UUID) -> list[Pair]:
    """Runs that cannot be compared, because they share no case, have none."""
    comparison = compare_or_explain(connection, config, Question(base=str(base), head=str(head), pooled=True))
    return [] if isinstance(comparison, str) else [p for p in comparison.items if p.verdict == "slower"]


def diagnose_runs(
    connection: sa.Connection, config: Config, base: RunSummary, head: RunSummary, slower: list[Pair]
) -> int:
    """Returns the id of the job. The caller holds ``Lock.QUEUE``."""
    if not slower:
        raise ConflictError("no case got slower between these runs")
    return _enqueue(connection, config, base, head, slower, None)


def _enqueue(
    connection: sa.Connection,
    config: Config,
    base: RunSummary,
    head: RunSummary,
    slower: Iterable[Change | Pair],
    alert_id: int | None,
) -> int:
    name = head.project
    if (state := state_between(connection, base, head)).is_pending and state.job_id:
        return state.job_id
    if name not in config.projects or not config.projects[name].confirms:
        raise ConflictError(f"diagnosing needs a repository and confirm_minutes under [projects.{name}]")
    project = config.projects[name]
    slower = [each for each in slower if not head.selection.command and not _is_recorded(project, each)]
    if not slower or project.command or {base.source, head.source} != {"warpwatch"}:
        raise ConflictError("only benchmark files that Warpwatch measured can be diagnosed")
    if not base.commit or not head.commit or base.dirty or head.dirty:
        raise ConflictError("a job can diagnose only commits, and one side has uncommitted changes or none")
    if (base.project, base.device) != (name, head.device):
        raise ConflictError("both sides must be of one project, on one device")
    if not has_time(connection, config, name):
        raise ConflictError(f"{name} has used up its confirm_minutes in the last 24 hours")
    if (device := device_of(connection, config, name, head.device, runs.c.uuid == head.id)) is None:
        raise ConflictError(f"no worker has reported that serves {name} on {head.device}")
    cases: list[SlowerCase] = []
    for each in slower:
        provider = each.provider.removesuffix(KERNELS_ONLY)
        if (case := SlowerCase(benchmark=each.benchmark, params=each.params, provider=provider)) not in cases:
            cases.append(case)
    task = DiagnosisTask(
        base=base.commit,
        base_environment=_base_environment(config, base, head),
        cases=cases[:CASES_OF_A_JOB],
        alert_id=alert_id,
    )
    work = Work(
        project=name,
        commit=head.commit,
        kind="diagnose",
        environments=[head.environment],
        device=device,
        diagnosis=task,
    )
    job_id, created = enqueue(connection, config, work)
    if created:
        row = {"project": name, "sides": sides_key(base, head), "alert_id": alert_id, "job_id": job_id}
        connection.execute(diagnoses.insert(), row)
    return job_id


def _is_recorded(project: Project, case: Change | Pair) -> bool:
    if not project.record:
        return False
    named = any(is_from_command(name, case.benchmark, case.params) for name in project.record)
    return named or not project.suite or is_recorded_test(case.benchmark)


def _base_environment(config: Config, base: RunSummary, head: RunSummary) -> str:
    """An environment that has since moved to another Triton is replaced by the one of its earlier release."""
    try:
        declared, name = config.environment(base.environment), base.environment
        config.environment(head.environment)
    except WarpwatchError as error:
        raise ConflictError(str(error)) from None
    upgrades = upgrades_between(base.software, head.software)
    if name == head.environment and "triton" in upgrades:
        only_triton = not declared.python and all(each.startswith("triton") for each in declared.requirements)
        if only_triton:
            with contextlib.suppress(WarpwatchError):
                config.environment(pinned := f"triton-{upgrades['triton'][0]}")
                return pinned
    if (base.commit, name) == (head.commit, head.environment):
        raise ConflictError(
            f"both sides are one commit in {name}, whose earlier packages a job cannot restore; "
            "declare them as an environment, and run `warpwatch diagnose`"
        )
    return name


class DiagnosisRequester:
    """Queues one diagnosis at a time for each project, and never the same one twice."""

    def __init__(self, database: Database, config: Config) -> None:
        self._database, self._config = database, config
        # Comparing takes a while, so the jobs whose releases lost nothing are remembered.
        self._without_loss: dict[str, int] = {}

    def __call__(self) -> None:
        for name in (name for name, project in self._config.projects.items() if project.confirms):
            with self._database.read() as connection:
                busy = (
                    sa.select(jobs.c.id)
                    .filter_by(project=name)
                    .where(jobs.c.kind.in_(BUDGETED), jobs.c.state.not_in(ENDED))
                )
                if connection.scalar(busy.limit(1)) or not has_time(connection, self._config, name):
                    continue
                waiting = _undiagnosed_alerts(connection, name)
            if not any(map(self._ask_for_alert, waiting)):
                self._ask_for_release(name)

    def _ask_for_alert(self, alert_id: int) -> bool:
        with contextlib.suppress(ConflictError), self._database.write(Lock.QUEUE) as connection:
            return bool(diagnose_alert(connection, self._config, alert_id))
        return False

    def _ask_for_release(self, project: str) -> None:
        """Looks at the latest job of the project's branch that measured several environments."""
        with self._database.read() as connection:
            done = list_jobs(connection, self._config, project=project, states=["done"], limit=_RECENT_JOBS)
            merged = (each for each in done.values() if each.kind in ("merge", "schedule"))
            job = next((each for each in merged if len(each.run_ids) > 1), None)
            if job is None or self._without_loss.get(project) == job.id:
                return
            measured = [load_summary(connection, each) for each in job.run_ids]
            base, *others = sorted(
                measured,
                key=lambda run: (run.environment != "default", job.environments.index(run.environment)),
            )
            losses = [
                (head, slower)
                for head in others
                if not any(state_between(connection, base, head))
                if (slower := slower_pairs(connection, self._config, base.id, head.id))
            ]
        for head, slower in losses:
            with contextlib.suppress(ConflictError), self._database.write(Lock.QUEUE) as connection:
                diagnose_runs(connection, self._config, base, head, slower)
                return
        self._without_loss[project] = job.id


def _undiagnosed_alerts(connection: sa.Connection, project: str) -> list[int]:
    query = (
        sa.select(alerts.c.id)
        .join_from(alerts, projects)
        .where(
            projects.c.name == project, alerts.c.verification == "confirmed", alerts.c.state.in_(UNDECIDED)
        )
        .where(alerts.c.found_at > datetime.now(UTC) - RECENT)
        .where(~sa.exists().where(diagnoses.c.alert_id == alerts.c.id))
        .order_by(alerts.c.id)
    )
    return [
        alert_id
        for alert_id in connection.scalars(query).all()
        if (changes := slower_changes(connection, alert_id))
        if not any(state_between(connection, *sides_of(connection, changes[0])))
    ]

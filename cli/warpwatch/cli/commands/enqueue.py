"""`warpwatch enqueue`: queues a job, and can wait for its end."""

import re
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

import typer

from warpwatch.cli.output.terminal import print_message, printable, stop_on_signals
from warpwatch.cli.support.measuring import INTERRUPTED, exit_status
from warpwatch.cli.support.options import AsJson, DeviceName, Environments, ProjectName, Quick, Select
from warpwatch.cli.support.run_target import project_name
from warpwatch.cli.support.wiring import connect, load_settings
from warpwatch.client.retry import with_retries
from warpwatch.schema.api import RunSummary
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import ENDED, Job, Kind, LogPiece
from warpwatch.schema.values import FULL_SHA
from warpwatch.worker.git.checkout import Checkout

if TYPE_CHECKING:
    from warpwatch.client import Client

POLL_S = 0.5
# How long to retry an unreachable server. A wrong address should fail soon, but a command that is waiting
# for its job should outlast a restart of the server.
ENQUEUE_RETRY_S, FOLLOW_RETRY_S = 10, 600


def enqueue(
    commit: Annotated[str, typer.Option(help="A full SHA, or a name that the checkout here knows.")] = "HEAD",
    project: ProjectName = None,
    kind: Annotated[Kind, typer.Option(help="Decides its place in the queue.")] = "merge",
    branch: Annotated[str | None, typer.Option(help="Default: looked up in the repository.")] = None,
    env: Environments = None,
    device: DeviceName = None,
    select: Select = None,
    quick: Quick = False,
    wait: Annotated[bool, typer.Option("--wait", help="Show its log until it ends.")] = False,
    gate: Annotated[bool, typer.Option("--gate", help="Wait, and compare it with its fork point.")] = False,
    timeout: Annotated[float | None, typer.Option(min=0, help="Seconds to wait at most.")] = None,
    as_json: AsJson = False,
) -> None:
    """Ask a worker to measure a commit."""
    settings, config = load_settings()
    checkout = Checkout.around(Path.cwd()) if project is None or not _is_full_sha(commit) else None
    project = project or project_name(config, checkout)
    sha = commit if _is_full_sha(commit) else checkout and checkout.resolve(commit)
    if not sha:
        raise WarpwatchError(f"--commit {commit} is not a full SHA, and no checkout here has such a commit")
    with stop_on_signals() as stop, connect(settings, config) as client:
        job = with_retries(
            lambda: client.enqueue(
                project,
                sha,
                kind=kind,
                branch=branch,
                environments=env,
                device=device,
                select=select,
                quick=quick,
            ),
            stop,
            print_message,
            ENQUEUE_RETRY_S,
        )
        print_message(f"Job {job.id}" + (f": {client.url}/jobs/{job.id}" if settings.url else ""))
        status = 0
        if wait or gate:
            job, status = follow(client, job.id, stop, timeout)
        if gate and job.ended_at:
            statuses = {status, *(_judge(client, run_id, as_json) for run_id in job.run_ids)}
            status = 1 if 1 in statuses else max(statuses)
    if as_json:
        typer.echo(job.model_dump_json())
    elif not (wait or gate):
        typer.echo(job.id)
    raise typer.Exit(status)


def follow(client: "Client", job_id: int, stop: threading.Event, timeout_s: float | None) -> tuple[Job, int]:
    """Shows the job's log until it ends, and returns the job and the command's exit status."""
    started, after, shown = time.monotonic(), 0, ""

    def poll() -> tuple[Job, list[LogPiece], list[RunSummary]]:
        # Fetch the job before its log, so that the log of a job that has ended is complete.
        job = client.job(job_id)
        runs = client.runs(job.project, job.commit) if job.state in ENDED else []
        return job, list(client.log(job_id, after)), [run for run in runs if run.id in job.run_ids]

    while True:
        job, pieces, runs = with_retries(
            poll, stop, print_message, min(FOLLOW_RETRY_S, timeout_s or FOLLOW_RETRY_S)
        )
        for piece in pieces:
            typer.echo(printable(piece.text), err=True, nl=False)
            after = piece.id
        if job.state != "running" and shown != (shown := describe(job)):
            print_message(shown)
        if job.state in ENDED:
            return job, exit_status([set(run.counts) for run in runs], job.state == "done")
        if stop.wait(POLL_S) or (timeout_s is not None and time.monotonic() - started > timeout_s):
            print_message(f"Job {job.id} is still {job.state}. `warpwatch jobs cancel {job.id}` ends it.")
            return job, INTERRUPTED if stop.is_set() else 2


def _judge(client: "Client", run_id: UUID, quietly: bool) -> int:
    from warpwatch.cli.output.compare_table import comparison_status, print_comparison

    try:
        comparison = client.compare(run_id)
    except WarpwatchError as error:
        print_message(f"warpwatch: {error}")
        return 2
    if not quietly:
        print_comparison(comparison)
    return comparison_status(comparison)


def describe(job: Job) -> str:
    place = f", at place {job.position}" if job.position else ""
    return f"Job {job.id}: {job.state}{place}. {job.message or ''}".strip()


def _is_full_sha(commit: str) -> bool:
    return bool(re.fullmatch(FULL_SHA, commit))

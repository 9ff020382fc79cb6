"""`warpwatch jobs`: lists, follows, cancels and retries jobs."""

from collections.abc import Iterable
from itertools import islice
from typing import Annotated

import typer

from warpwatch.cli.commands.enqueue import describe, follow
from warpwatch.cli.output.terminal import print_line, printable, stop_on_signals
from warpwatch.cli.support.options import AsJson, OnlyProject
from warpwatch.cli.support.wiring import configured_client
from warpwatch.schema.jobs import Job, State

app = typer.Typer(help="List, follow, cancel and retry jobs.", no_args_is_help=True)

JobId = Annotated[int, typer.Argument(metavar="ID", min=1)]


def print_jobs(jobs: Iterable[Job], as_json: bool) -> None:
    if as_json:
        typer.echo(f"[{','.join(job.model_dump_json() for job in jobs)}]")
        return
    for job in jobs:
        commit = (job.commit or job.revision or "tip")[:7]
        columns = f"{job.id:>6}  {job.state:9}  {job.kind:12}  {commit:7}  {job.project}"
        print_line(f"{columns}  {' '.join((job.message or '').split())[:120]}".rstrip())


@app.command("list")
def list_(
    project: OnlyProject = None,
    state: Annotated[State | None, typer.Option(help="List only jobs in this state.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="List at most this many jobs.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List jobs, newest first."""
    with configured_client() as client:
        print_jobs(list(islice(client.jobs(project, state=state), limit)), as_json)


@app.command()
def wait(job_id: JobId, as_json: AsJson = False) -> None:
    """Show a job's log until it ends, and exit as `enqueue --wait` does."""
    with stop_on_signals() as stop, configured_client() as client:
        job, status = follow(client, job_id, stop, None)
    if as_json:
        typer.echo(job.model_dump_json())
    raise typer.Exit(status)


@app.command()
def cancel(job_id: JobId, as_json: AsJson = False) -> None:
    """Cancel a job. Runs that it has stored stay."""
    with configured_client() as client:
        _print_job(client.cancel(job_id), as_json)


@app.command()
def retry(job_id: JobId, as_json: AsJson = False) -> None:
    """Queue a failed or cancelled job again, for the environments that have no run."""
    with configured_client() as client:
        _print_job(client.retry(job_id), as_json)


def _print_job(job: Job, as_json: bool) -> None:
    typer.echo(job.model_dump_json() if as_json else printable(describe(job)))

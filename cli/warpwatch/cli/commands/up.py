"""`warpwatch up`: runs the server, the schedule and a worker in one process."""

import threading
from contextlib import suppress

import typer

from warpwatch.cli.commands.serve import serving
from warpwatch.cli.commands.worker import scheduling, work
from warpwatch.cli.example import recorded_diagnoses, recorded_runs
from warpwatch.cli.output.terminal import stop_on_signals
from warpwatch.cli.support.measuring import measure_each, run_uploader
from warpwatch.cli.support.options import Host, Port
from warpwatch.cli.support.run_target import find_run_target
from warpwatch.cli.support.wiring import connect, open_database
from warpwatch.client import ProblemError
from warpwatch.schema.answers.status import EXAMPLE
from warpwatch.schema.config.file import NEWEST_TRITON, Config, load_config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.host.credentials import conceal


def up(host: Host = "127.0.0.1", port: Port = 8000) -> None:
    """Serve the charts, keep the schedule and perform jobs. When nothing is stored yet, measure once."""
    # This server shows the local database, so that is where its runs go.
    settings = Settings(url=None)
    config = load_config(settings.config)
    conceal(config)
    with stop_on_signals() as stop, serving(settings, config, host, port) as url:
        with connect(settings, config) as client:
            stored = {project.name for project in client.projects()}
            if first_start := stored <= {EXAMPLE}:
                for run in recorded_runs():
                    # The server refuses an example run that an admin has deleted.
                    with suppress(ProblemError):
                        client.upload(run)
                for diagnosis in recorded_diagnoses():
                    with suppress(ProblemError):
                        client.upload_diagnosis(diagnosis)
        typer.echo(f"Warpwatch is serving at {url}", err=True)
        with scheduling(settings, config):
            if first_start and _measure_once(settings, config, stop):
                typer.echo(f"Measuring has ended. The charts are at {url}", err=True)
            if config.projects and not stop.is_set():
                try:
                    work(settings, config, stop)
                except WarpwatchError as error:
                    typer.echo(f"warpwatch: no jobs are performed here: {error}", err=True)
            stop.wait()


def _measure_once(settings: Settings, config: Config, stop: threading.Event) -> bool:
    """Queues a job for each project with a repository, and measures the others here.

    Returns whether measuring is over, which it is if no job was queued.
    """
    from warpwatch.jobs.schedule import enqueue_tip
    from warpwatch.store.db.engine import Lock

    fetched = [name for name, project in config.projects.items() if project.repository]
    with open_database(settings) as database, database.write(Lock.QUEUE) as connection:
        for project in fetched:
            enqueue_tip(connection, config, project)
    projects: list[str | None] = [*config.projects]
    for name in projects or [None]:
        if name in fetched:
            continue
        try:
            target = find_run_target(config, name, [])
        except WarpwatchError as error:
            typer.echo(f"warpwatch: {error}", err=True)
            continue
        names = target.environments or ["default", NEWEST_TRITON]
        measure_each(target.request, names, config, settings, stop, run_uploader(settings, config))
    return not fetched

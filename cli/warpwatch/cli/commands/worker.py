"""`warpwatch worker` and `warpwatch beat`: the processes that perform and schedule a server's jobs."""

import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Annotated

import typer

from warpwatch.cli.output.terminal import log_line, stop_on_signals
from warpwatch.cli.support.options import Device, checked_name
from warpwatch.cli.support.wiring import connect, load_settings, own_database
from warpwatch.schema.config.cron import next_tick
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.host.credentials import conceal
from warpwatch.worker.host.gpu import find_worker_gpu

TICK_S = 1.0


def _seconds(text: str) -> float:
    if not (parts := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smh]?)", text)) or not float(parts[1]):
        raise typer.BadParameter("write seconds, or a time such as 90s, 25m or 2h")
    return float(parts[1]) * {"m": 60, "h": 3600}.get(parts[2], 1)


def worker(
    name: Annotated[
        str | None, typer.Option(callback=checked_name, help="Default: the host's name and a number.")
    ] = None,
    device: Device = "auto",
    once: Annotated[
        bool, typer.Option("--once", help="Perform one job, if one is waiting, and exit.")
    ] = False,
    drain: Annotated[bool, typer.Option("--drain", help="Exit once no job is waiting.")] = False,
    max_time: Annotated[
        float | None,
        typer.Option(parser=_seconds, metavar="TIME", help="Stop as on SIGTERM after 90s, 25m or 2h."),
    ] = None,
) -> None:
    """Perform jobs on one GPU, which CUDA_VISIBLE_DEVICES chooses."""
    settings, config = load_settings()
    if not config.projects:
        raise WarpwatchError("no project is configured; add [projects.NAME] to warpwatch.toml")
    conceal(config)
    with stop_on_signals() as stop:
        if max_time is not None:
            timer = threading.Timer(max_time, stop.set)
            timer.daemon = True
            timer.start()
        work(settings, config, stop, name, device, 1 if once else math.inf if drain else None)


def work(
    settings: Settings,
    config: Config,
    stop: threading.Event,
    name: str | None = None,
    device: str = "auto",
    max_jobs: float | None = None,
) -> None:
    from warpwatch.worker.service.daemon import Daemon, reserve_name
    from warpwatch.worker.service.wakeups import listen

    gpu = find_worker_gpu(device)
    with (
        reserve_name(name, settings.locks) as name,
        connect(settings, config, with_background_tasks=True) as client,
    ):
        client.on_answer = settings.touch_alive_file
        broker = None if max_jobs else settings.broker_url
        woken = listen(broker.get_secret_value(), name, log_line) if broker else None
        place = f"with no GPU, since {gpu.absent}" if gpu.absent else f"on {gpu.name}"
        log_line(f"Worker {name} serves {', '.join(config.projects)} {place}")
        Daemon(name, gpu, settings, config, client, log_line, stop).run(woken, max_jobs)


def beat() -> None:
    """Queue each project's job when its schedule is due. This command opens the database directly."""
    settings, config = load_settings()
    with stop_on_signals() as stop, scheduling(settings, config):
        if not any(project.schedule for project in config.projects.values()):
            log_line("No project has a schedule")
        stop.wait()


@contextmanager
def scheduling(settings: Settings, config: Config) -> Iterator[None]:
    from warpwatch.background.periodic import periodically
    from warpwatch.jobs.schedule import enqueue_due

    with own_database(settings) as database:

        def tick() -> None:
            for job_id, name in enqueue_due(database, config, datetime.now(UTC)).items():
                log_line(f"The schedule asked for job {job_id}, of {name}")
            settings.touch_alive_file()

        for name, project in config.projects.items():
            if project.schedule:
                due = next_tick(project.schedule, project.timezone, datetime.now(UTC))
                log_line(f"{name} is next due at {due:%Y-%m-%d %H:%M} UTC")
        with periodically("schedule", tick, TICK_S):
            yield

"""`warpwatch backfill`: queues jobs for the last commits of a project's branch, coarse to fine."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from warpwatch.analysis.compare.baseline import is_baseline_eligible
from warpwatch.analysis.series.commit_order import coarse_to_fine
from warpwatch.cli.commands.jobs import print_jobs
from warpwatch.cli.output.terminal import stop_on_signals
from warpwatch.cli.support.options import AsJson, DeviceName, Environments, ProjectName, Quick, Select
from warpwatch.cli.support.run_target import project_name
from warpwatch.cli.support.wiring import connect, load_settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import LONGEST_LINE, names_device
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.git.mirror import Mirror


def backfill(
    last: Annotated[int, typer.Option(min=1, max=LONGEST_LINE, help="How many commits.")] = 20,
    project: ProjectName = None,
    env: Environments = None,
    device: DeviceName = None,
    select: Select = None,
    quick: Quick = False,
    again: Annotated[
        bool, typer.Option("--again", help="Include commits that are already measured.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Queue the last commits of the branch: both ends first, then the middle, then the quarters."""
    settings, config = load_settings()
    name = project or project_name(config, Checkout.around(Path.cwd()))
    if not config.project(name).repository:
        raise WarpwatchError(
            f"projects.{name}.repository is not configured, and the commits are read from it"
        )
    with stop_on_signals() as stop:
        mirror = Mirror(config.project(name), settings.home, stop)
        mirror.fetch()
        mirror.tip()
        commits = mirror.first_parents(last)
    with connect(settings, config) as client:
        measured = defaultdict(set)
        for run in [] if again else client.runs(name):
            complete = (
                mirror.project.can_measure(run.source) and is_baseline_eligible(run) and not run.interrupted
            )
            if complete and (not device or names_device(device, run.device)):
                measured[run.commit].add(run.environment)
        jobs = [
            client.enqueue(
                name, sha, kind="backfill", environments=missing, device=device, select=select, quick=quick
            )
            for sha in coarse_to_fine(commits)
            if (missing := [each for each in env or mirror.project.environments if each not in measured[sha]])
        ]
    print_jobs(jobs, as_json)
    rest = "; the others are measured, and --again asks for those too" if len(jobs) < len(commits) else ""
    typer.echo(f"Asked for {len(jobs)} of {len(commits)} commits{rest}.", err=True)

"""`warpwatch record`: runs a program as it is, and stores the times of its kernels and steps."""

import re
import shutil
from pathlib import Path
from typing import Annotated

import typer

from warpwatch.cli.support import options
from warpwatch.cli.support.measuring import Delivery, measure_and_deliver
from warpwatch.cli.support.run_target import checked_project, project_name
from warpwatch.schema.config.file import Project, load_config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Selection
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.host.credentials import conceal
from warpwatch.worker.measure.request import Command, Request
from warpwatch.worker.record.commands import command_line, configured_commands, default_name


def record(
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND]", help="The program and its arguments. Default: the project's."),
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(
            callback=options.checked_name,
            help="The program's name in histories, or else one of the project's commands.",
        ),
    ] = None,
    env: options.MeasuredEnvironments = None,
    out: options.RunFile = None,
    project: options.RunProject = None,
    counters: Annotated[
        bool, typer.Option("--counters", help="Run the command a second time, under Nsight Compute.")
    ] = False,
    against: options.Against = None,
    rounds: options.Rounds = None,
    threshold: options.Threshold = None,
    markdown: options.Markdown = False,
    as_json: options.RunsAsJson = False,
) -> None:
    """Run any program that uses a GPU, and store the time of each kernel, step and timing call."""
    delivery = Delivery(out, as_json, against, False, rounds, threshold, markdown)
    if against is not None and len(set(env or [])) > 1:
        raise WarpwatchError("--against compares two commits in one environment")
    settings = Settings()
    config = load_config(settings.config)
    conceal(config)
    checkout = Checkout.around(Path.cwd())
    project = checked_project(project_name(config, checkout) if project is None else project)
    declared, folder = config.projects.get(project, Project()), None
    if command:
        _check_program(command[0])
        line = command_line(command, checkout.root.resolve() if checkout else Path.cwd())
        commands = [Command(name or default_name(line), tuple(command))]
        selection = Selection(command=line, benchmarks=[name] if name else [])
    else:
        commands = _configured(declared, project, name)
        folder = declared.folder or (checkout.root if checkout else None)
        checkout = Checkout.around(folder) if folder else None
        is_whole = len(commands) == len(declared.record) and not declared.suite
        selection = Selection(benchmarks=[] if is_whole else [each.name for each in commands])
    scripts = [Path(word).absolute() for word in command or [] if word.endswith(".py")]
    request = Request(
        project=project,
        commit=checkout.commit(declared.branch, scripts) if checkout else None,
        commands=commands,
        show_output=None if against else "stderr" if as_json else "stdout",
        cwd=folder,
        counters=counters,
        selection=selection,
    )
    raise typer.Exit(measure_and_deliver(request, env or declared.environments, delivery, config, settings))


def _check_program(word: str) -> None:
    """No shell reads the command, so a whole line, a variable or a bare script would seem not to exist."""
    if re.search(r"[\s=]|\.py$|^$", word) and not shutil.which(word):
        raise WarpwatchError(
            f"{command_line([word], Path.cwd())} is not a program; give the program and each of its "
            "arguments as separate words, as in `warpwatch record -- env NAME=value python train.py`"
        )


def _configured(project: Project, project_name: str, name: str | None) -> list[Command]:
    if commands := [each for each in configured_commands(project) if name in (None, each.name)]:
        return commands
    if project.record:
        raise WarpwatchError(
            f"{project_name} has no command named {name!r}; it has {', '.join(project.record)}"
        )
    raise WarpwatchError("give a command, as in `warpwatch record -- python train.py`")

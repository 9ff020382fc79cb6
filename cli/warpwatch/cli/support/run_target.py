"""Finds the project, the benchmark files and the commit that `warpwatch run` is to measure."""

from dataclasses import dataclass
from pathlib import Path

from warpwatch.schema.config.file import Config, Project
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.values import LONGEST_NAME
from warpwatch.worker.env.runtime_copy import copy_runtime
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.measure.request import Request
from warpwatch.worker.record.commands import configured_commands


@dataclass(frozen=True)
class RunTarget:
    request: Request
    environments: list[str] | None


def find_run_target(config: Config, name: str | None, paths: list[Path]) -> RunTarget:
    """Without a name, the project is the only configured one, or is named after the repository."""
    checkout = Checkout.around(_existing(paths)[0] if paths else Path.cwd())
    name = checked_project(project_name(config, checkout) if name is None else name)
    project = config.projects.get(name, Project())
    if not paths and (
        key := "command" if project.command else project.suite_repository and "suite_repository"
    ):
        raise WarpwatchError(
            f"projects.{name}.{key} is for jobs; ask for one with `warpwatch enqueue`, or name files"
        )
    commands = [] if paths else configured_commands(project)
    if not paths:
        if project.folder:
            checkout = Checkout.around(_existing([project.folder])[0])
        if project.suite is not None:
            paths = _existing(
                [(project.folder or (checkout.root if checkout else Path.cwd())) / project.suite]
            )
    request = Request(
        project=name,
        commit=checkout.commit(project.branch, [path.absolute() for path in paths]) if checkout else None,
        paths=paths,
        commands=commands,
        cwd=(project.folder or (checkout.root if checkout else None)) if commands else None,
        import_roots=[checkout.root if checkout else Path.cwd()] if paths else [],
    )
    return RunTarget(request, project.environments if name in config.projects else None)


def experiments_target(home: Path, name: str | None) -> RunTarget:
    """Experiments describe the GPU, so they have no commit, and by default their own project."""
    project = checked_project("experiments" if name is None else name)
    return RunTarget(Request(project, paths=[copy_runtime(home).experiments]), None)


def checked_project(name: str) -> str:
    if not name.isprintable() or not 0 < len(name) <= LONGEST_NAME:
        raise WarpwatchError(f"a project's name is printable text of 1 to {LONGEST_NAME} characters")
    return name


def project_name(config: Config, checkout: Checkout | None) -> str:
    guess = checkout.name if checkout else "default"
    if not config.projects or guess in config.projects:
        return guess
    if len(config.projects) > 1:
        raise WarpwatchError(f"say which project with --project: {', '.join(config.projects)}")
    return next(iter(config.projects))


def _existing(paths: list[Path]) -> list[Path]:
    for path in paths:
        if not path.exists():
            raise WarpwatchError(f"{path}: no such file or folder")
        if path.is_file() and path.suffix != ".py":
            raise WarpwatchError(f"{path}: a benchmark file is a Python file")
    return paths

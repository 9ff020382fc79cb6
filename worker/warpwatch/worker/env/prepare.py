"""Makes a checkout ready to measure: installs its environment, builds it, and orders its import path.

Everything that measures goes through here: `run`, `run --against`, `tune`, jobs and bisections.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from warpwatch.schema.config.cron import last_tick
from warpwatch.schema.config.file import Config, Project
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Run
from warpwatch.worker.env.build import VirtualEnv, create_virtual_env
from warpwatch.worker.env.environments import Interpreter, prepare_interpreter
from warpwatch.worker.env.triton_version import refuse_old_triton
from warpwatch.worker.measure.custom_command import run_custom_command
from warpwatch.worker.measure.passes import Progress
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.runner import measure
from warpwatch.worker.record.commands import selected_commands
from warpwatch.worker.record.recorder import combined, record
from warpwatch.worker.tune.built_in import BuiltInSuite


@dataclass(frozen=True)
class Prepared:
    """A suite that is ready to be measured, any number of times."""

    request: Request
    project: Project
    interpreter: Interpreter
    virtual_env: VirtualEnv | None
    home: Path
    stop: threading.Event
    built_in: BuiltInSuite
    # Further versions to record in each run.
    software: dict[str, str] = field(default_factory=dict)

    def measure(self, progress: Progress, **changes: Any) -> Run | None:
        """``changes`` replace fields of the request, for this run only."""
        request = replace(self.request, **changes)
        run: Run | None
        if self.virtual_env and _uses_custom_command(request, self.project):
            if request.sanitize == "all":
                raise WarpwatchError("--sanitize checks benchmark files, and this project runs a command")
            run = run_custom_command(
                request, self.interpreter, self.project, self.virtual_env, progress, self.stop
            )
        else:
            run = self._measure_suite_and_commands(request, progress)
        if run:
            run.software |= self.software
        return run

    def _measure_suite_and_commands(self, request: Request, progress: Progress) -> Run | None:
        commands, needs_suite = selected_commands(request)
        parts = (self.interpreter, self.home, progress, self.stop)
        if needs_suite and not request.paths:
            # What a project's build installed, such as a commit of Triton, must not choose for later jobs.
            suite = self.built_in.measure(request, self.interpreter, progress, may_tune=not self.virtual_env)
        else:
            suite = measure(request, *parts) if needs_suite else None
        programs = record(replace(request, commands=commands), *parts) if commands else None
        return combined(suite, programs) if suite and programs else suite or programs


@dataclass(frozen=True)
class Preparer:
    """Prepares the checkouts of one command or job.

    It installs each environment only once. The commits that are compared therefore have the same packages,
    even if a new release appears meanwhile.
    """

    config: Config
    home: Path
    stop: threading.Event
    say: Callable[[str], None]
    # Workers look for new releases at the ticks of the project's schedule, so that all upgrade together.
    follows_schedule: bool = False
    _interpreters: dict[str, Interpreter] = field(default_factory=dict)

    def interpreter(self, request: Request, environment: str) -> Interpreter:
        if environment not in self._interpreters:
            project, tick = self._project(request), None
            if self.follows_schedule and project.schedule:
                tick = last_tick(project.schedule, project.timezone, datetime.now(UTC))
            declared = self.config.environment(environment)
            if not _uses_custom_command(request, project) and (request.paths or not request.commands):
                refuse_old_triton(environment, declared.requirements)
            self._interpreters[environment] = prepare_interpreter(
                environment, declared, self.home, self.say, self.stop, tick
            )
        return self._interpreters[environment]

    def prepare(self, request: Request, environment: str, build_in: Path | None = None) -> Prepared:
        """The request's ``import_roots`` are the top folders of the source trees that the suite imports.

        ``build_in`` is a disposable checkout to run the project's build in. The build's virtual environment
        is put beside it. A user's own working tree is never built.
        """
        project, interpreter = self._project(request), self.interpreter(request, environment)
        trees = request.import_roots or ([build_in] if build_in and request.commands else [])
        roots = [folder for root in trees for folder in (root, root / "src")]
        virtual_env = None
        if build_in and (project.build or _uses_custom_command(request, project)):
            virtual_env = create_virtual_env(
                interpreter, build_in.with_suffix(".venv"), self.stop, request.sandbox
            )
            request = replace(request, sandbox=virtual_env.sandbox)
            if project.build:
                self.say(f"Building: {project.build}")
                virtual_env.run("the build", project.build, build_in, request.log, self.stop)
            interpreter = replace(interpreter, python=str(virtual_env.python))
            # What the build installed precedes the source tree, because it may hold compiled parts.
            roots.insert(0, virtual_env.site_packages)
        if interpreter.overlay:
            # The environment's packages precede everything, because they are what was asked for.
            roots.insert(0, interpreter.overlay)
        import_roots = [root for root in dict.fromkeys(roots) if root.is_dir()]
        request = replace(request, packages=project.packages, import_roots=import_roots)
        return Prepared(request, project, interpreter, virtual_env, self.home, self.stop, self._built_in)

    @cached_property
    def _built_in(self) -> BuiltInSuite:
        return BuiltInSuite(self.home, self.stop)

    def _project(self, request: Request) -> Project:
        return self.config.projects.get(request.project, Project())


def _uses_custom_command(request: Request, project: Project) -> bool:
    """Benchmark files that a user names are measured by Warpwatch, even in a project with a command."""
    return bool(project.command and not request.paths and not request.commands)

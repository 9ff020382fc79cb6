"""The tool that measures the working tree, with the gate behind `warpwatch run --against`."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Annotated

import anyio
from mcp.server.mcpserver import Context
from pydantic import Field

from warpwatch.analysis.findings.explain import explain
from warpwatch.cli.agent import answers
from warpwatch.cli.output import short_report as short
from warpwatch.cli.support.run_target import find_run_target
from warpwatch.schema.config.file import Project, load_config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import FAILURES, Selection
from warpwatch.schema.values import Name, Text
from warpwatch.worker.ab.edited_checks import files_with_edited_checks
from warpwatch.worker.ab.gate import Gate
from warpwatch.worker.ab.interleave import measure_completely
from warpwatch.worker.env.prepare import Preparer
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.measure.request import Request


@dataclass(frozen=True)
class _ClientProgress:
    say: Callable[[str], None]

    def advance(self, phase: str, done: int, total: int, doing: str) -> None:
        self.say(f"{phase}: {doing}")


@dataclass(frozen=True)
class WorkingTree:
    settings: Settings
    # What a measurement starts from: its device, target and timeout.
    defaults: Request

    async def measure(
        self,
        context: Context,
        paths: Annotated[
            list[str] | None, Field(description="Benchmark files or folders. Default: the project's suite.")
        ] = None,
        select: Annotated[Text | None, Field(description="Cases, as in 'softmax and N=4096'.")] = None,
        against: Annotated[
            str, Field(description="The commit to compare with, or '' to measure the tree alone.")
        ] = "HEAD",
        quick: Annotated[bool, Field(description="Only a few cases of each benchmark.")] = False,
        counters: Annotated[bool, Field(description="Add Nsight Compute's counters. It is slow.")] = False,
        project: Name | None = None,
    ) -> str:
        """Check the working tree's kernels against their references, time them, and compare with a commit.

        Call it after each edit of a kernel. It runs the project's code, and stores nothing.
        """
        stop, steps = threading.Event(), count()

        def say(message: str) -> None:
            # The client may have gone, and the measurement is then about to stop.
            with suppress(RuntimeError, CancelledError):
                anyio.from_thread.run(context.report_progress, next(steps), None, short.short_line(message))

        def work() -> list[str]:
            # The agent may have written or edited the configuration since the server started.
            config = load_config(self.settings.config)
            target = find_run_target(config, project, [_inside_the_tree(each) for each in paths or []])
            if not target.request.paths:
                raise WarpwatchError("name the benchmark files in `paths`, or set the project's `suite`")
            request = replace(
                target.request,
                expression=select,
                quick=quick,
                counters=counters,
                device=self.defaults.device,
                target=self.defaults.target,
                timeout_s=self.defaults.timeout_s,
                selection=Selection(expression=select, quick=quick),
            )
            preparer = Preparer(config, self.settings.home, stop, say)
            environment, progress = (target.environments or ["default"])[0], _ClientProgress(say)
            notes = []
            if against and (against != "HEAD" or request.commit):
                gate = Gate(
                    against, environment, preparer, lambda _: nullcontext(progress), False, None, None
                )
                try:
                    return _judged(gate, request)
                except WarpwatchError as error:
                    # After a syntax error or a renaming, no case pairs up. The tree still has a verdict.
                    # Only the gate builds, so without it a project's binaries could be stale.
                    checkout = Checkout.around(Path.cwd())
                    is_built = config.projects.get(request.project, Project()).build
                    if stop.is_set() or is_built or not (checkout and checkout.resolve(against)):
                        raise
                    notes.append(f"Nothing was compared with {against}: {error}")
            run = measure_completely(preparer.prepare(request, environment), progress)
            lead, *rest = answers.run_lines(run, range(len(run.results)))
            return [lead, *notes, *rest]

        try:
            return answers.as_text(await anyio.to_thread.run_sync(work, abandon_on_cancel=True))
        finally:
            stop.set()


def _inside_the_tree(name: str) -> Path:
    checkout = Checkout.around(Path.cwd())
    root = (checkout.root if checkout else Path.cwd()).resolve()
    if not name.isprintable() or not Path(name).resolve().is_relative_to(root):
        raise WarpwatchError(f"{name!r} is not in the working tree, {root}")
    return Path(name)


def _judged(gate: Gate, request: Request) -> list[str]:
    comparison, runs = gate.judge(request)
    first = runs["head"][0]
    # A failure in any round counts, even if another round passed.
    results = {each.series_key[:3]: each for each in first.results}
    results |= {
        each.series_key[:3]: each for run in runs["head"] for each in run.results if each.status in FAILURES
    }
    if failures := answers.failure_lead(list(results.values()), runs["base"][0].results):
        return failures
    checkout, base = Checkout.around(request.paths[0]) or Checkout.around(Path.cwd()), comparison.base.commit
    assert checkout is not None
    assert base is not None
    edited = files_with_edited_checks(checkout.root.resolve(), base, request.paths, gate.preparer.home)
    caveat = (
        f"The inputs, the reference or the tolerance of a case in {', '.join(edited)} differ from the "
        "base's, so the two sides were not held to the same task."
    )
    lines = answers.comparison_lines(comparison, caveat if edited else None)
    return [
        *lines,
        *[caveat] * (bool(edited) and caveat not in lines[0]),
        *short.finding_lines(explain(first)),
    ]

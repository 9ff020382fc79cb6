"""The gate behind `warpwatch run --against`: measures a commit and the working tree, and compares them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from warpwatch.analysis.compare.comparison import with_threshold
from warpwatch.schema.answers.comparison import Comparison
from warpwatch.schema.config.file import Project
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import FAILURES, Run
from warpwatch.worker.ab.interleave import Interleaver, ProgressFactory, SideName, errors_of
from warpwatch.worker.ab.rounds import USUAL_ROUNDS, measure_until_decided
from warpwatch.worker.ab.worktrees import Worktrees, short_list
from warpwatch.worker.env.prepare import Prepared, Preparer
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.git.mirror import remove_tree
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.runner import launcher_for
from warpwatch.worker.measure.standby import Standby


class NothingToMeasure(Exception):
    """The changed files affect no benchmark that both sides have, so the gate passes."""


@dataclass(frozen=True)
class Gate:
    ref: str
    environment: str
    preparer: Preparer
    open_progress: ProgressFactory
    only_changed: bool
    rounds: int | None
    threshold_percent: float | None

    def judge(self, request: Request) -> tuple[Comparison, dict[SideName, list[Run]]]:
        """Returns the comparison and each side's runs. Raises StoppedError if it is stopped midway."""
        if not request.paths and not request.commands:
            raise WarpwatchError("--against needs your benchmarks: name them, or set the project's `suite`")
        place = request.paths[0] if request.paths else request.cwd or Path.cwd()
        if not (checkout := Checkout.around(place) or Checkout.around(Path.cwd())):
            raise WarpwatchError(f"--against needs a git repository, and {place} is not in one")
        project = self.preparer.config.projects.get(request.project, Project())
        with temporary_folder() as folder:
            trees = Worktrees.create(checkout, self.ref, folder, self.preparer.home, bool(project.build))
            if self.only_changed:
                request = self._affected(trees, request)
            if request.commands:
                trees.link_ignored(bool(project.build))
            commit = request.commit or checkout.commit(project.branch, [])
            base, head = trees.requests(replace(request, commit=commit, ceilings=False, show_output=None))
            interpreter = self.preparer.interpreter(request, self.environment)
            with trees.original_paths_in_errors():
                sides: dict[SideName, Prepared] = {
                    "base": self._prepare("base", base, trees.base),
                    "head": self._prepare("head", head, trees.head),
                }
                interleaver = Interleaver(sides, self.open_progress)
                thresholds = with_threshold(project, self.threshold_percent)
                launchers = [
                    launcher_for(each.request, each.interpreter, each.home, each.stop)
                    for each in sides.values()
                ]
                with Standby(launchers, request.device, self.rounds or USUAL_ROUNDS):
                    comparison = measure_until_decided(interleaver, thresholds, self.rounds)
        _require_a_result(comparison, interleaver.runs["head"][0])
        comparison.baseline = f"The base is {self.ref}. Both sides were measured here, interleaved."
        comparison.notes += [*trees.notes, *interpreter.notes]
        return comparison, interleaver.runs

    def _affected(self, trees: Worktrees, request: Request) -> Request:
        """Any file can affect a recorded command, so each is run unless nothing has changed at all."""
        if not request.commands or not trees.changed():
            if not request.paths:
                raise NothingToMeasure(f"Nothing has changed since {self.ref}.")
            return replace(request, paths=self._affected_files(trees, request.paths))
        try:
            return replace(request, paths=request.paths and self._affected_files(trees, request.paths))
        except NothingToMeasure:
            return replace(request, paths=[])

    def _affected_files(self, trees: Worktrees, paths: list[Path]) -> list[Path]:
        files, total = trees.affected_benchmarks(paths)
        names = short_list([str(file.relative_to(trees.root)) for file in files])
        if not files:
            raise NothingToMeasure(f"No benchmark depends on what changed since {self.ref}.")
        if any(map(trees.exists_in_base, paths)) and not any(map(trees.exists_in_base, files)):
            raise NothingToMeasure(f"The changes since {self.ref} affect only new benchmarks: {names}.")
        trees.notes.append(f"The changes affect {len(files)} of {total} benchmark files: {names}.")
        return files

    def _prepare(self, side: SideName, request: Request, copy: Path) -> Prepared:
        with errors_of(side):
            return self.preparer.prepare(request, self.environment, build_in=copy)


def _require_a_result(comparison: Comparison, head: Run) -> None:
    """A suite that fails on both sides, perhaps because a package is missing, must not pass as unchanged."""
    if not comparison.regressed and not any(result.status in ("ok", "compiled") for result in head.results):
        first = next((each for each in head.results if each.status in FAILURES), head.results[0])
        raise WarpwatchError(f"nothing could be measured on either side; {first.benchmark}: {first.message}")


@contextmanager
def temporary_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="warpwatch-")).resolve()
    try:
        yield folder
    finally:
        remove_tree(folder)

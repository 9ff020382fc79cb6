"""Prepares the two sides that `warpwatch diagnose` names: two environments, or two commits."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from warpwatch.schema.config.file import Config, Project
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.ab.interleave import SideName, errors_of
from warpwatch.worker.ab.worktrees import Worktrees
from warpwatch.worker.env.prepare import Prepared, Preparer
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.git.mirror import remove_tree
from warpwatch.worker.measure.request import Request

WORKING_TREE = "."


@contextmanager
def prepared_sides(
    names: dict[SideName, str], request: Request, preparer: Preparer, environment: str | None
) -> Iterator[dict[SideName, Prepared]]:
    """Two commits are both measured in ``environment``, and two environments on the working tree."""
    request = replace(request, ceilings=False)
    checkout = Checkout.around(request.paths[0] if request.paths else Path.cwd())
    kinds = {_kind(name, preparer.config, checkout) for name in names.values()}
    if len(kinds) > 1:
        raise WarpwatchError("diagnose takes two commits or two environments, and got one of each")
    if names["base"] == names["head"]:
        raise WarpwatchError(f"both sides are {names['base']}, so nothing can differ")
    sides: dict[SideName, Prepared] = {}
    if kinds == {"environment"}:
        if environment:
            raise WarpwatchError("--env is for two commits, and both sides are environments already")
        for side, name in names.items():
            with errors_of(side):
                sides[side] = preparer.prepare(request, name)
        yield sides
        return
    if not request.paths or not checkout:
        raise WarpwatchError("two commits need your benchmarks: name them, or set the project's `suite`")
    project = preparer.config.projects.get(request.project, Project())
    with ExitStack() as stack:
        for side, name in names.items():
            folder = Path(tempfile.mkdtemp(prefix="warpwatch-")).resolve()
            stack.callback(remove_tree, folder)
            commit = "HEAD" if name == WORKING_TREE else name
            trees = Worktrees.create(checkout, commit, folder, preparer.home, bool(project.build))
            stack.enter_context(trees.original_paths_in_errors())
            of_commit, of_working_tree = trees.requests(request)
            own, copy = (of_working_tree, trees.head) if name == WORKING_TREE else (of_commit, trees.base)
            with errors_of(side):
                sides[side] = preparer.prepare(own, environment or project.environments[0], build_in=copy)
        yield sides


def _kind(name: str, config: Config, checkout: Checkout | None) -> str:
    is_commit = bool(checkout and (name == WORKING_TREE or checkout.resolve(name)))
    try:
        config.environment(name)
    except WarpwatchError as error:
        if is_commit:
            return "commit"
        raise WarpwatchError(f"{name!r} names no commit here, and {error}") from None
    if is_commit:
        raise WarpwatchError(f"{name!r} names both a commit and an environment; for the commit, give its SHA")
    return "environment"

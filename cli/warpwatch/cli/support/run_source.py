"""Resolves the two sides that `warpwatch compare` names, and compares them here or on the server."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path

from warpwatch.analysis.compare import sides
from warpwatch.analysis.compare.service import compare
from warpwatch.cli.support.wiring import connect, load_settings
from warpwatch.client import Client, ProblemError
from warpwatch.formats.base.options import Options
from warpwatch.schema.answers.comparison import Comparison, Question
from warpwatch.schema.api import RunSummary
from warpwatch.schema.config.file import Config, Thresholds
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Run
from warpwatch.schema.values import LONGEST_NAME
from warpwatch.worker.git.checkout import Checkout

MAX_ANCESTORS = 50

Filters = Mapping[str, str | None]


def compare_sides(
    base: str | None, head: str, filters: Filters, threshold_percent: float | None
) -> Comparison:
    """Two files are compared here. Otherwise the server compares, and is sent any file without storing it."""
    settings, config = load_settings()
    # A table that names no benchmark is named after its file, and base.csv must pair up with head.csv.
    is_file = os.path.isfile(head)  # noqa: PTH113
    options = Options(default_benchmark=Path(head.removesuffix(".gz")).stem if is_file else None)
    old = None if base is None else _side(base, config, filters, options)
    new = _side(head, config, filters, Options())
    if isinstance(old, list) and isinstance(new, list):
        return compare(None, config, Question(head=new, base=old, threshold=threshold_percent))
    with connect(settings, config) as client:
        old, new = (stored_name(old, client, filters) if old else None), stored_name(new, client, filters)
        question = Question.model_validate(
            {**filters, "head": new, "base": old, "threshold": threshold_percent}
        )
        if file := next((each for each in (new, old) if isinstance(each, list)), None):
            project = config.projects.get(file[0].project)
            question.thresholds = project and Thresholds(
                **project.model_dump(include=set(Thresholds.model_fields))
            )
            question.parents = _fork_point_parents(file[0]) if old is None else {}
        try:
            return client.ask(question)
        except ProblemError as error:
            if error.problem.status in (400, 404):
                # An unknown or ambiguous side gets the same message with a server as without one.
                raise WarpwatchError(error.problem.detail) from None
            raise


def _side(text: str, config: Config, filters: Filters, options: Options) -> str | list[Run]:
    # Unlike the methods of Path, these functions return False for a name that is too long.
    if os.path.exists(text) and not os.path.isdir(text):  # noqa: PTH110, PTH112
        if sides.as_run_id(text) or sides.may_be_commit(text) or _is_environment(text, config):
            raise WarpwatchError(f"{text!r} could mean a file or stored runs; write ./{text} for the file")
        return _read(text, filters, options)
    if text.lower().endswith((".json", ".jsonl", ".csv", ".js", ".gz", ".hatchet")) or text.startswith(
        ("/", "./", "../")
    ):
        folder = os.path.isdir(text)  # noqa: PTH112
        raise WarpwatchError(f"{text}: {'is a folder; name a run file' if folder else 'no such file'}")
    if not text.isprintable() or not 0 < len(text) <= LONGEST_NAME:
        raise WarpwatchError(f"a side is a file, or printable text of 1 to {LONGEST_NAME} characters")
    return text


def _read(text: str, filters: Filters, options: Options) -> list[Run]:
    """Reads a run file. If it holds several runs, the command's filters choose among them."""
    # The readers are slow to import, and most commands need none.
    from warpwatch.formats.detect import read_path

    runs = read_path(Path(text), options)
    wanted = {field: value for field, value in filters.items() if value is not None}
    if len(runs) > 1:
        runs = [run for run in runs if wanted.items() <= dict(RunSummary.of(run)).items()]
    if len(commits := {run.commit and run.commit.sha for run in runs}) != 1:
        raise WarpwatchError(
            f"{text} holds runs of {len(commits)} commits; a side is one"
            if runs
            else f"{text} holds no run with that {' and '.join(wanted)}"
        )
    return runs


def stored_name(side: str | list[Run], client: Client, filters: Filters) -> str | list[Run]:
    """The server knows no branches or tags, so the repository here turns one into its commit."""
    if isinstance(side, list) or sides.as_run_id(side) or sides.may_be_commit(side):
        return side
    checkout = Checkout.around(Path.cwd())
    if not (sha := checkout.resolve(side) if checkout else None):
        return side
    # A tag such as 0.7.0 whose commit was never measured can still be the version of an imported run.
    if re.match(r"v?\d+\.\d", side) and not next(client.runs(filters["project"], sha), None):
        return side
    if next(client.series(filters["project"], environment=side), None):
        raise WarpwatchError(
            f"{side!r} could mean the commit {sha} or the environment {side}; give a run's id"
        )
    return sha


def _fork_point_parents(head: Run) -> dict[str, str]:
    """Returns the fork point's ancestry, which the run lacks if its branch has merged the main one."""
    fork = head.commit and head.commit.merge_base not in head.commit.ancestors and head.commit.merge_base
    if not fork or not (checkout := Checkout.around(Path.cwd())):
        return {}
    names = (f"{fork}~{back}" for back in range(MAX_ANCESTORS))
    return dict(pairwise(takewhile(bool, (checkout.resolve(name) or "" for name in names))))


def _is_environment(text: str, config: Config) -> bool:
    with suppress(WarpwatchError):
        return config.environment(text) is not None
    return False

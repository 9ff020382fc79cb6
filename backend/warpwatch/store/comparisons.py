"""Compares stored runs. Thousands of results go from rows to readings, without becoming documents."""

import gc
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from uuid import UUID

import numpy as np
import sqlalchemy as sa

from warpwatch.analysis import sides
from warpwatch.analysis.comparison import Noises, compare_readings, with_threshold
from warpwatch.analysis.levels import Floats
from warpwatch.analysis.noise import FEWEST_RUNS, NOISE_RUNS, noises_from
from warpwatch.analysis.readings import Reading, Subject
from warpwatch.analysis.sides import Candidate, Named, NoSuchSideError
from warpwatch.schema.config import Config
from warpwatch.schema.run import Run
from warpwatch.schema.values import params_key
from warpwatch.schema.verdicts import Comparison
from warpwatch.store.commits import load_parents
from warpwatch.store.database import plain_rows
from warpwatch.store.documents import load_header
from warpwatch.store.errors import NotFoundError
from warpwatch.store.history import DEFAULT_BRANCH
from warpwatch.store.memory import remembered_of_run
from warpwatch.store.packing import unpack_fields, unpack_samples
from warpwatch.store.runs import load_summary
from warpwatch.store.tables import job_runs, projects, results, runs, series

_SEARCHED_FOR_NOISE = 100
# Such a run holds a few cases, and as a baseline would let all the others pass unseen.
_OF_AN_INQUIRY = runs.c.id.in_(sa.select(job_runs.c.run_id).where(job_runs.c.environment.is_(None)))

_CANDIDATES = (
    sa.select(
        *(runs.c.uuid, projects.c.name),
        *runs.c["started_at", "sha", "branch", "dirty", "device", "environment", "source", "software"],
    )
    .join_from(runs, projects)
    .order_by(runs.c.started_at.desc(), runs.c.id.desc())
)


@dataclass(frozen=True)
class Question:
    """Each side is a run's id, a commit or an environment. The rest narrows the last two."""

    head: str
    base: str | None = None
    project: str | None = None
    environment: str | None = None
    device: str | None = None
    source: str | None = None
    threshold_percent: float | None = None


def compare_stored(
    connection: sa.Connection,
    config: Config,
    question: Question,
    admit: Callable[[str], None] = lambda project: None,
) -> Comparison:
    """``admit`` is called with each named run's project before anything is told of it."""
    try:
        base, head, baseline = _choose(connection, config, question, admit)
    except NoSuchSideError as error:
        raise NotFoundError(str(error)) from None
    comparison = compare_run_ids(connection, config, base, head, question.threshold_percent)
    comparison.baseline = baseline
    return comparison


@contextmanager
def uncollected() -> Iterator[None]:
    """A comparison makes many objects and no cycles. Searching them for cycles took a third of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@uncollected()
def compare_run_ids(
    connection: sa.Connection,
    config: Config,
    base: Sequence[UUID],
    head: Sequence[UUID],
    threshold_percent: float | None = None,
) -> Comparison:
    """Each side is one run or several of one commit, oldest first."""
    old, new = ([load_header(connection, run_id) for run_id in side] for side in (base, head))
    subjects = _subjects(connection, [*base, *head])
    before, after = (
        [reading for run in side for reading in _readings(connection, run, subjects)] for side in (old, new)
    )
    noises = _noises(connection, old[-1], new, config.branches.get(old[-1].project, DEFAULT_BRANCH), subjects)
    project = with_threshold(config.projects.get(new[-1].project), threshold_percent)
    return compare_readings(old, new, before, after, project, noises)


def _choose(
    connection: sa.Connection, config: Config, question: Question, admit: Callable[[str], None]
) -> tuple[list[UUID], list[UUID], str | None]:
    named = _name(connection, question.head, question, admit)
    if question.base is not None:
        base, head = sides.choose_sides(_name(connection, question.base, question, admit), named)
        return [run.id for run in base], [run.id for run in head], None
    head = sides.choose_alone(named)
    latest = load_header(connection, head[-1].id)
    in_project = projects.c.name == latest.project
    own = {run.id for run in head}
    base, baseline = sides.fork_point(
        latest,
        [run for run in _candidates(connection, in_project & ~_OF_AN_INQUIRY) if run.id not in own],
        load_parents(connection, latest.project),
        config.branches.get(latest.project, DEFAULT_BRANCH),
        compiled="compiled" in load_summary(connection, latest.id).counts,
    )
    return [run.id for run in base], [run.id for run in head], baseline


def _name(connection: sa.Connection, text: str, question: Question, admit: Callable[[str], None]) -> Named:
    if run_id := sides.as_run_id(text):
        if not (found := _candidates(connection, runs.c.uuid == run_id)):
            raise NotFoundError(f"no run has the id {run_id}")
        admit(found[0].project)
        return Named(text, found)
    at_commit = runs.c.sha.startswith(text.lower()) if sides.may_be_commit(text) else sa.false()
    filters = {field: getattr(question, field) for field in ("project", "environment", "device", "source")}
    named = sides.name_side(text, _candidates(connection, at_commit | (runs.c.environment == text)), filters)
    for project in {run.project for run in named.runs}:
        admit(project)
    return named


def _candidates(connection: sa.Connection, condition: sa.ColumnElement[bool]) -> list[Candidate]:
    return list(map(Candidate._make, connection.execute(_CANDIDATES.where(condition))))


def _subjects(connection: sa.Connection, run_ids: Sequence[UUID]) -> dict[int, Subject]:
    held = sa.select(results.c.series_id).join_from(runs, results).where(runs.c.uuid.in_(run_ids))
    query = sa.select(
        sa.cast(series.c.params, sa.Text),
        *series.c["id", "benchmark", "provider", "method", "cache", "target"],
    )
    rows = plain_rows(connection, query.where(series.c.id.in_(held)))
    # Providers and benchmarks share their cases, so each is parsed once.
    cases = {text: json.loads(text) for text in {row[0] for row in rows}}
    keys = {text: params_key(params) for text, params in cases.items()}
    return {
        series_id: Subject((benchmark, keys[text], provider), cases[text], (method, cache, target))
        for text, series_id, benchmark, provider, method, cache, target in rows
    }


def _readings(connection: sa.Connection, run: Run, subjects: Mapping[int, Subject]) -> list[Reading]:
    query = (
        sa.select(
            *results.c["position", "series_id", "status", "samples", "detail"],
            *results.c["time_ns", "value", "unit", "bytes", "flops"],
        )
        .join_from(runs, results)
        .where(runs.c.uuid == run.id)
        .order_by(results.c.position)
    )
    return [
        Reading(
            run, position, subjects[series_id], status, unpack_samples(samples), unpack_fields(detail), *rest
        )
        for position, series_id, status, samples, detail, *rest in plain_rows(connection, query)
    ]


def _noises(
    connection: sa.Connection, base: Run, head: Sequence[Run], branch: str, subjects: Mapping[int, Subject]
) -> Noises:
    """From the branch's latest runs like the base, up to the comparison's day: it reads the same later."""
    recent = connection.execute(
        sa.select(runs.c.id, runs.c.uuid, runs.c.summary)
        .join_from(runs, projects)
        .where(
            projects.c.name == base.project,
            (runs.c.device == base.machine.device) & (runs.c.environment == base.environment),
            (runs.c.source == base.source) & ~runs.c.dirty,
            (runs.c.branch == branch) | runs.c.branch.is_(None),
            runs.c.started_at <= max(base.started_at, head[-1].started_at),
            runs.c.uuid.not_in([run.id for run in head]),
        )
        .order_by(runs.c.started_at.desc(), runs.c.id.desc())
        .limit(_SEARCHED_FOR_NOISE)
    ).all()
    # A bisection's runs hold a few cases each, and would crowd out those that hold them all.
    enough = load_summary(connection, base.id).counts.get("ok", 0) / 2
    chosen = [row for row in recent if row.summary["counts"].get("ok", 0) > enough][:NOISE_RUNS]
    if len(chosen) < FEWEST_RUNS:
        return {}
    ids = np.fromiter(subjects, np.float64)
    figures = np.full((len(ids), len(chosen)), np.nan)
    for column, row in enumerate(chosen):
        # One comparison after another draws on nearly the same runs.
        own = remembered_of_run(connection, row.uuid, _figures, partial(_figures, connection, row.id))
        _, wanted, held = np.intersect1d(ids, own[:, 0], assume_unique=True, return_indices=True)
        figures[wanted, column] = own[held, 1]
    found = zip(subjects.values(), noises_from(figures), strict=True)
    return {(each.key, each.way): noise for each, noise in found if noise}


def _figures(connection: sa.Connection, run_id: int) -> Floats:
    """A row for each ok result: its series, and its time or rate."""
    query = sa.select(results.c.series_id, sa.func.coalesce(results.c.time_ns, results.c.value))
    rows = plain_rows(connection, query.where(results.c.run_id == run_id, results.c.status == "ok"))
    return np.array(rows, dtype=np.float64).reshape(-1, 2)

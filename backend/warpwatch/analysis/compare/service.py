"""Answers a question about two sides: chooses their runs, reads their results and compares them.

The command, the routes, the pages and the pull-request gate all ask here, so they cannot disagree.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple, Protocol
from uuid import UUID

from warpwatch.analysis.compare import sides
from warpwatch.analysis.compare.baseline import Baseline, baselines
from warpwatch.analysis.compare.comparison import Key, Noises, compare_readings, with_threshold
from warpwatch.analysis.compare.measurement import Reading, readings_of
from warpwatch.analysis.compare.noise import FEWEST_RUNS, NOISE_RUNS
from warpwatch.analysis.compare.sides import Named, NoSuchSideError
from warpwatch.analysis.series.points import repeat_key
from warpwatch.schema.answers.comparison import Comparison, Question, SideName
from warpwatch.schema.api import RunSummary
from warpwatch.schema.config.file import Config, Project
from warpwatch.schema.run import Run
from warpwatch.schema.spelling import TABLE_SOURCES, respelled

MOST_POOLED = 10
_MOST_BASE_COMMITS = 100


class RunSource(Protocol):
    """The stored runs. Lists are latest first."""

    def named(self, text: str) -> list[RunSummary]:
        """Returns the runs with this id, environment or commit prefix, or else those with this version."""

    def runs(self, project: str) -> list[RunSummary]: ...

    def parents(self, project: str) -> Mapping[str, str]: ...

    def header(self, run_id: UUID) -> Run: ...

    def cases(self, run_id: UUID) -> set[Key]: ...

    def readings(self, run: Run) -> list[Reading]: ...

    def noises(self, run_ids: Sequence[UUID]) -> Noises: ...

    def admit(self, project: str) -> None:
        """Raises where the caller may not read this project."""


class _Side(NamedTuple):
    """One side's runs and results. Each list is oldest first."""

    summaries: list[RunSummary]
    runs: list[Run]
    readings: list[Reading]


def compare(source: RunSource | None, config: Config, question: Question) -> Comparison:
    """Compares two sides. Only a comparison of two files can do without a source.

    Raises NoSuchSideError if a side names no run, or if the head has no baseline.
    """
    return _Comparer(source, config, question).compare()


class _Comparer:
    def __init__(self, source: RunSource | None, config: Config, question: Question) -> None:
        self._source, self._config, self._question = source, config, question
        files = [side for side in (question.base, question.head) if side and not isinstance(side, str)]
        self._given = {run.id: run for run in chain(*files)}

    @property
    def _stored(self) -> RunSource:
        if self._source is None:
            raise NoSuchSideError("there are no stored runs to compare with")
        return self._source

    def compare(self) -> Comparison:
        question, words = self._question, None
        if question.base is None:
            head = self._read(sides.choose_alone(self._name(question.head)))
            base, words = self._read_baseline(head)
        else:
            named = self._name(question.head)
            base, head = map(self._read, sides.choose_sides(self._name(question.base), named))
        head = self._spelled_like(head, base)
        base = self._spelled_like(base, head)
        project = question.thresholds or self._config.projects.get(head.runs[-1].project)
        comparison = compare_readings(
            base.runs,
            head.runs,
            base.readings,
            head.readings,
            with_threshold(project, question.threshold),
            self._noises(base.summaries, head.summaries) if self._source else {},
        )
        comparison.baseline = words
        return comparison

    def _spelled_like(self, side: _Side, other: _Side) -> _Side:
        """A file whose header says ``n`` pairs up with results that say ``N``."""
        if not all(run.id in self._given and run.source in TABLE_SOURCES for run in side.runs):
            return side
        known = [(each.series.key[0], each.series.params, each.series.key[2]) for each in other.readings]
        runs = [respelled(run, known) for run in side.runs]
        return _Side(side.summaries, runs, readings_of(runs))

    def _name(self, side: SideName) -> Named:
        if not isinstance(side, str):
            latest_first = sorted(map(RunSummary.of, side), key=lambda run: run.started_at, reverse=True)
            return Named("the file", latest_first, is_file=True)
        found = self._stored.named(side)
        if not (run_id := sides.as_run_id(side)):
            named = sides.name_side(side, found, self._question.model_dump(include=set(sides.PLACE)))
        elif not found:
            raise NoSuchSideError(f"no run has the id {run_id}")
        elif self._question.pooled:
            key = repeat_key(found[0])
            named = Named(
                side, [run for run in self._stored.runs(found[0].project) if repeat_key(run) == key]
            )
        else:
            named = Named(side, found)
        for project in {run.project for run in named.runs}:
            self._stored.admit(project)
        return named

    def _read(self, runs: Sequence[RunSummary], only: Collection[Key] | None = None) -> _Side:
        """Reads the latest results of each case, so that reruns of one case cannot push out another's."""
        side, taken = _Side([], [], []), Counter[Key]()

        def is_wanted(case: Key) -> bool:
            return taken[case] < MOST_POOLED and (only is None or case in only)

        for index, summary in enumerate(runs):
            given = self._given.get(summary.id)
            may_add_nothing = not given and (only is not None or index >= MOST_POOLED)
            if may_add_nothing and not any(map(is_wanted, self._stored.cases(summary.id))):
                continue
            run = given or self._stored.header(summary.id)
            readings = readings_of([run]) if given else self._stored.readings(run)
            if only is not None or index >= MOST_POOLED:
                readings = [each for each in readings if is_wanted(each.series.key)]
            if len(runs) > MOST_POOLED:
                taken.update({each.series.key for each in readings})
            side = _joined(_Side([summary], [run], readings), side)
        return side

    def _read_baseline(self, head: _Side) -> tuple[_Side, str]:
        """A case that the nearest measured commit left out takes its base from an earlier commit."""
        wanted = {each.series.key for each in head.readings if each.status != "skipped"}
        candidates = self._baselines(head)
        nearest = latest = next(candidates)
        base, filled = self._read(nearest.runs), list[str]()
        for earlier in islice(candidates, _MOST_BASE_COMMITS):
            lacking = wanted - {each.series.key for each in base.readings}
            if not lacking or any(_is_as_full(run, head.summaries) for run in latest.runs):
                break
            more, latest = self._read(earlier.runs, lacking), earlier
            filled += [(run.commit or "")[:7] for run in more.summaries[:1]]
            base = _joined(more, base)
        rest = f" The cases that it did not measure are compared with {', '.join(filled)}." if filled else ""
        return base, nearest.words + rest

    def _baselines(self, head: _Side) -> Iterator[Baseline]:
        latest, own = head.summaries[-1], {run.id for run in head.summaries}
        return baselines(
            latest,
            head.runs[-1].commit,
            [run for run in self._stored.runs(latest.project) if run.id not in own],
            {**self._question.parents, **self._stored.parents(latest.project)},
            self._branch(latest.project),
        )

    def _noises(self, base: Sequence[RunSummary], head: Sequence[RunSummary]) -> Noises:
        """Estimates noise from the branch's runs on the base's track.

        Runs after the comparison's own are left out, so that it gives the same answer later.
        """
        like, own = (head if base[-1].id in self._given else base)[-1], {run.id for run in head}
        until, branch = max(base[-1].started_at, head[-1].started_at), self._branch(like.project)
        # Narrow runs hold a few cases each, and would crowd out those that hold them all.
        enough = max(run.counts.get("ok", 0) for run in base) / 2
        recent = (
            run.id
            for run in self._stored.runs(like.project)
            if run.started_at <= until and run.counts.get("ok", 0) > enough and run.id not in own
            if run.branch in (branch, None) and not run.dirty and run.track == like.track
        )
        chosen = list(islice(recent, NOISE_RUNS))
        return self._stored.noises(chosen) if len(chosen) >= FEWEST_RUNS else {}

    def _branch(self, project: str) -> str:
        return self._config.projects.get(project, Project()).branch


def _joined(earlier: _Side, later: _Side) -> _Side:
    return _Side(
        earlier.summaries + later.summaries, earlier.runs + later.runs, earlier.readings + later.readings
    )


def _is_as_full(run: RunSummary, head: Sequence[RunSummary]) -> bool:
    """Whether a case that this run lacks must be new. Size counts, since narrowing may go unrecorded."""
    return all(run.covers(each) and 2 * run.size > each.size for each in head)

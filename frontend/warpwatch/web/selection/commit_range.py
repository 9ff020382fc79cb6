"""Chooses the device, the branch and the range of commits that a history, counters or heat map page shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import sqlalchemy as sa
from pydantic import Field

from warpwatch.schema.api import RunSummary
from warpwatch.schema.config.file import Config
from warpwatch.schema.run import BenchmarkInfo, Run
from warpwatch.schema.values import Scalar
from warpwatch.store.runs.branches import Branch, load_branch, load_graph
from warpwatch.store.runs.documents import load_header
from warpwatch.store.series.points import count_ok_results
from warpwatch.web.core.query_types import Dates
from warpwatch.web.models.snapshots import default_snapshot
from warpwatch.web.selection.benchmark import BenchmarkSelection, load_benchmark
from warpwatch.web.selection.choices import BenchmarkQuery

_MAX_RUNS_PER_COMMIT = 20
_LENGTHS = (50, 100, 200, 1000, 5000)


class CommitRangeQuery(BenchmarkQuery, Dates):
    """Its ``commit`` is the newest to show."""

    last: Annotated[int, Field(ge=1, le=100_000)] = 200


class ExcludedRuns(NamedTuple):
    """Runs that the history leaves out for one reason.

    ``branch`` is the branch that shows them, if any does.
    """

    reason: str
    branch: str | None
    runs: list[RunSummary]


@dataclass(frozen=True)
class CommitRange:
    """The commits to show.

    ``runs`` are all of the benchmark's runs on the device, newest first, and ``runs_in_range`` are those
    within the range. ``latest`` is the last of those in git's order.
    """

    benchmark: BenchmarkSelection
    device: str
    branch: Branch
    runs: list[RunSummary]
    runs_in_range: list[RunSummary]
    latest: Run
    excluded: list[ExcludedRuns]
    cut_at: str | None
    # Whether the chosen commit is not on this branch, so that the range could not end there.
    is_commit_unmet: bool
    parents: Mapping[str, str]
    newest_axes: set[frozenset[str]]

    def is_current(self, params: Mapping[str, Scalar]) -> bool:
        """Says whether the range's newest commit was measured with the same axes as this case."""
        return not self.newest_axes or frozenset(params) in self.newest_axes

    @property
    def info(self) -> BenchmarkInfo:
        return self.latest.benchmarks.get(self.benchmark.name, BenchmarkInfo())

    @property
    def branches(self) -> list[str]:
        others = (run.branch for run in self.runs if run.branch)
        return list(dict.fromkeys([self.benchmark.branch.name, self.branch.name, *others]))

    @property
    def environments(self) -> list[str]:
        return sorted({run.environment for run in self.runs})

    def lengths(self, chosen: int) -> list[int]:
        """Lists the numbers of commits to offer. Of those that show the whole history, one is enough."""
        whole = len(self.branch.points)
        enough = [each for each in (chosen, *_LENGTHS) if each >= whole][:1]
        return sorted({chosen, *enough, *(each for each in _LENGTHS if each < whole)})

    def link(self, path: str, query: CommitRangeQuery, **more: object) -> str:
        """Builds a link to another view of the same range."""
        branch = None if self.branch.is_default and not query.commit else self.branch.name
        kept = query.only("last", "since", "until") | {"device": self.device, "branch": branch}
        return query.link(path, **kept | more)

    def address(self, path: str, query: CommitRangeQuery, **more: object) -> str:
        """Builds a link that ends at today's newest commit, so that later runs do not change its page."""
        newest = max(self.branch.positions, key=self.branch.positions.__getitem__, default=None)
        pinned = {"branch": self.branch.name, "commit": newest, "software": None}
        return self.link(path, query, **pinned | more)


def load_commit_range(connection: sa.Connection, config: Config, query: CommitRangeQuery) -> CommitRange:
    benchmark = load_benchmark(connection, config, query)
    device = query.device or default_snapshot(benchmark.snapshots).run.device
    runs = [run for each in benchmark.snapshots for run in each.runs if run.device == device]
    runs.sort(key=lambda run: run.started_at, reverse=True)
    whole = branch = _choose_branch(connection, config, benchmark, runs, query)
    cut_at, named = None, _commits_named(query.commit, benchmark, whole)
    benchmark.require("commit", query.commit, len(named) <= 1)
    if named:
        end = whole.positions[named[0]]
        positions = {sha: at for sha, at in whole.positions.items() if at <= end}
        kept = {row: run for row, run in whole.runs.items() if run.commit is None or run.commit in positions}
        branch = replace(whole, positions=positions, runs=kept)
        cut_at = named[0] if len(branch.positions) < len(whole.positions) else None
    runs_in_range = [run for run in runs if _is_within(run, branch, query)]
    last = max(runs_in_range or runs, key=lambda run: branch.positions.get(run.commit or "", -1))
    latest, parents = load_header(connection, last.id), load_graph(connection, benchmark.project).parents
    axes = _newest_axes(connection, benchmark, last, runs_in_range or runs)
    return CommitRange(
        benchmark,
        device,
        branch,
        runs,
        runs_in_range,
        latest,
        _excluded_runs(runs, whole),
        cut_at,
        bool(query.commit and not named),
        parents,
        axes,
    )


def _commits_named(name: str | None, benchmark: BenchmarkSelection, branch: Branch) -> list[str]:
    if name is None:
        return []
    of_run = next((run.commit for run in benchmark.project_runs.values() if str(run.id) == name), None)
    return [sha for sha in branch.positions if sha.startswith(of_run or name.lower())]


def _newest_axes(
    connection: sa.Connection, benchmark: BenchmarkSelection, newest: RunSummary, runs: Sequence[RunSummary]
) -> set[frozenset[str]]:
    if len({frozenset(each.params) for each in benchmark.series}) < 2:
        return set()
    at_newest = [run.id for run in runs if run.commit == newest.commit] if newest.commit else [newest.id]
    measured = count_ok_results(connection, at_newest[:_MAX_RUNS_PER_COMMIT])
    return {frozenset(each.params) for each in benchmark.series if each.id in measured}


def _is_within(run: RunSummary, branch: Branch, query: CommitRangeQuery) -> bool:
    wanted = query.environment in (None, run.environment) and query.covers(run.started_at)
    return wanted and branch.holds(run.commit, run.dirty)


def _choose_branch(
    connection: sa.Connection,
    config: Config,
    benchmark: BenchmarkSelection,
    runs: Sequence[RunSummary],
    query: CommitRangeQuery,
) -> Branch:
    """Loads the named branch.

    The default is the project's branch, or that of the latest clean run if the project's has no runs.
    A commit that is not on the project's branch brings its own.
    """
    name = query.branch
    if name is None and query.commit and not _commits_named(query.commit, benchmark, benchmark.branch):
        name = next((each.run.branch for each in benchmark.snapshots if each.is_named(query.commit)), None)
    if name is None and not any(benchmark.branch.holds(run.commit, run.dirty) for run in runs):
        name = next((run.branch for run in runs if run.branch and not run.dirty), None)
    if name in (None, benchmark.branch.name):
        return benchmark.branch
    return load_branch(connection, benchmark.project, config.branches, name)


def _excluded_runs(runs: Sequence[RunSummary], branch: Branch) -> list[ExcludedRuns]:
    found: dict[tuple[str, str | None], list[RunSummary]] = {}
    for run in runs:
        if branch.holds(run.commit, run.dirty):
            continue
        other = None
        if run.commit is None:
            reason = "with no commit"
        elif run.dirty:
            reason = "with uncommitted changes"
        elif run.branch is None:
            reason = f"on a detached head that no run of {branch.name} names as an ancestor"
        elif run.branch == branch.name:
            reason = f"at commits that {branch.name} no longer holds, as after a force-push"
        else:
            reason, other = "on the branch", run.branch
        found.setdefault((reason, other), []).append(run)
    return [ExcludedRuns(reason, other, runs) for (reason, other), runs in found.items()]

"""Loads a benchmark's runs, and chooses the snapshot that the page's address asks for."""

from collections.abc import Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from warpwatch.schema.api import RunSummary, Series
from warpwatch.schema.config.file import Config
from warpwatch.store.db.errors import NotFoundError
from warpwatch.store.runs.branches import Branch, load_branch
from warpwatch.store.runs.documents import load_header
from warpwatch.store.runs.listing import coverage, runs_of
from warpwatch.store.series.points import list_series
from warpwatch.web.core import filters
from warpwatch.web.models.commands import measuring_command
from warpwatch.web.models.share_menu import ShareMenu, about, release_and_commit
from warpwatch.web.models.snapshots import (
    Snapshot,
    default_snapshot,
    newer_snapshot,
    snapshots_of,
    version_order,
)
from warpwatch.web.selection.choices import BenchmarkQuery, software_key

_LONGEST_MENU = 200


@dataclass(frozen=True)
class BenchmarkSelection:
    project: str
    name: str
    branch: Branch
    project_runs: dict[int, RunSummary]
    snapshots: list[Snapshot]
    series: list[Series]

    @property
    def providers(self) -> set[str]:
        return {each.provider for each in self.series}

    @property
    def devices(self) -> list[str]:
        return sorted({each.run.device for each in self.snapshots})

    def knows(self, commit: str) -> bool:
        """Whether any run of the project, or of its branch's history, has this id or this commit's prefix."""
        runs = self.project_runs.values()
        known = [*self.branch.positions, *(run.commit or "" for run in runs)]
        return any(sha.startswith(commit.lower()) for sha in known) or any(
            str(run.id) == commit for run in runs
        )

    def require(self, field: str, value: str | None, is_known: bool) -> None:
        """Refuses a value that no run has.

        The menus never offer one, so it must be a mistake in the address.
        """
        if value is not None and not is_known:
            raise NotFoundError(f"{field}: no run of {self.name} in {self.project} has {value!r}")


@dataclass(frozen=True)
class SnapshotChoice:
    """The chosen snapshot, and the menus that lead to others. Each menu maps values to labels."""

    snapshot: Snapshot
    commit: str
    environments: dict[str, str]
    commits: dict[str, str]
    unmet: list[str]
    newer: Snapshot | None


def load_benchmark(connection: sa.Connection, config: Config, query: BenchmarkQuery) -> BenchmarkSelection:
    project, name = query.project, query.benchmark
    runs = runs_of(connection, project)
    if not runs:
        raise NotFoundError(f"no project is named {project!r}")
    found = coverage(connection, project, runs, name)
    if not found:
        raise NotFoundError(f"the project {project!r} has no benchmark named {name!r}")
    branch = load_branch(connection, project, config.branches)
    series = list_series(connection, {"project": project, "benchmark": name})
    branches = {branch.name, *(run.branch for run in runs.values())}
    chosen = (
        load_branch(connection, project, config.branches, query.branch)
        if query.branch in branches
        else branch
    )
    snapshots = snapshots_of(found[name], chosen)
    benchmark = BenchmarkSelection(project, name, branch, runs, snapshots, series)
    benchmark.require("device", query.device, query.device in benchmark.devices)
    benchmark.require("branch", query.branch, query.branch in branches)
    environments = {each.run.environment for each in snapshots}
    benchmark.require("environment", query.environment, query.environment in environments)
    benchmark.require("commit", query.commit, benchmark.knows(query.commit or ""))
    return benchmark


def choose(benchmark: BenchmarkSelection, query: BenchmarkQuery) -> SnapshotChoice:
    """Applies the address's filters one by one.

    A filter that would leave nothing is skipped and listed in ``unmet``.
    """
    candidates = [each for each in benchmark.snapshots if query.device in (None, each.run.device)]
    unmet: list[str] = []
    if query.environment:
        met = [each for each in candidates if each.run.environment == query.environment]
        candidates, unmet = met or candidates, [] if met else [f"in {query.environment}"]
    named = [each for each in candidates if query.commit and each.is_named(query.commit)]
    if query.commit and not named:
        unmet.append(f"at {query.commit[:8]}")
    if query.software:
        met = [each for each in named if software_key(each.run.software) == query.software]
        named, unmet = met or named, unmet + ["with that software"] * (not met)
    if query.branch and not named:
        met = [each for each in candidates if each.run.branch == query.branch and each.position is not None]
        candidates, unmet = met or candidates, unmet + [f"on {query.branch}"] * (not met)
    shown = default_snapshot(named or candidates)

    on_device = [each for each in benchmark.snapshots if each.run.device == shown.run.device]
    siblings = [each for each in on_device if each.run.environment == shown.run.environment]
    commits = _commit_menu(siblings, shown)
    return SnapshotChoice(
        snapshot=shown,
        commit=next(value for value, each in commits.items() if each is shown),
        environments=_environment_menu([shown, *on_device]),
        commits={value: _label(each) for value, each in commits.items()},
        unmet=unmet,
        newer=None if named else newer_snapshot(candidates, shown),
    )


def snapshot_share_menu(
    connection: sa.Connection,
    path: str,
    query: BenchmarkQuery,
    benchmark: BenchmarkSelection,
    choice: SnapshotChoice,
    providers: Sequence[str] = (),
    **pinned: object,
) -> ShareMenu:
    run = choice.snapshot.run
    pinned |= {"device": run.device, "environment": run.environment, "commit": choice.commit}
    # The least narrowed run names the most of the cases shown.
    fullest = max(choice.snapshot.runs, key=lambda each: each.size)
    return ShareMenu.of_chart(
        about(benchmark.name, run, release_and_commit(run)),
        query.link(path, **pinned, software=software_key(run.software)),
        measuring_command(load_header(connection, fullest.id), benchmark.name, providers=providers),
    )


def _environment_menu(snapshots: list[Snapshot]) -> dict[str, str]:
    latest: dict[str, RunSummary] = {}
    for each in snapshots:
        latest.setdefault(each.run.environment, each.run)
    runs = sorted(latest.values(), key=lambda run: version_order(run.software.get("triton")), reverse=True)
    return {
        run.environment: " · ".join(filter(None, [filters.release(run.software), run.environment]))
        for run in runs
    }


def _commit_menu(snapshots: list[Snapshot], shown: Snapshot) -> dict[str, Snapshot]:
    """Lists the branch's commits, newest first, and then the others.

    An entry's value is its commit where that is unique, so that the choice survives a change of environment.
    """
    ordered = sorted(snapshots, key=lambda each: each.place, reverse=True)
    off_branch = [each for each in ordered if each.position is None][:_LONGEST_MENU]
    on_branch = [each for each in ordered if each.position is not None][:_LONGEST_MENU]
    listed = on_branch + off_branch
    if not any(each is shown for each in listed):
        listed.append(shown)
    clean = [each.run.commit for each in snapshots if not each.run.dirty]
    menu = {}
    for each in listed:
        unique = not each.run.dirty and clean.count(each.run.commit) == 1
        menu[(each.run.commit if unique else None) or str(each.run.id)] = each
    return menu


def _label(snapshot: Snapshot) -> str:
    run = snapshot.run
    when = filters.moment(run.started_at)
    if run.commit is None:
        return f"No commit · {when}"
    if run.dirty:
        return f"{run.commit[:7]} with uncommitted changes · {when}"
    where = "" if snapshot.position is not None else f" ({run.branch or 'detached'})"
    return f"{run.commit[:7]}{where} {(run.subject or '')[:60]} · {when[:10]}"

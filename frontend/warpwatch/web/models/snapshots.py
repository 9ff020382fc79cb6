"""Groups a benchmark's runs into snapshots, and chooses the one that a page opens on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from packaging.version import InvalidVersion, Version

from warpwatch.analysis.series.points import repeat_key
from warpwatch.schema.api import RunSummary
from warpwatch.store.runs.branches import Branch
from warpwatch.store.runs.listing import BenchmarkCoverage

# This is long enough to keep a weekly environment in view beside one that is measured at every commit.
RECENT = timedelta(days=8)


@dataclass
class Snapshot:
    """The runs that measured the same code with the same software on one device, newest first."""

    position: int | None
    runs: list[RunSummary] = field(default_factory=list)
    results: int = 0
    compiled: bool = False

    @property
    def run(self) -> RunSummary:
        return self.runs[0]

    @property
    def place(self) -> tuple[int, datetime]:
        return -1 if self.position is None else self.position, self.run.started_at

    @property
    def is_provisional(self) -> bool:
        """Whether it was only compiled, or is not on the branch."""
        return self.compiled or self.position is None

    def is_named(self, name: str) -> bool:
        """Says whether ``name`` is the id of one of the runs, or a prefix of their commit."""
        by_commit = not self.run.dirty and (self.run.commit or "").startswith(name.lower())
        return by_commit or any(str(run.id) == name for run in self.runs)


def snapshots_of(coverage: Iterable[BenchmarkCoverage], branch: Branch) -> list[Snapshot]:
    """Groups runs into snapshots, newest first."""
    found: dict[object, Snapshot] = {}
    for each in coverage:
        run = each.run
        commit = None if run.dirty else run.commit
        snapshot = found.setdefault(repeat_key(run), Snapshot(branch.positions.get(commit or "")))
        snapshot.runs.append(run)
        snapshot.results = max(snapshot.results, each.results)
        snapshot.compiled |= each.compiled > 0
    return list(found.values())


def default_snapshot(snapshots: Sequence[Snapshot]) -> Snapshot:
    """Chooses the newest Triton at the branch's newest commit, skipping stale runs and runs of few cases."""
    candidates = [each for each in snapshots if not each.compiled] or snapshots
    candidates = [each for each in candidates if each.position is not None] or candidates
    candidates = [each for each in candidates if each.run.device == candidates[0].run.device]
    newest = max(candidates, key=lambda each: each.place).run.started_at
    candidates = [each for each in candidates if newest - each.run.started_at <= RECENT]
    fullest = max(each.results for each in candidates)
    candidates = [each for each in candidates if 2 * each.results > fullest]
    return max(candidates, key=lambda each: (version_order(each.run.software.get("triton")), each.place))


def newer_snapshot(snapshots: Sequence[Snapshot], shown: Snapshot) -> Snapshot | None:
    """Finds a snapshot of newer code than the one shown, so that the page can link to it."""
    for each in snapshots:
        if each.run.device != shown.run.device or (each.run.commit == shown.run.commit and _is_clean(each)):
            continue
        if each.position is not None:
            if each.place > shown.place:
                return each
        elif each.run.started_at > shown.run.started_at and (
            shown.position is not None or each.run.environment == shown.run.environment
        ):
            return each
    return None


def version_order(version: str | None) -> Version:
    try:
        return Version(version or "0")
    except InvalidVersion:
        return Version("0")


def _is_clean(snapshot: Snapshot) -> bool:
    return snapshot.run.commit is not None and not snapshot.run.dirty

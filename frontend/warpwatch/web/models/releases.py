"""Finds the source trees that were measured under several releases of a package, and scores each release."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from warpwatch.analysis.compare.report import phrases
from warpwatch.analysis.series.points import point_key
from warpwatch.schema.answers.comparison import Comparison, Pair, Verdict
from warpwatch.schema.api import RunSummary
from warpwatch.schema.profiles import PROFILERS
from warpwatch.store.runs.branches import Branch
from warpwatch.units import formatting
from warpwatch.web.models.snapshots import RECENT, version_order

_MAX_RELEASES = 6
# These stand in `software` too, but nobody chooses between their releases.
_NOT_PACKAGES = {"date", "revision", "warpwatch"}


@dataclass(frozen=True)
class Release:
    """An environment with one set of package versions. ``run`` is its latest run of one source tree."""

    run: RunSummary
    label: str


@dataclass(frozen=True)
class Tree:
    """One state of the source code, with the releases that measured it, oldest version first.

    ``package`` is the one whose version orders them. With ``across_commits``, each is at its own commit.
    """

    releases: list[Release]
    position: int | None
    package: str = "triton"
    across_commits: bool = False

    @property
    def run(self) -> RunSummary:
        return max((each.run for each in self.releases), key=lambda run: run.started_at)

    @property
    def name(self) -> str:
        if self.across_commits:
            return self.package.lower()
        return (not self.run.dirty and self.run.commit) or str(self.releases[0].run.id)

    @property
    def label(self) -> str:
        if self.across_commits:
            return f"Each release of {self.package} at its own commit"
        words = "with uncommitted changes" if self.run.dirty else (self.run.subject or "")[:60]
        return f"{self.run.commit[:7] if self.run.commit else 'No commit'} {words}".strip()

    @property
    def default_base(self) -> Release:
        """The release that the team uses today: the default environment's, or else the oldest.

        If one environment went through all the releases of a package, it is the one before the newest.
        """
        if self.package != "triton" and len({each.run.environment for each in self.releases}) == 1:
            return self.releases[-2]
        own = [each for each in self.releases if each.run.environment == "default"]
        return max(own, key=lambda each: each.run.started_at, default=self.releases[0])

    def compared_with(self, base: Release) -> list[Release]:
        """Returns the releases to show beside the base, newest first.

        Every environment's newest is kept before any older one, of which a nightly has many.
        """
        seen, ranks = Counter[str](), {}
        for each in reversed(self.releases):
            seen[each.run.environment] += 1
            ranks[each.run.id] = seen[each.run.environment]
        others = [each for each in reversed(self.releases) if each is not base]
        kept = sorted(others, key=lambda each: ranks[each.run.id])[: _MAX_RELEASES - 1]
        return [each for each in others if any(each is other for other in kept)]


@dataclass(frozen=True)
class Score:
    counts: Counter[Verdict]
    mean: float | None
    common: int
    grown_costs: list[str]

    @classmethod
    def of(cls, pairs: Sequence[Pair]) -> "Score":
        ratios = [pair.ratio for pair in pairs if pair.ratio]
        mean = geometric_mean(ratios) if ratios else None
        return cls(Counter(pair.verdict for pair in pairs), mean, len(ratios), phrases.grown_costs(pairs))


def answer_to(comparison: Comparison, score: Score) -> tuple[str, str]:
    """Says whether the project can move to the head's release. Gives the answer's text and its CSS class."""
    lacking = formatting.listed(phrases.gaps(comparison, score.counts))
    also = f", and {lacking}" if lacking else ""
    if broke := score.counts["broke"]:
        return f"Not yet: {broke:,} broke{also}", "bad"
    losses = [
        f"{score.counts[each]:,} {phrases.verdict_words(each)}"
        for each in ("slower", "worse_resources")
        if score.counts[each]
    ]
    if costs := losses + score.grown_costs:
        return f"At a cost: {', '.join(costs)}{also}", "warn"
    if lacking:
        return f"Cannot tell: {lacking}", "warn"
    if not phrases.is_judged(score.counts):
        return "Cannot tell: no pair could be judged", ""
    if comparison.head.narrowed:
        return f"Cannot tell: only {sum(score.counts.values()):,} selected pairs ran, and none got slower", ""
    return "Yes: nothing was shown to be slower", "good"


def trees_of(runs: Iterable[RunSummary], branch: Branch) -> list[Tree]:
    """Lists the trees that have at least two releases, newest commit first. ``runs`` must be newest first."""
    measured = [run for run in runs if not run.is_confirmation and run.source not in PROFILERS]
    found: defaultdict[tuple[str | None, bool, str], dict[object, RunSummary]] = defaultdict(dict)
    for run in measured:
        # The runs of a table that has only dates or short commits are a history, and not releases.
        place = run.commit or run.software.get("revision") or run.software.get("date")
        found[place, run.dirty, run.source].setdefault(
            (run.environment, point_key(run.commit, run.software)), run
        )
    trees = [
        _tree(list(latest.values()), None if dirty else branch.positions.get(commit or ""))
        for (commit, dirty, _), latest in found.items()
        if len(latest) > 1
    ]
    trees.sort(key=lambda tree: -1 if tree.position is None else tree.position, reverse=True)
    return trees + _across_commits([run for run in measured if run.commit and not run.dirty], trees)


def _varying(runs: Sequence[RunSummary]) -> list[str]:
    """Returns the packages whose versions differ among the runs, with Triton first."""
    names = dict.fromkeys(["triton", *(name for run in runs for name in run.software)])
    return [
        name
        for name in names
        if name not in _NOT_PACKAGES and len({run.software.get(name) for run in runs}) > 1
    ]


def _tree(runs: list[RunSummary], position: int | None, across: str | None = None) -> Tree:
    packages = [across] if across else _varying(runs) or ["triton"]
    # Where Triton alone tells the releases apart, the other packages would only lengthen the labels.
    if len({run.software.get(packages[0]) for run in runs}) == len(runs):
        packages = packages[:1]
    runs.sort(key=lambda run: (version_order(run.software.get(packages[0])), run.started_at))
    releases = [
        Release(run, phrases.release_words(run.software, packages) or run.environment) for run in runs
    ]
    return Tree(releases, position, packages[0], across_commits=bool(across))


def _across_commits(runs: list[RunSummary], trees: list[Tree]) -> list[Tree]:
    """A team's own library has one version at each commit, so its releases never share a tree."""
    runs = [run for run in runs if (run.source, run.environment) == (runs[0].source, runs[0].environment)]
    found = []
    for package in _varying(runs):
        latest = {run.software[package]: run for run in reversed(runs) if package in run.software}
        if len(latest) > 1 and package != "triton" and all(tree.package != package for tree in trees):
            found.append(_tree(list(latest.values()), None, package))
    return found


def default_tree(trees: Sequence[Tree]) -> Tree:
    """Chooses the recent tree with the most environments.

    The newest tree is not always best, because an environment that is measured weekly skips most commits.
    """
    trees = [tree for tree in trees if not tree.across_commits] or trees
    recent = [tree for tree in trees if trees[0].run.started_at - tree.run.started_at <= RECENT]
    recent = [tree for tree in recent if tree.position is not None] or recent
    return max(recent, key=lambda tree: len({each.run.environment for each in tree.releases}))

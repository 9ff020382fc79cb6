"""Lays out one case's history, with a position for each commit and a line for each Triton version."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from typing import NamedTuple
from uuid import UUID

import sqlalchemy as sa

from warpwatch.analysis.series.points import in_order, point_key
from warpwatch.schema.api import Point, RunSummary, Series
from warpwatch.schema.run import EVERY_PROVIDER
from warpwatch.schema.values import Scalar
from warpwatch.store.runs.branches import Branch
from warpwatch.store.series.details import Detail, load_details
from warpwatch.store.series.points import Flags
from warpwatch.store.series.renames import successors, with_predecessors
from warpwatch.web.models.measures.metrics import Metric
from warpwatch.web.models.snapshots import version_order

_NIGHTLY = " nightly"


@dataclass(eq=False)
class CommitPosition:
    """A position on the x axis.

    A commit has several if one line measured it with several sets of software.
    """

    commit: str | None
    started_at: datetime
    subject: str | None = None

    @property
    def label(self) -> str:
        return self.commit[:7] if self.commit else f"{self.started_at:%m-%d %H:%M}"

    @property
    def title(self) -> str:
        return f"{self.label} {self.subject or ''}".strip() if self.commit else "No commit"


class LineKey(NamedTuple):
    """Identifies a line. Lines with the same key have the same style in every provider's chart."""

    release: str | None
    environment: str
    source: str


@dataclass
class ChartLine:
    label: str
    style: int
    environment: str
    # The commits at which its release ran any case of the benchmark.
    measured: set[str | None]
    series_id: int | None = None
    points: dict[CommitPosition, list[Point]] = field(default_factory=dict)

    @property
    def is_untimed(self) -> bool:
        return self.series_id is None

    def along(self, positions: Sequence[CommitPosition], metric: Metric) -> list[Point | None]:
        """Gives the line's point at each position, or None where no point has the metric."""
        return [
            next((point for point in self.points.get(position, ()) if metric.of(point) is not None), None)
            for position in positions
        ]

    def drawn_at(self, positions: Sequence[CommitPosition]) -> list[int]:
        """Lists the positions that it passes through, skipping commits that its release did not measure.

        It has a gap only where its release ran and this case has no figure.
        """
        own = {position.commit for position in self.points}
        ran = [
            x
            for x, each in enumerate(positions)
            if each in self.points or (each.commit in self.measured and each.commit not in own)
        ]
        return [*range(ran[0]), *ran, *range(ran[-1] + 1, len(positions))]

    def latest(self, positions: Sequence[CommitPosition]) -> Point:
        return next(self.points[position][-1] for position in reversed(positions) if position in self.points)


@dataclass(frozen=True)
class Timeline:
    positions: list[CommitPosition]
    lines: dict[str, list[ChartLine]]

    def points(self, provider: str | None = None) -> Iterator[Point]:
        for line in self.lines[provider] if provider else chain.from_iterable(self.lines.values()):
            yield from chain.from_iterable(line.points.values())


def fails_for(series: Series, params: Mapping[str, Scalar]) -> bool:
    """Says whether the series may hold this case's untimed failures, or failures of its whole benchmark."""
    whole = series.provider == EVERY_PROVIDER and not series.params
    return series.method is None and (whole or series.params == params)


def lay_out(
    histories: Sequence[tuple[Series, list[Point]]], runs: Sequence[RunSummary], branch: Branch, last: int
) -> Timeline:
    """Builds the timeline.

    Every commit of ``runs`` gets a position, so one that skipped the case shows as a gap.
    """
    positions: dict[Hashable, CommitPosition] = {
        (run.commit, 0): CommitPosition(run.commit, run.started_at, run.subject) for run in runs if run.commit
    }
    subjects = {run.commit: run.subject for run in runs}
    measured = defaultdict[LineKey, set[str | None]](set)
    for run in runs:
        measured[_line_key(run.software, run)].add(run.commit)

    placed = []
    seen: defaultdict[Hashable, dict[Hashable, int]] = defaultdict(dict)
    everything = [(series, point) for series, points in histories for point in points]
    for series, point in sorted(everything, key=lambda each: each[1].started_at):
        line_key = _line_key(point.software, series)
        software = seen[line_key, point.commit]
        key = point.commit, software.setdefault(point_key(point.commit, point.software), len(software))
        position = positions.setdefault(
            key, CommitPosition(point.commit, point.started_at, subjects.get(point.commit))
        )
        placed.append((series, line_key, position, point))

    shown = in_order(positions.values(), branch.positions)
    # Commits from before the case existed, or after it was retired, would push its points out of view.
    used = {position for _, _, position, _ in placed}
    indices = [index for index, position in enumerate(shown) if position in used]
    shown = shown[max(indices[0], indices[-1] + 1 - last) : indices[-1] + 1 + last // 4] if indices else []
    visible = set(shown)
    return Timeline(shown, _lines([each for each in placed if each[2] in visible], measured))


def _line_key(software: Mapping[str, str], track: Series | RunSummary) -> LineKey:
    """The nightly builds that lead to one release share its line."""
    release = software.get("triton")
    if release and ((version := version_order(release)).local or version.is_prerelease):
        release = version.base_version + _NIGHTLY if version.is_devrelease or "git" in release else release
    return LineKey(release, track.environment, track.source)


def _lines(
    placed: Sequence[tuple[Series, LineKey, CommitPosition, Point]],
    measured: Mapping[LineKey, set[str | None]],
) -> dict[str, list[ChartLine]]:
    line_keys = sorted(
        dict.fromkeys(line_key for _, line_key, _, _ in placed),
        key=lambda line_key: version_order((line_key.release or "").removesuffix(_NIGHTLY)),
        reverse=True,
    )
    names = {
        line_key: f"Triton {line_key.release}" if line_key.release else line_key.environment
        for line_key in line_keys
    }
    shared = Counter(names.values())
    # Each timing method gets its own line. A failure has no time, so it goes on the provider's first line.
    methods: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for series, _, _, point in placed:
        if point.status == "ok":
            methods[series.provider][series.id] = ", ".join(filter(None, (series.method, series.cache)))

    lines: defaultdict[str, dict[tuple[int, str], ChartLine]] = defaultdict(dict)
    providers = list(dict.fromkeys(each[0].provider for each in placed if each[0].provider != EVERY_PROVIDER))
    # A case that fails as a whole has failed for every provider.
    spread = [
        (provider, *each)
        for each in sorted(placed, key=lambda each: each[0].id)
        for provider in (providers if each[0].provider == EVERY_PROVIDER and each[3].failures else [])
        or [each[0].provider]
    ]
    for provider, series, line_key, position, point in spread:
        known = methods[provider]
        method = known.get(series.id, next(iter(known.values()), ""))
        remarks = [
            line_key.environment if shared[names[line_key]] > 1 and line_key.release else "",
            line_key.source if line_key.source != "warpwatch" else "",
            method if len(set(known.values())) > 1 or "events" in method or "warm" in method else "",
        ]
        remark = ", ".join(filter(None, remarks))
        style = line_keys.index(line_key)
        label = f"{names[line_key]} ({remark})" if remark else names[line_key]
        line = lines[provider].setdefault(
            (style, method), ChartLine(label, style, line_key.environment, measured.get(line_key, set()))
        )
        line.points.setdefault(position, []).append(point)
        if point.status == "ok":
            line.series_id = series.id
    return {provider: [found[key] for key in sorted(found)] for provider, found in lines.items()}


def load_timeline_details(
    connection: sa.Connection, series_ids: Sequence[int], timeline: Timeline
) -> dict[tuple[UUID, int], list[Detail]]:
    joined = successors(connection)
    family = [member for each in series_ids for member in with_predecessors(joined, each)]
    return load_details(connection, family, {position.commit for position in timeline.positions})


def flags_of(details: dict[tuple[UUID, int], list[Detail]]) -> Flags:
    return {key: found[0].get("flags", []) for key, found in details.items()}

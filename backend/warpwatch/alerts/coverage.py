"""Classifies each series by whether its latest result passed, failed, or is from an older commit."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Literal, NamedTuple

from warpwatch.schema.alerts import upgrades_between
from warpwatch.schema.api import RunSummary, Track
from warpwatch.schema.profiles import PROFILERS
from warpwatch.schema.run import FAILURES, Status
from warpwatch.store.series.project_history import ProjectHistory

Coverage = Literal["passed", "untimed", "failed", "unmeasured", "retired"]

# A series that runs would have selected, and have lacked for this long, was removed on purpose.
REMOVED_AFTER = timedelta(days=7)
# A track, or a passing series, that no run has selected for this long is no longer expected.
IDLE_AFTER = timedelta(days=30)


class LatestResult(NamedTuple):
    run_id: int
    position: int
    status: Status


def newest_runs(history: ProjectHistory) -> dict[Track, list[RunSummary]]:
    """For each track that is in use, the runs of its newest commit and software. The latest is last."""
    lasts = {track: history.summary(runs[-1]) for track, runs in history.tracks.items()}
    # A database may hold a run from before dates in the future were refused.
    now = datetime.now(UTC)
    latest = max((min(run.started_at, now) for run in lasts.values()), default=now)
    return {
        track: [run for run in map(history.summary, history.tracks[track]) if _measures_the_same(run, last)]
        for track, last in lasts.items()
        if latest - last.started_at <= IDLE_AFTER
    }


def _measures_the_same(run: RunSummary, last: RunSummary) -> bool:
    if last.commit is None:
        return run is last
    return run.commit == last.commit and not upgrades_between(run.software, last.software)


def classify(
    latest: Mapping[int, LatestResult],
    suite_failures: Collection[int],
    traced: Collection[int],
    history: ProjectHistory,
) -> dict[int, Coverage]:
    """Classifies each series. ``suite_failures`` are those that stand for a whole file, benchmark or case."""
    newest, now = newest_runs(history), datetime.now(UTC)
    current = {run.id for runs in newest.values() for run in runs}

    @cache
    def is_gone(row: int, grace_period: timedelta) -> bool:
        """Whether later runs that selected this run's cases have lacked the series for the grace period."""
        run, first = history.summary(row), None
        for later in map(history.summary, history.tracks[run.track][history.places[row].order + 1 :]):
            if later.covers(run) and not (grace_period and _measures_the_same(run, later)):
                first = first or later.started_at
                if min(later.started_at, now) - first >= grace_period:
                    return True
        return False

    def coverage(series_id: int, result: LatestResult) -> Coverage:
        run, has_failed = history.summary(result.run_id), result.status in FAILURES
        if run.track not in newest:
            return "retired"
        if has_failed:
            grace_period = timedelta() if series_id in suite_failures else REMOVED_AFTER
            return "retired" if is_gone(result.run_id, grace_period) else "failed"
        if run.id in current:
            return "passed" if result.status == "ok" else "untimed"
        is_idle = min(newest[run.track][-1].started_at, now) - run.started_at > IDLE_AFTER
        # A profile or a trace holds whichever kernels the program happened to launch.
        grace_period = timedelta() if series_id in traced else REMOVED_AFTER
        if is_idle or run.source in PROFILERS or is_gone(result.run_id, grace_period):
            return "retired"
        return "unmeasured"

    return {series_id: coverage(series_id, result) for series_id, result in latest.items()}

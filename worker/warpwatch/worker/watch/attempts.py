"""Keeps each saved version of the source with its results, compares them, and finds the best."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from statistics import geometric_mean
from typing import NamedTuple

from warpwatch.analysis.compare.causes.find import CONTROL
from warpwatch.analysis.compare.comparison import compare_runs
from warpwatch.schema.answers.comparison import Pair
from warpwatch.schema.config.file import Thresholds
from warpwatch.schema.run import EVERY_PROVIDER, FAILURES, Result, Run
from warpwatch.schema.values import params_key
from warpwatch.worker.watch.sources import Sources
from warpwatch.worker.watch.touched import Touched

# A benchmark, its params and a provider.
ResultKey = tuple[str, str, str]


def key_of(each: Result | Pair) -> ResultKey:
    return each.benchmark, params_key(each.params), each.provider


@dataclass
class SavedAttempt:
    number: int
    sources: Sources
    changed: list[str]
    # Why it has no complete results, if a file could not be loaded or nothing could be measured.
    problem: str | None = None
    # What is known of this source. It includes earlier results that the edit did not touch.
    results: dict[ResultKey, Result] = field(default_factory=dict)
    saved_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def is_checked(self) -> bool:
        return not any("unchecked" in each.flags for each in self.results.values())

    @property
    def has_error(self) -> bool:
        return bool(self.problem) or any(each.status == "error" for each in self.results.values())

    def has_tasks_of(self, other: "SavedAttempt") -> bool:
        return other.sources.tasks <= self.sources.tasks


class Versus(NamedTuple):
    pair: Pair
    # Whether the inputs, the reference or the tolerance of a case were edited in between.
    is_other_task: bool


class Judged(NamedTuple):
    """A new result, against the last save in which it worked and against the base."""

    result: Result
    last: Versus | None
    base: Versus | None


class AttemptLog:
    def __init__(self, thresholds: Thresholds | None) -> None:
        self.attempts: list[SavedAttempt] = []
        self._thresholds = thresholds
        self._base: dict[ResultKey, SavedAttempt] = {}
        self._last_working: dict[ResultKey, SavedAttempt] = {}

    @property
    def last_complete(self) -> SavedAttempt | None:
        return next((each for each in reversed(self.attempts) if not each.problem), None)

    def set_base(self, sources: Sources, run: Run) -> None:
        base = SavedAttempt(0, sources, [], results={key_of(each): each for each in run.results})
        self._base = dict.fromkeys(base.results, base)

    def add(self, sources: Sources, problem: str | None = None) -> SavedAttempt:
        earlier = self.attempts[-1].sources if self.attempts else sources
        changed = sources.changed_since(earlier)
        # The imports of a file with a syntax error are unknown, which is no edit of those files.
        changed = [
            name for name in changed if name in earlier.contents and name in sources.contents
        ] or changed
        self.attempts.append(SavedAttempt(len(self.attempts) + 1, sources, changed, problem))
        return self.attempts[-1]

    def add_run(self, sources: Sources, touched: Touched, run: Run) -> list[Judged]:
        whole = [each for each in run.results if each.provider == EVERY_PROVIDER and each.status in FAILURES]
        problem = whole[0].status if whole else "error" if run.interrupted else None
        # If a file did not load, the earlier results that this run lacks may be those of other code.
        earlier = (
            self.last_complete.results
            if self.last_complete and not (touched.is_everything or problem)
            else {}
        )
        attempt = self.add(sources, problem)
        last, base = (self._versus(each, attempt, run) for each in (self._last_working, self._base))
        fresh = {key_of(each): each for each in run.results}
        names = {each.benchmark for each in run.results}
        attempt.results = {key: each for key, each in earlier.items() if each.benchmark not in names} | fresh
        self._last_working |= {key: attempt for key in fresh if fresh[key].status in ("ok", "compiled")}
        return [Judged(each, last.get(key), base.get(key)) for key, each in fresh.items()]

    def _versus(
        self, earlier: Mapping[ResultKey, SavedAttempt], attempt: SavedAttempt, run: Run
    ) -> dict[ResultKey, Versus]:
        """Only results that passed are compared, so one that is wrong can never be called faster."""
        after = [
            each for each in run.results if each.status in ("ok", "compiled") and key_of(each) in earlier
        ]
        if not after:
            return {}
        before = [earlier[key].results[key] for key in map(key_of, after)]
        base = run.model_copy(update={"id": uuid.uuid4(), "results": before})
        comparison = compare_runs([base], [run.model_copy(update={"results": after})], self._thresholds)
        pairs = {key_of(pair): pair for pair in comparison.items}
        return {key: Versus(pair, not attempt.has_tasks_of(earlier[key])) for key, pair in pairs.items()}

    def failure(self, attempt: SavedAttempt) -> str | None:
        """A result that never worked, such as a baseline that runs out of memory, counts only if wrong."""
        statuses = {
            each.status
            for key, each in attempt.results.items()
            if each.status == "wrong" or key in self._last_working
        }
        return attempt.problem or next((each for each in (*FAILURES, "skipped") if each in statuses), None)

    def times_ns(self) -> dict[int, float]:
        """Gives each attempt that did not fail the geometric mean of the times that all of those have.

        The latest checked one sets the task. One that had another is left out, and so is one in which some
        provider shares no case with the later ones, as before a change of sizes or before a kernel was added.
        """
        timed, common = {}, set[tuple[object, ...]]()
        latest = None
        passed = (each for each in reversed(self.attempts) if not self.failure(each))
        for attempt in sorted(passed, key=lambda each: not each.is_checked):
            times = _own_times(list(attempt.results.values()))
            shared = times.keys() & (common or times)
            if shared and _kernels(shared) >= _kernels(common) and attempt.has_tasks_of(latest or attempt):
                timed[attempt.number], common, latest = times, shared, latest or attempt
        return {number: geometric_mean(timed[number][key] for key in common) for number in sorted(timed)}

    def best(self) -> SavedAttempt | None:
        """Returns the quickest. One that was not checked wins only if none was."""
        times = self.times_ns()
        timed = (each for each in self.attempts if each.number in times)
        return min(timed, key=lambda each: (not each.is_checked, times[each.number]), default=None)


def _kernels(keys: Iterable[tuple[object, ...]]) -> set[tuple[object, object]]:
    return {(benchmark, provider) for benchmark, _, provider, _ in keys}


def _own_times(results: Sequence[Result]) -> dict[tuple[object, ...], float]:
    """Leaves out the control, and the CPU times that stand beside a kernel that was only compiled."""
    compiled = {key_of(each)[:2] for each in results if each.status == "compiled"}
    own = [each for each in results if each.provider != CONTROL] or results
    return {
        (*key_of(each), each.cache): each.time_ns
        for each in own
        if each.time_ns and key_of(each)[:2] not in compiled
    }

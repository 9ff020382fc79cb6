"""Holds the runs of one track side by side, so that each series can be judged against all the others."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from warpwatch.analysis.changepoints.steps.jumps import SPIKE_RUNS
from warpwatch.analysis.changepoints.steps.segment_stats import Floats
from warpwatch.analysis.compare.noise import pack_left
from warpwatch.analysis.machine.controls import is_library, is_unaffected
from warpwatch.analysis.machine.effect import FEWEST_CONTROLS, MachineEffect, peak_shift
from warpwatch.analysis.machine.excursions import Excursions, Highest, passing_rises
from warpwatch.analysis.machine.population import Mask, Population, Traits, noises_of, numbered, row_medians
from warpwatch.schema.alerts import upgrades_between
from warpwatch.schema.api import RunSummary

_NOISE_RUNS, _DURATION_RUNS = 24, 5
_FEWEST_SERIES = 4
_FIRST_RUNS, _YOUNG_RUNS = 5, 20


class SeriesLabel(NamedTuple):
    benchmark: str
    provider: str
    method: str | None


class TrackRuns(NamedTuple):
    """Loads a run by its order on the track. An array has an entry for each series.

    ``costs`` are logarithms, with NaN for no figure. ``binaries`` are from ``binary_key``, or NaN.
    """

    summaries: Sequence[RunSummary]
    host: Callable[[int], str | None]
    costs: Callable[[int], Floats]
    binaries: Callable[[int], Floats]


class TrackView:
    """Loads only the runs around those that it is asked about, and caches what it works out."""

    def __init__(self, labels: Sequence[SeriesLabel], runs: TrackRuns) -> None:
        self._providers, self.runs = [each.provider for each in labels], runs
        self.methods = numbered([each.method for each in labels])
        self._benchmarks = numbered([each.benchmark for each in labels])
        self.kernels = numbered([each[:2] for each in labels])
        self.libraries = np.array([is_library(each) for each in self._providers], dtype=bool)
        self._has_binaries = sum(each.method == "graph" for each in labels) >= FEWEST_CONTROLS
        self._costs, self._binaries = lru_cache(256)(runs.costs), lru_cache(64)(runs.binaries)
        self._described_by = lru_cache(64)(self._describe)
        self.effect = lru_cache(128)(self._effect)
        self._highest = lru_cache(2**12)(self._find_highest)
        self._excursions = lru_cache(32)(self._find_excursions)

    def matrix(self, orders: Iterable[int]) -> Floats:
        return np.stack([self._costs(each) for each in orders], axis=1)

    def shifts(self, before: tuple[int, ...], after: tuple[int, ...]) -> Floats:
        return row_medians(self.matrix(after)) - row_medians(self.matrix(self._since_last_upgrade(before)))

    def _since_last_upgrade(self, orders: tuple[int, ...]) -> tuple[int, ...]:
        """Runs from before an earlier upgrade would put that upgrade's effect down to the machine."""
        summaries = self.runs.summaries
        software = summaries[orders[-1]].software
        return tuple(
            each
            for each in orders
            if upgrades_between(summaries[each].software, software).keys() <= {"triton"}
        )

    def population(self, order: int) -> Population:
        """Describes the series by the runs before this one."""
        return self._described_by(tuple(range(max(order - _NOISE_RUNS, 0), order)))

    def _describe(self, orders: tuple[int, ...]) -> Population:
        values = self.matrix(orders)
        durations = row_medians(pack_left(values[:, ::-1])[0][:, :_DURATION_RUNS])
        return Population(durations, noises_of(values), self.methods, self._benchmarks, self.kernels)

    def _effect(self, before: tuple[int, ...], after: tuple[int, ...]) -> MachineEffect | None:
        """Returns None where nothing could show what the machine did."""
        if len(self.libraries) < _FEWEST_SERIES:
            return None
        summaries, before = self.runs.summaries, self._since_last_upgrade(before)
        software = summaries[before[-1]].software
        old, new = ([summaries[order] for order in side] for side in (before, after))
        upgraded = {name for run in (*old, *new) for name in upgrades_between(software, run.software)}
        controls = self.libraries | self._same_binaries(before[-1], after[0], after[-1])
        if upgraded:
            controls &= [not is_library(each) or is_unaffected(each, upgraded) for each in self._providers]
        peaks = peak_shift(old, new)
        if peaks is None and np.count_nonzero(controls) < FEWEST_CONTROLS:
            return None
        return MachineEffect(
            population=self.population(max(after[0], before[-1] + 1)),
            shifts=self.shifts(before, after),
            libraries=self.libraries,
            controls=controls,
            peak_shift=peaks,
            is_other_host=cache(partial(self._hosts_differ, before, after)),
            runs=len(after),
        )

    def _hosts_differ(self, *sides: tuple[int, ...]) -> bool:
        old, new = (set(map(self.runs.host, side)) - {None} for side in sides)
        return bool(old and new) and old.isdisjoint(new)

    def _same_binaries(self, first: int, *others: int) -> Mask:
        if not self._has_binaries:
            return np.zeros_like(self.libraries)
        keys = self._binaries(first)
        same: Mask = np.all([self._binaries(each) == keys for each in others], axis=0)
        return same

    def usual_excursion(self, traits: Traits, runs: tuple[int, ...], sign: float, length: int) -> float:
        """A move is noise if, after one run in four, some similar series has an excursion as large.

        The more series there are, the larger that excursion is, which allows for their number.
        """
        # Rounding the traits lets thousands of series share a few answers.
        noise = math.exp(_rounded(math.log(traits.noise))) if traits.noise > 0 else math.nan
        rounded = traits._replace(duration=_rounded(traits.duration), noise=noise, kernel=0)
        sizes = sorted(each.seen_from(traits.kernel) for each in self._highest(rounded, runs, sign, length))
        # After a single run, a real change of another series would pass for noise.
        return sizes[3 * (len(sizes) - 1) // 4] if len(sizes) > 1 else 0.0

    def _find_highest(self, traits: Traits, runs: tuple[int, ...], sign: float, length: int) -> list[Highest]:
        same_kind = self.libraries == traits.is_library
        return [
            size for each in self._excursions(runs, sign, length) for size in each.highest(traits, same_kind)
        ]

    def _find_excursions(self, runs: tuple[int, ...], sign: float, length: int) -> list[Excursions]:
        if runs[0] >= _YOUNG_RUNS:
            values = sign * self.matrix(range(max(runs[0] - SPIKE_RUNS, 0), runs[0]))
            return [Excursions(self.population(runs[0]), passing_rises(values, length, at_ends=False))]
        # A young track learns from all its other runs. So few runs say little about a series, and those that
        # look quiet would be the ones without an excursion, so each is left out of its series' traits.
        orders = range(min(max(runs[-1] + 1, _FIRST_RUNS), len(self.runs.summaries), SPIKE_RUNS))
        rises = passing_rises(sign * self.matrix(orders), length, at_ends=True)
        windows = (orders[start : start + length] for start in range(len(orders) - length + 1))
        # A fall from the first run may be a real change, so it counts only while there is little else.
        return [
            Excursions(self._described_by(tuple(o for o in orders if o not in each)), rises[:, each[0], None])
            for each in windows
            if each != range(runs[0], runs[-1] + 1) and (each[0] > 0 or len(orders) < _FIRST_RUNS)
        ]


def _rounded(logarithm: float) -> float:
    return round(4 * logarithm) / 4


@dataclass(frozen=True)
class SeriesInTrack:
    """Answers the questions of ``OtherSeries`` for the series with this index.

    A series that measures no speed, such as one of memory sizes, does not depend on its machine.
    """

    track: TrackView
    index: int
    is_speed: bool = True

    def machine_allowance(
        self, past: Floats, before: tuple[int, ...], after: tuple[int, ...], sign: float
    ) -> float:
        effect = self.track.effect(before, after) if self.is_speed else None
        return effect.allowance(self._traits(past), sign) if effect else 0.0

    def usual_excursion(self, usual: Floats, runs: tuple[int, ...], sign: float, length: int) -> float:
        if not self.is_speed or len(self.track.methods) < FEWEST_CONTROLS:
            return 0.0
        return self.track.usual_excursion(self._traits(usual), runs, sign, length)

    def _traits(self, past: Floats) -> Traits:
        """Reads them from the series' own values, which include those under its earlier names."""
        noise = noises_of(past[None, -_NOISE_RUNS:])[0]
        duration = row_medians(past[None, -_DURATION_RUNS:])[0]
        track, index = self.track, self.index
        return Traits(duration, noise, track.methods[index], track.kernels[index], track.libraries[index])

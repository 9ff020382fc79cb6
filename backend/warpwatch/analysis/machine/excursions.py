"""Learns how far the series of a track move by chance, from the moves that they took back.

An excursion is a rise or a dip that lasts for some runs and passes. Matrices hold the logarithms of costs,
with a row for each series and a column for each run.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from warpwatch.analysis.changepoints.steps.segment_stats import Floats
from warpwatch.analysis.compare.noise import pack_left
from warpwatch.analysis.machine.effect import FEWEST_CONTROLS
from warpwatch.analysis.machine.population import Mask, Population, Traits, row_medians

_RUNS_BEFORE = 3
# A spike does not grow with a series' usual noise, so only far noisier series are scaled down.
_NOISIER = 2


class Highest(NamedTuple):
    """The largest excursion that began at one run, its kernel, and the largest of any other kernel."""

    size: float
    kernel: int
    elsewhere: float

    def seen_from(self, kernel: int) -> float:
        """Another kernel's move may be a commit that was reverted, so it takes two to count as noise."""
        return self.size if kernel == self.kernel else self.elsewhere


@dataclass(frozen=True)
class Excursions:
    """The excursions that began at some runs, and the traits that the series have apart from them."""

    population: Population
    sizes: Floats

    def highest(self, traits: Traits, among: Mask) -> list[Highest]:
        """Returns each run's largest excursions among the series that resemble this one."""
        similar = self.population.similar(traits, among & np.isfinite(self.population.durations))
        if len(similar) < FEWEST_CONTROLS:
            return []
        scales = self.population.scales(traits._replace(noise=_NOISIER * traits.noise), similar)
        sizes, kernels = (
            np.fmax(self.sizes[similar] * scales[:, None], -np.inf),
            self.population.kernels[similar],
        )
        first, kernel = sizes.max(axis=0), kernels[sizes.argmax(axis=0)]
        second = np.where(kernels[:, None] == kernel, -np.inf, sizes).max(axis=0)
        second = np.where(np.isfinite(second), second, first)
        found = zip(first.tolist(), kernel.tolist(), second.tolist(), strict=True)
        return [Highest(*each) for each in found if each[0] > -np.inf]


def passing_rises(values: Floats, length: int, *, at_ends: bool) -> Floats:
    """Returns how far each series rose at each run, stayed up for ``length`` runs, and fell again.

    The first run shows only the fall, and the last only the rise. ``at_ends`` lets those count.
    """
    packed, columns = pack_left(values)
    padded = np.pad(packed, ((0, 0), (_RUNS_BEFORE, length)), constant_values=np.nan)
    count, rises = packed.shape[1], np.empty(packed.shape)
    during = sliding_window_view(padded[:, _RUNS_BEFORE:-1], length, axis=1).min(axis=2)
    earlier = sliding_window_view(padded, _RUNS_BEFORE, axis=1)[:, :count]
    before = row_medians(earlier.reshape(-1, _RUNS_BEFORE)).reshape(packed.shape)
    # The run just before must be low too, or the second run of every step would count as a rise.
    before = np.fmax(before, earlier[..., -1])
    lowest_later = np.fmin.accumulate(padded[:, ::-1], axis=1)[:, :count][:, ::-1]
    usual = (np.fmax if at_ends else np.maximum)(before, lowest_later)
    np.put_along_axis(rises, columns, during - usual, axis=1)
    return rises

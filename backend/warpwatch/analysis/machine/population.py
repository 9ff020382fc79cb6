"""Finds the series that resemble a given one, and so respond to their machine as it does.

Durations and noises are logarithms of costs and standard deviations of those.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from warpwatch.analysis.changepoints.steps.segment_stats import Floats, fast_median
from warpwatch.analysis.compare.noise import pack_left

Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

# Series are similar within this factor of duration, unless the other one is this many times noisier.
_SIMILAR = math.log(3)
_FEWEST_SIMILAR = 16
# Below this, differences in noise say nothing about how a series responds to its machine.
LEAST_NOISE = 0.002


class Traits(NamedTuple):
    """What decides how one series responds to its machine. ``noise`` is NaN where it is unknown."""

    duration: float
    noise: float
    method: int
    kernel: int
    is_library: bool


@dataclass(frozen=True)
class Population:
    """The traits of many series, an array each. Methods, benchmarks and kernels are numbered.

    A kernel here is one provider of one benchmark, on all its cases.
    """

    durations: Floats
    noises: Floats
    methods: Indices
    benchmarks: Indices
    kernels: Indices

    def traits(self, index: int, is_library: bool) -> Traits:
        return Traits(
            self.durations[index], self.noises[index], self.methods[index], self.kernels[index], is_library
        )

    def similar(self, traits: Traits, among: Mask, *, or_longer: bool = False) -> Indices:
        """Returns the series that resemble this one, or the nearest ones if few do."""
        indices = np.flatnonzero(among & (self.methods == traits.method))
        if len(indices) <= _FEWEST_SIMILAR:
            return indices
        shorter_by = traits.duration - self.durations[indices]
        noisier_by = np.log(self.noises[indices] / traits.noise)
        distances = np.fmax(shorter_by if or_longer else np.abs(shorter_by), noisier_by)
        radius = max(_SIMILAR, np.partition(distances, _FEWEST_SIMILAR - 1)[_FEWEST_SIMILAR - 1])
        return indices[distances <= radius]

    def others(self, traits: Traits) -> Mask:
        """Marks the series of other kernels. A kernel's own cases cannot show that it is unchanged."""
        others: Mask = self.kernels != traits.kernel
        return others

    def dilutions(self, traits: Traits, indices: Indices) -> Floats:
        """Returns the share of each series' shift that this one would see. A host's delay is a fixed time."""
        shares: Floats = np.exp(np.fmin(self.durations[indices] - traits.duration + _SIMILAR, 0))
        return shares

    def scales(self, traits: Traits, indices: Indices) -> Floats:
        """Returns the factors that scale the movements of noisier series down to this one's noise."""
        scales: Floats = np.fmin(traits.noise / self.noises[indices], 1)
        return scales


def numbered(names: Sequence[Hashable]) -> Indices:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.intp)


def row_medians(values: Floats) -> Floats:
    """Returns each row's median without its NaNs, or NaN for a row that has nothing else."""
    # Detection asks this of each series by itself, where numpy's overhead would be most of the time.
    if len(values) == 1 and len(known := values[np.isfinite(values)]):
        return np.array([fast_median(known)])
    ordered, counts, rows = np.sort(values, axis=1), np.isfinite(values).sum(axis=1), np.arange(len(values))
    medians: Floats = (ordered[rows, counts // 2] + ordered[rows, (counts - 1) // 2]) / 2
    return medians


def noises_of(values: Floats) -> Floats:
    """Estimates each row's usual noise from its median successive difference. It needs four runs."""
    if values.shape[1] < 4:
        return np.full(len(values), math.nan)
    gaps = np.abs(np.diff(pack_left(values)[0], axis=1))
    noises = np.maximum(1.048 * row_medians(gaps), LEAST_NOISE)
    return np.where(np.isfinite(gaps).sum(axis=1) >= 3, noises, math.nan)

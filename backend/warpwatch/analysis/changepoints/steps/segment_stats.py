"""Statistics of the flat segments of a history, and of the noise around them.

Values are logarithms of costs, so a difference stands for a ratio.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# This keeps a constant history from dividing by zero. It is far below any timer's noise.
LEAST_SPREAD = 1e-6
# With a higher autocorrelation, the noise could explain away any step.
MOST_CORRELATION = 0.8
AROUND = 8


@dataclass(frozen=True)
class ResidualNoise:
    """The noise around the segments' means.

    ``correlation`` is the autocorrelation at lag 1, and ``dof`` the degrees of freedom of the variance.
    """

    variance: float
    outlier_limit: float
    correlation: float = 0.0
    dof: float = math.inf

    @classmethod
    def of(cls, residuals: Floats, fitted: int) -> "ResidualNoise":
        """Estimates the noise from the residuals of a fit with ``fitted`` parameters."""
        outlier_limit = outlier_limit_of(np.abs(residuals))
        inside = np.abs(residuals) <= outlier_limit
        kept = residuals * inside
        squares, count = float(kept @ kept), int(np.count_nonzero(inside))
        dof = max(count - fitted, 1)
        seen = float(kept[1:] @ kept[:-1]) / squares if squares else 0.0
        # Each fitted mean hides some correlation, and a short history shows some by chance.
        correlation = (seen + (1 + 3 * max(seen, 0)) * fitted / count) * count / (count + 20)
        # Too low an estimate makes false alarms, so it is raised by about its own error.
        correlation *= 1 + 2 / math.sqrt(count)
        variance = max(squares / dof, LEAST_SPREAD**2)
        return cls(variance, outlier_limit, min(max(correlation, 0.0), MOST_CORRELATION), dof)

    def variance_inflation(self, count: int) -> float:
        """Returns how much autocorrelation inflates the variance of the mean of ``count`` points."""
        rho = self.correlation
        return (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**count) / (count * (1 - rho) ** 2)

    def negative_log_likelihood(self, residuals: Floats, earlier: Floats) -> Floats:
        """Returns the cost in nats of each residual but the first, given the one before it in ``earlier``."""
        before = np.minimum(np.maximum(earlier[:-1], -self.outlier_limit), self.outlier_limit)
        rho = self.correlation
        squares = (residuals[1:] - rho * before) ** 2 / (self.variance * (1 - rho**2))
        # The normal density gets a long tail, so that an outlier cannot pull a change point far.
        return -np.log(np.exp(-np.minimum(squares, 200) / 2) + 0.01 / (1 + squares))

    def as_z_score(self, squared_score: float) -> float:
        """Converts a squared t score to a squared z score, which allows for the noise's uncertainty."""
        return self.dof * math.log1p(squared_score / self.dof)


class Segment(NamedTuple):
    """The points from ``start`` up to ``stop``: the mean, number and variance of all but the outliers."""

    start: int
    stop: int
    mean: float
    points: int
    variance: float

    @classmethod
    def of(cls, values: Floats, start: int, stop: int, noise: ResidualNoise) -> "Segment":
        part = values[start:stop]
        distances = np.abs(part - fast_median(part))
        # A segment may be noisier than the rest, for example because the kernel was rewritten.
        quartile = _largest(distances, but=(len(part) + 1) // 4 if len(part) > 3 else 0)
        kept = part[distances <= max(noise.outlier_limit, 3 * quartile)]
        mean = float(kept.sum()) / len(kept)
        centred = kept - mean
        variance = float(centred @ centred) / max(len(kept) - 1, 1)
        if len(part) < 2 * AROUND < len(values):
            # A few points can agree by chance in the middle of a noisy period.
            around = local_deviation(values[max(start - AROUND, 0) : stop + AROUND]) ** 2
            variance = max(variance, around if around > 6 * noise.variance else 0)
        return cls(start, stop, mean, len(kept), variance)

    def error(self, noise: ResidualNoise) -> float:
        """Returns the variance of the mean. The segment's own spread counts only if it is clearly unusual."""
        chance = 1 + 2 * math.sqrt(2 / max(self.points - 1, 1))
        own = self.variance * chance if self.variance > noise.variance * chance**2 else self.variance / chance
        return max(noise.variance, own) * noise.variance_inflation(self.points) / self.points


def fast_median(values: Floats) -> float:
    """Returns the median, at a fraction of the cost of numpy's for short arrays."""
    ordered = sorted(values.tolist()) if len(values) < 32 else np.sort(values)
    return float(ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def local_deviation(values: Floats) -> float:
    """Estimates the standard deviation from successive differences, which steps and slopes hardly affect."""
    shifts = values[1:] - values[:-1]
    return 1.048 * fast_median(np.abs(shifts - fast_median(shifts)))


def outlier_limit_of(distances: Floats) -> float:
    """Returns twice the ninth decile of the distances, which is 3.3 standard deviations of normal noise.

    The median distance would be zero for a coarse timer, and would treat a second mode as outliers.
    """
    return max(2 * _largest(distances, but=len(distances) // 10 + 1), LEAST_SPREAD)


def _largest(distances: Floats, but: int) -> float:
    rank = len(distances) - 1 - but
    return float(np.partition(distances, rank)[rank])


def residuals_of(values: Floats, segments: Sequence[Segment]) -> Floats:
    lengths = [segment.stop - segment.start for segment in segments]
    fitted: Floats = np.repeat([segment.mean for segment in segments], lengths)
    return values - fitted

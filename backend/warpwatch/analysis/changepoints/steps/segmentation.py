"""Cuts a history into flat segments. It proposes too many change points, then drops the weakest ones."""

import math
from itertools import pairwise

import numpy as np

from warpwatch.analysis.changepoints.steps.segment_stats import (
    LEAST_SPREAD,
    Floats,
    ResidualNoise,
    Segment,
    local_deviation,
    outlier_limit_of,
    residuals_of,
)

# Two points in a row can both be outliers. The first segment may be shorter, because it can never grow.
SHORTEST, SHORTEST_FIRST = 3, 2
# The squared t scores that propose a change point and keep it. A long history raises the second.
PROPOSE, KEEP = 11.0, 7.5
WINDOWS = (3, 12, 48)
# A segment is rejected if outliers alone would form it in more than this share of histories.
COINCIDENCE = 5e-4
_FIVE = np.arange(5)


def find_segments(values: Floats) -> tuple[list[Segment], ResidualNoise]:
    """Returns segments that cover the values and differ from their neighbours, and the noise around them."""
    clipped, noise = _without_outliers(values)
    boundaries = [0, *_propose(clipped, noise.variance), len(values)]
    segments = [Segment.of(values, start, stop, noise) for start, stop in pairwise(boundaries)]
    # Too many segments understate the noise, so it is estimated again whenever some were merged.
    while True:
        residuals = residuals_of(values, segments)
        noise = ResidualNoise.of(residuals, len(segments))
        count = len(segments)
        segments = _prune(values, _refine_boundaries(values, segments, noise), noise, residuals)
        if len(segments) == count:
            return segments, noise


def _without_outliers(values: Floats) -> tuple[Floats, ResidualNoise]:
    """Replaces outliers by a running median of five, which keeps steps sharp, and guesses the noise."""
    padded = np.concatenate([values[1::-1], values, values[-5:-3]])
    medians = np.sort(padded[np.arange(len(values))[:, None] + _FIVE], axis=1)[:, 2]
    distances = np.abs(values - medians)
    spread = max(local_deviation(values), outlier_limit_of(distances) / 3.3, LEAST_SPREAD)
    return np.where(distances > 3.3 * spread, medians, values), ResidualNoise(spread**2, 3.3 * spread)


def _propose(values: Floats, variance: float) -> list[int]:
    """Runs binary segmentation. Sliding windows find short excursions, which a single split would miss."""
    sums = np.concatenate([[0.0], np.cumsum(values - values[0])])
    boundaries, pending = [], [(0, len(values))]
    while pending:
        start, stop = pending.pop()
        size, first = stop - start, SHORTEST if start else SHORTEST_FIRST
        if size < first + SHORTEST:
            continue
        part = sums[start : stop + 1] - sums[start]
        before = np.arange(first, size - SHORTEST + 1)
        gains = (part[before] - part[-1] / size * before) ** 2 * size / (before * (size - before))
        best = int(gains.argmax())
        gain, boundary = gains[best], first + best
        for width in WINDOWS:
            if size > 2 * width:
                gains = (part[2 * width :] - 2 * part[width:-width] + part[: -2 * width]) ** 2 / (2 * width)
                best = int(gains.argmax())
                if (local := gains[best] - variance * math.log(size / width)) > gain:
                    gain, boundary = local, width + best
        if gain > PROPOSE * variance:
            boundaries.append(start + boundary)
            pending += [(start, start + boundary), (start + boundary, stop)]
    return sorted(boundaries)


def _refine_boundaries(values: Floats, segments: list[Segment], noise: ResidualNoise) -> list[Segment]:
    """Moves each change point to the most likely place between its two segments."""
    segments = _with_steady_ends(values, segments, noise)
    for index in range(len(segments) - 1):
        left, right = segments[index : index + 2]
        if (boundary := _likeliest_boundary(values, left, right, noise)) != left.stop:
            segments[index] = Segment.of(values, left.start, boundary, noise)
            segments[index + 1] = Segment.of(values, boundary, right.stop, noise)
    return _with_steady_ends(values, segments, noise)


def _with_steady_ends(values: Floats, segments: list[Segment], noise: ResidualNoise) -> list[Segment]:
    if len(segments) == 1:
        return segments
    first = _without_overshoot(values, segments[0], segments[1], noise)
    return [first, *segments[1:-1], _without_overshoot(values, segments[-1], segments[-2], noise)]


def _without_overshoot(values: Floats, end: Segment, beside: Segment, noise: ResidualNoise) -> Segment:
    """If two of an end segment's three points agree, a third that overshoots them counts as one of them."""
    if end.stop - end.start != SHORTEST:
        return end
    outwards = (values[end.start : end.stop] - beside.mean) * math.copysign(1, end.mean - beside.mean)
    near, between, far = (end.start + int(each) for each in outwards.argsort())
    if not abs(values[between] - values[near]) < noise.outlier_limit < abs(values[far] - values[between]) / 2:
        return end
    drawn_in = values.copy()
    drawn_in[far] = values[between]
    return Segment.of(drawn_in, end.start, end.stop, noise)


def _likeliest_boundary(values: Floats, left: Segment, right: Segment, noise: ResidualNoise) -> int:
    part = values[left.start : right.stop]
    old, new = part - left.mean, part - right.mean
    stays, moved = noise.negative_log_likelihood(old, old), noise.negative_log_likelihood(new, new)
    # costs[i] is the cost of a change point before part[i + 1].
    costs = np.cumsum(stays - moved) - stays + noise.negative_log_likelihood(new, old)
    first = SHORTEST if left.start else SHORTEST_FIRST
    costs = costs[first - 1 : len(part) - SHORTEST]
    likelihood = np.exp(costs.min() - costs)
    # If the place is uncertain, one with likely neighbours leaves the fewest commits to search.
    return left.start + first + int(np.convolve(likelihood, [1, 1, 1.06, 1, 1])[2:-2].argmax())


def _prune(values: Floats, segments: list[Segment], noise: ResidualNoise, residuals: Floats) -> list[Segment]:
    outliers = residuals[np.abs(residuals) > noise.outlier_limit]

    def margin(index: int) -> float:
        return _margin(segments[index], segments[index + 1], noise, outliers, values)

    margins = [margin(index) for index in range(len(segments) - 1)]
    while margins and (weakest := min(margins)) < 0:
        index = margins.index(weakest)
        segments[index : index + 2] = [
            Segment.of(values, segments[index].start, segments[index + 1].stop, noise)
        ]
        del margins[index]
        for beside in range(max(index - 1, 0), min(index + 1, len(margins))):
            margins[beside] = margin(beside)
    return segments


def _margin(left: Segment, right: Segment, noise: ResidualNoise, outliers: Floats, values: Floats) -> float:
    """Returns how far a change point's score exceeds what noise could reach, or a negative number."""
    short, long = (left, right) if left.points < right.points else (right, left)
    gap, total = short.mean - long.mean, len(values)
    # A chance segment at an end has one possible position, but one in the interior has many.
    inside = short.start > 0 and short.stop < total
    if len(outliers) > 1 and gap:
        share = max(int(np.count_nonzero(np.abs(outliers / gap - 1) < 0.5)) - 1, 0) / total
        if share**short.points * (total if inside else 1) > COINCIDENCE:
            return -math.inf
    # An interior segment must also be significant without one of its points.
    score = _squared_score(values, left, right, noise) * (1 - inside / short.points)
    places = 2 * math.log(total) + inside * math.log(total / (2 * short.points)) / 2
    # A shift within the noise may be a slow random walk, which the autocorrelation at lag 1 misses.
    small_shift_penalty = KEEP * max(0.0, 1 - gap**2 / (4 * noise.variance))
    return noise.as_z_score(score) - KEEP - places - small_shift_penalty


def _squared_score(values: Floats, left: Segment, right: Segment, noise: ResidualNoise) -> float:
    """Returns the gap's squared t score. With autocorrelated noise, the jump itself also measures the gap."""
    gap, variance = right.mean - left.mean, left.error(noise) + right.error(noise)
    last, first = float(values[left.stop - 1]) - left.mean, float(values[right.start]) - right.mean
    usual = (
        max(abs(last), abs(first)) < noise.outlier_limit
        and max(left.variance, right.variance) < 3 * noise.variance
    )
    if usual and noise.correlation > 0.3:
        of_jump = 2 * noise.variance * (1 - noise.correlation)
        shared = noise.variance * (1 / left.points + 1 / right.points)
        weight = min(max((variance - shared) / max(variance + of_jump - 2 * shared, variance), 0.0), 1.0)
        gap += weight * (first - last)
        variance = (1 - weight) ** 2 * variance + weight**2 * of_jump + 2 * weight * (1 - weight) * shared
    return gap**2 / variance

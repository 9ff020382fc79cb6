"""Samples providers alternately until their estimates settle. It knows nothing of devices."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median

WARM_UP_S = 0.05
# Sampling lasts at least this long, so that a GPU has time to reach its power cap. Short calls need less.
SHORTEST_S, SHORTEST_FOR_SHORT_CALLS_S = 0.2, 0.1
FEWEST_SAMPLES = 3
SETTLING_SAMPLES = 10
MOST_SAMPLES = 200
PRECISION = 0.001
DRIFT = 0.003

Sampler = Callable[[], float | None]


def settled(samples: Sequence[float]) -> bool:
    """Whether the median is known to PRECISION, and the later half agrees with the earlier."""
    if len(samples) < SETTLING_SAMPLES:
        return False
    middle = median(samples)
    # 1.4826 turns a median deviation into a standard one; a median's error is 1.2533 times a mean's.
    error = 1.4826 * 1.2533 * median(abs(sample - middle) for sample in samples) / math.sqrt(len(samples))
    half = len(samples) // 2
    return (
        error <= PRECISION * middle and abs(median(samples[:half]) - median(samples[half:])) <= DRIFT * middle
    )


def sample_interleaved(
    samplers: Mapping[str, Sampler],
    budget_s: float,
    after_round: Callable[[], None] = lambda: None,
    clock: Callable[[], float] = time.monotonic,
    shortest_s: float = SHORTEST_S,
) -> dict[str, list[float]]:
    """Each provider's samples. One whose sampler gives None has failed, and leaves.

    All go on until the last has settled, so that all saw the same clocks and temperature.
    """
    samples: dict[str, list[float]] = {name: [] for name in samplers}

    def one_round(first: int) -> None:
        names = list(samples)
        first %= max(len(names), 1)
        for name in names[first:] + names[:first]:
            if (sample := samplers[name]()) is None:
                del samples[name]
            else:
                samples[name].append(sample)

    start = clock()
    while samples and clock() - start < min(WARM_UP_S, budget_s):
        one_round(0)
    for taken in samples.values():
        taken.clear()
    start = clock()
    for rounds in range(1, MOST_SAMPLES + 1):
        one_round(rounds)
        after_round()
        spent = clock() - start
        if not samples or (spent >= budget_s and rounds >= FEWEST_SAMPLES):
            break
        if spent >= shortest_s and all(map(settled, samples.values())):
            break
    return samples

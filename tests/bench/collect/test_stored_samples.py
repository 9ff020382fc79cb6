"""The samples that are stored for a timing call. These ones are generated."""

import math
from statistics import median

import pytest

from warpwatch.bench.collect.timing_calls import stored_samples


def test_thinning_keeps_the_median_though_every_fifth_call_is_slow():
    samples = [5000.0 if call % 5 == 0 else 1000.0 + call for call in range(1000)]
    kept = stored_samples(each / 1e6 for each in samples)
    assert (len(kept), kept.count(5000.0)) == (200, 40)
    assert median(kept) == pytest.approx(median(samples), rel=0.002)


def test_thinning_keeps_the_order_in_which_a_drift_shows():
    kept = stored_samples(range(2000, 1000, -1))
    assert kept == sorted(kept, reverse=True)


def test_a_few_samples_are_all_kept_unless_they_are_no_times():
    assert stored_samples([3.004e-6, math.inf, 0, math.nan, 2e-6]) == [3, 1, 2]

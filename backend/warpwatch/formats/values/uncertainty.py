"""Works out how exact a figure is, from its printed digits and from the statistics beside it."""

import math
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from statistics import NormalDist

from warpwatch.schema.run import Uncertainty

# Less rounding than this changes no verdict, so it is not stored.
_LEAST_ROUNDING = 1e-4
_Z = NormalDist().inv_cdf
# How many standard deviations each measure of spread spans, if the samples are normal.
_IN_DEVIATIONS = {"stddev": 1.0, "iqr": 1.349, "mad": 0.6745}


def rounding_in(column: Iterable[Decimal]) -> Callable[[Decimal], float]:
    """Return a function that gives half of a figure's last digit, as a share of the figure.

    Python and spreadsheets drop trailing zeros, so 12.5 beside 13.125 is taken to be 12.500. The column's
    other figures show how many decimals, or how many significant digits, were printed.
    """
    printed = [number.as_tuple() for number in column]
    finest = min((int(each.exponent) for each in printed), default=0)
    digits = max((len(each.digits) for each in printed), default=1)
    return lambda number: float(Decimal(5).scaleb(max(finest, number.adjusted() - digits + 1) - 1) / number)


def relative_spread(figure: float, statistics: Mapping[str, float], samples: int | None) -> float | None:
    """Estimate the samples' standard deviation, as a share of the figure.

    ``statistics`` are in the figure's unit, under names such as ``stddev``, ``p20`` and ``max``.
    """
    if samples == 1:
        return None
    for name, span in _IN_DEVIATIONS.items():
        if name in statistics:
            return statistics[name] / span / figure
    if "stderr" in statistics:
        return statistics["stderr"] * math.sqrt(samples or 1) / figure
    quantiles = {float(name[1:]) / 100: value for name, value in statistics.items() if name[0] == "p"}
    if quantiles.keys() - {0.5}:
        # Timings have long tails, so the quantiles nearest to the quartiles say most about the bulk.
        quantiles.setdefault(0.5, figure)
        low = min((each for each in quantiles if each <= 0.5), key=lambda each: abs(each - 0.25))
        high = min((each for each in quantiles if each > low), key=lambda each: abs(each - 0.75))
        return abs(quantiles[high] - quantiles[low]) / (_Z(high) - _Z(low)) / figure
    if "min" in statistics and "max" in statistics:
        expected_range = 2 * _Z(1 - 0.6 / (min(samples, 10**9) + 0.25)) if samples else 4
        return abs(statistics["max"] - statistics["min"]) / expected_range / figure
    return None


def uncertainty(
    rounding: float = 0, spread: float | None = None, samples: float | None = None
) -> Uncertainty | None:
    """Return what is worth storing of these, or None. A spread of zero was rounded away, and says nothing."""
    found = Uncertainty(
        rounding=float(f"{rounding:.4g}") if rounding >= _LEAST_ROUNDING else None,
        spread=float(f"{spread:.4g}") if spread and 0 < spread <= 1e6 else None,
        samples=round(samples) if samples and 1 < samples < 2**63 else None,
    )
    return found if found.rounding or found.spread or found.samples else None

"""Checks a comparison's verdicts against the comparison itself.

Each pair is first judged alone. But two runs can differ by far more than their samples suggest, which the
controls show, and among thousands of pairs some lie far out by chance.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import NormalDist

import numpy as np

from warpwatch.analysis.changepoints.steps.segment_stats import Floats, fast_median
from warpwatch.analysis.compare.measurement import Reading
from warpwatch.analysis.compare.noise import RunNoise
from warpwatch.analysis.compare.verdicts import WIDTH
from warpwatch.analysis.machine.controls import binary_key, is_library, is_unaffected
from warpwatch.analysis.machine.effect import (
    CLEARLY,
    FEWEST_CONTROLS,
    LASTING_RUNS,
    MARGIN,
    MachineEffect,
    peak_shift,
)
from warpwatch.analysis.machine.population import LEAST_NOISE, Population, numbered
from warpwatch.analysis.series.points import cost, is_speed
from warpwatch.schema.alerts import upgrades_between
from warpwatch.schema.answers.comparison import Cause, Pair
from warpwatch.units import formatting

# The chance that noise makes any pair of a comparison slower.
_FALSE_ALARMS = 0.025
_FEWEST_CASES = 4


@dataclass(slots=True)
class TimedPair:
    """A pair with a ratio, the latest ok reading of each side, and the series' noise if history has it."""

    pair: Pair
    base: Reading
    head: Reading
    noise: RunNoise | None


def withdraw_unsupported(timed: Sequence[TimedPair]) -> list[str]:
    """Makes a slower or faster pair unsure if its change does not stand out. Returns notes for the reader."""
    timed = [each for each in timed if is_speed(each.head)]
    changed = [index for index, each in enumerate(timed) if each.pair.verdict in ("slower", "faster")]
    inconclusive = [index for index, each in enumerate(timed) if each.pair.inconclusive]
    if not changed and not inconclusive:
        return []
    spread = _Spread(timed)
    for index in inconclusive if spread.is_known else ():
        # However wide its own interval is, a pair that did what unchanged code did has its answer.
        shift = spread.shifts[index]
        timed[index].pair.inconclusive = bool(shift > CLEARLY and shift > spread.limit(index))
    # Bonferroni's correction. It widens an interval only beyond about a hundred pairs.
    widening = max(NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(timed)) / WIDTH, 1)
    by_controls = by_chance = 0
    for index in changed:
        pair, shift = timed[index].pair, float(spread.shifts[index])
        own, limit = widening * (math.log((pair.interval or (1, 1))[1]) - shift), spread.limit(index)
        if abs(shift) > (half := max(own, limit)):
            continue
        pair.verdict, pair.interval = "unsure", (math.exp(shift - half), math.exp(shift + half))
        if abs(shift) <= limit:
            by_controls += 1
            pair.noise = "controls"
            if not any(cause.kind == "machine" for cause in pair.causes):
                pair.causes.insert(0, Cause(kind="machine", text="unchanged code moved about as far"))
        else:
            by_chance += 1
    reasons = {
        "the controls show that these runs differ by as much": by_controls,
        f"chance moves some of {len(timed):,} pairs that far": by_chance,
    }
    return [
        f"Unsure because {why}: {formatting.count(count, 'pair')}." for why, count in reasons.items() if count
    ]


class _Spread:
    """Measures how far unchanged code moved between the two sides."""

    def __init__(self, timed: Sequence[TimedPair]) -> None:
        self._pairs = [each.pair for each in timed]
        self.shifts = np.log([each.pair.ratio or 1 for each in timed])
        base, head = timed[-1].base.run, timed[-1].head.run
        upgraded = upgrades_between(base.software, head.software)
        # A series' key is quicker to read than the same names in a pair.
        kernels = [(each.head.series.key[0], each.head.series.key[2]) for each in timed]
        libraries = np.array([is_library(provider) for _, provider in kernels])
        controls = np.array([_is_control(each, upgraded) for each in timed])
        self._population = Population(
            durations=np.log([cost(each.base) or 1 for each in timed]),
            noises=np.array(
                [max(each.noise.deviation, LEAST_NOISE) if each.noise else math.nan for each in timed]
            ),
            methods=numbered([each.head.series.method for each in timed]),
            benchmarks=numbered([benchmark for benchmark, _ in kernels]),
            kernels=numbered(kernels),
        )
        is_same_host = base.machine.name is not None and base.machine.name == head.machine.name
        self._effect = MachineEffect(
            self._population,
            self.shifts,
            libraries,
            controls,
            peak_shift([base], [head]),
            lambda: not is_same_host,
            # On one host, a slowdown of everything is put down to the code unless the peaks fell too.
            runs=LASTING_RUNS if is_same_host else 1,
        )
        # Between two models of GPU, the machine's effect is what the comparison is for.
        self.is_known = base.machine.device == head.machine.device and controls.sum() >= FEWEST_CONTROLS
        groups = defaultdict(list)
        for index, kernel in enumerate(kernels):
            groups[kernel].append(index)
        self._kernels = {key: each for key, each in groups.items() if len(each) >= _FEWEST_CASES}
        self._whole_kernels = {sign: self._moved_as_a_whole(sign) for sign in (1.0, -1.0)}
        # A baseline that moved as a whole has other inputs or other code, and so says nothing about noise.
        self._steady = controls.copy()
        for key in chain(*self._whole_kernels.values()):
            self._steady[self._kernels[key]] = False

    def limit(self, index: int) -> float:
        """Returns how far this pair may have moved, in the direction that it did, with unchanged code."""
        if not self.is_known:
            return 0.0
        pair, sign = self._pairs[index], math.copysign(1, self.shifts[index])
        if (limit := self._whole_kernels[sign].get((pair.benchmark, pair.provider))) is not None:
            return limit
        population, effect = self._population, self._effect
        traits = population.traits(index, effect.libraries[index])
        # A baseline that no upgrade changed is a sample of the noise, and so counts towards its own limit.
        is_sample = traits.is_library and (pair.benchmark, pair.provider) in self._kernels
        among = self._steady if is_sample else self._steady & population.others(traits)
        # Whatever disturbs a long case can disturb a shorter one as much.
        similar = population.similar(traits, among, or_longer=True)
        if len(similar) < FEWEST_CONTROLS:
            return effect.allowance(traits, sign)
        shifts = self.shifts[similar] * population.dilutions(traits, similar)
        distances = sign * (shifts - fast_median(shifts))
        if not effect.is_disturbed(-sign):
            # Noise has no direction, so controls that moved the other way count too.
            distances = np.abs(distances)
        spread = float((distances * population.scales(traits, similar)).max())
        return max(effect.allowance(traits, sign), MARGIN * spread)

    def _moved_as_a_whole(self, sign: float) -> dict[tuple[str, str], float]:
        """Finds the kernels of which most cases moved further than most cases of the controls did.

        A machine hits only a kernel's launch-bound cases, so this shows a change that no one case could.
        """
        found: dict[tuple[str, str], float] = {}
        if self._effect.is_disturbed(sign):
            # Some kernels are launch bound in every case.
            return found
        quartiles = {key: _lower_quartile(sign * self.shifts[each]) for key, each in self._kernels.items()}
        for is_baseline in (False, True):
            references = self._effect.references(is_baseline)
            theirs = sorted(quartiles[key] for key, each in self._kernels.items() if references[each].all())
            # The largest is left out, since it may be a kernel that really changed.
            limit = max([CLEARLY, *(MARGIN * each for each in theirs[-2:-1] or theirs)])
            found |= {
                key: limit
                for key in quartiles
                if is_library(key[1]) == is_baseline and quartiles[key] > limit
            }
        return found


def _is_control(timed: TimedPair, upgraded: Collection[str]) -> bool:
    old, new = timed.base, timed.head
    if is_library(provider := new.series.key[2]):
        return is_unaffected(provider, upgraded)
    return binary_key(old.series.method, old.kernels) == binary_key(new.series.method, new.kernels) != 0


def _lower_quartile(values: Floats) -> float:
    return float(np.sort(values)[len(values) // 4])

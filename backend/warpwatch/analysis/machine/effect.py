"""Estimates how far the machine alone may have moved each series between two sets of runs.

A slow host hits short, launch-bound cases hard and long ones hardly at all, so there is no single factor for
a run. Each series is held against the controls that resemble it. Shifts are logarithms of ratios of costs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import numpy as np

from warpwatch.analysis.changepoints.steps.segment_stats import Floats, fast_median
from warpwatch.analysis.machine.population import Indices, Mask, Population, Traits
from warpwatch.schema.api import RunSummary
from warpwatch.schema.run import Run

# The spread of fewer series than this says too little.
FEWEST_CONTROLS = 8
# The largest of a sample is exceeded by a second sample every other time, so a limit lies well beyond it.
MARGIN = 2.0
# Two healthy GPUs of one model differ by less than this.
CLEARLY = math.log1p(0.05)
# A slowdown of this many runs in a row is not a passing disturbance.
LASTING_RUNS = 5
_MOST_REFERENCES = 2500
_WIDESPREAD, _FEWEST_MOVED = 0.1, 4
# The most that a working machine does to a time: it doubles it, and adds two milliseconds of launches.
_MOST_RATIO, _MOST_OVERHEAD_NS = 2, 2e6


@dataclass(frozen=True)
class MachineEffect:
    """``shifts`` is how far each series moved, and NaN where a side lacks it.

    ``libraries`` marks the baselines from other libraries, and ``controls`` the series whose code is known to
    be unchanged. ``peak_shift`` is from the function of that name. ``runs`` counts the later runs.
    """

    population: Population
    shifts: Floats
    libraries: Mask
    controls: Mask
    peak_shift: float | None
    is_other_host: Callable[[], bool]
    runs: int

    def allowance(self, traits: Traits, sign: float) -> float:
        """Returns the largest shift in this direction that the machine may have caused in such a series."""
        if self.is_shared_code(sign):
            return 0.0
        most = math.log(_MOST_RATIO + _MOST_OVERHEAD_NS / math.exp(traits.duration))
        references = self._sampled_references[bool(traits.is_library)]
        by_launches = 0.0
        if is_disturbed := self.is_disturbed(sign):
            references = references | self._sampled_references[False]
            if traits.duration < math.log(_MOST_OVERHEAD_NS):
                # A short case that is GPU bound on every usual host can be launch bound on this one.
                traits = traits._replace(noise=math.nan)
                by_launches = self._launch_allowance(traits, references, sign)
        similar = self.population.similar(traits, references & self.population.others(traits))
        by_peaks = MARGIN * abs(self.peak_shift or 0) * self.peaks_moved(sign)
        if len(similar) < FEWEST_CONTROLS:
            return by_peaks
        # What even the longest controls show is the GPU's, and the rest is the host's.
        of_gpu = self._shift_of_longest
        shifts = sign * (
            of_gpu + (self.shifts[similar] - of_gpu) * self.population.dilutions(traits, similar)
        )
        centre = max(fast_median(shifts), 0)
        excess = (shifts - centre) * self.population.scales(traits, similar)
        highest = highest_by_benchmark(excess, self.population.benchmarks[similar])
        # A commit can change a few benchmarks' inputs, and so their controls. That must not excuse the rest,
        # so a large allowance takes a quarter of the benchmarks, or two of them on a disturbed machine.
        by_two, by_quarter = (
            centre + MARGIN * float(highest[rank]) for rank in (1, max(len(highest) // 4, 1))
        )
        limit = max(by_two if is_disturbed else min(by_two, CLEARLY), by_quarter, 1.25 * centre, by_launches)
        return max(min(limit, most + abs(self._shift_of_longest)), by_peaks)

    def _launch_allowance(self, traits: Traits, references: Mask, sign: float) -> float:
        """Returns the shift of a series that gains or loses as much time as longer controls did.

        The shortest controls may be so cheap to launch that a slow host leaves them alone, while a Triton
        kernel of the same length waits for its Python launcher.
        """
        population = self.population
        longer = (population.durations > traits.duration) & (
            population.durations < math.log(_MOST_OVERHEAD_NS)
        )
        hit = population.similar(traits, references & longer & self.moved(sign) & population.others(traits))
        if len(hit) < FEWEST_CONTROLS:
            return 0.0
        delays = np.exp(population.durations[hit] - traits.duration) * np.abs(np.expm1(self.shifts[hit]))
        return math.log1p(MARGIN * fast_median(delays))

    def is_disturbed(self, sign: float) -> bool:
        """Whether the machine as a whole moved in this direction."""
        return self._is_disturbed[sign > 0]

    def moved(self, sign: float) -> Mask:
        """Marks the series that moved in this direction by clearly more than they usually do."""
        return sign * self.shifts > np.fmax(CLEARLY, 2 * self.population.noises)

    def peaks_moved(self, sign: float) -> bool:
        return sign * (self.peak_shift or 0) > CLEARLY

    def references(self, is_library: bool) -> Mask:
        """Marks the series that would have moved along with a series if the machine was the cause.

        A library's baseline is held against the project's kernels. If only baselines slow down, the library
        has changed, even where no run recorded its version.
        """
        if is_library and not (self.controls & self.libraries).any():
            return np.isfinite(self.shifts) & self.controls
        return np.isfinite(self.shifts) & (~self.libraries if is_library else self.controls)

    @cached_property
    def _sampled_references(self) -> dict[bool, Mask]:
        """Every series is held against the references, so a huge project uses a sample of them."""
        share = min(_MOST_REFERENCES / max(int(np.isfinite(self.shifts).sum()), 1), 1)
        is_drawn = np.random.default_rng(0).random(len(self.shifts)) < share
        return {is_library: self.references(is_library) & is_drawn for is_library in (False, True)}

    @cached_property
    def _is_disturbed(self) -> dict[bool, bool]:
        return {
            sign > 0: (self.peaks_moved(sign) or self._is_widespread(self.controls, sign))
            and self._is_widespread(~self.libraries, sign)
            and not self.is_shared_code(sign)
            for sign in (1, -1)
        }

    def _is_widespread(self, among: Mask, sign: float) -> bool:
        masks = self.moved(sign), self.moved(-sign), np.isfinite(self.shifts)
        return is_widespread(*(int(np.count_nonzero(among & each)) for each in masks))

    def is_shared_code(self, sign: float) -> bool:
        """Whether the controls were moved by something that all benchmarks share, such as a global setting.

        Only a slower GPU slows the longest cases too. That is believed if the measured peaks agree, or for as
        long as it may be a passing disturbance or another host.
        """
        if sign * self._shift_of_longest <= CLEARLY or sign * (self.peak_shift or 0) > CLEARLY / 2:
            return False
        is_lasting = self.runs >= LASTING_RUNS
        if self.peak_shift is None:
            return is_lasting and not self.is_other_host()
        return is_lasting or not self.is_other_host()

    @cached_property
    def _shift_of_longest(self) -> float:
        indices = np.flatnonzero(self.references(False))
        longest = indices[np.argsort(self.population.durations[indices])[len(indices) * 3 // 4 :]]
        return fast_median(self.shifts[longest]) if len(longest) else 0.0


def is_widespread(along: int, against: int, total: int) -> bool:
    """Whether many series moved one way. Noise moves as many the other way, so only a surplus counts."""
    return along - 2 * against >= max(_WIDESPREAD * total, _FEWEST_MOVED)


def highest_by_benchmark(values: Floats, benchmarks: Indices) -> Floats:
    """Returns each benchmark's highest value, highest first. A single benchmark gives all its values."""
    order = np.argsort(-values)
    firsts = np.sort(np.unique(benchmarks[order], return_index=True)[1])
    return values[order[firsts] if len(firsts) > 1 else order]


def peak_shift(before: Sequence[Run | RunSummary], after: Sequence[Run | RunSummary]) -> float | None:
    """Returns how much slower the measured peak that changed more became, or None if a side has no peaks.

    PyTorch measures them, so they say nothing across an upgrade of it.
    """
    if len({run.software.get("torch") for run in (before[-1], *after)} - {None}) > 1:
        return None
    shifts = []
    for name in ("copy_gbps", "matmul_tflops"):
        old, new = (
            [peak for run in side if (peak := getattr(run.ceilings, name, None))] for side in (before, after)
        )
        if old and new:
            shifts.append(math.log(median(old) / median(new)))
    return max(shifts, key=abs, default=None)

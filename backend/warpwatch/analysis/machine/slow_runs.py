"""Finds the runs whose machine was slow and the hosts that are slower than the rest, with the evidence."""

import math
from collections.abc import Sequence

import numpy as np

from warpwatch.analysis.changepoints.steps.segment_stats import Floats, fast_median
from warpwatch.analysis.machine.effect import CLEARLY, LASTING_RUNS, MachineEffect, is_widespread
from warpwatch.analysis.machine.track import TrackView
from warpwatch.units import formatting

# A run is compared with the median of this many before it.
USUAL_RUNS = 12
_FEWEST_USUAL_RUNS, _FEWEST_HOST_RUNS = 3, 2


def slow_run_evidence(track: TrackView, order: int, count: int) -> str | None:
    """Says why a run's machine is taken to be slow, if it is. The track has ``count`` runs."""
    if not (effect := _slow_effect(track, order, order)):
        return None
    first = order
    while first > order - USUAL_RUNS and _slow_effect(track, first - 1, first - 1):
        first -= 1
    lasting = tuple(range(first, first + LASTING_RUNS))
    if lasting[-1] < count and _slow_effect(track, first, lasting[-1]):
        # A slowdown that lasts may turn out to be a commit's, and is then reported as that.
        together = track.effect(_usual_runs(first), lasting)
        if together and together.is_shared_code(1):
            return None
    return _describe(effect)


def slower_hosts(track: TrackView, hosts: dict[int, str]) -> dict[str, str]:
    """Describes each host whose controls are slower than the other hosts'. ``hosts`` is by order."""
    found = {}
    for host in set(hosts.values()):
        own, others = (
            tuple(sorted(o for o in hosts if (hosts[o] == host) == is_own)) for is_own in (True, False)
        )
        effect = track.effect(others, own) if min(len(own), len(others)) >= _FEWEST_HOST_RUNS else None
        if effect is None:
            continue
        # The difference between the hosts inflates each series' noise, so that cannot set the limit here.
        shifts = effect.shifts[effect.controls & np.isfinite(effect.shifts)]
        slower = shifts[shifts > CLEARLY]
        if is_widespread(len(slower), int(np.count_nonzero(shifts < -CLEARLY)), len(shifts)):
            found[host] = _sentence([_share(slower, len(shifts), "controls"), *_peaks(effect)])
        elif effect.peaks_moved(1):
            found[host] = _sentence(_peaks(effect))
    return found


def _usual_runs(order: int) -> tuple[int, ...]:
    return tuple(range(max(order - USUAL_RUNS, 0), order))


def _slow_effect(track: TrackView, reference: int, order: int) -> MachineEffect | None:
    """Returns a run's effect against the runs before ``reference``, if its machine was slow."""
    if reference < _FEWEST_USUAL_RUNS:
        return None
    # Most runs end here, which saves reading their kernels.
    shifts = track.shifts(_usual_runs(reference), (order,))[~track.libraries]
    if not is_widespread(int(np.count_nonzero(shifts > CLEARLY)), 0, int(np.isfinite(shifts).sum())):
        return None
    effect = track.effect(_usual_runs(reference), (order,))
    return effect if effect and effect.is_disturbed(1) else None


def _describe(effect: MachineEffect) -> str:
    moved, timed = effect.moved(1), np.isfinite(effect.shifts)
    groups = {"controls": effect.controls, "other series": ~effect.controls}
    parts = [
        _share(effect.shifts[among & moved], int(np.count_nonzero(among & timed)), noun)
        for noun, among in groups.items()
        if (among & moved).any()
    ]
    return _sentence([*parts, *_peaks(effect)])


def _share(slower: Floats, total: int, noun: str) -> str:
    change = formatting.change(math.exp(fast_median(slower)))
    return f"{len(slower):,} of {total:,} {noun} were slower (median {change})"


def _peaks(effect: MachineEffect) -> list[str]:
    lost = formatting.percent(-math.expm1(-(effect.peak_shift or 0)))
    return [f"a measured peak of the GPU was {lost} lower"] * effect.peaks_moved(1)


def _sentence(parts: Sequence[str]) -> str:
    text = formatting.listed(parts)
    return f"{text[0].upper()}{text[1:]}."

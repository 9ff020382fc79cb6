"""Spreads work that only every nth step does, such as an optimizer's update, over all the steps.

A step that does such work would otherwise be left out as disturbed, and the work would seem to cost nothing.
Work that is rarer than that stays out of the step.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

from warpwatch.formats.traces.names import stable_name
from warpwatch.formats.traces.timeline import Activity, Step
from warpwatch.schema.run import FEWEST_PERIODS, usual_mean, usual_range


def in_whole_periods(steps: list[Step], warm_up: int) -> list[Step]:
    """Marks the steps that do periodic work, and keeps whole periods after the first ``warm_up`` steps.

    The work's share of a step then does not depend on how many steps were recorded. Its first occurrence is
    warm-up too, since that may compile and autotune.
    """
    counts = [_launch_counts(step.activities) for step in steps]
    schedules = {
        schedule for name in set[str]().union(*counts) for schedule in _schedules([c[name] for c in counts])
    }
    marked = [
        step._replace(periodic_work=frozenset(each for each in schedules if index in each))
        for index, step in enumerate(steps)
    ][max([warm_up, *(each.start + 1 for each in schedules)]) :]
    cycle = math.lcm(*(each.step for each in schedules))
    return marked[len(marked) % cycle :] if cycle < len(marked) else marked


def _schedules(counts: Sequence[int]) -> Iterator[range]:
    """Yields the evenly spaced steps in which a kernel has the same added launches.

    A step that autotunes has even more. The very first step is no evidence, since it often does.
    """
    least, steps_with = min(counts[len(counts) // 2 :]), defaultdict(list)
    for index, count in enumerate(counts):
        if index and count > least:
            steps_with[count].append(index)
    for count, alike in steps_with.items():
        if (period := math.gcd(*(each - alike[0] for each in alike))) > 1:
            schedule = range(alike[0] % period or period, len(counts), period)
            if len(schedule) >= FEWEST_PERIODS and all(counts[each] >= count for each in schedule):
                yield schedule


def split_off_extra_launches(steps: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """Parts each step into its usual launches, and those that periodic work adds to the usual kernels.

    Periodic work mostly ends a step, so a kernel's last launches are taken for the added ones.
    """
    plain = next((step.activities for step in reversed(steps) if not step.periodic_work), [])
    usual = _launch_counts(plain)
    own_steps, extra_steps = [], []
    for step in steps:
        own, extra = _split(step.activities, usual, math.inf) if step.periodic_work else (step.activities, [])
        own_steps.append(step._replace(activities=own))
        extra_steps.append(step._replace(activities=extra))
    return own_steps, extra_steps


def without_rare_launches(steps: Sequence[Step]) -> list[Step]:
    """Takes from each disturbed step the launches that no other step of its kind has as many of.

    Such a step is no part of the step's time, so its extra launches must be no part of the step's kernels.
    """
    gpus_ns = spread_evenly([step.gpu_ns for step in steps], steps)
    least_ns, most_ns = usual_range(gpus_ns)
    are_usual = [least_ns <= each <= most_ns for each in gpus_ns]
    most = defaultdict[frozenset[range], Counter[str]](Counter)
    for step in compress(steps, are_usual):
        most[step.periodic_work] |= _launch_counts(step.activities)
    counted = list(steps)
    for index, step in enumerate(steps):
        if not are_usual[index] and step.periodic_work in most:
            kept, _ = _split(step.activities, most[step.periodic_work], 0)
            counted[index] = step._replace(activities=kept)
    return counted


def _launch_counts(activities: Sequence[Activity]) -> Counter[str]:
    return Counter(stable_name(each.name) for each in activities)


def _split(
    activities: Sequence[Activity], limits: Mapping[str, int], default: float
) -> tuple[list[Activity], list[Activity]]:
    """Parts the launches within each kernel's limit from the later ones. Other kernels get ``default``."""
    own, extra, seen = list[Activity](), list[Activity](), Counter[str]()
    for each in activities:
        seen[name := stable_name(each.name)] += 1
        (extra if seen[name] > limits.get(name, default) else own).append(each)
    return own, extra


def spread_evenly(times_ns: Sequence[float], steps: Sequence[Step]) -> list[float]:
    """Scales the times of each kind of step to the mean of all. Their noise, and any disturbance, stay."""
    kinds = defaultdict(list)
    for time_ns, step in zip(times_ns, steps, strict=True):
        kinds[step.periodic_work].append(time_ns)
    means_ns = {kind: usual_mean(same) for kind, same in kinds.items()}
    if len(kinds) == 1 or not all(means_ns.values()):
        return list(times_ns)
    mean_ns = sum(means_ns[step.periodic_work] for step in steps) / len(steps)
    return [each * mean_ns / means_ns[step.periodic_work] for each, step in zip(times_ns, steps, strict=True)]

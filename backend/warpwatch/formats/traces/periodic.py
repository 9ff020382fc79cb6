"""Spreads work that only every nth step does, such as an optimizer's update, over all the steps.

A step that does such work would otherwise be left out as disturbed, and the work would seem to cost nothing.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from warpwatch.formats.traces.names import stable_name
from warpwatch.formats.traces.timeline import Activity, Step
from warpwatch.schema.run import FEWEST_PERIODS, usual_mean


def in_whole_periods(steps: list[Step], warm_up: int) -> list[Step]:
    """Marks the steps that do periodic work, and keeps whole periods after the first ``warm_up`` steps.

    The work's share of a step then does not depend on how many steps were recorded. Its first occurrence is
    warm-up too, since that may compile and autotune.
    """
    counts = [Counter(stable_name(each.name) for each in step.activities) for step in steps]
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
    usual = Counter(stable_name(each.name) for each in plain)
    own_steps, extra_steps = [], []
    for step in steps:
        own, extra = _split(step.activities, usual) if step.periodic_work else (step.activities, [])
        own_steps.append(step._replace(activities=own))
        extra_steps.append(step._replace(activities=extra))
    return own_steps, extra_steps


def _split(activities: Sequence[Activity], usual: Counter[str]) -> tuple[list[Activity], list[Activity]]:
    own, extra, seen = list[Activity](), list[Activity](), Counter[str]()
    for each in activities:
        seen[name := stable_name(each.name)] += 1
        (extra if 0 < usual[name] < seen[name] else own).append(each)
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

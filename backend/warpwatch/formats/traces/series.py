"""Turns the steps of a program into results: two for the step itself, and one for each kernel and shape."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from statistics import fmean, median

from warpwatch.formats.traces.names import given_params, stable_name
from warpwatch.formats.traces.periodic import split_off_extra_launches, spread_evenly
from warpwatch.formats.traces.steps import STEP
from warpwatch.formats.traces.timeline import Activity, Step
from warpwatch.schema.run import Result, StepPart, usual_mean

# The launches of one series, in each step.
Launches = list[list[Activity]]
# A kernel's stable name, its operator and its inputs.
_Key = tuple[str, str, str]

# Launches that nothing else tells apart are of different shapes if their times differ by both of these.
_SHAPE_RATIO, _SHAPE_GAP_NS = 1.3, 2000
_LONGEST_PLACES = 40


def step_results(
    name: str, steps: Sequence[Step], counted: Sequence[Step], *, has_wall: bool = True
) -> list[Result]:
    """A kernel's samples are its mean launch in each step. The costliest kernel comes first.

    ``counted`` are the same steps, with only the launches that count towards the kernels' series.
    """
    walls_ns = spread_evenly([step.wall_ns for step in steps], steps)
    gpus_ns = spread_evenly([step.gpu_ns for step in steps], steps)
    sums_ns = spread_evenly([sum(each.time_ns for each in step.activities) for step in steps], steps)
    idle_ns, overlap_ns = (
        max(round(each - usual_mean(gpus_ns)), 0)
        for each in (usual_mean(walls_ns), usual_mean(sums_ns, judged_by=gpus_ns))
    )
    periods = sorted({each.step for step in steps for each in step.periodic_work})
    part = partial(StepPart, name=name, steps=len(steps), marked=steps[0].is_marked, periods=periods)
    whole, wall = part(part="gpu", overlap_ns=overlap_ns), part(part="wall", idle_ns=idle_ns)
    own = [
        Result(benchmark=name, provider="wall", method="wall", samples_ns=_samples(walls_ns), step=wall),
        Result(benchmark=name, provider="gpu", method="trace", samples_ns=_samples(gpus_ns), step=whole),
    ]
    kernels: list[tuple[float, int, Result]] = []
    for (kernel, operator, inputs), places, alike in _series(counted):
        params = {"step": "" if name == STEP else name, "op": operator, "inputs": inputs, "launch": places}
        count = fmean(map(len, alike))
        result = _result(kernel, params, [fmean(e.time_ns for e in each) for each in alike if each], alike)
        result.step = StepPart(name=name, part="kernel", steps=len(steps), launches=count)
        result.kernels[0].launches = max(round(count), 1)
        kernels.append((-count * (result.time_ns or 0), len(kernels), result))
    return [*own[not has_wall :], *(result for _, _, result in sorted(kernels))]


def unrepeated_results(label: str, activities: Sequence[Activity]) -> list[Result]:
    """Makes results of kernels that ran outside every step. Their samples are the launches themselves."""
    results = []
    for (kernel, operator, inputs), launches in _by_inputs([Step(list(activities), 0)]).items():
        for places, alike in _by_place(launches):
            params = {"step": label, "op": operator, "inputs": inputs, "launch": places}
            results.append(_result(kernel, params, [each.time_ns for each in alike[0]], alike))
    return results


def _series(steps: Sequence[Step]) -> Iterator[tuple[_Key, str, Launches]]:
    """Yields each series of a step, with the words that tell it from the kernel's other ones."""
    usual, extra = split_off_extra_launches(steps)
    for key, launches in _by_inputs(usual).items():
        for places, alike in _by_place(launches):
            # Counted from another kernel, the same places would be other launches.
            yield key, f"{places} from {steps[0].cut_at}" if places and steps[0].cut_at else places, alike
    for key, launches in _by_inputs(extra).items():
        for places, alike in _by_place(launches):
            yield key, f"{places} periodic".lstrip(), alike


def _by_inputs(steps: Sequence[Step]) -> dict[_Key, Launches]:
    """Inputs that change from step to step, as a growing KV cache does, cannot name a series."""
    keyed = [[((stable_name(e.name), e.operator, e.inputs), e) for e in step.activities] for step in steps]
    seen_in = Counter(key for step in keyed for key in dict(step))
    call_seen_in = Counter(call for step in keyed for call in {key[:2] for key, _ in step})
    groups = defaultdict[_Key, Launches](lambda: [[] for _ in steps])
    for index, step in enumerate(keyed):
        for key, activity in step:
            is_steady = 2 * seen_in[key] > call_seen_in[key[:2]]
            groups[key if is_steady else (key[0], key[1], "varying")][index].append(activity)
    return groups


def _by_place(launches: Launches) -> Iterator[tuple[str, Launches]]:
    """Parts the launches of a step that differ in their code, their grid or their time.

    Each part is named by its places among them, such as "1, 4 of 6", because those outlast a change of all
    three. A step that has another number of launches than most cannot be parted, and is left out.
    """
    count = Counter(len(each) for each in launches if each).most_common(1)[0][0]
    regular = [each for each in launches if len(each) == count]
    variants = defaultdict(list)
    for place in range(count):
        own = [each[place] for each in regular]
        variant = Counter((each.name, each.resources.grid) for each in own).most_common(1)[0][0]
        variants[variant].append((median(each.time_ns for each in own), place))
    parts: list[list[int]] = []
    for timed in map(sorted, variants.values()):
        parts.append([timed[0][1]])
        for (shorter_ns, _), (time_ns, place) in pairwise(timed):
            if time_ns > max(_SHAPE_RATIO * shorter_ns, shorter_ns + _SHAPE_GAP_NS):
                parts.append([])
            parts[-1].append(place)
    if len(parts) == 1:
        yield "", launches
        return
    usable = [each for each in launches if len(each) in (0, count)]
    for places in sorted(map(sorted, parts)):
        yield _label(places, count), [[each[place] for place in places] if each else [] for each in usable]


def _label(places: Sequence[int], count: int) -> str:
    listed = ", ".join(str(place + 1) for place in places)
    if len(listed) > _LONGEST_PLACES:
        first = ", ".join(listed.split(", ")[:4])
        listed = f"{first} and {len(places) - 4} more ({hashlib.sha256(listed.encode()).hexdigest()[:6]})"
    return f"{listed} of {count}"


def _result(name: str, params: dict[str, str], times_ns: Sequence[float], launches: Launches) -> Result:
    variants = Counter((each.name, each.resources) for step in launches for each in step)
    full_name, resources = variants.most_common(1)[0][0]
    return Result(
        benchmark=name,
        params=given_params(params),
        method="trace",
        samples_ns=_samples(times_ns),
        kernels=[resources.kernel(full_name)],
    )


def _samples(times_ns: Sequence[float]) -> list[float]:
    """A profiler can give a very short copy no time at all."""
    return [max(round(each, 1), 1.0) for each in times_ns]

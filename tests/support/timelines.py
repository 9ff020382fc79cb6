"""Generates the timeline of a small model."""

from warpwatch.formats.traces.program import program_results
from warpwatch.formats.traces.steps import find_steps
from warpwatch.formats.traces.timeline import Activity, Range

LAYER = [("norm", 20), ("matmul", 100), ("attention", 60), ("matmul", 300)]
MODEL = [("embed", 30), *LAYER * 8, ("norm", 20), ("matmul", 500)]
MODEL_US = sum(time_us for _, time_us in MODEL)


class Timeline:
    def __init__(self):
        self.activities, self.ranges, self.now = [], [], 0

    def launch(self, kernels, named=None, wait_us=0, **fields):
        start = self.now
        self.now += wait_us * 1000
        for name, time_us in kernels:
            self.activities.append(Activity(name, self.now, self.now + time_us * 1000, self.now, **fields))
            self.now += time_us * 1000
        self.ranges += [Range(named, start, self.now)] if named else []

    def steps(self):
        found = find_steps(self.activities, self.ranges)
        return {
            name: [(each.wall_ns / 1000, each.gpu_ns / 1000) for each in own] for name, own in found.items()
        }

    def results(self, has_ended=False):
        return program_results(self.activities, self.ranges, None, "", has_ended=has_ended)[0]


def training(count, extra=lambda step: [], named="train", model=MODEL, tuning=None):
    """Gives the results of a whole program. ``extra`` gives the kernels that a step adds to the model's.

    With a random generator as ``tuning``, the caches are cold: each new launch is compiled and autotuned.
    """
    timeline, seen = Timeline(), set()
    for step in range(count):
        start = timeline.now
        timeline.now += 200_000
        for launch in [*model, *extra(step)]:
            if tuning and launch not in seen:
                timeline.launch([("flush", 60), launch] * tuning.randint(5, 30), wait_us=3_000_000)
            seen.add(launch)
            timeline.launch([launch])
        timeline.ranges += [Range(named, start, timeline.now)] if named else []
    return timeline.results(has_ended=True)


def every(period, work, phase=-1):
    return lambda step: work * (step % period == phase % period)

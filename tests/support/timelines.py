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

    def results(self):
        return program_results(self.activities, self.ranges, None, "")[0]

"""Two real traces of one program on an H100, and ways to plant a change in them. A planted one is generated.

Each has five training steps of a two-layer Llama with Liger-Kernel 0.8.7.
"""

import functools
import gzip
import json
from pathlib import Path

from warpwatch.formats.base.options import Options
from warpwatch.formats.detect import read_bytes

FILES = Path(__file__).parents[1] / "formats" / "traces"
ON_GPU = ("kernel", "gpu_memcpy", "gpu_memset")


@functools.cache
def _text(name):
    trace = json.loads(gzip.decompress((FILES / f"llama-{name}.json.gz").read_bytes()))
    launching = {each["args"]["External id"] for each in trace["traceEvents"] if each.get("cat") in ON_GPU}
    trace["traceEvents"] = [
        each
        for each in trace["traceEvents"]
        if each["ph"] == "X" and (each["cat"] != "cpu_op" or each["args"]["External id"] in launching)
    ]
    return json.dumps(trace)


class Trace:
    def __init__(self, name="a"):
        self.document = json.loads(_text(name))
        self.events = self.document["traceEvents"]

    def kernels(self, part=""):
        return [each for each in self.events if each["cat"] == "kernel" and part in each["name"]]

    def launches(self):
        """Gives each kernel's name and microseconds, in the order in which they ran."""
        return [(each["name"], each["dur"]) for each in sorted(self.kernels(), key=lambda each: each["ts"])]

    def without(self, *categories):
        self.events[:] = [each for each in self.events if each["cat"] not in categories]
        return self

    def _delay(self, at_us, by_us):
        for each in self.events:
            if each["ts"] >= at_us:
                each["ts"] += by_us
            elif each["cat"] == "user_annotation" and each["ts"] + each["dur"] > at_us:
                each["dur"] += by_us

    def slower(self, part, factor):
        for each in self.kernels(part):
            self._delay(each["ts"] + each["dur"], each["dur"] * (factor - 1))
            each["dur"] *= factor
        return self

    def waiting(self, part, wait_us):
        for each in self.kernels(part):
            self._delay(each["ts"] + each["dur"], wait_us)
        return self

    def followed_by(self, part, name=None):
        for each in self.kernels(part):
            self._delay(end_us := each["ts"] + each["dur"], each["dur"])
            self.events.append({**each, "ts": end_us, "name": name or each["name"]})
        return self

    def renamed(self, part, name, **arguments):
        for each in self.kernels(part):
            each.update(name=name, args=each["args"] | arguments)
        return self

    def run(self, **options):
        [run] = read_bytes("trace.json", json.dumps(self.document).encode(), Options(**options))
        return run

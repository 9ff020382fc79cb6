"""Stands in for an environment's Python, with no torch to import: reports what the checkout's file says.

kernels.json maps each benchmark to fields of its result. Its times are made up, and its device says so.
"""

import json
import os
import sys
import time

# As in a real measuring process, lines are written whole, since the worker writes to the same log.
for stream in (sys.stdout, sys.stderr):
    stream.reconfigure(line_buffering=True, write_through=False)
with open(sys.argv[2]) as file:  # noqa: PTH123 (pathlib would double the time to start)
    plan = json.load(file)
with open("kernels.json") as file:  # noqa: PTH123
    benchmarks = json.load(file)
pipe = os.open(plan["fifo"], os.O_WRONLY)


def send(event, **fields):
    os.write(pipe, json.dumps({"event": event, **fields}).encode() + b"\n")


send(
    "hello",
    machine={"device": "Generated GPU"},
    software={"triton": os.environ.get("STAND_IN_TRITON", "3.6.0")},
    gpu=True,
    notes=[],
)
for name, fields in benchmarks.items():
    send("benchmark", benchmark=name, description=None, sweep=None)
    wanted = plan["benchmarks"] or [each for each, _ in plan["cases"]] or [name]
    if name in plan["finished"] or name not in wanted:
        continue
    send("case", case=name, benchmark=name, params={})
    send("providers", case=name, fields={"triton": {"method": "graph", "cache": "cold"}})
    send("step", case=name, provider="triton", doing="timing")
    exec(fields.pop("first", ""), {"os": os, "time": time, "sys": sys, "send": send, "plan": plan})
    time_ns = fields.pop("time_ns", 50_000) * float(os.environ.get("STAND_IN_SLOWER", "1"))
    samples = [time_ns * (1 + step / 10_000) for step in range(-10, 11)]
    send("result", case=name, provider="triton", fields={"status": "ok", "samples_ns": samples, **fields})
    send("finished", case=name)
send("done")

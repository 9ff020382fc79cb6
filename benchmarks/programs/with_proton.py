"""Profiles itself with Proton, and prints the mean launch in each scope."""

import json
import tempfile
from pathlib import Path

import torch
import triton.profiler as proton
from kernels import PROVIDERS

x = torch.randn(2**26, device="cuda")
for add in PROVIDERS.values():
    add(x, x)
with tempfile.TemporaryDirectory() as folder:
    proton.start(f"{folder}/add")
    for name, add in PROVIDERS.items():
        with proton.scope(name):
            for _ in range(50):
                add(x, x)
    proton.finalize()
    for scope in json.loads(Path(folder, "add.hatchet").read_text())[0]["children"]:
        metrics = scope["children"][0]["metrics"]
        print("figure", scope["frame"]["name"], metrics["time (ns)"] / metrics["count"] / 1e6)

"""Evaluates after every eighth step, and prints its mean step. The evaluation compiles when it first runs."""

import argparse
import contextlib
import os
import tempfile
import time

import torch
from squashing import squash

EVERY, PERIODS, ROUNDS = 8, 12, 1000

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--marked", action="store_true")
parser.add_argument("--change", choices=["cold", "slower"])
options = parser.parse_args()
rounds = ROUNDS * 11 // 10 if options.change == "slower" else ROUNDS
x, ends = torch.ones(2**17, 1024, device="cuda"), []
with tempfile.TemporaryDirectory() as empty:
    if options.change == "cold":
        os.environ["TRITON_CACHE_DIR"] = empty
    for number in range(1, EVERY * PERIODS + 1):
        with torch.cuda.nvtx.range("step") if options.marked else contextlib.nullcontext():
            y = (x + x).softmax(-1).sin().cumsum(-1)
            if number % EVERY == 0:
                squash(y[: 2**15], rounds).sum().item()
                ends.append(time.perf_counter())
print(f"figure step {(ends[-1] - ends[1]) * 1000 / EVERY / (PERIODS - 2)}")

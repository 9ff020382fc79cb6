"""Replays a CUDA graph of four kernels. It starts quickly, so that a gate can run it many times."""

import torch
import triton
import triton.language as tl

ROUNDS = 200
KEPT_MIB = 1000


@triton.jit
def squash_kernel(values, ROUNDS: tl.constexpr):
    places = values + tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(places)
    for _ in range(ROUNDS):
        x = x * (1 - 1e-6 * x * x)
    tl.store(places, x)


def step():
    y = (x + x).softmax(-1).sin()
    squash_kernel[(8192,)](y, ROUNDS)


x = torch.ones(2**15, 1024, device="cuda")
step()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    step()
kept = torch.empty(KEPT_MIB * 2**20, dtype=torch.uint8, device="cuda")
for _ in range(200):
    graph.replay()
torch.cuda.synchronize()

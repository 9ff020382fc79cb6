"""Replays a CUDA graph of four kernels. It starts quickly, so that a gate can run it many times."""

import torch
from squashing import squash

ROUNDS = 200
KEPT_MIB = 1000


def step():
    squash((x + x).softmax(-1).sin()[:8192], ROUNDS)


x = torch.ones(2**15, 1024, device="cuda")
step()
with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
    step()
kept = torch.empty(KEPT_MIB * 2**20, dtype=torch.uint8, device="cuda")
for _ in range(200):
    graph.replay()
torch.cuda.synchronize()

"""Times calls whose kernels are so short that the GPU mostly waits for Python."""

import torch
from squashing import squash
from triton.testing import do_bench

ROUNDS = 200


def squash_kernels():
    for _ in range(20):
        squash(x, ROUNDS)


def torch_kernels():
    for _ in range(20):
        torch.sin(x)


x = torch.ones(256, 1024, device="cuda")
for function in (squash_kernels, torch_kernels):
    print("figure", function.__name__, do_bench(function))

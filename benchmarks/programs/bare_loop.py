"""Calls do_bench in a loop."""

import torch
from kernels import PROVIDERS
from triton.testing import do_bench, do_bench_cudagraph

for n in (2**24, 2**26):
    x = torch.randn(n, device="cuda")
    for name, add in PROVIDERS.items():
        print("figure", name, n, do_bench(lambda: add(x, x), rep=40))  # noqa: B023
print("figure graph", do_bench_cudagraph(lambda: torch.sin(x)))

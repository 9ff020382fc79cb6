"""A step whose kernels are easy to confuse with one another, and with what ran before the first step."""

import multiprocessing
import sys
import time

import torch
import triton
import triton.language as tl
from triton.testing import do_bench

N = 2**26


@triton.jit(do_not_specialize=["n"])
def persistent(source, target, n):
    for start in range(tl.program_id(0) * 4096, n, tl.num_programs(0) * 4096):
        places = start + tl.arange(0, 4096)
        tl.store(target + places, -tl.load(source + places))


@triton.autotune([triton.Config({"WASTE": 64}), triton.Config({"WASTE": 0})], key=[])
@triton.jit
def autotuned(source, target, WASTE: tl.constexpr):
    places = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(source + places)
    for _ in range(WASTE):
        x = tl.sin(x)
    tl.store(target + places, x)


@triton.jit
def plain(source, target):
    places = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(target + places, tl.load(source + places) + 1)


x, y, z = torch.ones(N, device="cuda"), torch.zeros(N, device="cuda"), torch.zeros(N, device="cuda")
# Like a data loader's worker, this child never starts CUDA.
multiprocessing.get_context("fork").Process(target=time.sleep, args=(3600,), daemon=True).start()
if "--timed" in sys.argv:
    print(do_bench(lambda: torch.add(x, y), rep=500))
    sys.exit()
persistent[(1024,)](x, y, N // 4)
# These are so many launches that the profiler would take minutes if each had to wait for it.
for _ in range(500):
    torch.add(x, y, out=z)
    torch.neg(x, out=z)
    torch.abs(x[: N // 2], out=z[: N // 2])
    persistent[(1024,)](x, y, N)
    autotuned[(N // 1024,)](x, y)
    plain[(N // 1024,)](x, y)
torch.cuda.synchronize()

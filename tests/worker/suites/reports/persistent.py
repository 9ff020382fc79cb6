"""Asks about its card before it does anything, and runs only where the card will do."""

import sys

import torch
import triton
import triton.language as tl
from triton.testing import Benchmark, do_bench, perf_report

DEVICE = torch.device(f"cuda:{torch.cuda.current_device()}")
SMS = torch.cuda.get_device_properties(DEVICE).multi_processor_count
assert triton.runtime.driver.active.utils.get_device_properties(DEVICE.index)["multiprocessor_count"] == SMS


@triton.jit
def fill_blocks(target, n):
    for start in range(tl.program_id(0) * 128, n, tl.num_programs(0) * 128):
        tl.store(target + start + tl.arange(0, 128), 1.0)


def fill(x):
    assert x.device == DEVICE
    with torch.cuda.device(x.device):
        fill_blocks[(SMS,)](x, x.numel())


def bandwidth(n, kind):
    x = torch.zeros(n, pin_memory=True).to(DEVICE)
    module = getattr(torch, DEVICE.type)
    module.set_stream(module.current_stream())
    if kind == "card_only":
        assert x.device.type == "cuda"
    return x.nbytes * 1e-6 / do_bench(lambda: fill(x), rep=2, warmup=1)


@perf_report(Benchmark(["n"], [4096], "kind", ["triton"], ["Triton"], "of-a-model", {}))
def of_a_model(n, kind, model):
    return do_bench(lambda: model(n))


if __name__ == "__main__" and torch.cuda.get_device_capability()[0] >= 7:
    kinds = ["triton", "card_only"]
    perf_report(Benchmark(["n"], [4096], "kind", kinds, kinds, "fill", {}, ylabel="GB/s"))(bandwidth).run()
    if sys.argv[1:]:
        of_a_model.run(model=torch.load(sys.argv[1]))

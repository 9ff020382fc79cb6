"""The two providers that each of the timing scripts beside this file times."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"BLOCK": 2048}), triton.Config({"BLOCK": 32})], key=[])
@triton.jit
def add_kernel(x, y, out, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + places, tl.load(x + places) + tl.load(y + places))


def triton_add(x, y):
    out = torch.empty_like(x)
    add_kernel[lambda meta: (x.numel() // meta["BLOCK"],)](x, y, out)
    return out


PROVIDERS = {"triton": triton_add, "torch": torch.add}

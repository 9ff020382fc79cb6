"""An autotuned kernel that names a helper, a constant and a library function, for a diagnosis to vary."""

import torch
import triton
import triton.language as tl
from triton.language.extra.libdevice import tanh as squash

from warpwatch.bench import Case, benchmark

LIMIT = tl.constexpr(float("inf"))


@triton.jit
def bounded(x):
    return squash(tl.minimum(x, LIMIT))


@triton.autotune([triton.Config({"BLOCK": 256}), triton.Config({"BLOCK": 512})], key=[])
@triton.jit
def squash_blocks(source, target, lengths, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + places, bounded(tl.load(source + places, places < count)), places < tl.load(lengths))


def squashed(x, lengths):
    y = torch.empty_like(x)
    squash_blocks[lambda chosen: (triton.cdiv(len(x), chosen["BLOCK"]),)](x[3:], y, lengths, 1000)
    return y


@benchmark
def varied(device):
    return Case(
        inputs=lambda: (torch.randn(1024, device=device), torch.tensor([1000], device=device)),
        providers={"triton": squashed, "torch": lambda x, lengths: x.tanh()},
    )

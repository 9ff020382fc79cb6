"""A kernel whose work grows with its number of rounds, so that a slowdown can be planted in it."""

import torch
import triton
import triton.language as tl


@triton.jit
def squash_kernel(source, target, ROUNDS: tl.constexpr):
    places = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    x = tl.load(source + places).to(tl.float32)
    for _ in range(ROUNDS):
        x = x * (1 - 1e-6 * x * x)
    tl.store(target + places, x)


def squash(x, rounds):
    target = torch.empty_like(x)
    squash_kernel[(x.numel() // 1024,)](x, target, rounds)
    return target

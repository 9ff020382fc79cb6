"""Two calls of two kernels each. One of them waits for the GPU between its kernels."""

import torch

from warpwatch.bench import Case, benchmark


@benchmark
def two_kernels(device):
    def plain(small, large):
        return small.sin(), large.cos()

    def waiting(small, large):
        first = small.sin()
        first[0].item()
        return first, large.cos()

    return Case(
        inputs=lambda: (torch.randn(2**24, device=device), torch.randn(2**26, device=device)),
        providers={"plain": plain, "waiting": waiting},
    )

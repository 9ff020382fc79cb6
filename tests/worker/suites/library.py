"""A kernel that Triton did not compile."""

import torch

from warpwatch.bench import Case, benchmark


@benchmark
def product(device):
    return Case(
        inputs=lambda: [torch.randn(2048, 2048, device=device, dtype=torch.bfloat16) for _ in range(2)],
        providers={"torch": torch.matmul},
        reference=lambda a, b: a.double() @ b.double(),
    )

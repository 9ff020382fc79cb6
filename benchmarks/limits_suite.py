"""The built-in suite's cases that miss a target, each beside a case that shows what limits it.

warpwatch run benchmarks/limits_suite.py --counters
"""

import torch

from warpwatch.bench import Case, benchmark
from warpwatch.suite import mxfp8_matmul, softmax

ROWS, WIDTH = 256, 262_144


@benchmark(M=[64, 128], K=[8192, 65_536])
def skinny(M, K, device):
    """In the longer kernel, filling and draining the pipeline take too little time to dilute the counters."""
    case = mxfp8_matmul.mxfp8_skinny(M, 8192, K, device)
    del case.providers["torch"]
    return case


@benchmark
def widest_softmax(device):
    return softmax.softmax_case(ROWS, WIDTH, torch.float32, device, triton=softmax.fused_softmax)


@benchmark
def copy(device):
    """This moves the softmax's bytes. It negates them, since the driver's copy has no counters."""
    return Case(
        inputs=lambda: (torch.randn(ROWS, WIDTH, device=device),),
        providers={"torch": torch.neg},
        reference=lambda x: -x.double(),
        bytes=8 * ROWS * WIDTH,
    )

"""The softmax that shares a row within a cluster, whatever tuning has chosen. It needs Hopper."""

from functools import partial

import torch
from awkward import awkward_softmax

from warpwatch.bench import Skip, benchmark
from warpwatch.suite.softmax_kernels import softmax_with
from warpwatch.suite.tuned import architecture, has_softmax_cluster


# The first width leaves three of its 16 warps nothing to do. The last has too many parts for a cluster.
@benchmark(width=[8193, 20_000, 50_257, 131_072, 131_073], dtype=[torch.float32, torch.bfloat16])
def cluster(width, dtype, device):
    if not has_softmax_cluster(architecture()):
        raise Skip("it needs Hopper")
    settings = {"line": 1 if width % 16 == 0 else 32, "packed": int(dtype.itemsize == 2), "prefetch_mib": 4}
    settings["prefetch_after"] = width % 2
    kernel = partial(softmax_with, rows=1, block=8192, warps=8, cluster=1, **settings)
    return awkward_softmax((300 if device.type == "cuda" else 4, width), dtype, device, kernel)

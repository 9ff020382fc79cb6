"""Holds the benchmarks of two real changes for causes.py: one in Liger-Kernel, and one in ptxas."""

import torch
from verdicts_suite import dot_scaled

from warpwatch.bench import Case, benchmark, require


@benchmark(cases=lambda device: [{"size": 4096 if device.type == "cuda" else 256, "warps": 4}])
def dot_scaled_spilling(size, warps, device):
    """mxfp8 A @ B.T through tl.dot_scaled, with too few warps to keep its tile in registers."""
    return dot_scaled(size, warps, device)


@benchmark(cases=lambda device: [{"rows": 8192 if device.type == "cuda" else 8, "columns": 4096}])
def liger_layer_norm_backward(rows, columns, device):
    """The backward pass of Liger-Kernel's layer norm."""
    layer_norm = require("liger_kernel.ops.layer_norm").LigerLayerNormFunction

    def inputs():
        shapes = (rows, columns), (columns,), (columns,)
        return [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]

    def reference(x, weight, bias):
        return torch.nn.functional.layer_norm(x.double(), (columns,), weight.double(), bias.double(), 1e-6)

    return Case(
        inputs=inputs,
        providers={"liger": lambda *operands: layer_norm.apply(*operands, 1e-6)},
        reference=reference,
        mode="backward",
        bytes=3 * 4 * rows * columns,
    )

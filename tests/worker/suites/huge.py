"""The built-in kernels on more than 2^31 elements. Only the end is compared, where an overflow shows."""

import torch

from warpwatch.bench import Case, Provider, Skip, benchmark
from warpwatch.suite.mxfp8_matmul import in_plain_torch, matmul
from warpwatch.suite.softmax_kernels import fused_softmax
from warpwatch.suite.vector_add import add

LAST = 100


def tail_of(inputs, kernel, reference, tolerance):
    if torch.cuda.get_device_properties(0).total_memory < 64 * 2**30:
        raise Skip("needs a card of 64 GiB")
    provider = Provider(lambda *made: kernel(*made).clone(), graph=False)
    return Case(inputs=inputs, providers={"triton": provider}, reference=reference, tolerance=tolerance)


@benchmark
def huge_add(device):
    def inputs():
        return [torch.randn(2**31 + 4099, dtype=torch.float16, device=device)]

    return tail_of(inputs, lambda x: add(x, x)[-9000:], lambda x: 2 * x[-9000:].double(), 0)


@benchmark(N=[781, 50_257])
def huge_softmax(N, device):
    return tail_of(
        lambda: [torch.randn(2**31 // N + LAST // 2, N, dtype=torch.bfloat16, device=device)],
        lambda x: fused_softmax(x)[-LAST:],
        lambda x: x[-LAST:].double().softmax(1),
        4e-3,
    )


@benchmark(shape=[(520_400, 300, 4128), (300, 520_400, 4128), (46_400, 46_400, 96)])
def huge_matmul(shape, device):
    def operand(rows):
        values = torch.empty(rows, shape[2], dtype=torch.uint8, device=device).random_(0x7F)
        scales = torch.randint(118, 123, (rows, shape[2] // 32), dtype=torch.uint8, device=device)
        return values.view(torch.float8_e4m3fn), scales

    return tail_of(
        lambda: (*operand(shape[0]), *operand(shape[1])),
        lambda *operands: matmul(*operands, ctas=1)[-LAST:, -LAST:],
        lambda *operands: in_plain_torch(*(each[-LAST:] for each in operands)),
        5e-3,
    )

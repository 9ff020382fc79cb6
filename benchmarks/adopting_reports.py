"""perf_report benchmarks in the common styles, for adopting.py. Their cases are large, on a GPU."""

import torch
import triton
import triton.language as tl
from triton.testing import Benchmark, do_bench, perf_report

DEVICE = triton.runtime.driver.active.get_active_torch_device()
SIDE = 8192 if DEVICE.type == "cuda" else 64


@triton.autotune([triton.Config({"BLOCK": 1024}), triton.Config({"BLOCK": 2048})], key=["n"])
@triton.jit
def square_blocks(source, target, n, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + places, places < n)
    tl.store(target + places, values * values, places < n)


def square(x):
    target = torch.empty_like(x)
    square_blocks[lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)](x, target, x.numel())
    return target


WAYS = {"triton": square, "torch": torch.square}
TIMERS = {"torch": do_bench, "torch in a graph": triton.testing.do_bench_cudagraph}


def chart(name, x_names, x_vals, lines, ylabel, **args):
    return Benchmark(x_names, x_vals, "provider", lines, lines, name, args, ylabel=ylabel)


@perf_report(chart("quantiles", ["n"], [SIDE**2, 2 * SIDE**2], list(WAYS), "GB/s"))
def quantiles(n, provider):
    x = torch.randn(n, device=DEVICE)
    times_ms = triton.testing.do_bench(lambda: WAYS[provider](x), quantiles=[0.5, 0.8, 0.2])
    return [2 * x.nbytes / each / 1e6 for each in times_ms]


@perf_report(chart("several-x", ["M", "N", "K"], [SIDE // 2], list(TIMERS), "TFLOPS"))
def several_x(M, N, K, provider):
    a, b = (torch.randn(shape, device=DEVICE, dtype=torch.bfloat16) for shape in ((M, K), (K, N)))
    return 2 * M * N * K / TIMERS[provider](lambda: a @ b, return_mode="median") / 1e9


@perf_report(
    [
        chart("modes", ["N"], [SIDE], ["torch"], "ms", M=2 * SIDE, mode=mode)
        for mode in ("forward", "backward")
    ]
)
def modes(M, N, mode, provider):
    x = torch.randn(M, N, device=DEVICE, requires_grad=True)
    if mode == "forward":
        return do_bench(lambda: x.softmax(1))
    y, upstream = x.softmax(1), torch.randn_like(x)
    return do_bench(lambda: y.backward(upstream, retain_graph=True), grad_to_none=[x])


@perf_report(chart("graph", ["n"], [SIDE**2], list(WAYS), "ms"))
def graph(n, provider):
    x = torch.randn(n, device=DEVICE)
    return triton.testing.do_bench_cudagraph(lambda: WAYS[provider](x))


for report in (quantiles, several_x, modes, graph):
    report.run(print_data=True)

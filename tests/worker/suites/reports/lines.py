"""One report whose lines each behave in another way. It is never run by its file."""

import os
import time

import torch
import triton

LINES = (
    "backward in_context early gap caught last both mislabelled own_clock plain_float compiled slow_python "
    "dies after"
)


def bench(function, **options):
    return triton.testing.do_bench(function, warmup=1, rep=2, **options)


def fail():
    raise torch.OutOfMemoryError("no room")


@triton.testing.perf_report(
    triton.testing.Benchmark(["n"], [1000, 1000], "line", LINES.split(), LINES.split(), "", {}, ylabel="GB/s")
)
def odd(n, line):
    x = torch.ones(n, device="cuda", requires_grad=True)
    assert x.dtype == torch.float32
    y, were_cleared = x * 2, []

    def backward():
        were_cleared.append(x.grad is None)
        y.backward(torch.ones_like(y), retain_graph=True)

    def without_gradients():
        assert not torch.is_grad_enabled()
        return x + 1

    def after_a_sleep():
        time.sleep(0.005)
        return x + 1

    if line == "backward":
        time_ms = bench(backward, grad_to_none=[x])
        # do_bench clears the gradients before each timed call, but not in its warm-up.
        assert were_cleared[-1]
        return n / time_ms / 1e6
    if line == "in_context":
        with torch.no_grad():
            return n / bench(without_gradients, quantiles=[0.5]) / 1e6
    if line == "early":
        return 0, 0, 0
    if line == "gap":
        return float("nan")
    if line == "caught":
        try:
            return bench(fail)
        except torch.OutOfMemoryError:
            return float("inf")
    if line == "last":
        bench(x.sin)
        return n / bench(x.cos) / 1e6
    if line == "both":
        return n / (bench(x.sin) + bench(x.cos)) / 1e6
    if line == "mislabelled":
        return 1000 * bench(x.sin)
    if line == "own_clock":
        start = time.perf_counter_ns()
        x.sin()
        return n / (time.perf_counter_ns() - start)
    if line == "compiled":
        function = torch.compile(torch.sin, backend="eager")
        return n / bench(lambda: function(x)) / 1e6
    if line == "slow_python":
        return n / bench(after_a_sleep) / 1e6
    if line == "dies":
        bench(lambda: os._exit(3))
    return n / float(min(bench(x.sin, return_mode="all"))) / 1e6

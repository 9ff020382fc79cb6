"""A library's own harness around do_bench."""

import triton


def report(title, function, rep=40):
    middle, _, _ = triton.testing.do_bench(function, rep=rep, quantiles=[0.5, 0.2, 0.8])
    print("figure", title, middle)

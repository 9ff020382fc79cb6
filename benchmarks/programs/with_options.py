"""Takes its sizes from the command line, and times through a harness in a sibling file."""

import argparse

import torch
from harness import report
from kernels import PROVIDERS


def bench_add(n, dtype, provider):
    x = torch.randn(n, device="cuda", dtype=dtype)
    report(f"{provider} {n}", lambda: PROVIDERS[provider](x, x))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--powers", type=int, nargs="+", required=True)
    for power in parser.parse_args().powers:
        for each in PROVIDERS:
            bench_add(2**power, torch.bfloat16, each)

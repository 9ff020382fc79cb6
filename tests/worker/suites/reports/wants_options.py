"""Makes its report from an option that has no default."""

import argparse

from triton.testing import Benchmark, perf_report

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--model", required=True)
    config = Benchmark(["n"], [1], "kind", ["torch"], ["Torch"], parser.parse_args().model, {})
    perf_report(config)(lambda n, kind: 1).run()

"""Runs each kernel of the built-in suite on small, ragged cases under compute-sanitizer. Needs a GPU.

PYTHONPATH=.venv/triton-3.9.0 python benchmarks/sanitizer.py [TOOL]...
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

TOOLS = ("memcheck", "racecheck", "synccheck")


def launch_all():
    import torch

    from warpwatch.suite.mxfp8_format import quantise
    from warpwatch.suite.mxfp8_matmul import matmul_with
    from warpwatch.suite.softmax_kernels import fused_softmax
    from warpwatch.suite.vector_add import add

    add(*torch.randn(2, 4112, device="cuda")[:, :4099])
    for width in (300, 781, 20_000, 50_257):
        for dtype in (torch.float32, torch.bfloat16):
            fused_softmax(torch.randn(3, width, dtype=dtype, device="cuda"))
    # The second has more tiles than the card has SMs, so its programs go round.
    for m, n, k, columns in ((300, 263, 416, 256), (1100, 1100, 96, 64)):
        operands = [each.cuda() for rows in (m, n) for each in quantise(torch.randn(rows, k))]
        for ctas in (1, 2):
            matmul_with(*operands, ctas=ctas, columns=columns, stages=4, band=8, strip=64, overlap=1)
    torch.cuda.synchronize()


def sanitize(tool):
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1", "--print-limit", "5"]
    # With torch's allocator, an access past a tensor's end would land in memory that is still the process's.
    variables = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    done = subprocess.run(
        [*command, sys.executable, __file__, "--launch"], env=variables, capture_output=True, text=True
    )
    print(f"{tool}:\n{done.stdout}{done.stderr * bool(done.returncode)}", flush=True)
    return done.returncode


if __name__ == "__main__":
    if sys.argv[1:] == ["--launch"]:
        sys.exit(launch_all())
    with ThreadPoolExecutor() as pool:
        sys.exit(any(list(pool.map(sanitize, sys.argv[1:] or TOOLS))))

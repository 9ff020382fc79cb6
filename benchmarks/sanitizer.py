"""Runs each kernel of the built-in suite on small, ragged cases under compute-sanitizer. It needs a GPU.

PYTHONPATH=.venv/triton-3.9.0 python benchmarks/sanitizer.py [TOOL]...
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from warpwatch.worker.env.runtime_copy import source_of

TOOLS = ("memcheck", "racecheck", "synccheck")


def launch_all():
    import torch

    from warpwatch.suite.mxfp8.reference import quantise
    from warpwatch.suite.mxfp8_matmul import matmul_with
    from warpwatch.suite.softmax_kernels import fused_softmax, softmax_with
    from warpwatch.suite.vector_add import add

    add(*torch.randn(2, 4112, device="cuda")[:, :4099])
    for width in (300, 781, 20_000, 50_257):
        for dtype in (torch.float32, torch.bfloat16):
            fused_softmax(torch.randn(3, width, dtype=dtype, device="cuda"))
    for width, cluster in ((20_001, 0), (20_001, 1), (65_001, 1)):
        softmax_with(torch.randn(3, width, device="cuda"), 1, 4096, 4, 32, prefetch_mib=4, cluster=cluster)
    # The second case has more tiles than the GPU has SMs, so each program computes several.
    for m, n, k, columns in ((300, 263, 416, 256), (1100, 1100, 96, 64)):
        operands = [each.cuda() for rows in (m, n) for each in quantise(torch.randn(rows, k))]
        for ctas in (1, 2):
            matmul_with(*operands, ctas=ctas, columns=columns, stages=4, band=8, strip=64, overlap=1)
    # K is long enough for each stage of the fused kernels' pipelines to be used again.
    operands = [each.cuda() for rows in (19, 200) for each in quantise(torch.randn(rows, 2080))]
    for specialised, warps in ((0, 4), (1, 8)):
        fused = {"rows": 32, "depth": 128, "stages": 4, "specialised": specialised, "warps": warps}
        matmul_with(*operands, columns=64, splits=1, **fused)
        matmul_with(*operands, columns=128, splits=2, upcast_first=1, **fused)
    for tile in ({"depth": 512}, {"rows": 128, "depth": 256}):
        matmul_with(*operands, columns=64, splits=1, fp8=1, **fused | tile)
    torch.cuda.synchronize()


def is_the_compilers(file, line):
    """Triton tells each warp its role through a byte of shared memory, between barriers that the warps reach
    at different addresses. racecheck takes that for a race, at the line where the kernel is declared.
    """
    source = source_of("suite") / "mxfp8" / file
    return source.exists() and source.read_text().splitlines()[int(line) - 1].startswith("def matmul_")


def sanitize(tool):
    # Triton 3.9's loader tries an attribute that older drivers refuse, and then goes on without it.
    command = ["compute-sanitizer", "--tool", tool, "--report-api-errors", "no", "--print-limit", "0"]
    # With torch's caching allocator, an access past a tensor's end would hit valid memory and go unseen.
    variables = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    done = subprocess.run(
        [*command, sys.executable, __file__, "--launch"], env=variables, capture_output=True, text=True
    )
    places = re.findall(r"access at \S+(?: in (\S+):(\d+))?", done.stdout)
    explained = (
        tool == "racecheck" and places and all(file and is_the_compilers(file, n) for file, n in places)
    )
    if done.returncode or not (explained or re.search(r"SUMMARY: 0 (errors|hazards)", done.stdout)):
        print(f"{tool}: NOT clean\n{done.stdout}{done.stderr}", flush=True)
        return False
    print(
        f"{tool}: clean{', but for the roles of warps, which Triton hands out' * bool(explained)}", flush=True
    )
    return True


if __name__ == "__main__":
    if sys.argv[1:] == ["--launch"]:
        sys.exit(launch_all())
    with ThreadPoolExecutor() as pool:
        sys.exit(not all(list(pool.map(sanitize, sys.argv[1:] or TOOLS))))

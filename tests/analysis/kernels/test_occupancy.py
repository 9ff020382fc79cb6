"""Occupancy and its limit: worked out, as Nsight Compute reports it, and by NVIDIA's own calculator."""

import itertools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from warpwatch.analysis.kernels.occupancy import LIMITS, occupancy, occupancy_detail, step_in_words
from warpwatch.schema.kernel import Kernel

KIB = 1024


def figures(arch, warps, registers, shared_bytes):
    found = occupancy(arch, Kernel(name="k", warps=warps, registers=registers, shared_bytes=shared_bytes))
    return found and (found.blocks_per_sm, found.percent, found.limit)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        # 64 warps in blocks of 4. The registers allow exactly as many.
        (("sm_90", 4, 32, 0), (16, 100, "threads")),
        # 33 registers round up to 1,280 a warp: 12 warps in each partition of 16,384.
        (("sm_90", 4, 33, 0), (12, 75, "registers")),
        (("sm_90", 1, 16, 0), (32, 50, "blocks")),
        # Each block reserves 1 KiB of the 228: two of 113 fit, and one byte more rounds up past that.
        (("sm_90", 4, 32, 113 * KIB), (2, 12.5, "shared_memory")),
        (("sm_90", 4, 32, 113 * KIB + 1), (1, 6.25, "shared_memory")),
        (("sm_90", 16, 255, 0), (0, 0, "registers")),
        (("sm_80", 8, 32, 48 * KIB), (3, 37.5, "shared_memory")),
        (("sm_86", 32, 32, 0), (1, 66.67, "threads")),
        (("sm_120", 1, 16, 0), (24, 50, "blocks")),
    ],
)
def test_the_scarcest_resource_sets_the_blocks(kernel, expected):
    assert figures(*kernel) == expected


@pytest.mark.parametrize(
    ("warps", "registers", "shared_bytes", "percent"),
    [
        (4, 26, 0, 100),
        (4, 40, 0, 75),
        (2, 33, 8, 75),
        (4, 48, 0, 62.5),
        (8, 255, 32, 12.5),
        (32, 31, 128, 100),
    ],
)
def test_it_is_what_nsight_compute_reported_on_an_h200(warps, registers, shared_bytes, percent):
    assert figures("sm_90", warps, registers, shared_bytes)[1] == percent


@pytest.mark.parametrize(
    "kernel",
    [
        (None, 4, 32, 0),
        ("sm_999", 4, 32, 0),
        ("sm_90", None, 32, 0),
        ("sm_90", 4, 0, 0),
        ("sm_90", 4, 32, None),
    ],
)
def test_nothing_is_guessed_where_a_figure_is_unknown(kernel):
    assert figures(*kernel) is None


@pytest.mark.parametrize(
    ("warps", "registers", "shared_bytes", "words"),
    [
        (4, 33, 0, "100% with 32 registers (1 fewer)"),
        (4, 32, 113 * KIB + 1, "12.5% with 115,712 B of shared memory (1 fewer)"),
        (8, 154, 196_640, "25% with 128 registers (26 fewer) and 115,712 B of shared memory (80,928 fewer)"),
        (1, 16, 0, "100% with 2 warps a block"),
        (4, 32, 0, None),
    ],
)
def test_the_next_step_names_every_limiting_resource(warps, registers, shared_bytes, words):
    kernel = Kernel(name="k", warps=warps, registers=registers, shared_bytes=shared_bytes)
    step = occupancy_detail("sm_90", kernel).next_step
    assert (step and step_in_words(kernel, step)) == words


@pytest.mark.parametrize("arch", LIMITS)
def test_the_next_step_is_enough_and_no_more_than_that(arch):
    for warps, registers, shared in itertools.product([1, 3, 4, 8, 32], [24, 40, 97, 255], [0, 9000, 70_000]):
        now = occupancy_detail(arch, Kernel(name="k", warps=warps, registers=registers, shared_bytes=shared))
        step = now.next_step
        if min(now.blocks_by_limit["threads"], now.blocks_by_limit["blocks"]) == now.blocks_per_sm:
            # No saving of registers or shared memory can help, so only another block size is left.
            others = [figures(arch, each, registers, shared)[1] for each in (1, 2, 4, 8, 16, 32)]
            assert (step is not None) == (max(others) > now.percent)
            assert not step or figures(arch, step.warps, registers, shared)[1] == step.percent > now.percent
        else:
            assert step.warps is None
            lean = step.registers or registers, shared if step.shared_bytes is None else step.shared_bytes
            assert figures(arch, warps, *lean)[0] == step.blocks_per_sm > now.blocks_per_sm
            if step.registers:
                assert figures(arch, warps, lean[0] + 1, lean[1])[0] <= now.blocks_per_sm
            if step.shared_bytes:
                assert figures(arch, warps, lean[0], lean[1] + 1)[0] <= now.blocks_per_sm


@pytest.mark.gpu
def test_it_is_what_the_driver_answers():
    said = json.loads(
        subprocess.check_output([sys.executable, (Path(__file__).parents[1] / "driver_occupancy.py")])
    )
    assert len(said["answers"]) == 35
    assert [[*each[:3], figures(said["arch"], *each[:3])[0]] for each in said["answers"]] == said["answers"]


# For each line of input: the blocks that fit, and whether the SM could be given more shared memory.
CALCULATOR = r"""
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
  int arch, warps; size_t shared;
  cudaOccDeviceProp sm; cudaOccFuncAttributes kernel; cudaOccDeviceState state; cudaOccResult result;
  while (scanf("%d %d %zu %d %d %zu", &arch, &sm.maxThreadsPerMultiprocessor,
               &sm.sharedMemPerMultiprocessor, &warps, &kernel.numRegs, &shared) == 6) {
    sm.computeMajor = arch / 10; sm.computeMinor = arch % 10; sm.warpSize = 32; sm.numSms = 1;
    sm.regsPerBlock = sm.regsPerMultiprocessor = 65536;
    sm.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
    sm.reservedSharedMemPerBlock = arch < 80 ? 0 : 1024;
    sm.sharedMemPerBlock = 48 * 1024;
    sm.sharedMemPerBlockOptin = sm.sharedMemPerMultiprocessor - sm.reservedSharedMemPerBlock;
    kernel.maxDynamicSharedSizeBytes = sm.sharedMemPerBlockOptin;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    int status = cudaOccMaxActiveBlocksPerMultiprocessor(&result, &sm, &kernel, &state, warps * 32, shared);
    size_t more = sm.sharedMemPerMultiprocessor + 1;
    if (status == CUDA_OCC_ERROR_UNKNOWN_DEVICE) puts("unknown");
    else printf("%d %d\n", status ? -1 : result.activeBlocksPerMultiprocessor,
                cudaOccAlignUpShmemSizeVoltaPlus(&more, &sm) == CUDA_OCC_SUCCESS);
  }
}
"""


@pytest.fixture(scope="module")
def calculator(tmp_path_factory, later_triton):
    if not (compiler := shutil.which("c++")):
        pytest.skip("needs a C++ compiler")
    headers = later_triton / "triton/backends/nvidia/include"
    program = tmp_path_factory.mktemp("occupancy") / "calculator"
    command = [compiler, "-x", "c++", "-", "-I", headers, "-o", program]
    subprocess.run(command, input=CALCULATOR, text=True, check=True)
    return program


@pytest.mark.parametrize("arch", LIMITS)
def test_the_limits_agree_with_the_cuda_occupancy_header_that_triton_ships(calculator, arch):
    sm = LIMITS[arch]
    shared = [0, 3000, 7 * KIB + 1, 49 * KIB, sm.shared_bytes_a_block]
    kernels = list(itertools.product([1, 2, 3, 4, 8, 16, 32], [16, 33, 72, 129, 255], shared))
    device = f"{arch.removeprefix('sm_')} {sm.warps * 32} {sm.shared_bytes}"
    lines = "".join(f"{device} {warps} {registers} {size}\n" for warps, registers, size in kernels)
    answers = subprocess.check_output([calculator], input=lines, text=True).splitlines()
    assert answers == [f"{figures(arch, *kernel)[0]} 0" for kernel in kernels]

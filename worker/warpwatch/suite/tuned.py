"""Looks up the suite's kernel configurations for the GPU in use.

They are fixed, so that no autotuner adds noise to a history.
"""

import functools
from typing import Any

import torch
import triton

from .tables import SHIPPED, Choice, Tables, look_up, read_files, release_of, tables_for

MOST_THREADS = 1024


def architecture(target: Any = None) -> int:
    """Gives 90 for sm_90 and so on, or 0 for a GPU that is not NVIDIA's. The default is the one in use."""
    target = target or triton.runtime.driver.active.get_current_target()
    return int(target.arch) if target.backend == "cuda" else 0


def triton_release() -> tuple[int, ...]:
    return tuple(map(int, release_of(triton.__version__).split(".")))


def has_softmax_cluster(arch: int) -> bool:
    """Later GPUs have clusters too, but this kernel has never run on one."""
    return arch == 90 and triton_release() >= (3, 6)


@functools.cache
def _tables(device: str, arch: int) -> Tables:
    return tables_for(read_files(SHIPPED), device, arch, triton.__version__)


@functools.cache
def tuned(kernel: str, size: int, **kind: int) -> Choice:
    driver = triton.runtime.driver.active
    device = torch.cuda.get_device_name() if driver.get_active_torch_device().type == "cuda" else ""
    return fit_to(look_up(_tables(device, architecture()), kernel, size, **kind), driver.get_current_target())


def fit_to(choice: Choice, target: Any) -> Choice:
    """Leaves out what a GPU lacks.

    AMD's warps can be 64 wide, and its compiler has no maxnreg. The bulk prefetch came with Hopper.
    """
    arch = architecture(target)
    has = {"maxnreg": arch > 0, "prefetch_mib": arch >= 90, "cluster": has_softmax_cluster(arch)}
    fitted = {key: value for key, value in choice.items() if has.get(key, True)}
    if "warps" in fitted:
        fitted["warps"] = min(fitted["warps"], MOST_THREADS // target.warp_size)
    return fitted

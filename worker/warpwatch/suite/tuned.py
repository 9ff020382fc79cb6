"""Looks up the suite's kernel configurations for the GPU in use.

They are fixed, so that no autotuner adds noise to a history.
"""

import functools
from typing import Any

import torch
import triton

from .tables import SHIPPED, Choice, Tables, look_up, read_files, tables_for

MOST_THREADS = 1024


def architecture() -> int:
    """Gives 90 for sm_90 and so on, or 0 for a GPU that is not NVIDIA's."""
    target = triton.runtime.driver.active.get_current_target()
    return int(target.arch) if target.backend == "cuda" else 0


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
    is_nvidia = target.backend == "cuda"
    has = {"maxnreg": is_nvidia, "prefetch_mib": is_nvidia and target.arch >= 90}
    fitted = {key: value for key, value in choice.items() if has.get(key, True)}
    if "warps" in fitted:
        fitted["warps"] = min(fitted["warps"], MOST_THREADS // target.warp_size)
    return fitted

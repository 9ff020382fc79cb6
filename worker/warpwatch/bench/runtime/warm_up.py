"""Does the start-up work that needs no plan, in a process that is waiting for one.

None of it creates a CUDA context, so a process that waits is not among the GPU's users.
"""

import contextlib
import ctypes
import importlib
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
import triton


def warm_up(device: str) -> dict[str, int | None]:
    """Returns the files that have been imported so far, with the times of their last changes."""
    # The steps mostly wait outside Python. One that fails is repeated where it is needed, and says why.
    with ThreadPoolExecutor() as pool:
        pool.submit(_find_tools)
        if device != "cpu":
            pool.submit(_start_driver)
        with contextlib.suppress(Exception):
            _prepare_compiler()
    specs = [getattr(module, "__dict__", {}).get("__spec__") for module in list(sys.modules.values())]
    return {spec.origin: _changed_at_ns(spec.origin) for spec in specs if spec and spec.has_location}


def is_outdated(imported: dict[str, int | None]) -> bool:
    """Whether a library, such as Triton itself, was edited or installed again while this process waited."""
    importlib.invalidate_caches()
    return any(_changed_at_ns(file) != then for file, then in imported.items())


def _changed_at_ns(file: str) -> int | None:
    try:
        return Path(file).stat().st_mtime_ns
    except OSError:
        return None


def _prepare_compiler() -> None:
    """Does what Triton does at its first launch, even of a kernel that is in its cache."""
    # The key of every cached kernel holds a hash of Triton's own library, which is hundreds of megabytes.
    importlib.import_module("triton.runtime.cache").triton_key()
    for module in ("triton.compiler.code_generator", "triton.experimental.gluon.nvidia.hopper"):
        importlib.import_module(module)


def _find_tools() -> None:
    """Triton runs each tool once, to read its version."""
    for tool in ("ptxas", "nvdisasm"):
        getattr(triton.knobs.nvidia, tool)


def _start_driver() -> None:
    # torch would hold the interpreter's lock for this, and so hold up the other steps.
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    if torch.cuda.is_available():
        importlib.import_module("pynvml").nvmlInit()
        # This loads Triton's C module for the driver, after searching the system for its library.
        _ = triton.runtime.driver.active

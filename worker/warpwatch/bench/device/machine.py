"""The device that measures, and the software that this process really imported."""

from __future__ import annotations

import ctypes
import os
import platform
import re
from pathlib import Path
from typing import Any

import torch
import triton

from warpwatch.bench.device.accelerator import is_nvidia, runtime, spin
from warpwatch.bench.device.nvml import Sensors

# Other makers' GPUs have caches beyond the L2 that torch reports. This covers AMD's, the largest.
FOREIGN_CACHE_BYTES = 256 * 2**20


class NoGpu(Exception):
    pass


class Device:
    def __init__(self, wanted: str) -> None:
        """wanted is gpu, cpu or auto. A GPU that is there but unusable is never passed over in silence."""
        found = None if wanted == "cpu" else torch.accelerator.current_accelerator(check_available=True)
        self.has_gpu = found is not None
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        expected = wanted == "gpu" or (wanted == "auto" and Path("/dev/nvidiactl").exists() and not hidden)
        if expected and not self.has_gpu:
            raise NoGpu(
                f"torch {torch.__version__} finds no GPU: {_why_no_gpu()}. --device cpu runs without one"
            )
        self.device = torch.device(found.type, 0) if found else torch.device("cpu")
        self.nvidia = is_nvidia(self.device)
        self.document: dict[str, Any] = {"name": platform.node() or None}
        if not self.has_gpu:
            self.sensors = Sensors(None)
            self.cache_bytes = _last_level_cache_bytes()
            self.document["device"] = _cpu_name()
            return
        gpu = runtime().get_device_properties(0)
        self.sensors = Sensors(f"GPU-{gpu.uuid}" if self.nvidia else None)
        self.document |= {"device": gpu.name, "memory_bytes": gpu.total_memory}
        if not self.nvidia:
            self.cache_bytes = FOREIGN_CACHE_BYTES
            return
        self.cache_bytes = int(gpu.L2_cache_size)
        self.document |= {
            "arch": f"sm_{gpu.major}{gpu.minor}",
            "sm_count": gpu.multi_processor_count,
            "l2_bytes": self.cache_bytes,
            **self.sensors.limits(),
        }
        _use_blocking_stream(self.device)

    def software(self) -> dict[str, str]:
        versions: dict[str, object] = {
            "triton": triton.__version__,
            "torch": torch.__version__,
            "python": platform.python_version(),
        }
        if self.has_gpu:
            versions |= {name: getattr(torch.version, name, None) for name in ("cuda", "hip", "xpu")}
            versions["driver"] = self.document.get("driver")
        return {name: str(version) for name, version in versions.items() if version}

    def synchronize(self) -> None:
        if self.has_gpu:
            runtime().synchronize()

    def fault(self) -> str | None:
        """The error that broke the GPU's context, if any. After an illegal access, every CUDA call fails."""
        try:
            self.synchronize()
        except RuntimeError as error:
            return str(error)
        return None

    def release_memory(self) -> None:
        if self.has_gpu:
            runtime().empty_cache()

    def free_bytes(self) -> int:
        self.release_memory()
        if self.has_gpu:
            return int(runtime().mem_get_info()[0])
        available = re.search(r"MemAvailable:\s+(\d+) kB", _read("/proc/meminfo"))
        return int(available[1]) * 1024 if available else 2**30


def _use_blocking_stream(device: torch.device) -> None:
    """Move all work to a stream that can be captured and that orders itself with the default one.

    Many CUDA extensions launch on the default stream. On one of torch's own side streams they would race
    with their inputs and slip past the events. Here they are right, and a capture of them fails aloud.
    """
    torch.empty(1, device=device)
    _put_to_use()
    handle = ctypes.c_void_p()
    if status := ctypes.CDLL("libcuda.so.1").cuStreamCreate(ctypes.byref(handle), 0):
        raise NoGpu(f"the driver could not create a stream (CUDA error {status})")
    torch.cuda.set_stream(torch.cuda.ExternalStream(handle.value, device=device))
    _put_to_use()


def _put_to_use() -> None:
    """Once two streams have each launched a few kernels, every kernel in a graph takes about 0.2 us longer.

    That lasts until the process ends. Bringing it about at the start keeps a case's time from depending on
    the streams that earlier cases, or the caller of ``measure``, happened to use.
    """
    for _ in range(32):
        spin(1)
    torch.cuda.synchronize()


def _why_no_gpu() -> str:
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:
        return str(error).strip().partition("\n")[0].rstrip(".")
    return "no reason was given"


def _read(path: str | Path) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def _cpu_name() -> str:
    model = re.search(r"^model name\s*:\s*(.+)$", _read("/proc/cpuinfo"), re.MULTILINE)
    return " ".join(model[1].split()) if model else f"{platform.machine()} CPU"


def _last_level_cache_bytes() -> int:
    files = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    sizes = [int(size[1]) * 1024 for file in files if (size := re.match(r"(\d+)K", _read(file)))]
    return max(sizes, default=32 * 2**20)

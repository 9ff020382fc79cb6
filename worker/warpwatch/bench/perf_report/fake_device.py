"""Answers what a file asks about its GPU, for the target that kernels are compiled for with no GPU."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest import mock

import torch

from warpwatch.bench.device.compile_only import CompileOnlyDriver

# A target names no GPU. The count sizes persistent grids, which are never launched here.
ASSUMED_SMS = 132
REGISTERS_AN_SM, WARP_THREADS = 65_536, 32
UNKNOWN = "only a real GPU has"


def asked_by_torch() -> bool:
    """Of the caller's caller. torch's own code must hear the truth, or it would reach for the driver."""
    return str(sys._getframe(2).f_globals.get("__name__", "")).partition(".")[0] == "torch"


class _Properties(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{UNKNOWN} {name}")


class _Stream(contextlib.nullcontext):  # type: ignore[type-arg]
    cuda_stream = 0

    def __init__(self, *args: object, **kwargs: object) -> None:
        super().__init__(self)

    def wait_stream(self, stream: object) -> None:
        """Work on the CPU is already in order."""

    def synchronize(self) -> None:
        """Work on the CPU is already done."""


def _answers(arch: int, shared_bytes: int) -> dict[str, Any]:
    major, minor = divmod(arch, 10)
    gpu = _Properties(
        name=f"NVIDIA sm_{arch}",
        major=major,
        minor=minor,
        multi_processor_count=ASSUMED_SMS,
        regs_per_multiprocessor=REGISTERS_AN_SM,
        shared_memory_per_block_optin=shared_bytes,
        warp_size=WARP_THREADS,
    )
    return {
        "get_device_properties": lambda device=None: gpu,
        "get_device_capability": lambda device=None: (major, minor),
        "get_device_name": lambda device=None: gpu.name,
        "is_bf16_supported": lambda including_emulation=True: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "device": lambda device: contextlib.nullcontext(),
        **dict.fromkeys(("Stream", "stream", "current_stream", "default_stream"), _Stream),
        "set_stream": lambda stream: None,
    }


@contextlib.contextmanager
def absent_card(driver: CompileOnlyDriver) -> Iterator[None]:
    """``is_available`` stays false, so that a file which has a way without a GPU takes it."""
    properties = driver.get_device_properties(0) | {
        "multiprocessor_count": ASSUMED_SMS,
        "max_num_regs": REGISTERS_AN_SM,
        "warpSize": WARP_THREADS,
    }
    answers = _answers(driver.get_current_target().arch, properties["max_shared_mem"])

    class Answering(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name in answers and not asked_by_torch():
                return answers[name]
            return super().__getattribute__(name)

    plain, torch.cuda.__class__ = type(torch.cuda), Answering
    try:
        with mock.patch.object(driver, "get_device_properties", return_value=properties):
            yield
    finally:
        torch.cuda.__class__ = plain

"""What differs between torch's accelerators. Only NVIDIA's has graphs, sensors and counters here."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import torch


def runtime() -> Any:
    """torch.cuda, which also drives ROCm, or its like: torch.xpu, torch.npu."""
    return torch.get_device_module()


def is_nvidia(device: torch.device) -> bool:
    return device.type == "cuda" and torch.version.hip is None


def spin(cycles: float) -> None:
    """Keeps the device busy while the host queues work behind it. Not every accelerator can."""
    if sleep := getattr(runtime(), "_sleep", None):
        sleep(int(cycles))


@contextlib.contextmanager
def recording_waits() -> Iterator[list[warnings.WarningMessage]]:
    """Gives a list which, after the block, holds a warning for each time that it waited for the GPU."""
    waits: list[warnings.WarningMessage] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with warning_of_waits():
            yield waits
    waits += [each for each in caught if "called a synchronizing" in str(each.message)]


@contextlib.contextmanager
def warning_of_waits() -> Iterator[None]:
    set_mode = getattr(runtime(), "set_sync_debug_mode", lambda mode: None)
    set_mode("warn")
    try:
        with contextlib.ExitStack() as stack:
            # torch warns of waits for a stream, but not of those for the whole device or for an event.
            for owner in (runtime(), runtime().Event):
                stack.enter_context(_warning_of_calls(owner))
            yield
    finally:
        set_mode("default")


@contextlib.contextmanager
def _warning_of_calls(owner: Any) -> Iterator[None]:
    original = owner.synchronize

    def synchronize(*args: Any, **kwargs: Any) -> Any:
        warnings.warn("called a synchronizing operation", stacklevel=2)
        return original(*args, **kwargs)

    owner.synchronize = synchronize
    try:
        yield
    finally:
        owner.synchronize = original

"""Reads the peak memory of a recorded process, and of its timed calls, from PyTorch's allocator.

The allocator has one peak, which must be reset to measure a part of the program. The earlier peaks are kept
here, and PyTorch's functions add them back, so the program reads the statistics that it always reads.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from warpwatch.recorder import journal, tracer

Stats = dict[str, Any]

# The functions of torch._C that read and reset the peaks, for torch.cuda and for torch.accelerator.
_READERS = ("_cuda_memoryStats", "_accelerator_getDeviceStats")
_RESETTERS = ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats")
_originals: dict[str, Callable[[int], Any]] = {}
# For each device, the peaks that were reset here, and the process's peak apart from what is left out.
_hidden: dict[int, Stats] = {}
_peaks_bytes: dict[int, int] = {}
_is_left_out = False


def hook_allocator(torch: Any) -> None:
    def reading(original: Callable[[int], Stats]) -> Callable[[int], Stats]:
        return lambda device: _with_peaks(original(device), _hidden.get(device, {}))

    def resetting(original: Callable[[int], None]) -> Callable[[int], None]:
        def reset(device: int) -> None:
            _note_peak(device)
            _hidden.pop(device, None)
            original(device)

        return reset

    for name in (*_READERS, *_RESETTERS):
        if original := getattr(torch._C, name, None):
            _originals[name] = original
            hooked = reading(original) if name in _READERS else resetting(original)
            setattr(torch._C, name, functools.wraps(original)(hooked))


def hook_compiler(module: Any) -> None:
    """Inductor tries kernels only while its caches are cold, which must not look like more memory."""
    for name in {"compile_fx", "_compile_fx_inner"} & set(vars(module)):
        setattr(module, name, left_out()(getattr(module, name)))


def hook_autotuner(module: Any) -> None:
    if hasattr(tuner := getattr(module, "CachingAutotuner", None), "bench"):
        tuner.bench = left_out()(tuner.bench)  # type: ignore[union-attr]


@contextlib.contextmanager
def left_out(*, is_ours: bool = False) -> Iterator[None]:
    """The block is no part of the process's peak. If it ``is_ours``, the program does not see it either."""
    global _is_left_out
    if _is_left_out or not tracer.uses_cuda():
        yield
        return
    _restart(keep=True)
    _is_left_out = True
    try:
        yield
    finally:
        _restart(keep=not is_ours)
        _is_left_out = False


def of_call(call: Callable[[], object]) -> int | None:
    """Returns the most that one call allocates, beyond what is allocated already."""
    with left_out(is_ours=True):
        before = _allocated(device := _current_device())
        call()
        after = _allocated(device)
    return after["peak"] - before["current"] if before and after else None


def write_peaks() -> None:
    if tracer.uses_cuda():
        for device in range(sys.modules["torch"].cuda.device_count()):
            _note_peak(device)
        journal.write({"entry": "memory", "peaks_bytes": [*_peaks_bytes.items()]})


def _current_device() -> int:
    with contextlib.suppress(RuntimeError):
        return int(sys.modules["torch"].cuda.current_device())
    return 0


def _stats(device: int) -> Stats:
    """An allocator that the program plugged in has no statistics."""
    with contextlib.suppress(RuntimeError, KeyError):
        return dict(_originals[_READERS[0]](device))
    return {}


def _allocated(device: int) -> dict[str, int]:
    return dict(_stats(device).get("allocated_bytes", {}).get("all", {}))


def _note_peak(device: int) -> None:
    if not _is_left_out and (peak_bytes := _allocated(device).get("peak")):
        _peaks_bytes[device] = max(_peaks_bytes.get(device, 0), peak_bytes)


def _restart(*, keep: bool) -> None:
    if stats := _stats(device := _current_device()):
        _note_peak(device)
        if keep:
            _hidden[device] = _with_peaks(stats, _hidden.get(device, {}))
        _originals[_RESETTERS[0]](device)


def _with_peaks(stats: Stats, earlier: Stats) -> Stats:
    for key in stats.keys() & earlier.keys():
        if isinstance(stats[key], dict):
            _with_peaks(stats[key], earlier[key])
        elif key == "peak":
            stats[key] = max(stats[key], earlier[key])
    return stats

"""Controls this process's copy of tracer.c."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Iterator

_LIBRARY = os.environ.get("WARPWATCH_TRACER")
# Autograd's threads, which Python sees as dummies, work only within a backward call. tqdm's never call CUDA.
_IDLE_THREADS = ("_DummyThread", "TMonitor")
_pauses, _is_stopped = 0, False


def uses_cuda() -> bool:
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    return bool(cuda and cuda.is_initialized())


def synchronize() -> None:
    """Waits for the GPU, without starting CUDA in a process that has not used it."""
    if uses_cuda():
        sys.modules["torch"].cuda.synchronize()


def is_tracing() -> bool:
    return _LIBRARY is not None and not _is_stopped


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Tracing adds a little to each launch, which a program's own timing must not see."""
    global _pauses
    _pauses += 1
    _call("warpwatch_pause", 1)
    try:
        yield
    finally:
        _pauses -= 1
        _call("warpwatch_pause", _pauses > 0)


def is_distributed() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())


def detach() -> None:
    """Takes CUPTI out of the driver for the rest of a pause, unless another thread might be calling CUDA."""
    threads = [each for each in threading.enumerate() if type(each).__name__ not in _IDLE_THREADS]
    if is_tracing() and uses_cuda() and len(threads) == 1 and not is_distributed():
        cuda = sys.modules["torch"].cuda
        with contextlib.suppress(RuntimeError):
            for device in filter(sys.modules["torch"]._C._cuda_hasPrimaryContext, range(cuda.device_count())):
                cuda.synchronize(device)
            _call("warpwatch_detach")


def stop() -> None:
    """Ends tracing for good."""
    global _is_stopped
    # After an illegal access, every CUDA call fails.
    with contextlib.suppress(RuntimeError):
        synchronize()
    _call("warpwatch_stop")
    _is_stopped = True


def cupti_file() -> str | None:
    """Returns the copy of CUPTI that the tracer has attached to the driver, if it has."""
    if not _LIBRARY:
        return None
    ask = ctypes.CDLL(_LIBRARY).warpwatch_cupti_file
    ask.restype = ctypes.c_char_p
    return os.fsdecode(found) if (found := ask()) else None


def _call(function: str, *arguments: int) -> None:
    if _LIBRARY:
        getattr(ctypes.CDLL(_LIBRARY), function)(*map(int, arguments))

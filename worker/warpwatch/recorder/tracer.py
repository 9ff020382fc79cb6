"""Controls this process's copy of tracer.c."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator

_LIBRARY = os.environ.get("WARPWATCH_TRACER")
_pauses = 0


def synchronize() -> None:
    """Waits for the GPU, without starting CUDA in a process that has not used it."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda and cuda.is_initialized():
        cuda.synchronize()


def is_tracing() -> bool:
    return _LIBRARY is not None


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


def stop(*, detach: bool = False) -> None:
    """Ends tracing for good. With ``detach``, another copy of CUPTI can take over."""
    global _LIBRARY
    # After an illegal access, every CUDA call fails.
    with contextlib.suppress(RuntimeError):
        synchronize()
    _call("warpwatch_stop", detach)
    _LIBRARY = None


def _call(function: str, argument: int) -> None:
    if _LIBRARY:
        getattr(ctypes.CDLL(_LIBRARY), function)(int(argument))

"""Finds one Python process again in a command's second run, and restarts it under Nsight Compute.

The profiler cannot be put around the whole command. While any process that it follows has not started CUDA,
such as a shell or a data loader's worker, it holds up each launch of a chosen function for 100 ms.
"""

import contextlib
import os
import sys
import zlib

from warpwatch.recorder import journal

# A forked process inherits this but is not in it, because it has no start at which to be restarted.
_names: dict[int, str] = {}


def start() -> None:
    """Names this process after its script and its turn. Its arguments may differ from run to run."""
    script = zlib.crc32(repr(sys.orig_argv[: len(sys.orig_argv) - len(sys.argv) + 1]).encode())
    with contextlib.suppress(OSError), open(journal.path_for("turns", script), "ab", buffering=0) as turns:  # noqa: PTH123
        turns.write(b".")
        _names[os.getpid()] = f"{script}-{turns.tell()}"
    # The restarted process takes the next turn, and so runs the script.
    if profiler := journal.settings()["profilers"].get(_names.get(os.getpid(), "")):
        os.execv(profiler[0], [*profiler, sys.executable, *sys.orig_argv[1:]])


def write_name() -> None:
    if name := _names.get(os.getpid()):
        journal.write({"entry": "name", "name": name})

"""Runs a script so that it holds the GPU for as short a time as it can. Several can then be started at once.

    python in_turn.py SCRIPT [ARGUMENTS]

If TURN names a file, this writes into it after the imports, and then waits for a line of input. It holds a
lock on the file until it ends.
"""

import fcntl
import gc
import os
import runpy
import sys
import time

# transformers imports these if they are installed. That takes seconds, and the model uses none of them.
UNUSED = ("accelerate", "fla", "peft", "scipy", "sklearn", "timm", "torchaudio", "torchvision")


def import_ahead():
    """Does the slow work that needs no GPU."""
    import torch
    from triton.runtime.cache import triton_key

    triton_key()
    if sys.argv[0] == "llama.py":
        sys.modules.update(dict.fromkeys(UNUSED))
        import llama  # noqa: F401
    if "compiled" in sys.argv:
        import torch._inductor.compile_fx

        torch._inductor.codecache.torch_key()


sys.argv = sys.argv[1:]
gc.disable()
import_ahead()
gc.freeze()
gc.enable()
if "TURN" in os.environ:
    fcntl.flock(turn := os.open(os.environ["TURN"], os.O_RDWR), fcntl.LOCK_EX)
    os.write(turn, b"ready")
    if not sys.stdin.readline():
        os._exit(1)
    # The driver frees the last script's context a moment after its lock, which would count as contention.
    time.sleep(0.3)
if sys.argv[0] == "pytest":
    runpy.run_module("pytest", run_name="__main__")
else:
    runpy.run_path(sys.argv[0], run_name="__main__")
if sys.argv[0] == "llama.py":
    # Python would take longer to free its modules than the model took to run.
    sys.stdout.flush()
    os._exit(0)

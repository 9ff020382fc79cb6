"""Does a script's slow imports, waits until no other script uses the GPU, and then runs it.

    python in_turn.py SCRIPT [ARGUMENTS]

Several can then be started at once. The lock is the file that TURN names, and is held until the process ends.
"""

import fcntl
import os
import runpy
import sys

import torch  # noqa: F401

sys.argv = sys.argv[1:]
if sys.argv[0] == "llama.py":
    import transformers.models.llama.modeling_llama  # noqa: F401
if "TURN" in os.environ:
    fcntl.flock(os.open(os.environ["TURN"], os.O_CREAT | os.O_RDWR), fcntl.LOCK_EX)
if sys.argv[0] == "pytest":
    runpy.run_module("pytest", run_name="__main__")
else:
    runpy.run_path(sys.argv[0], run_name="__main__")

"""Python imports this when it starts, because `warpwatch record` puts this folder on PYTHONPATH."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_here = os.path.dirname(__file__)  # noqa: PTH120 (pathlib would slow the start of every Python)
sys.path[:] = [entry for entry in sys.path if entry != _here]

if "WARPWATCH_RECORDING" in os.environ and sys.version_info >= (3, 10):
    from warpwatch.recorder.install import install

    install()

# This file hides the Python's own sitecustomize, which must still run.
_own = PathFinder.find_spec("sitecustomize")
if _own and _own.loader:
    _own.loader.exec_module(module_from_spec(_own))

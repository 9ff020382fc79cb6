"""Builds the tracer that the CUDA driver loads into a recorded program, and finds CUPTI for it."""

import os
import shlex
import shutil
import sys
import tempfile
import threading
from pathlib import Path

from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.env.runtime_copy import RuntimeCopy
from warpwatch.worker.host.processes import run_to_end


def build_tracer(runtime: RuntimeCopy, stop: threading.Event) -> Path:
    """It is built once for each version of its source, with the C compiler that Triton needs too."""
    source = runtime.recorder / "tracer.c"
    if (library := source.with_name("libtracer.so")).exists():
        return library
    compiler = shlex.split(os.environ.get("CC", "")) or [*filter(shutil.which, ("cc", "gcc", "clang"))][:1]
    if not compiler:
        raise WarpwatchError("recording needs a C compiler; install gcc or clang, or set CC")
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        built = Path(scratch, library.name)
        options = ["-O2", "-shared", "-fPIC", "-pthread", "-Wl,-z,nodelete", "-o", str(built)]
        if (done := run_to_end([*compiler, str(source), *options, "-ldl"], stop)).returncode:
            raise WarpwatchError(f"{compiler[0]} could not build the tracer:\n{done.last_lines()}")
        return built.rename(library)


def find_cupti() -> Path | None:
    """Finds a CUPTI for programs that load none. PyTorch loads its own, which the tracer then uses."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    found = [file for folder in sys.path for file in Path(folder).glob("nvidia/*/lib/libcupti.so.*")]
    found += [*toolkit.glob("extras/CUPTI/lib64/libcupti.so"), *toolkit.glob("lib64/libcupti.so")]
    return next(iter(found), None)

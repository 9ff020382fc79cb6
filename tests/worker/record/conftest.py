"""A stand-in GPU, on which the real tracer records real processes."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from rig import Repository

from warpwatch.schema.run import Run

PACKAGES = Path(sysconfig.get_path("purelib"))
HEADERS = {
    "cuda-12": PACKAGES / "triton/backends/nvidia/include",
    "cuda-13": PACKAGES / "nvidia/cu13/include",
}
# What a program imports to use the stand-in.
GPU = """
import contextlib, ctypes, sys
driver = ctypes.CDLL("libcuda.so.1")
driver.cuInit(0)
names = {}

def launch(name, time_us, blocks=1):
    driver.fake_launch(names.setdefault(name, name.encode()), blocks, round(time_us * 1000))

@contextlib.contextmanager
def nvtx(name, domain=None):
    number = driver.fake_range_start(names.setdefault(name, name.encode()), domain)
    yield
    driver.fake_range_end(number)
"""


@pytest.fixture(scope="session")
def fake_cuda(tmp_path_factory):
    def build(headers):
        folder = tmp_path_factory.getbasetemp() / headers
        if not folder.exists():
            folder.mkdir()
            source = Path(__file__).parents[2] / "support" / "fake_cuda.c"
            # Under this second name, the tracer takes it for a CUPTI that the program has loaded.
            options = ["-shared", "-fPIC", "-pthread", "-Wl,-soname,libcupti.so.20", "-I", HEADERS[headers]]
            options += ["-idirafter", HEADERS["cuda-12"], "-o", folder / "libcuda.so.1"]
            subprocess.run(["cc", source, *options], check=True)
            (folder / "gpu.py").write_text(GPU)
        path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        return {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": path}

    return build


@pytest.fixture
def repository(tmp_path, monkeypatch, fake_cuda, home):
    """A repository as the current folder, on a machine with the stand-in GPU."""
    made = Repository(tmp_path / "model")
    monkeypatch.chdir(made.folder)
    monkeypatch.setenv("WARPWATCH_HOME", str(home))
    monkeypatch.setenv("WARPWATCH_DATABASE_URL", f"sqlite:///{tmp_path}/runs.db")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name, value in fake_cuda("cuda-13").items():
        monkeypatch.setenv(name, value)
    return made


@pytest.fixture
def record(repository, warpwatch, tmp_path):
    """Records a program's source, or a command. Gives the exit status, the run if any, and the messages."""

    def run(source, *command, options=(), configured=False):
        (repository.folder / "train.py").write_text(f"from gpu import *\n{source}")
        (out := tmp_path / "run.json").unlink(missing_ok=True)
        words = [] if configured else ["--", *(command or ("python", "train.py"))]
        status, _, said = warpwatch("record", "--out", out, *options, *words)
        return status, Run.model_validate(json.loads(out.read_text())) if out.exists() else None, said

    return run

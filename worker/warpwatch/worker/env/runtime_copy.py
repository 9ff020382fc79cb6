"""Copies ``bench``, the built-in suite and the recorder, which are all of Warpwatch that measured code sees.

Putting the installed package on that process's path would bring along the worker's whole site-packages.
"""

import hashlib
import importlib.util
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from warpwatch.worker.env.triton_version import TOO_OLD

PACKAGES = ("bench", "suite", "recorder")
# Triton is checked first, because with an old one even importing ``bench`` may fail.
SCRIPT = f"""\
import sys

import torch
import triton

if not hasattr(triton, "knobs"):
    sys.exit(f"Triton {{triton.__version__}} {TOO_OLD}")

from warpwatch.bench.runtime.main import main

main()
""".encode()


@dataclass(frozen=True)
class RuntimeCopy:
    folder: Path

    @property
    def script(self) -> Path:
        return self.folder / "warpwatch-child.py"

    @property
    def built_in_suite(self) -> Path:
        return self.folder / "warpwatch" / "suite"

    @property
    def recorder(self) -> Path:
        return self.folder / "warpwatch" / "recorder"

    @property
    def experiments(self) -> Path:
        """The second built-in suite. A marker in its package keeps it out of the first."""
        return self.built_in_suite / "experiments"

    @property
    def candidates(self) -> Path:
        """The configurations that `warpwatch tune` tries. They are kept out of the suite in the same way."""
        return self.built_in_suite / "tuning"


def source_of(package: str) -> Path:
    """Finds the folder of a Warpwatch package without importing it, which would import torch."""
    spec = importlib.util.find_spec(f"warpwatch.{package}")
    assert spec is not None
    assert spec.origin is not None
    return Path(spec.origin).parent


def copy_runtime(home: Path, configurations: Mapping[str, bytes] | None = None) -> RuntimeCopy:
    """``configurations`` are files by name, which join or replace those that the suite ships."""
    files = {Path("warpwatch-child.py"): SCRIPT}
    for package in PACKAGES:
        source = source_of(package)
        for file in sorted([*source.rglob("*.py"), *source.rglob("*.json"), *source.rglob("*.c")]):
            files["warpwatch" / (package / file.relative_to(source))] = file.read_bytes()
    for name, content in (configurations or {}).items():
        files[Path("warpwatch", "suite", "configurations", name)] = content
    folder = home / "stage" / hashlib.sha256(repr(files).encode()).hexdigest()[:16]
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            for path, content in files.items():
                (file := Path(scratch, "stage", path)).parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(content)
            try:
                Path(scratch, "stage").rename(folder)
            except OSError:
                if not folder.exists():
                    raise
    return RuntimeCopy(folder)

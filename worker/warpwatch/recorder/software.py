"""Notes the versions that a recorded process imported."""

from __future__ import annotations

import platform
import sys
from types import ModuleType

from warpwatch.bench.device.packages import ABSENT, package_versions
from warpwatch.recorder import journal


def note_versions(_: ModuleType) -> None:
    """A program that never imports Triton gets the installed version, so that its history has one line."""
    versions = {name: found for name, found in package_versions(["triton"]).items() if found != ABSENT}
    versions |= package_versions(journal.settings()["packages"]) | {"python": platform.python_version()}
    for name in ("triton", "torch"):
        if imported := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = str(imported)
    if cuda := getattr(sys.modules.get("torch.version"), "cuda", None):
        versions["cuda"] = cuda
    journal.write({"entry": "software", "versions": versions})

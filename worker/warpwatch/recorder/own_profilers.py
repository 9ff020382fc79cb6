"""Gives way to a profiler that the program starts by itself, and keeps a copy of what that one saves.

A process can have only one user of CUPTI.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import os
import shutil
from pathlib import Path
from typing import Any

from warpwatch.recorder import journal, tracer

TORCH, PROTON = "PyTorch's profiler", "Proton"
_numbers = itertools.count(1)


def hook_torch_profiler(module: Any) -> None:
    prepare, export = module.profile._prepare_trace, module.profile.export_chrome_trace

    @functools.wraps(prepare)
    def prepare_trace(profile: Any) -> Any:
        if module.ProfilerActivity.CUDA in profile.kineto_activities:
            give_way(TORCH)
        return prepare(profile)

    @functools.wraps(export)
    def export_chrome_trace(profile: Any, path: str, *args: Any, **kwargs: Any) -> Any:
        returned = export(profile, path, *args, **kwargs)
        if module.ProfilerActivity.CUDA in profile.kineto_activities:
            _keep(TORCH, path)
        return returned

    module.profile._prepare_trace, module.profile.export_chrome_trace = prepare_trace, export_chrome_trace


def hook_proton(module: Any) -> None:
    start, finalize, unsaved = module.start, module.finalize, dict[object, str]()

    @functools.wraps(start)
    def start_session(*args: Any, **kwargs: Any) -> Any:
        give_way(PROTON)
        _share_cupti()
        name = inspect.signature(start).bind(*args, **kwargs).arguments.get("name")
        if (session := start(*args, **kwargs)) is not None:
            unsaved[session] = str(Path(f"{name or module.DEFAULT_PROFILE_NAME}.hatchet").absolute())
        return session

    @functools.wraps(finalize)
    def finalize_session(session: object = None, *args: Any, **kwargs: Any) -> Any:
        returned = finalize(session, *args, **kwargs)
        for each in [each for each in unsaved if session in (None, each)]:
            _keep(PROTON, unsaved.pop(each))
        return returned

    module.start, module.finalize = start_session, finalize_session


@functools.cache
def _share_cupti() -> None:
    """Proton brings a copy of CUPTI of its own, which the driver refuses once another has been attached."""
    if attached := tracer.cupti_file():
        (folder := Path(journal.path_for("cupti"))).mkdir()
        (folder / "libcupti.so").symlink_to(Path(attached).resolve())
        os.environ["TRITON_CUPTI_LIB_PATH"] = str(folder)


def give_way(profiler: str) -> None:
    if tracer.is_tracing():
        tracer.stop()
        journal.write({"entry": "profiler", "profiler": profiler, "file": None})


def _keep(profiler: str, path: str) -> None:
    if Path(path).is_file():
        copy = shutil.copyfile(path, journal.path_for(f"{next(_numbers)}.profile"))
        journal.write({"entry": "profiler", "profiler": profiler, "file": copy})

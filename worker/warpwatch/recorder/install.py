"""Prepares a recorded Python process, by hooking each library once the program has imported it."""

from __future__ import annotations

import atexit
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from warpwatch.recorder import journal, profiled_process

# For each module, the functions of this package that hook it.
HOOKS = {
    "torch": ["software.note_versions", "peak_memory.hook_allocator"],
    "torch._inductor.compile_fx": ["peak_memory.hook_compiler"],
    "torch._inductor.runtime.triton_heuristics": ["peak_memory.hook_autotuner"],
    "triton": ["software.note_versions", "triton_kernels.hook_triton"],
    "triton.testing": ["timing_calls.hook_do_bench", "perf_reports.hook_reports"],
    "torch.utils.benchmark.utils.timer": ["timing_calls.hook_torch_timer"],
    "flashinfer.testing.utils": ["timing_calls.hook_flashinfer"],
    "helion.autotuner.benchmarking": ["timing_calls.hook_helion"],
    "torch.autograd.profiler": ["own_profilers.hook_torch_profiler"],
    "triton.profiler.profile": ["own_profilers.hook_proton"],
}


def install() -> None:
    profiled_process.start()
    if copy_of := journal.settings()["copy_of"]:
        from pathlib import Path

        from warpwatch.bench.collect.import_redirect import Redirect

        Redirect(*map(Path, copy_of)).install()
    sys.meta_path.insert(0, _AfterImport())
    atexit.register(_finish)
    os._exit = _finishing_first(os._exit)  # type: ignore[assignment]


class _AfterImport:
    def __init__(self) -> None:
        self._finding: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another finder may ask all the others in turn, as this one does.
        if name not in HOOKS or name in self._finding:
            return None
        self._finding.add(name)
        try:
            finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(filter(None, (each.find_spec(name, path, target) for each in finders)), None)
        finally:
            self._finding.remove(name)
        if spec and spec.loader:
            spec.loader = _HookingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _HookingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for hook in HOOKS[module.__name__]:
            file, function = hook.split(".")
            getattr(importlib.import_module(f"{__package__}.{file}"), function)(module)


def _finishing_first(leave: Callable[[int], None]) -> Callable[[int], None]:
    """A process that multiprocessing forked leaves through ``os._exit``, which runs no exit handler."""

    def finish_and_leave(status: int) -> None:
        try:
            _finish()
        finally:
            leave(status)

    return finish_and_leave


def _finish() -> None:
    if not os.path.exists(journal.path_for("trace")):  # noqa: PTH110 (pathlib is slow to import)
        return
    from warpwatch.recorder import peak_memory, tracer, triton_kernels

    tracer.stop()
    profiled_process.write_name()
    peak_memory.write_peaks()
    triton_kernels.describe_launched()

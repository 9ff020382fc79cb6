"""Notes which Triton kernels a recorded process launches, and describes their code when it ends."""

from __future__ import annotations

import contextlib
import gc
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

from warpwatch.recorder import journal

_MOST_GRIDS = 256


@dataclass
class _Launched:
    kernel: Any
    grids: set[tuple[int, ...]] = field(default_factory=set)
    config: Any = None


_launched: dict[str, _Launched] = {}
# Where the keys of launched kernels go.
_keys: set[str] = set()
_last: _Launched | None = None
# Each hooked method: its class, its name, Triton's own function, and the hook.
_hooks: list[tuple[type, str, Any, Any]] = []


@contextlib.contextmanager
def collecting(keys: set[str]) -> Iterator[None]:
    """Adds the key of each kernel that the block launches to ``keys``."""
    global _keys
    earlier, _keys = _keys, keys
    try:
        yield
    finally:
        _keys = earlier


@contextlib.contextmanager
def unhooked() -> Iterator[None]:
    """Within the block, a launch costs the host what it does unrecorded, and is not noted."""
    removed = [each for each in _hooks if getattr(*each[:2]) is each[3]]
    for owner, name, original, _ in removed:
        setattr(owner, name, original)
    try:
        yield
    finally:
        # A method that the program has replaced meanwhile stays as it is.
        for owner, name, original, hook in removed:
            if getattr(owner, name) is original:
                setattr(owner, name, hook)


def hook_triton(triton: Any) -> None:
    """These hooks run at every launch, so they do as little as they can."""
    compiled, autotuner = triton.compiler.CompiledKernel, triton.runtime.Autotuner
    metadata_of, run = compiled.launch_metadata, autotuner.run

    def launch_metadata(kernel: Any, grid: Any, *args: Any) -> Any:
        global _last
        _keys.add(kernel.hash)
        _last = _launched.get(kernel.hash) or _launched.setdefault(kernel.hash, _Launched(kernel))
        if len(_last.grids) < _MOST_GRIDS:
            _last.grids.add(tuple(grid))
        return metadata_of(kernel, grid, *args)

    def run_tuned(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        returned = run(tuner, *args, **kwargs)
        if _last and _last.kernel is returned:
            _last.config = tuner.best_config
        return returned

    compiled.launch_metadata, autotuner.run = launch_metadata, run_tuned
    _hooks.append((compiled, "launch_metadata", metadata_of, launch_metadata))
    _hooks.append((autotuner, "run", run, run_tuned))
    if hasattr(triton, "knobs") and triton.knobs.compilation.listener is None:
        from warpwatch.bench.device.compiled_kernel import keep_compile_time

        triton.knobs.compilation.listener = keep_compile_time


def describe_launched() -> None:
    if not hasattr(sys.modules.get("triton"), "knobs"):
        return
    from warpwatch.bench.device.compiled_kernel import describe
    from warpwatch.bench.device.triton_hooks import choice_of

    for each in [*_launched.values(), *_compiled_by_inductor()]:
        if hasattr(each.kernel, "n_regs"):
            fields = describe(each.kernel) | ({"autotune": choice_of(each.config)} if each.config else {})
            grids = [[*map(int, grid), 1, 1][:3] for grid in each.grids]
            journal.write({"entry": "kernel", "key": each.kernel.hash, "grids": grids, "fields": fields})
    _launched.clear()


def _compiled_by_inductor() -> Iterator[_Launched]:
    """torch.compile launches most kernels without Triton. Their code is still in Triton's cache."""
    module = sys.modules.get("torch._inductor.runtime.triton_heuristics")
    if (tuner_class := getattr(module, "CachingAutotuner", None)) is None:
        return
    from triton.compiler import CompiledKernel
    from triton.runtime.cache import get_cache_manager

    for tuner in [each for each in gc.get_objects() if issubclass(type(each), tuner_class)]:
        # These are private parts of PyTorch. If they have moved, the kernel is recorded without its code.
        with contextlib.suppress(AttributeError, ValueError, StopIteration, OSError):
            (launcher,) = tuner.launchers
            chosen = next(each.kernel for each in tuner.compile_results if each.config is launcher.config)
            files = get_cache_manager(chosen.hash).get_group(f"{chosen.name[:150]}.json")
            if chosen.hash not in _launched:
                kernel = CompiledKernel(SimpleNamespace(fn=tuner.fn), files, chosen.hash)
                kernel.n_regs, kernel.n_spills = launcher.n_regs, launcher.n_spills
                yield _Launched(kernel, config=launcher.config)

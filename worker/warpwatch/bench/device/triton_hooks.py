"""Watches Triton from inside: which kernels a call launches, what was tuned, and compile times."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import triton
from triton.compiler import CompiledKernel
from triton.runtime import Autotuner

from warpwatch.bench.device.compiled_kernel import describe, keep_compile_time

Choice = dict[str, Any]

_CONFIG_OPTIONS = ("num_warps", "num_ctas", "num_stages", "maxnreg")


class Launches:
    """Hooks stay in for the life of the child, and record only inside ``recording``."""

    def __init__(self) -> None:
        self._seen: dict[tuple[str, tuple[int, ...]], dict[str, Any]] | None = None
        self._last: dict[str, Any] | None = None
        self._pinned: Mapping[str, Sequence[Choice]] = {}
        self._listener: Callable[[str], None] | None = None
        self._inductor_hooked = False
        # The compiled kernels of the latest recording.
        self.last_recorded: list[Any] = []
        # The configurations that each autotuner chooses among, by kernel name.
        self.offered: dict[str, list[Any]] = {}
        self._hook_launches()
        self._hook_autotuner()
        triton.knobs.compilation.listener = keep_compile_time

    @contextlib.contextmanager
    def recording(
        self, describe: Callable[[Any], dict[str, Any]] = describe
    ) -> Iterator[list[dict[str, Any]]]:
        """Yields a list that, on leaving, holds a kernel's document for each kernel and grid."""
        kernels: list[dict[str, Any]] = []
        self._hook_inductor()
        seen: dict[tuple[str, tuple[int, ...]], dict[str, Any]] = {}
        self._seen = seen
        try:
            yield kernels
        finally:
            self._seen = self._last = None
        self.last_recorded = [entry["kernel"] for entry in seen.values()]
        kernels.extend({**describe(entry.pop("kernel")), **entry} for entry in seen.values())

    @property
    def is_recording(self) -> bool:
        return self._seen is not None

    @contextlib.contextmanager
    def listening(self, listener: Callable[[str], None]) -> Iterator[None]:
        """Calls the listener with each kernel's name, just before it is launched."""
        self._listener = listener
        try:
            yield
        finally:
            self._listener = None

    def pin(self, choices: Mapping[str, Sequence[Choice]]) -> None:
        """Hold autotuners to an earlier pass's choices, by kernel name, so that both run one binary."""
        self._pinned = choices

    def _hook_launches(self) -> None:
        # Every launcher, torch.compile's too, asks the kernel for this just before it launches.
        original = CompiledKernel.launch_metadata

        def launch_metadata(kernel: Any, grid: Sequence[int], *args: Any) -> Any:
            if self._listener:
                self._listener(kernel.metadata.name)
            if self._seen is not None:
                shape = (*map(int, grid), 1, 1)[:3]
                fresh = {"kernel": kernel, "grid": list(shape), "launches": 0}
                self._last = self._seen.setdefault((kernel.hash, shape), fresh)
                self._last["launches"] += 1
            return original(kernel, grid, *args)

        CompiledKernel.launch_metadata = launch_metadata

    def _hook_autotuner(self) -> None:
        original = Autotuner.run

        def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            configs = tuner.configs
            name = tuner.base_fn.__name__
            self.offered[name] = configs
            if pinned := self._pinned.get(name):
                held = [config for config in configs if choice_of(config) in pinned]
                tuner.configs = held or list(_rebuilt(pinned, configs[0])) or configs
            try:
                launched = original(tuner, *args, **kwargs)
            finally:
                tuner.configs = configs
            self._note_choice(tuner.best_config)
            return launched

        Autotuner.run = run

    def _hook_inductor(self) -> None:
        """torch.compile has an autotuner of its own, in a module that is slow to import and may move."""
        module = sys.modules.get("torch._inductor.runtime.triton_heuristics")
        tuner_class = getattr(module, "CachingAutotuner", None)
        if tuner_class is None or self._inductor_hooked:
            return
        self._inductor_hooked = True
        original = tuner_class.run

        def run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            self._last = None
            launched = original(tuner, *args, **kwargs)
            for launcher in getattr(tuner, "launchers", [])[:1]:
                self._note_choice(launcher.config)
            return launched

        tuner_class.run = run

    def _note_choice(self, config: Any) -> None:
        if self._last is not None:
            self._last["autotune"] = choice_of(config)


def choice_of(config: Any) -> Choice:
    plain = (bool, int, str)
    return {
        key: value if isinstance(value, plain) else str(value) for key, value in config.all_kwargs().items()
    }


def _rebuilt(choices: Sequence[Choice], like: Any) -> Iterator[Any]:
    """Makes the configurations that another commit chose, if they fit this commit's kernel."""
    for choice in choices:
        options = {key: value for key, value in choice.items() if key in _CONFIG_OPTIONS}
        constants = {key: value for key, value in choice.items() if key not in options}
        if constants.keys() == like.kwargs.keys():
            yield triton.Config(constants, **options, pre_hook=like.pre_hook)

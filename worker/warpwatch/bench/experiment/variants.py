"""Runs a provider with other launch options, another autotuner choice or another ptxas."""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import triton
from triton.runtime import JITFunction

from warpwatch.bench.device.triton_hooks import Launches
from warpwatch.bench.experiment.capture import capture
from warpwatch.bench.experiment.standalone import RecordedLaunch
from warpwatch.bench.passes.protocol import ExperimentPlan, Fields

# Which of the two Triton reads depends on its release and on the GPU.
_PTXAS_VARIABLES = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH")


class Experimenter:
    """Make it before anything is compiled, because Triton remembers its ptxas for the keys of its cache."""

    def __init__(self, plan: ExperimentPlan, launches: Launches, capturing: bool) -> None:
        self._plan, self._launches = plan, launches
        self._uncaptured = next(iter(plan["variants"])) if capturing else None
        self._options: dict[str, Fields] = {}
        self._recorded: list[RecordedLaunch] | None = None
        if plan["ptxas"]:
            os.environ.update(dict.fromkeys(_PTXAS_VARIABLES, plan["ptxas"]))
        self._hook_options()

    @contextlib.contextmanager
    def applying(self, name: str | None) -> Iterator[None]:
        """Gives the kernels a variant's settings. They hold in every thread, as autograd has its own."""
        if (variant := self._plan["variants"].get(name or "")) is None:
            yield
            return
        recorded: list[RecordedLaunch] = []
        self._options, self._recorded = variant["options"], recorded if name == self._uncaptured else None
        self._launches.pin(variant["autotune"])
        try:
            yield
        finally:
            self._options, self._recorded = {}, None
            self._launches.pin({})
        if name == self._uncaptured:
            self._uncaptured = None
            Path(self._plan["capture"]).write_text(json.dumps(capture(self._launches, recorded)))
            self._compile_variants(recorded)

    def _hook_options(self) -> None:
        original = JITFunction.run

        def run(function: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
            kwargs |= self._options.get(function.__name__, {})
            if self._recorded is not None and self._launches.is_recording and not warmup:
                self._recorded.append(RecordedLaunch.of(function, grid, args, kwargs))
            return original(function, *args, grid=grid, warmup=warmup, **kwargs)

        JITFunction.run = run

    def _compile_variants(self, recorded: list[RecordedLaunch]) -> None:
        """Fills Triton's cache from several threads. A variant that fails here reports that in its turn."""
        if len(self._plan["variants"]) == 1 or not hasattr(triton, "AsyncCompileMode"):
            return
        # Some releases stay in this mode after a failure, so it is entered in a context of its own.
        contextvars.copy_context().run(self._submit_variants, recorded)
        for launch in recorded:
            # These hold the failures and the unfinished kernels too. The rest is read from the disk again.
            launch.function.device_caches.clear()

    def _submit_variants(self, recorded: list[RecordedLaunch]) -> None:
        threads = len(os.sched_getaffinity(0))
        with (
            contextlib.suppress(Exception),
            ThreadPoolExecutor(threads) as pool,
            triton.AsyncCompileMode(pool),
        ):
            for launch, variant in itertools.product(recorded, self._plan["variants"].values()):
                name = launch.function.__name__
                for choice in variant["autotune"].get(name, [{}]):
                    settings = launch.kwargs | choice | variant["options"].get(name, {})
                    with contextlib.suppress(Exception):
                        launch.function.run(*launch.args, grid=launch.grid, warmup=True, **settings)

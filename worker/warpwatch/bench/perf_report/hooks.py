"""Stands in for ``triton.testing``: notes the reports that a file makes, and takes over what they time."""

from __future__ import annotations

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import triton.testing

from warpwatch.bench.collect.timing_calls import Timed, callers, is_tuning, take_over
from warpwatch.bench.perf_report.saved_state import Surroundings
from warpwatch.bench.timing.timers import wall_time_ns

_FOR_THE_PLOT = ("show_plots", "print_data", "save_path", "return_df", "diff_col", "save_precision")


@dataclass(frozen=True)
class PerfReport:
    """A function under ``perf_report`` with one of its configurations, as the file would have run it."""

    function: Callable[..., object]
    config: Any
    arguments: dict[str, Any]
    surroundings: Surroundings

    @property
    def title(self) -> str:
        return str(self.config.plot_name or getattr(self.function, "__name__", "benchmark"))

    def is_complete(self) -> bool:
        names = [*self.config.x_names, self.config.line_arg, *self.arguments]
        try:
            inspect.signature(self.function).bind(**dict.fromkeys(names))
        except TypeError:
            return False
        return True


@dataclass
class Script:
    """What one file has done so far."""

    namespace: dict[str, Any]
    marks: list[Any] = field(default_factory=list)
    runs: list[tuple[Any, list[PerfReport]]] = field(default_factory=list)

    def reports(self) -> list[PerfReport]:
        """Those that it ran, and those that it only declared."""
        idle = [mark for mark in self.marks if not any(mark is ran for ran, _ in self.runs)]
        declared = [report for mark in idle for report in reports_of(mark, {})]
        return [
            *(report for _, reports in self.runs for report in reports),
            # One that an option would have run may need arguments that only that run gives.
            *(report for report in declared if not self.runs or report.is_complete()),
        ]


Listener = Callable[[Timed], float]


class Hooks:
    def __init__(self, has_gpu: bool) -> None:
        self.scripts: dict[Path, Script] = {}
        self._has_gpu = has_gpu
        self._listener: Listener | None = None
        self._own_file: str | None = None
        self._hook_marks()
        take_over(triton.testing, self._answer)

    @contextlib.contextmanager
    def listening(self, listener: Listener | None, own_file: str | None = None) -> Iterator[None]:
        """The listener times what is handed to ``do_bench`` in the block, and answers in milliseconds."""
        earlier = self._listener, self._own_file
        self._listener, self._own_file = listener, own_file
        try:
            yield
        finally:
            self._listener, self._own_file = earlier

    def _hook_marks(self) -> None:
        create, signature = triton.testing.Mark.__init__, inspect.signature(triton.testing.Mark.run)

        def note(mark: Any, *args: Any, **kwargs: Any) -> None:
            create(mark, *args, **kwargs)
            self._script().marks.append(mark)

        def run(mark: Any, *args: Any, **kwargs: Any) -> None:
            signature.bind(mark, *args, **kwargs)
            self._script().runs.append((mark, reports_of(mark, kwargs)))

        triton.testing.Mark.__init__, triton.testing.Mark.run = note, run

    def _script(self) -> Script:
        """That of the file whose top level is running: one that imports another does not own its reports."""
        namespace = next(
            frame.f_globals
            for frame in callers()
            if frame.f_code.co_name == "<module>" and "__file__" in frame.f_globals
        )
        file = Path(namespace["__file__"]).resolve()
        if file not in self.scripts or self.scripts[file].namespace is not namespace:
            self.scripts[file] = Script(namespace)
        return self.scripts[file]

    def _answer(self, timed: Timed) -> Any:
        listener = None if self._listener is None or is_tuning(self._own_file) else self._listener
        if listener is None and self._has_gpu:
            return timed.as_asked()
        with self.listening(None):
            time_ms = listener(timed) if listener else wall_time_ns(timed.function) / 1e6
        # Every statistic is the median, so whichever the file's formula takes, it is of the stored time.
        if (quantiles := timed.arguments["quantiles"]) is not None:
            return [time_ms] * len(quantiles) if len(quantiles) != 1 else time_ms
        return [time_ms] * 2 if timed.arguments["return_mode"] == "all" else time_ms


def reports_of(mark: Any, keywords: dict[str, Any]) -> list[PerfReport]:
    """``keywords`` are those of ``run``. It copies, since a file may change a configuration and run again."""
    arguments = {name: value for name, value in keywords.items() if name not in _FOR_THE_PLOT}
    surroundings, reports = Surroundings(mark.fn), []
    if not isinstance(mark.benchmarks, (triton.testing.Benchmark, list, tuple)):
        mark.benchmarks = list(mark.benchmarks)
    for config in mark.benchmarks if isinstance(mark.benchmarks, (list, tuple)) else [mark.benchmarks]:
        kept = copy.copy(config)
        for name in ("x_vals", "line_vals"):
            setattr(kept, name, list(getattr(config, name)))
            # That used up a generator, which Triton has yet to read if the file is being recorded.
            if isinstance(getattr(config, name), Iterator):
                setattr(config, name, iter(getattr(kept, name)))
        reports.append(PerfReport(mark.fn, kept, {**(config.args or {}), **arguments}, surroundings))
    return reports

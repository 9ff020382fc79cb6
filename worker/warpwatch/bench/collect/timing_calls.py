"""Takes over the calls of ``do_bench``, in a perf_report file or a recorded program, and gets their samples.

Triton's own loop does the timing in both, so the figures are those that the script would get by itself.
"""

from __future__ import annotations

import functools
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from types import FrameType
from typing import Any

MOST_SAMPLES = 200
_TUNER = re.compile(r"autotun|^torch\._inductor")
# The last samples that Triton summarised, and what it made of them.
_summarized: tuple[Any, Any] = (), object()


@dataclass(frozen=True)
class Timed:
    """One call of ``do_bench`` or ``do_bench_cudagraph``, with all of its arguments by name."""

    original: Callable[..., Any]
    arguments: Mapping[str, Any]

    @property
    def function(self) -> Callable[[], object]:
        function: Callable[[], object] = self.arguments["fn"]
        return function

    @property
    def in_graph(self) -> bool:
        return self.original.__name__ == "do_bench_cudagraph"

    @property
    def cache(self) -> str:
        return "warm" if self.in_graph else "cold"

    def reset(self) -> None:
        for tensor in self.arguments["grad_to_none"] or ():
            tensor.grad = None

    def as_asked(self) -> Any:
        return self.original(**self.arguments)

    def sampled(self) -> tuple[Any, list[float]]:
        """Times it as asked, and gives the answer with the samples behind it, in nanoseconds."""
        answer = self.as_asked()
        # If Triton did not make the answer from samples, the answer itself is all that is known.
        times_ms = _summarized[0] if answer is _summarized[1] else answer
        return answer, stored_samples([times_ms] if isinstance(times_ms, float) else times_ms)


def take_over(testing: Any, answer: Callable[[Timed], Any]) -> None:
    """It lasts for the life of the process, since files bind ``do_bench`` to names of their own."""

    def stand_in_for(original: Callable[..., Any]) -> Callable[..., Any]:
        signature = inspect.signature(original)

        @functools.wraps(original)
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return answer(Timed(original, bound.arguments))

        return stand_in

    for name in {"do_bench", "do_bench_cudagraph"} & set(vars(testing)):
        setattr(testing, name, stand_in_for(getattr(testing, name)))
    if summarize := getattr(testing, "_summarize_statistics", None):

        @functools.wraps(summarize)
        def keeping_samples(times: Any, *args: Any, **kwargs: Any) -> Any:
            global _summarized
            _summarized = times, summarize(times, *args, **kwargs)
            return _summarized[1]

        testing._summarize_statistics = keeping_samples


def is_tuning(own_file: str | None) -> bool:
    """Autotuners call ``do_bench`` too. ``own_file`` holds the benchmark, whatever its module is named."""
    # The file's own frames do not end the search, since it may give an autotuner a timing function.
    others = (frame for frame in callers() if frame.f_code.co_filename != own_file)
    return any(_TUNER.search(frame.f_globals.get("__name__", "")) for frame in others)


def stored_samples(times_ms: Iterable[Any]) -> list[float]:
    """Converts to nanoseconds.

    Of many samples it keeps evenly spaced ranks, in their order, so the median stays the script's own.
    """
    samples = [max(round(each * 1e6, 2), 1.0) for each in map(float, times_ms) if math.isfinite(each)]
    ranked, count = sorted(range(len(samples)), key=samples.__getitem__), min(len(samples), MOST_SAMPLES)
    kept = (ranked[(2 * each + 1) * len(ranked) // (2 * count)] for each in range(count))
    return [samples[each] for each in sorted(kept)]


def callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        yield frame
        frame = frame.f_back

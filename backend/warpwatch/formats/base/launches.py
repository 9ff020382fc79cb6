"""Turns a profiler's kernel launches into results, either one for each launch or pooled."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from warpwatch.formats.base.builder import errors_at, short_name
from warpwatch.formats.base.text import Source
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.profiles import CALLS
from warpwatch.schema.run import Result, Uncertainty
from warpwatch.schema.values import Scalar, params_key


@dataclass
class Launch:
    line: int
    kernel: Kernel
    time_ns: float | None
    params: dict[str, Scalar] = field(default_factory=dict)
    # Reads the counters on demand. Pooling keeps those of one launch in a group, so most are never read.
    load_kernel: Callable[[], Kernel] | None = None
    uncertainty: Uncertainty | None = None
    # Why the profiler could not measure it.
    error: str | None = None

    @property
    def identity(self) -> tuple[str, str]:
        return self.kernel.name, params_key(self.params)

    def with_counters(self) -> Kernel:
        return self.load_kernel() if self.load_kernel else self.kernel


def numbered(source: Source, launches: list[Launch]) -> list[Result]:
    """Return a result for each launch, numbered within its kernel so that other kernels cannot shift it."""
    seen: Counter[tuple[str, str]] = Counter()
    results = []
    for launch in launches:
        seen[launch.identity] += 1
        summary = CALLS in launch.kernel.counters and seen[launch.identity] == 1
        number: dict[str, Scalar] = {} if summary else {"launch": seen[launch.identity]}
        results.append(_result(source, launch, launch.params | number, [launch]))
    return results


def pooled(source: Source, launches: list[Launch]) -> list[Result]:
    """Return a result for each kernel and params. It has every launch's time, and the median's counters."""
    groups: dict[tuple[str, str], list[Launch]] = {}
    for launch in launches:
        groups.setdefault(launch.identity, []).append(launch)
    results = []
    for group in groups.values():
        timed = sorted((each for each in group if each.time_ns), key=lambda each: each.time_ns or 0) or group
        typical = timed[(len(timed) - 1) // 2]
        results.append(_result(source, typical, typical.params, group))
    return results


def _result(source: Source, shown: Launch, params: dict[str, Scalar], launches: list[Launch]) -> Result:
    samples_ns = [each.time_ns for each in launches if each.time_ns]
    with errors_at(source, shown.line):
        return Result(
            benchmark=short_name(shown.kernel.name),
            params=params,
            status="ok" if samples_ns else "error" if shown.error else "profiled",
            message=shown.error,
            uncertainty=shown.uncertainty,
            samples_ns=samples_ns,
            kernels=[shown.with_counters()],
        )

"""The figures of a result that are watched beside its time: its error, and its other costs."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from warpwatch.units import formatting

Cost = Literal["compile_time", "peak_memory", "host_time"]
LevelKind = Literal[
    "less_accurate",
    "slower_to_compile",
    "more_memory",
    "slower_to_launch",
    "more_accurate",
    "faster_to_compile",
    "less_memory",
    "faster_to_launch",
]


class Level(NamedTuple):
    """A change must move it by more than ``factor``. Every value below ``floor`` counts as that much.

    Runs that lie within ``steady_factor`` of each other are steady.
    """

    name: Literal["error"] | Cost
    label: str
    worse: LevelKind
    better: LevelKind
    factor: float
    steady_factor: float
    floor: float
    format: Callable[[float], str]

    def words(self, before: float, after: float) -> str:
        return f"{self.label} {self.format(before)} {formatting.ARROW} {self.format(after)}"


def _capacity(size_bytes: float) -> str:
    return formatting.capacity(round(size_bytes))


# The floor is two roundings in float32, so a result that is now exact and now off by one rounding is steady.
ERROR = Level("error", "largest error", "less_accurate", "more_accurate", 4, 2.5, 2.0**-22, formatting.error)
# In the example's runs, one kernel's compile time differs by up to 1.65 times between machines.
COMPILE_TIME = Level(
    "compile_time",
    "compile time",
    "slower_to_compile",
    "faster_to_compile",
    1.75,
    1.3,
    5e7,
    formatting.duration,
)
PEAK_MEMORY = Level("peak_memory", "peak memory", "more_memory", "less_memory", 1.05, 1.02, 2**20, _capacity)
# On a virtual machine, the same launch takes up to 1.9 times as long at one moment as at another.
HOST_TIME = Level(
    "host_time", "host time", "slower_to_launch", "faster_to_launch", 2, 1.3, 10_000, formatting.duration
)

LEVELS = (ERROR, COMPILE_TIME, PEAK_MEMORY, HOST_TIME)
BY_KIND: dict[str, Level] = {kind: level for level in LEVELS for kind in (level.worse, level.better)}

# A value, or None, for each of LEVELS.
Levels = tuple[float | None, ...]
NO_LEVELS: Levels = (None,) * len(LEVELS)


def levels_of(result: Mapping[str, Any]) -> Levels:
    """Reads a result's fields. A binary that is launched on several grids was compiled only once."""
    compiled = {
        kernel.get("binary_hash") or kernel["name"]: kernel["compile_ns"]
        for kernel in result.get("kernels", ())
        if "compile_ns" in kernel
    }
    compile_ns = sum(compiled.values()) or None
    return result.get("max_error"), compile_ns, result.get("peak_memory_bytes"), result.get("host_ns")

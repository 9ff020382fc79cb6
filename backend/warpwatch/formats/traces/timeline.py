"""The parts of a program's trace that Warpwatch uses. All times are nanoseconds on one clock."""

from typing import NamedTuple

from warpwatch.formats.traces.names import without_number
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.values import storable_text


class Resources(NamedTuple):
    """How a kernel was launched. A copy or a memset has none of these."""

    grid: tuple[int, ...] = ()
    warps: int | None = None
    registers: int | None = None
    shared_bytes: int | None = None
    # Known only for a Triton kernel of a recorded program.
    binary_hash: str | None = None

    def kernel(self, name: str) -> Kernel:
        fields = {**self._asdict(), "grid": list(self.grid) or None}
        return Kernel(name=storable_text(without_number(name)), **fields)


class Activity(NamedTuple):
    """One kernel, copy or memset on the GPU. ``operator`` and ``inputs`` are of the call that launched it."""

    name: str
    start_ns: float
    end_ns: float
    launched_ns: float
    resources: Resources = Resources()
    operator: str = ""
    inputs: str = ""

    @property
    def time_ns(self) -> float:
        return self.end_ns - self.start_ns


class Range(NamedTuple):
    """A span of the host's time that the program named."""

    name: str
    start_ns: float
    end_ns: float


class Step(NamedTuple):
    """One repeat of a program's work, with its activities in the order of their launches."""

    activities: list[Activity]
    wall_ns: float
    # False if the step was found as the sequence of kernels that repeats.
    is_marked: bool = True
    # The kernel at which a cycle of launches was cut into steps, if the program's own start is not known.
    cut_at: str = ""
    # For each piece of periodic work that this step does, all the steps that do it.
    periodic_work: frozenset[range] = frozenset()

    @property
    def gpu_ns(self) -> float:
        """The time during which the GPU ran anything. Kernels that overlap count once."""
        busy_ns, until_ns = 0.0, float("-inf")
        for start_ns, end_ns in sorted((each.start_ns, each.end_ns) for each in self.activities):
            busy_ns += max(end_ns - max(start_ns, until_ns), 0)
            until_ns = max(until_ns, end_ns)
        return busy_ns

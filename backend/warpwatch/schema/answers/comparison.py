"""What a comparison answers with: a verdict and its causes for each pair of results."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, Field, computed_field

from warpwatch.schema.config.file import Thresholds
from warpwatch.schema.kernel import Location
from warpwatch.schema.levels import Cost
from warpwatch.schema.run import Flag, Precision, Run, Status
from warpwatch.schema.values import Name, Sha

# Worst first: reports keep this order.
Verdict = Literal[
    "broke", "worse_resources", "slower", "missing", "failing", "faster", "fixed", "new", "unsure", "same"
]
MemoryVerdict = Literal["more", "less", "same"]
NoiseSource = Literal["history", "runs", "assumed", "controls"]
CauseKind = Literal[
    "machine",
    "status",
    "step",
    "method",
    "precision",
    "host",
    "finding",
    "kernel_time",
    "autotune",
    "spills",
    "instructions",
    "occupancy",
    "registers",
    "shared_memory",
    "launch",
    "kernels",
    "stalls",
    "binary",
    "software",
    "counter",
    "clocks",
    "device",
    "peak_memory",
    "compile_time",
    "host_time",
]
StepChangeKind = Literal[
    "time", "launches", "appeared", "went", "shapes", "overlap", "idle", "noise", "rest", "smaller"
]
# These were checked on their way into a run, and a comparison holds thousands.
Plain = bool | int | float | str | None

REGRESSIONS: tuple[Verdict, ...] = ("broke", "worse_resources", "slower")
# No gate passes while a pair's time may have grown by this factor.
LARGE_RATIO = 1.5


class ComparisonOptions(BaseModel):
    project: Annotated[Name | None, Field(description="Narrows a commit or an environment.")] = None
    environment: Annotated[Name | None, Field(description="Narrows a commit.")] = None
    device: Name | None = None
    source: Name | None = None
    threshold: Annotated[
        float | None, Field(ge=0, le=1000, description="The smallest change that matters, in percent.")
    ] = None
    pooled: Annotated[
        bool, Field(description="A run's id stands for every run of its commit, software and track.")
    ] = False


# A run's id, a commit, an environment or a package's version; or the runs of a file.
SideName = Name | Annotated[list[Run], Field(min_length=1)]


class Question(ComparisonOptions):
    head: SideName
    base: Annotated[SideName | None, Field(description="Left out: the head's fork point.")] = None
    parents: Annotated[dict[Sha, Sha], Field(description="First parents that the server may not know.")] = {}
    thresholds: Annotated[Thresholds | None, Field(description="In place of the server's own.")] = None


class Cause(BaseModel):
    """Something that differs between the two sides."""

    kind: CauseKind
    text: Annotated[str, Field(description="The whole of it in words. It can hold users' names.")]
    name: Annotated[str | None, Field(description="Which package, counter or setting.")] = None
    kernel: str | None = None
    before: Plain = None
    after: Plain = None
    share: Annotated[
        float | None, Field(description="The estimated share of the change in time. Shares can overlap.")
    ] = None
    location: Location | None = None
    explains: Annotated[
        bool, Field(description="False if it points against the change in time, or is only its effect.")
    ] = True


class CostChange(BaseModel):
    """A change of the compile time, in nanoseconds, or of the peak memory, in bytes."""

    cost: Cost
    verdict: Literal["more", "less"]
    before: float
    after: float
    text: str
    over_threshold: Annotated[bool, Field(description="Whether it grew by more than the project allows.")]


class Outcome(BaseModel):
    """One side of a pair. Its figure is the median of its runs'; the rest is of the latest of them."""

    run_id: UUID
    position: Annotated[int | None, Field(description="The index among that run's results.")]
    runs: int
    status: Status
    time_ns: float | None
    value: float | None
    unit: str | None
    peak_memory_bytes: int | None
    kernels: Annotated[int, Field(description="How many are described.")]
    flags: list[Flag]
    precision: Precision | None = None


class Pair(BaseModel):
    """One provider on one case, on both sides."""

    benchmark: str
    params: dict[str, Plain]
    provider: str
    verdict: Verdict
    ratio: Annotated[float | None, Field(description="Head time over base time, for rates too.")] = None
    interval: Annotated[tuple[float, float] | None, Field(description="Where the true ratio lies.")] = None
    noise: Annotated[NoiseSource | None, Field(description="What the interval rests on.")] = None
    threshold_percent: float
    inconclusive: Annotated[
        bool, Field(description="The verdict is `unsure`, and a large slowdown cannot be ruled out.")
    ] = False
    memory_verdict: MemoryVerdict | None = None
    memory_ratio: float | None = None
    costs: Annotated[list[CostChange], Field(description="The costs that changed.")] = []
    step_change_ns: Annotated[
        float | None, Field(description="The time that it adds to its program's step.")
    ] = None
    causes: list[Cause]
    base: Outcome | None
    head: Outcome | None

    @property
    def grown_costs(self) -> list[CostChange]:
        return [each for each in self.costs if each.verdict == "more"]

    @property
    def large_ratio(self) -> float:
        """The slowdown that must be ruled out before a gate can pass."""
        return max(LARGE_RATIO, 1 + self.threshold_percent / 100)


class StepChange(BaseModel):
    """One part of the change of a step's time."""

    kind: StepChangeKind
    change_ns: float
    text: Annotated[str, Field(description="What changed, in words. It can hold users' names.")]
    kernel: str | None = None


class StepAccount(BaseModel):
    """Where a step gained and lost time. The changes add up to the head's time less the base's."""

    step: str
    verdict: Verdict
    base_ns: float
    head_ns: float
    gpu_verdict: Annotated[Verdict | None, Field(description="Of the GPU's time, beside a wall time.")] = None
    gpu_ratio: float | None = None
    changes: Annotated[list[StepChange], Field(description="Largest first.")]


class Side(BaseModel):
    """The runs on one side, oldest first. The other fields are those of the latest."""

    run_ids: list[UUID]
    project: str
    commit: str | None
    subject: str | None
    dirty: bool
    environment: str
    device: str
    software: dict[str, str]
    labels: list[str]
    interrupted: Annotated[bool, Field(description="Whether all of its runs were.")] = False
    narrowed: Annotated[bool, Field(description="Whether all of its runs selected only some cases.")] = False


class Comparison(BaseModel):
    base: Side
    head: Side
    baseline: Annotated[str | None, Field(description="How the base was found, where none was named.")] = None
    counts: Annotated[dict[Verdict, int], Field(description="Pairs, by verdict.")]
    geometric_mean: Annotated[float | None, Field(description="Of the pairs that have a ratio.")]
    common: Annotated[int, Field(description="How many pairs have a ratio.")]
    unselected: Annotated[
        dict[Literal["base", "head"], int],
        Field(description="Results that have no pair, by the side that did not select or reach them."),
    ] = {}
    notes: list[str]
    steps: Annotated[list[StepAccount], Field(description="For the profiles of a program.")] = []
    items: Annotated[list[Pair], Field(description="Every pair, worst first.")]
    next: None = None

    @computed_field(description="Whether a gate should fail.")  # type: ignore[prop-decorator]
    @property
    def regressed(self) -> bool:
        return any(self.counts.get(verdict) for verdict in REGRESSIONS)

    @computed_field(description="Whether any pair is inconclusive, so that a gate cannot pass.")  # type: ignore[prop-decorator]
    @property
    def inconclusive(self) -> bool:
        return any(pair.inconclusive for pair in self.items)

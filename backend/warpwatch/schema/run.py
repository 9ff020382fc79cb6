"""The run document: what a worker writes, the API accepts and the store gives back."""

from collections.abc import Sequence
from datetime import timedelta
from math import prod
from pathlib import PurePath
from statistics import fmean, median
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import Field, field_validator, model_validator

from warpwatch.schema.kernel import Kernel, SourceLine
from warpwatch.schema.values import (
    Amount,
    Count,
    Document,
    Moment,
    Name,
    Number,
    Params,
    Positive,
    Sha,
    Text,
    UtcMoment,
    params_key,
)

Status = Literal["ok", "compiled", "profiled", "skipped", "wrong", "out_of_resources", "error", "timeout"]
Method = Literal["graph", "events", "wall", "trace"]
Cache = Literal["cold", "warm"]
Flag = Literal[
    "unchecked", "unsettled", "throttled", "contended", "above_bandwidth", "other_dtype", "out_of_bounds"
]
Precision = Literal["tf32", "fp8"]

FAILURES: tuple[Status, ...] = ("wrong", "out_of_resources", "error", "timeout")
# The provider of a failure that came before any was named.
EVERY_PROVIDER = "all"
MOST_INVALID_ACCESSES = 64
# How far ahead of the server a date may lie. A time that was written without its zone can be 14 hours off.
CLOCK_SKEW = timedelta(days=1)


class Commit(Document):
    sha: Sha
    branch: Name | None = None
    time: Moment | None = None
    subject: Text | None = None
    ancestors: Annotated[
        list[Sha], Field(max_length=10_000, description="First parents, nearest first.")
    ] = []
    dirty: bool = False
    merge_base: Sha | None = None

    @model_validator(mode="after")
    def _ancestors_are_a_chain(self) -> Self:
        if len({self.sha, *self.ancestors}) <= len(self.ancestors):
            raise ValueError("ancestors repeats a commit, or holds the commit itself")
        return self


class Machine(Document):
    device: Name
    name: Name | None = None
    driver: Name | None = None
    arch: Annotated[Name | None, Field(description="The GPU's architecture, such as sm_90.")] = None
    sm_count: Count | None = None
    l2_bytes: Count | None = None
    memory_bytes: Count | None = None
    bandwidth_gbps: Annotated[Positive | None, Field(description="Memory clock times bus width.")] = None
    max_sm_mhz: Count | None = None
    max_memory_mhz: Count | None = None
    power_limit_watts: Amount | None = None


class Ceilings(Document):
    copy_gbps: Positive | None = None
    matmul_tflops: Positive | None = None


class Clocks(Document):
    """The GPU's state while a result was timed."""

    sm_mhz: Annotated[Count | None, Field(description="The median.")] = None
    lowest_sm_mhz: Count | None = None
    memory_mhz: Count | None = None
    temperature_celsius: Number | None = None
    throttle_reasons: Annotated[list[Name], Field(max_length=32)] = []
    other_processes: Count | None = None
    cycles: Annotated[
        Count | None,
        Field(description="The SM cycles of one call, if they were steady."),
    ] = None
    clock_bound: Annotated[
        bool | None, Field(description="Whether the time was seen to follow the SM clock.")
    ] = None


class ErrorMap(Document):
    """Where a wrong output is wrong. The output is seen as a matrix: its last axis against all the others."""

    output: Annotated[
        Count, Field(description="The output's position among those that the provider returns.")
    ]
    shape: Annotated[list[Count], Field(max_length=64)]
    cells: Annotated[
        list[Annotated[list[Amount], Field(min_length=1, max_length=64)]],
        Field(
            min_length=1,
            max_length=64,
            description="The largest error in each equal block, as a multiple of the bound.",
        ),
    ]

    @model_validator(mode="after")
    def _cells_fit_the_shape(self) -> Self:
        *others, last = self.shape or [1]
        if len({len(row) for row in self.cells}) > 1:
            raise ValueError("the rows of cells differ in length")
        if len(self.cells) > prod(others) or len(self.cells[0]) > last:
            raise ValueError("cells has more rows or columns than an output of this shape")
        return self


class InvalidAccess(Document):
    """A memory access that compute-sanitizer's memcheck found to be out of bounds or misaligned."""

    kind: Literal["read", "write", "atomic"]
    space: Annotated[Name, Field(description="The memory space: global, shared or local.")] = "global"
    size_bytes: Count
    kernel: Text
    file: Text | None = None
    line: Count | None = None
    count: Annotated[Count, Field(description="How many threads were reported to make it.")] = 1

    def describe(self) -> str:
        where = f" at {self.file}:{self.line}" if self.file and self.line else ""
        return f"an invalid {self.size_bytes}-byte {self.kind} of {self.space} memory in {self.kernel}{where}"


class Uncertainty(Document):
    """What an imported file says about how exact a figure is. Each share is of the figure: 0.01 is 1%."""

    rounding: Annotated[Amount | None, Field(lt=1, description="Half of the last printed digit.")] = None
    spread: Annotated[Amount | None, Field(le=1e6, description="The samples' standard deviation.")] = None
    samples: Annotated[Count | None, Field(description="How many samples the figure summarises.")] = None


# Work counts as periodic once it has occurred this often, since any two events are evenly spaced.
FEWEST_PERIODS = 3


class StepPart(Document):
    """What a result is to the step of a traced program."""

    name: Name
    part: Annotated[
        Literal["wall", "gpu", "kernel"],
        Field(description="The step's wall time, the time that its GPU is busy, or one of its kernels."),
    ]
    steps: Annotated[Count, Field(description="How many steps were measured.")]
    launches: Annotated[
        Amount, Field(le=1e18, description="A kernel's launches in one step, on average.")
    ] = 1
    idle_ns: Annotated[Amount | None, Field(description="Of the wall time, what the GPU spent waiting.")] = (
        None
    )
    overlap_ns: Annotated[
        Amount | None,
        Field(description="By how much the kernels' times exceed the GPU's, by running at once."),
    ] = None
    marked: Annotated[
        bool, Field(description="False if the step is the sequence of kernels that was found to repeat.")
    ] = True
    periods: Annotated[
        list[Count], Field(description="Each n for which the time holds a share of every nth step's work.")
    ] = []


def usual_range(samples: Sequence[float]) -> tuple[float, float]:
    """A step whose time lies outside this range counts as disturbed."""
    ordered, middle = sorted(samples), median(samples)
    low, high = ordered[len(ordered) // 4], ordered[-1 - len(ordered) // 4]
    # These are Tukey's outer fences. Very steady samples would put them within the clock's usual range.
    return min(low - 3 * (high - low), 0.9 * middle), max(high + 3 * (high - low), 1.1 * middle)


def usual_mean(samples: Sequence[float], judged_by: Sequence[float] | None = None) -> float:
    """Averages a program's steps, without those that something disturbed.

    Means hold still where a median jumps between the levels of a throttled clock, or between the ticks of the
    GPU's timer. They also add up to the step's own, if the same steps are left out of each. For that,
    ``judged_by`` gives the step's own samples.
    """
    judged_by = judged_by or samples
    least, most = usual_range(judged_by)
    kept = [each for each, judged in zip(samples, judged_by, strict=True) if least <= judged <= most]
    return kept[0] if min(kept) == max(kept) else fmean(kept)


class Result(Document):
    """One provider on one case."""

    benchmark: Name
    params: Params = {}
    provider: Name = "default"
    status: Status = "ok"
    message: Text | None = None
    samples_ns: Annotated[list[Positive], Field(max_length=1_000_000, fail_fast=True)] = []
    value: Annotated[Positive | None, Field(description="A rate, where no time is known.")] = None
    unit: Name | None = None
    uncertainty: Uncertainty | None = None
    bytes: Count | None = None
    flops: Count | None = None
    method: Method | None = None
    cache: Cache | None = None
    target: Annotated[Name | None, Field(description="The architecture, when only compiled.")] = None
    max_error: Annotated[Amount | None, Field(description="Against the reference, as tolerance is.")] = None
    error_map: ErrorMap | None = None
    invalid_accesses: Annotated[
        list[InvalidAccess] | None,
        Field(
            max_length=MOST_INVALID_ACCESSES,
            description="What compute-sanitizer found. It is empty if clean, and absent if not checked.",
        ),
    ] = None
    precision: Annotated[
        Precision | None,
        Field(description="The format that tensor cores used, if narrower than the inputs'."),
    ] = None
    peak_memory_bytes: Annotated[Count | None, Field(description="Allocated by one call or program.")] = None
    host_ns: Annotated[Amount | None, Field(description="The host's time to launch one call.")] = None
    host_wait: Annotated[SourceLine | None, Field(description="Where the call waits for the GPU.")] = None
    step: StepPart | None = None
    clocks: Clocks | None = None
    flags: Annotated[list[Flag], Field(max_length=16)] = Field(default_factory=list)
    notes: Annotated[list[Text], Field(max_length=64)] = Field(default_factory=list)
    kernels: Annotated[list[Kernel], Field(max_length=10_000)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _status_has_its_evidence(self) -> Self:
        if (self.value is None) != (self.unit is None):
            raise ValueError("value and unit go together")
        if self.status == "ok" and not self.samples_ns and self.value is None:
            raise ValueError("an ok result needs samples_ns, or value and unit")
        if self.status in ("skipped", *FAILURES) and not self.message:
            raise ValueError(f"a result with status {self.status} needs a message")
        return self

    @property
    def time_ns(self) -> float | None:
        """Only an ok result has a time: a wrong kernel's speed means nothing."""
        if self.status != "ok" or not self.samples_ns:
            return None
        return usual_mean(self.samples_ns) if self.step else median(self.samples_ns)

    @property
    def average(self) -> str:
        """What ``time_ns`` is of the samples."""
        return "mean" if self.step else "median"

    @property
    def is_traced(self) -> bool:
        """Whether it is a step or a kernel of a whole program, and not a case of a benchmark."""
        return self.step is not None or (self.method == "trace" and self.cache is None)

    @property
    def series_key(self) -> tuple[str | None, ...]:
        """What tells this result's series from the others of its run."""
        return self.benchmark, params_key(self.params), self.provider, self.method, self.cache, self.target


class BenchmarkInfo(Document):
    description: Text | None = None
    sweep: Annotated[Name | None, Field(description="The axis that charts put along x.")] = None


class Selection(Document):
    """How a run was narrowed, so that what it left out is not taken for missing."""

    paths: Annotated[list[Text], Field(max_length=1000)] = []
    expression: Text | None = None
    benchmarks: Annotated[list[Text], Field(max_length=1000, description="Names or tags.")] = []
    providers: Annotated[list[Text], Field(max_length=1000)] = []
    quick: bool = False
    command: Annotated[Text | None, Field(description="What followed `warpwatch record --`.")] = None

    @property
    def is_narrowed(self) -> bool:
        """Paths and a command do not count, since they usually name the whole suite."""
        return not self.command and bool(self.expression or self.benchmarks or self.providers or self.quick)

    def covers(self, other: "Selection", benchmark: str | None = None, provider: str | None = None) -> bool:
        """Whether this is sure to select all that the other does, or else that one benchmark and provider."""
        # Two checkouts hold the same file under different paths.
        files, other_files = ([PurePath(path).name for path in each.paths] for each in (self, other))
        return (
            _includes(files, other_files)
            and _includes(self.providers, [provider] if provider else other.providers)
            and (_includes(self.benchmarks, other.benchmarks) or benchmark in self.benchmarks)
            # A command that was given a name is known by that.
            and (self.command in (None, other.command) or bool(self.benchmarks))
            and self.expression in (None, other.expression)
            and self.quick <= other.quick
        )


def _includes(names: list[str], others: list[str]) -> bool:
    """An empty list selects everything."""
    return not names or (bool(others) and set(others) <= set(names))


class Run(Document):
    """One pass over a suite, at one commit, in one environment, on one device."""

    format: Literal[1] = Field(alias="schema")
    id: UUID
    project: Name
    started_at: UtcMoment
    undated: Annotated[bool | None, Field(description="True if started_at is the time of the import.")] = None
    finished_at: UtcMoment | None = None
    interrupted: bool = False
    source: Name = "warpwatch"
    labels: Annotated[
        list[Name], Field(max_length=16, description="Shown as badges: recorded, generated.")
    ] = []
    commit: Commit | None = None
    machine: Machine
    environment: Name = "default"
    software: Annotated[dict[Name, Name], Field(max_length=256)] = {}
    ceilings: Ceilings | None = None
    selection: Selection | None = None
    notes: Annotated[list[Text], Field(max_length=256)] = []
    benchmarks: Annotated[dict[Name, BenchmarkInfo], Field(max_length=10_000)] = {}
    results: Annotated[list[Result], Field(max_length=100_000, fail_fast=True)]

    @field_validator("results")
    @classmethod
    def _one_result_a_series(cls, results: list[Result]) -> list[Result]:
        first: dict[tuple[str | None, ...], int] = {}
        for index, result in enumerate(results):
            if (earlier := first.setdefault(result.series_key, index)) != index:
                raise ValueError(
                    f"results[{index}] repeats the benchmark, params and provider of results[{earlier}]; "
                    "pool their samples, or tell them apart by a param"
                )
        return results

    def to_json(self) -> str:
        return self.model_dump_json(exclude_none=True)

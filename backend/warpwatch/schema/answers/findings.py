"""What the API says about a result's kernels: findings, occupancy, the roofline and code."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from warpwatch.schema.kernel import Limit, Location, Occupancy, SourceLine
from warpwatch.schema.run import Ceilings, Precision
from warpwatch.schema.values import Scalar

Bound = Literal["memory", "compute", "latency", "unknown"]
Code = Literal[
    "uncoalesced_loads",
    "uncoalesced_stores",
    "cache_hit_paradox",
    "bank_conflicts",
    "local_memory",
    "low_occupancy",
    "small_grid",
    "excess_traffic",
    "narrow_loads",
    "atomic_contention",
    "scalar_bound",
    "too_many_blocks",
    "unaligned_tail",
    "no_overlap",
    "host_bound",
]


class Finding(BaseModel):
    code: Code
    severity: Literal["high", "low"]
    cost: Annotated[float | None, Field(description="The estimated share of the call's time; null: unknown.")]
    evidence: str
    advice: str
    location: Annotated[Location | None, Field(description="Its source line, if that is known.")] = None


class OccupancyStep(BaseModel):
    """The next higher occupancy, and the most that a block may use of each limiting resource."""

    blocks_per_sm: int
    percent: float
    registers: int | None = None
    shared_bytes: int | None = None
    warps: Annotated[int | None, Field(description="Where only another block size helps.")] = None


class OccupancyDetail(Occupancy):
    blocks_by_limit: Annotated[dict[Limit, int], Field(description="What each resource alone would allow.")]
    next_step: OccupancyStep | None


class Explanation(BaseModel):
    """One kernel of one result."""

    kernel: str
    time_ns: Annotated[float | None, Field(description="Under the profiler, unless the call is this alone.")]
    bound: Bound
    findings: Annotated[list[Finding], Field(description="The costliest first.")]
    busy: Annotated[dict[str, float], Field(description="By unit or pipe: percent of its peak.")]
    stalls: Annotated[dict[str, float], Field(description="What warps spend their time on, in percent.")] = {}
    occupancy: OccupancyDetail | None
    result: Annotated[int, Field(description="The index among the run's results.")]
    benchmark: str
    params: dict[str, Scalar]
    provider: str


class RooflinePoint(BaseModel):
    result: int
    benchmark: str
    params: dict[str, Scalar]
    provider: str
    tflops: float
    modelled_bytes: int
    counted_bytes: Annotated[float | None, Field(description="To and from DRAM, by the counters.")]
    modelled_intensity: Annotated[float, Field(description="FLOPs a byte.")]
    counted_intensity: float | None
    share_of_roof: Annotated[float | None, Field(description="At the modelled intensity.")]
    precision: Annotated[Precision | None, Field(description="It scales the roof's matmul peak.")] = None


class Roofline(BaseModel):
    device: str
    ceilings: Ceilings
    ridge: Annotated[float | None, Field(description="The intensity at which the two peaks meet.")]
    points: list[RooflinePoint]


class CodeSummary(BaseModel):
    """Instructions are counted as they stand in the PTX, not as they run. Null: that listing is absent."""

    kernel: str
    registers: int | None
    spill_bytes: int | None
    shared_bytes: int | None
    layouts: Annotated[dict[str, str] | None, Field(description="TTGIR's, by name.")]
    aligned_arguments: Annotated[list[str] | None, Field(description="Known to be multiples of 16.")]
    layout_conversions: int | None
    loads: Annotated[dict[int, int] | None, Field(description="From global memory, by bits a thread.")]
    stores: dict[int, int] | None
    mma: Annotated[dict[str, int] | None, Field(description="By instruction.")]
    tma: dict[str, int] | None
    atomics: int | None
    local_accesses: Annotated[int | None, Field(description="Spills come later, from the assembler.")]


class DiffLine(BaseModel):
    """A line with both numbers is common to both sides."""

    base: int | None
    head: int | None
    text: str


class ListingDiff(BaseModel):
    language: str
    removed: int
    added: int
    hunks: list[list[DiffLine]]
    truncated: Annotated[bool, Field(description="Whether later hunks were left out.")]


class SourceDiffLine(BaseModel):
    """A line of Python. If it is on both sides, its text is the same."""

    base: SourceLine | None
    head: SourceLine | None
    base_share: Annotated[
        float | None, Field(description="Of the warps' samples, if both sides have counters.")
    ] = None
    head_share: float | None = None
    changes: Annotated[
        list[str], Field(description="How its counters or else its instructions differ, in words.")
    ]


class KernelDiff(BaseModel):
    base: CodeSummary | None
    head: CodeSummary | None
    same_binary: bool | None
    changes: Annotated[list[str], Field(description="How the summaries differ, in words.")]
    source: Annotated[list[SourceDiffLine], Field(description="Every line of both sides.")] = []
    listings: list[ListingDiff]


class CodeDiff(BaseModel):
    kernels: list[KernelDiff]


class KernelCode(BaseModel):
    summary: CodeSummary
    listings: dict[str, str]
    source: list[SourceLine]

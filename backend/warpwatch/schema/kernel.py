"""The part of the run document that describes a kernel: its resources, code, source and counters."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from warpwatch.schema.values import Amount, Count, Document, Listing, Name, Number, Params, Text

Limit = Literal["registers", "shared_memory", "threads", "blocks"]
InstructionKind = Literal[
    "global_loads",
    "global_stores",
    "async_copies",
    "shared_loads",
    "shared_stores",
    "local_accesses",
    "atomics",
    "barriers",
    "mma",
    "other",
]


class Occupancy(Document):
    """What one SM can hold of a kernel, in theory. The achieved figure is a counter."""

    blocks_per_sm: Count
    percent: Amount
    limit: Limit


class Location(BaseModel):
    """A line of a kernel's source."""

    file: str
    line: int
    text: str
    in_base: Annotated[bool, Field(description="Whether it is a line of a comparison's base.")] = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + " of the base" * self.in_base


class LineCounters(Document):
    """What Nsight Compute counted for one line of source, in all of a kernel's launches."""

    executed: Annotated[
        dict[InstructionKind, Count], Field(description="Instructions, once for each warp.")
    ] = {}
    stalls: Annotated[
        dict[Name, Count], Field(max_length=64, description="Samples of warps at this line, by their state.")
    ] = {}
    excess_sectors: Annotated[Count, Field(description="Of global memory, beyond what the bytes need.")] = 0
    bank_conflicts: Annotated[Count, Field(description="The excess wavefronts of shared memory.")] = 0

    @property
    def samples(self) -> int:
        return sum(self.stalls.values())


class SourceLine(Document):
    """A line of a kernel's source."""

    file: Text
    line: Count
    text: Listing
    instructions: Annotated[
        dict[InstructionKind, Count], Field(description="As they stand in the binary, and not as they run.")
    ] = {}
    counters: LineCounters | None = None

    @property
    def size(self) -> int:
        return sum(self.instructions.values())

    def location(self, *, in_base: bool = False) -> Location:
        return Location(file=self.file, line=self.line, text=self.text.strip(), in_base=in_base)


class Kernel(Document):
    """The launches of one kernel on one grid, in one call of a provider."""

    name: Annotated[Text, Field(min_length=1)]
    launches: Count | None = None
    time_ns: Annotated[Amount | None, Field(description="Of all those launches, under a tracer.")] = None
    grid: Annotated[list[Count], Field(max_length=3)] | None = None
    registers: Count | None = None
    spill_bytes: Annotated[Count | None, Field(description="Local memory a thread.")] = None
    shared_bytes: Count | None = None
    warps: Count | None = None
    stages: Count | None = None
    ctas: Annotated[Count | None, Field(description="Blocks in a cluster.")] = None
    autotune: Annotated[Params | None, Field(description="The configuration that an autotuner chose.")] = None
    constants: Annotated[Params | None, Field(description="Its constexpr arguments, and maxnreg.")] = None
    occupancy: Occupancy | None = None
    compile_ns: Amount | None = None
    binary_hash: Name | None = None
    code: Annotated[
        dict[Name, Listing], Field(max_length=8, description="By language: ttgir, ptx, sass.")
    ] = Field(default_factory=dict)
    source: Annotated[list[SourceLine], Field(max_length=100_000)] = Field(default_factory=list)
    counters: Annotated[dict[Name, Number], Field(max_length=10_000)] = Field(default_factory=dict)
    traffic_as_timed: Annotated[
        bool | None,
        Field(description="True if DRAM's bytes were counted with L2 as the timed call finds it."),
    ] = None

"""Summarises an import for the user. The summary of a profile has each kernel's share of the time."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Annotated
from uuid import UUID

from pydantic import BaseModel, Field

from warpwatch.formats.base.report import TableReport
from warpwatch.schema.profiles import PROFILERS, total_of
from warpwatch.schema.run import Result, Run
from warpwatch.schema.values import params_label
from warpwatch.units import formatting

MOST_ROWS = 12


class Share(BaseModel):
    kernel: str
    launches: int
    total_ns: float
    share: float
    result: Annotated[int, Field(description="The index in the run of the result with the most time.")]


class StepTimes(BaseModel):
    """The mean step of a traced program."""

    name: str
    steps: int
    wall_ns: float
    gpu_ns: float
    idle_ns: float
    result: Annotated[int, Field(description="The index in the run of its wall time's result.")]

    @property
    def words(self) -> str:
        wall, gpu, idle = map(formatting.duration, (self.wall_ns, self.gpu_ns, self.idle_ns))
        steps = formatting.count(self.steps, "step")
        return f"{wall}, the mean of {steps}. The GPU works for {gpu}, and waits for the host for {idle}."


class Imported(BaseModel):
    id: UUID
    created: Annotated[bool, Field(description="False where it was stored before, and in a dry run.")]
    project: str
    source: str
    device: str
    commit: str | None
    software: dict[str, str]
    counts: Annotated[dict[str, int], Field(description="Results by status.")]
    notes: list[str]
    steps: list[StepTimes] = []
    kernels: Annotated[list[Share], Field(description="The kernels of a profile, largest share first.")]
    table: Annotated[TableReport | None, Field(description="Given with the first run of a file.")] = None


class PreviewRow(BaseModel):
    """A result as a person reads it."""

    benchmark: str
    case: str
    provider: str
    figure: str


def first_results(run: Run) -> list[PreviewRow]:
    """Return enough results to check that the file was read right, starting with those that have a figure."""
    return [
        PreviewRow(
            benchmark=each.benchmark,
            case=params_label(each.params),
            provider=each.provider,
            figure=_figure(each),
        )
        for each in sorted(run.results, key=lambda result: result.status != "ok")[:MOST_ROWS]
    ]


def _figure(result: Result) -> str:
    if not (time_ns := result.time_ns):
        return f"{formatting.number(result.value)} {result.unit}" if result.status == "ok" else result.status
    rates = {"GB/s": (result.bytes or 0) / time_ns, "TFLOPS": (result.flops or 0) / time_ns / 1000}
    return ", ".join(
        [
            formatting.duration(time_ns),
            *(f"{formatting.number(rate)} {unit}" for unit, rate in rates.items() if rate),
        ]
    )


def describe(run: Run, created: bool, table: TableReport | None = None) -> Imported:
    return Imported(
        id=run.id,
        created=created,
        project=run.project,
        source=run.source,
        device=run.machine.device,
        commit=run.commit.sha if run.commit else None,
        software=run.software,
        counts=dict(Counter(result.status for result in run.results)),
        notes=run.notes,
        steps=step_times(run.results),
        kernels=kernel_shares(run.results) if run.source in PROFILERS else [],
        table=table if table and (table.columns or table.left_out) else None,
    )


def step_times(results: Sequence[Result]) -> list[StepTimes]:
    busy_ns = {each.step.name: each.time_ns for each in results if each.step and each.step.part == "gpu"}
    return [
        StepTimes(
            name=step.name,
            steps=step.steps,
            wall_ns=wall_ns,
            gpu_ns=min(gpu_ns, wall_ns),
            idle_ns=max(wall_ns - gpu_ns, 0),
            result=position,
        )
        for position, result in enumerate(results)
        if (step := result.step) and step.part == "wall"
        if (wall_ns := result.time_ns) and (gpu_ns := busy_ns.get(step.name))
    ]


def kernel_shares(results: Iterable[Result], *, only_traced: bool = False) -> list[Share]:
    """Return each kernel's share of the time, largest first. Launches of all shapes count together."""
    parts: dict[str, list[tuple[float, int, int]]] = {}
    for position, result in enumerate(results):
        counters = result.kernels[0].counters if result.kernels else {}
        count, total_ns = total_of(counters, result.samples_ns)
        if result.step:
            count = result.step.launches * result.step.steps * (result.step.part == "kernel")
            total_ns = count * (result.time_ns or 0)
        if total_ns > 0 and (result.is_traced or not only_traced):
            parts.setdefault(result.benchmark, []).append((total_ns, round(count), position))
    whole_ns = sum(part[0] for each in parts.values() for part in each)
    shares = []
    for kernel, each in parts.items():
        total_ns, costliest = sum(part[0] for part in each), max(each, key=lambda part: part[0])[2]
        launches = sum(part[1] for part in each)
        shares.append(
            Share(
                kernel=kernel,
                launches=launches,
                total_ns=total_ns,
                share=total_ns / whole_ns,
                result=costliest,
            )
        )
    return sorted(shares, key=lambda share: -share.total_ns)

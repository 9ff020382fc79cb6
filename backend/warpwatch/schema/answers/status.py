"""The state of a project: whether anything is slower or broken, and what that answer rests on."""

from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from pydantic import BaseModel, Field

from warpwatch.schema.alerts import Change
from warpwatch.schema.api import SeriesName
from warpwatch.schema.run import Status

StatusVerdict = Literal["ok", "regressed", "incomplete", "no_data"]

# The name of the recorded project that ships with Warpwatch.
EXAMPLE = "example"


class SeriesResult(SeriesName):
    """A series, and its latest result on the project's branch."""

    series_id: int
    status: Status
    run_id: UUID
    position: int


class SeriesCounts(BaseModel):
    passed: Annotated[int, Field(description="Timed at the newest commit, whether slower or not.")] = 0
    untimed: Annotated[int, Field(description="Only compiled or profiled at the newest commit.")] = 0
    failed: Annotated[int, Field(description="Their latest result is a failure.")] = 0
    unmeasured: Annotated[
        int, Field(description="They passed earlier, and the newest commit lacks them.")
    ] = 0
    marked_fixed: Annotated[
        int, Field(description="A person marked them fixed, and no run has come since.")
    ] = 0
    expected: Annotated[int, Field(description="They are still worse, and a person accepted that.")] = 0


class SlowRun(BaseModel):
    """A notice that a run's machine was slow. It is not a regression."""

    run_id: UUID
    project: str
    commit: str | None
    started_at: datetime
    device: str
    environment: str
    host: Annotated[str | None, Field(description="The machine's name, if the run gave it.")]
    evidence: str

    @property
    def text(self) -> str:
        run = f"the run at {self.commit[:7]}" if self.commit else "this run"
        return f"The machine of {run}{f' ({self.host})' if self.host else ''} was slow. {self.evidence}"


class ProjectStatus(BaseModel):
    project: Annotated[str | None, Field(description="Null for all projects but the recorded example.")]
    verdict: StatusVerdict
    headline: str
    regressions: Annotated[
        list[Change], Field(description="Those that are open or acknowledged, worst first.")
    ]
    counts: SeriesCounts
    failures: list[SeriesResult]
    unmeasured: Annotated[list[SeriesResult], Field(description="The first 100.")]
    measured_at: Annotated[datetime | None, Field(description="The start of the newest run.")]
    notes: list[str]
    slow_runs: Annotated[
        list[SlowRun], Field(description="The latest run of each track, if its machine was slow.")
    ] = []

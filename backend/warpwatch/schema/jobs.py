"""Jobs and workers as the API takes and gives them, and what a worker and the server tell each other."""

import re
from datetime import datetime, timedelta
from typing import Annotated, Literal, Self
from uuid import UUID

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field

from warpwatch.schema.values import FULL_SHA, Count, Document, Name, Params, Sha, Text

Kind = Literal["pull_request", "merge", "schedule", "backfill"]
State = Literal["queued", "running", "done", "failed", "cancelled"]
Outcome = Literal["done", "failed", "retry", "released"]

PRIORITIES = ("pull_request", "merge", "confirm", "schedule", "backfill")
# These kinds of job look into a slowdown. They share one priority, and the project's confirm_minutes.
BUDGETED = ("confirm", "diagnose")
# The label of a bisect job's runs, which hold a few cases each.
CONFIRMATION = "confirmation"
MOST_SUSPECTS = 8
ENDED: tuple[State, ...] = ("done", "failed", "cancelled")
LONGEST_LINE = 10_000
# A worker is lost after ALIVE without a report. An idle one asks for work at least every POLL.
ALIVE, OVERDUE, POLL = timedelta(seconds=60), timedelta(seconds=20), timedelta(seconds=5)

Names = Annotated[
    list[Name],
    Field(min_length=1, max_length=256),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


def names_device(wanted: str, device: str) -> bool:
    """Whole words, in any case: H100 names an NVIDIA H100 80GB HBM3, and A10 names no A100."""
    mine, theirs = (" ".join(re.findall(r"[^\W_]+", text.lower())) for text in (wanted, device))
    return bool(mine) and f" {mine} " in f" {theirs} "


class CandidateRegression(Document):
    change_id: int
    benchmark: Name
    params: Params
    provider: Name
    threshold_percent: float


class BisectRequest(Document):
    """What a job is to confirm and bisect, between ``base`` and its own commit."""

    alert_id: int
    base: Sha
    suspects: list[CandidateRegression]


class SlowerCase(Document):
    benchmark: Name
    params: Params
    provider: Name


class DiagnosisTask(Document):
    """What a job is to diagnose. The head is the job's own commit, in its own environment."""

    base: Sha
    base_environment: Name
    cases: list[SlowerCase]
    alert_id: int | None = None


class InterleavedRuns(Document):
    """The runs of two commits that were measured interleaved."""

    base: Annotated[list[UUID], Field(max_length=100)]
    head: Annotated[list[UUID], Field(max_length=100)]


class Conclusion(Document):
    ends: InterleavedRuns
    step: Annotated[InterleavedRuns | None, Field(description="The range that bisection narrowed it to.")] = (
        None
    )
    remark: Text | None = None


class _Asked(Document):
    project: Name
    branch: Annotated[Name | None, Field(description="Left out: found in the repository.")] = None
    environments: Annotated[Names | None, Field(description="Left out: the project's.")] = None
    device: Annotated[Name | None, Field(description="Words of a GPU's name, such as H100.")] = None
    select: Annotated[Names | None, Field(description="Benchmarks' names or tags.")] = None
    quick: bool = False


def _revision(text: str) -> str:
    if not re.fullmatch(r"[^\s~^:?*\[\\-][^\s~^:?*\[\\]*", text) or ".." in text or "@{" in text:
        raise ValueError("must be a commit's SHA or its first digits, or the name of a branch or a tag")
    return text


class JobRequest(_Asked):
    commit: Annotated[
        Name, AfterValidator(_revision), Field(description="A SHA or its first digits, a branch or a tag.")
    ]
    kind: Kind = "merge"


class Work(_Asked):
    """What a job measures. With no commit, a worker resolves ``revision``, or else takes the branch's tip."""

    commit: Sha | None = None
    revision: Name | None = None
    kind: Kind | Literal["confirm", "diagnose"] = "merge"
    inquiry: BisectRequest | None = None
    diagnosis: DiagnosisTask | None = None

    @classmethod
    def of(cls, request: JobRequest) -> Self:
        if re.fullmatch(FULL_SHA, request.commit):
            return cls.model_validate(dict(request))
        return cls.model_validate(dict(request) | {"commit": None, "revision": request.commit})


class Attempt(BaseModel):
    number: int
    worker: str
    started_at: datetime
    ended_at: datetime | None
    outcome: Outcome | Literal["lost", "cancelled"] | None


class Job(BaseModel):
    id: int
    project: str
    commit: str | None
    revision: Annotated[str | None, Field(description="The name that was given in place of a full SHA.")] = (
        None
    )
    subject: Annotated[str | None, Field(description="The commit's, once a run has told it.")]
    kind: str
    branch: str | None
    environments: list[str]
    device: str | None
    select: list[str] | None
    quick: bool
    inquiry: BisectRequest | None = None
    diagnosis: DiagnosisTask | None = None
    state: State
    position: Annotated[int | None, Field(description="Among the queued jobs, from 1.")]
    message: Annotated[str | None, Field(description="What it waits for, is doing, or failed at.")]
    created_at: datetime
    ended_at: datetime | None
    attempts: list[Attempt]
    run_ids: list[UUID]


class LogPiece(BaseModel):
    id: Annotated[int, Field(description="Pass the last one as `cursor` to follow the log.")]
    attempt: int
    text: str


class Worker(BaseModel):
    name: str
    device: str
    projects: list[str]
    version: str
    state: Literal["idle", "busy", "stopped", "silent"]
    job: int | None
    last_seen_at: datetime


class Claim(Document):
    """A worker asks for work. It chooses the attempt's id, so that asking again after no answer is safe."""

    attempt: UUID
    worker: Name
    device: Name
    projects: Annotated[list[Name], Field(max_length=1000)]
    version: Name
    leaving: bool = False


class Assignment(BaseModel):
    job: Job | None
    environments: Annotated[list[str], Field(description="Those that have no complete run yet.")] = []
    lease_s: float
    budget_s: Annotated[float | None, Field(description="The longest that a budgeted job may take.")] = None


class Heartbeat(Document):
    doing: Text | None = None
    sequence: Annotated[Count, Field(le=2**31 - 1, description="Numbers the pieces of the log.")] = 0
    log: Text = ""


class Lease(BaseModel):
    held: Annotated[bool, Field(description="False once the job is cancelled or given to another worker.")]


class Fetched(Document):
    """What a worker found in the repository."""

    commit: Sha
    revision: Annotated[Name | None, Field(description="The name that it resolved to the commit.")] = None
    branch: Name
    line: Annotated[list[Sha], Field(max_length=LONGEST_LINE, description="The tip and its first parents.")]


class Ending(Document):
    outcome: Outcome
    message: Text | None = None
    conclusion: Conclusion | None = None

"""Changes in series' histories, the alerts that group them, and people's decisions on both."""

from datetime import datetime
from typing import Annotated, Literal, get_args
from uuid import UUID

from pydantic import BaseModel, Field

from warpwatch.schema.answers.comparison import Cause
from warpwatch.schema.api import SeriesName
from warpwatch.schema.values import Document, Text

# Worst first.
RegressionKind = Literal[
    "broke", "slower", "less_accurate", "more_memory", "slower_to_compile", "slower_to_launch"
]
ChangeKind = Literal[
    RegressionKind, "faster", "more_accurate", "less_memory", "faster_to_compile", "faster_to_launch", "fixed"
]
Decision = Literal["open", "acknowledged", "expected", "fixed", "noise"]
# Least settled first. The last two are for what a force-push dropped, and for what later runs disproved.
State = Literal[Decision, "dropped", "withdrawn"]
Verification = Literal["confirmed", "not_reproduced"]

WORSE: tuple[ChangeKind, ...] = get_args(RegressionKind)
UNDECIDED: tuple[State, ...] = ("open", "acknowledged")
RETRACTED: tuple[State, ...] = ("dropped", "withdrawn")


class ResultKey(BaseModel):
    run_id: UUID
    position: int


class Blame(BaseModel):
    """Where a change lies. One commit is blamed only if ``commits`` is 1 and the software is the same."""

    commit: Annotated[str | None, Field(description="The first commit after the change.")]
    previous_commit: Annotated[str | None, Field(description="The last commit measured before it.")]
    commits: Annotated[int | None, Field(description="How many lie in that range, where git's links tell.")]
    subject: str | None
    software: dict[str, str]
    previous_software: dict[str, str]

    @property
    def upgrades(self) -> dict[str, tuple[str, str]]:
        return upgrades_between(self.previous_software, self.software)


def upgrades_between(before: dict[str, str], after: dict[str, str]) -> dict[str, tuple[str, str]]:
    """A version that only one side reports is not known to have changed."""
    return {name: (old, after[name]) for name, old in before.items() if after.get(name, old) != old}


class Change(Blame, SeriesName):
    id: int
    alert_id: int
    series_id: int
    kind: ChangeKind
    drift: bool
    ratio: Annotated[float | None, Field(description="The time after, over the time before.")]
    step_change_ns: Annotated[
        float | None, Field(description="The time that it adds to each step of a traced program.")
    ] = None
    levels: Annotated[
        tuple[float, float] | None,
        Field(
            description="The largest error, compile time or peak memory before and after, if that changed."
        ),
    ] = None
    confirmed: Annotated[bool, Field(description="Whether a second run has shown it.")] = True
    explanation: Annotated[
        Literal["machine", "mode", "steps"] | None,
        Field(description="What made a clear step that is not the code's."),
    ] = None
    state: State
    reason: Annotated[str | None, Field(description="Why it has that state, where no person set it.")] = None
    note: str | None
    verification: Verification | None
    causes: list[Cause]
    before: ResultKey
    after: ResultKey
    measured_at: Annotated[datetime, Field(description="The start of the run after it.")]


class Notification(BaseModel):
    channel: str
    tries: int
    sent_at: datetime | None
    due_at: Annotated[datetime | None, Field(description="Of the next try; null once sent or given up.")]
    error: str | None


class DecisionRecord(BaseModel):
    state: Decision
    note: str | None
    change_id: Annotated[int | None, Field(description="Null for a decision on the whole alert.")]
    decided_by: str | None
    decided_at: datetime


class Alert(BaseModel):
    id: int
    project: str
    title: str
    state: Annotated[State, Field(description="The least settled of its changes'.")]
    note: str | None
    decided_by: str | None
    decided_at: datetime | None
    regression: Annotated[bool, Field(description="Whether any change is for the worse.")]
    counts: dict[ChangeKind, int]
    lead: Annotated[Change, Field(description="The worst change; a confirmed one where there is one.")]
    verification: Verification | Literal["pending"] | None
    conclusion: Annotated[str | None, Field(description="The outcome of confirming and bisecting it.")]
    job_id: Annotated[int | None, Field(description="The job that confirms and bisects it.")]
    found_at: datetime
    updated_at: datetime
    version: Annotated[str, Field(description="Changes with each decision, and with its set of regressions.")]
    decisions: Annotated[list[DecisionRecord], Field(description="All that were made, oldest first.")]
    notifications: list[Notification]


class Triage(Document):
    state: Decision
    note: Annotated[Text | None, Field(description="Left out: the note stays.")] = None
    version: Annotated[
        Text | None, Field(description="The alert's, as it was seen. 409 if it differs now.")
    ] = None


class Successor(Document):
    series_id: Annotated[int, Field(ge=1, le=2**31 - 1)]

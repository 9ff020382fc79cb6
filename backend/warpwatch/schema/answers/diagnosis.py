"""What a diagnosis answers with: the experiments on each case that got slower, and what they showed."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field

from warpwatch.schema.answers.comparison import Pair, Side
from warpwatch.schema.run import Status
from warpwatch.schema.values import Count, Document, Listing, Name, Number, Positive, Text, UtcMoment

ExperimentName = Literal["autotuner", "ptxas", "stages", "settings", "releases", "reproducer"]
ExperimentOutcome = Literal["found", "cleared", "skipped", "failed"]

TITLES: dict[ExperimentName, str] = {
    "autotuner": "Autotuner and arguments",
    "ptxas": "ptxas",
    "stages": "Compiler stages",
    "settings": "Settings",
    "releases": "Releases",
    "reproducer": "Reproducer",
}
MOST_CASES = 8


class Trial(Document):
    """One measurement in an experiment. The resources are those of the kernel under study."""

    label: Text
    status: Status
    message: Text | None = None
    time_ns: Positive | None = None
    won_back: Annotated[
        Number | None, Field(description="The share of the lost time: 0 at the head's time, 1 at the base's.")
    ] = None
    checked: Annotated[bool, Field(description="Whether its output was compared with the reference.")] = False
    registers: Count | None = None
    spill_bytes: Count | None = None


class Experiment(Document):
    name: ExperimentName
    outcome: Annotated[
        ExperimentOutcome, Field(description="It is `cleared` if it looked, and found nothing to report.")
    ]
    conclusion: Text
    details: Annotated[list[Text], Field(max_length=100)] = []
    trials: Annotated[list[Trial], Field(max_length=100)] = []


class CaseDiagnosis(Document):
    pair: Pair
    kernel: Annotated[Text | None, Field(description="The Triton kernel that the experiments study.")] = None
    experiments: Annotated[list[Experiment], Field(max_length=16)] = []
    reproducer: Annotated[Listing | None, Field(description="A Python file.")] = None


class Diagnosis(Document):
    id: UUID
    project: Name
    started_at: UtcMoment
    finished_at: UtcMoment
    base: Side
    head: Side
    notes: Annotated[list[Text], Field(max_length=100)] = []
    cases: Annotated[list[CaseDiagnosis], Field(max_length=MOST_CASES, description="Worst first.")]


class DiagnosisRequest(Document):
    """Names a run of each side. The cases that got slower between them are diagnosed."""

    base: UUID
    head: UUID

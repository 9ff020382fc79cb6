"""The Python client of a Warpwatch server, with the types that its calls take, give and raise."""

from warpwatch.client.client import Client
from warpwatch.client.connection import ProblemError, UnreachableError
from warpwatch.schema.alerts import Alert, Change
from warpwatch.schema.answers.comparison import Comparison
from warpwatch.schema.answers.diagnosis import Diagnosis
from warpwatch.schema.answers.status import ProjectStatus
from warpwatch.schema.api import Point, ProjectSummary, RunSummary, Series
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import Job, LogPiece, Worker
from warpwatch.schema.run import Run

__all__ = [
    "Alert",
    "Change",
    "Client",
    "Comparison",
    "Diagnosis",
    "Job",
    "LogPiece",
    "Point",
    "ProblemError",
    "ProjectStatus",
    "ProjectSummary",
    "Run",
    "RunSummary",
    "Series",
    "UnreachableError",
    "WarpwatchError",
    "Worker",
]

"""Typed calls to the REST API."""

import gzip
from collections.abc import Iterator, Sequence
from typing import Any
from uuid import UUID

from warpwatch.client.connection import Connection
from warpwatch.schema.alerts import Alert, Change
from warpwatch.schema.answers.comparison import Comparison, Question
from warpwatch.schema.answers.diagnosis import Diagnosis
from warpwatch.schema.answers.status import ProjectStatus
from warpwatch.schema.api import Page, Point, ProjectSummary, Receipt, RunSummary, Series
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import Job, LogPiece, Worker
from warpwatch.schema.run import Run

# With more of its kernels' source than this, a question could exceed the server's limit on memory.
MOST_SOURCE_LINES = 20_000


class Client(Connection):
    """A connection to the server at ``url``. Writing needs a token, and so does reading a private server."""

    def upload(self, run: Run, *, attempt: UUID | None = None) -> bool:
        """Store a run. Return True if it is new, and False if the server already had the same document."""
        body = gzip.compress(run.to_json().encode(), compresslevel=3)
        headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
        query = {"attempt": str(attempt)} if attempt else {}
        return self._call(Receipt, "POST", "/runs", content=body, headers=headers, params=query).created

    def run(self, id: UUID | str) -> Run:
        return self._call(Run, "GET", _run_path(id))

    def delete(self, id: UUID | str) -> RunSummary:
        return self._call(RunSummary, "DELETE", _run_path(id), repeatable=False)

    def projects(self) -> Iterator[ProjectSummary]:
        return self._items(Page[ProjectSummary], "/projects")

    def runs(self, project: str | None = None, commit: str | None = None) -> Iterator[RunSummary]:
        """List runs, newest first. ``commit`` may be abbreviated."""
        return self._items(Page[RunSummary], "/runs", project=project, commit=commit)

    def series(
        self,
        project: str | None = None,
        benchmark: str | None = None,
        provider: str | None = None,
        device: str | None = None,
        environment: str | None = None,
    ) -> Iterator[Series]:
        return self._items(
            Page[Series],
            "/series",
            project=project,
            benchmark=benchmark,
            provider=provider,
            device=device,
            environment=environment,
        )

    def points(self, series_id: int, branch: str | None = None) -> Iterator[Point]:
        """List a series' points, oldest first, along ``branch`` or else the project's main branch."""
        return self._items(Page[Point], f"/series/{series_id}/points", branch=branch, limit=None)

    def rows(
        self, project: str, benchmark: str | None = None, *, branch: str | None = None, **filters: str
    ) -> list[dict[str, Any]]:
        """Return a flat row for each point, for ``pandas.DataFrame``. ``filters`` go to ``series``."""
        return [
            {
                "series_id": series.id,
                **series.model_dump(exclude={"id", "params", "successor"}),
                **{f"param_{axis}": value for axis, value in series.params.items()},
                **point.model_dump(exclude={"software"}),
                "run_id": str(point.run_id),
                **{f"version_{name}": version for name, version in point.software.items()},
            }
            for series in self.series(project, benchmark, **filters)
            if series.successor is None
            for point in self.points(series.id, branch)
        ]

    def compare(self, head: UUID | str, base: UUID | str | None = None, **query: str | float) -> Comparison:
        """Compare two sides. The default base is the head's fork point. ``query`` adds parameters."""
        sides = {"head": str(head)} | ({"base": str(base)} if base else {})
        return self._call(Comparison, "GET", "/compare", params={**query, **sides})

    def ask(self, question: Question) -> Comparison:
        """Like ``compare``, but a side may be a list of unstored runs. Their listings are not sent."""
        files = {side: runs for side in ("base", "head") if isinstance(runs := getattr(question, side), list)}
        results = (result for runs in files.values() for run in runs for result in run.results)
        lines = sum(len(kernel.source) for result in results for kernel in result.kernels)
        fields = {"code", "source"} if lines > MOST_SOURCE_LINES else {"code"}
        unsent = {"__all__": {"results": {"__all__": {"kernels": {"__all__": fields}}}}}
        body = question.model_dump(mode="json", exclude=dict.fromkeys(files, unsent), exclude_none=True)
        return self._send(Comparison, "POST", "/compare", body)

    def status(self, project: str | None = None) -> ProjectStatus:
        """Return a project's status, or by default that of all projects but the recorded example."""
        return self._call(ProjectStatus, "GET", "/status", params={"project": project} if project else {})

    def changes(
        self, project: str | None = None, benchmark: str | None = None, alert: int | None = None
    ) -> Iterator[Change]:
        """List the detected changes, the most recently found first."""
        of_alert = None if alert is None else str(alert)
        return self._items(Page[Change], "/changes", project=project, benchmark=benchmark, alert=of_alert)

    def alerts(self, project: str | None = None, state: str | None = None) -> Iterator[Alert]:
        return self._items(Page[Alert], "/alerts", project=project, state=state)

    def alert(self, id: int) -> Alert:
        return self._call(Alert, "GET", f"/alerts/{id:d}")

    def triage(
        self, alert_id: int, state: str, note: str | None = None, *, version: str | None = None
    ) -> Alert:
        """Set an alert's state. With ``version``, the server refuses if the alert has changed since."""
        body = {"state": state, "note": note, "version": version}
        return self._send(Alert, "PATCH", f"/alerts/{alert_id:d}", body)

    def confirm(self, alert_id: int) -> Alert:
        """Ask for the job that measures both sides again and bisects."""
        return self._call(Alert, "POST", f"/alerts/{alert_id:d}/confirm", repeatable=False)

    def join(self, series_id: int, successor: int | None) -> Series:
        """Continue this series' history in another series. A ``successor`` of None undoes that."""
        path = f"/series/{series_id:d}/successor"
        if successor is None:
            return self._call(Series, "DELETE", path)
        return self._send(Series, "PUT", path, {"series_id": successor})

    def enqueue(
        self,
        project: str,
        commit: str,
        *,
        kind: str = "merge",
        branch: str | None = None,
        environments: Sequence[str] | None = None,
        device: str | None = None,
        select: Sequence[str] | None = None,
        quick: bool = False,
    ) -> Job:
        """Queue a job. If an identical job is still waiting, that one is returned."""
        request = {"project": project, "commit": commit, "kind": kind, "branch": branch, "device": device}
        narrowed = {"environments": environments or None, "select": select or None, "quick": quick}
        return self._send(Job, "POST", "/jobs", request | narrowed, repeatable=False)

    def upload_diagnosis(self, diagnosis: Diagnosis, *, attempt: UUID | None = None) -> None:
        """Store a diagnosis. Storing the same one again changes nothing."""
        query = {"attempt": str(attempt)} if attempt else {}
        self._send(Diagnosis, "POST", "/diagnoses", diagnosis.model_dump(mode="json"), params=query)

    def diagnoses(self, project: str | None = None, alert: int | None = None) -> Iterator[Diagnosis]:
        """List diagnoses, newest first."""
        return self._items(
            Page[Diagnosis], "/diagnoses", project=project, alert=None if alert is None else str(alert)
        )

    def job(self, id: int) -> Job:
        return self._call(Job, "GET", f"/jobs/{id:d}")

    def jobs(
        self, project: str | None = None, commit: str | None = None, state: str | None = None
    ) -> Iterator[Job]:
        """List jobs, newest first."""
        return self._items(Page[Job], "/jobs", project=project, commit=commit, state=state)

    def log(self, job_id: int, after: int = 0) -> Iterator[LogPiece]:
        """Return the log so far. Pass the last piece's id as ``after`` to follow it."""
        return self._items(Page[LogPiece], f"/jobs/{job_id:d}/log", cursor=str(after))

    def cancel(self, job_id: int) -> Job:
        return self._call(Job, "POST", f"/jobs/{job_id:d}/cancel")

    def retry(self, job_id: int) -> Job:
        return self._call(Job, "POST", f"/jobs/{job_id:d}/retry", repeatable=False)

    def workers(self) -> Iterator[Worker]:
        return self._items(Page[Worker], "/workers")


def _run_path(id: UUID | str) -> str:
    try:
        return f"/runs/{UUID(str(id))}"
    except ValueError:
        raise WarpwatchError(f"{id!r} is not a run's id") from None

"""Makes one attempt at a job: measures each environment, uploads the runs, and reports the outcome."""

import contextlib
import threading
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar
from uuid import UUID

from warpwatch.client.retry import with_retries
from warpwatch.client.worker import WorkerClient
from warpwatch.schema.answers.diagnosis import Diagnosis
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import Conclusion, DiagnosisTask, Ending, Fetched, Job, Outcome
from warpwatch.schema.run import EVERY_PROVIDER, FAILURES, Run
from warpwatch.schema.values import storable_text
from warpwatch.worker.ab.interleave import SideName
from warpwatch.worker.diagnose.procedure import Procedure
from warpwatch.worker.env.prepare import Prepared
from warpwatch.worker.git.mirror import FetchError
from warpwatch.worker.host.credentials import redacted
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.passes import Progress
from warpwatch.worker.measure.request import Request
from warpwatch.worker.service.bisect import Bisector
from warpwatch.worker.service.heartbeat import HeartbeatSender
from warpwatch.worker.service.workspace import Workspace
from warpwatch.worker.spool import Spool

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class JobRunner:
    id: UUID
    job: Job
    environments: list[str]
    request: Request
    client: WorkerClient
    spool: Spool
    workspace: Workspace
    heartbeat: HeartbeatSender
    stop: threading.Event

    def perform(self, budget_s: float | None) -> Ending:
        """Raises only if the server cannot be reached. The lease then expires, and runs stay spooled."""
        timeout_s = self.workspace.project.job_timeout_s
        overdue = f"The job took over job_timeout_s, which is {timeout_s:g} s."
        if budget_s is not None and budget_s < timeout_s:
            timeout_s, overdue = budget_s, "The project's confirm_minutes for the day are used up."
        with self.heartbeat.running(self.stop, timeout_s):
            ending = self._work()
            match self.heartbeat.halted_by:
                case "stop":
                    ending = _ending("released", "The worker was stopped.")
                case "server":
                    ending = _ending("released", "The job was cancelled, or given to another worker.")
                case "deadline":
                    ending = _ending("failed", overdue, ending.conclusion)
            self.heartbeat.say(ending.message or "Done")
            self._with_retries(lambda: self.spool.deliver(self.client))
            self._with_retries(lambda: self.heartbeat.flush(last=True))
            self._with_retries(lambda: self.client.end(self.id, ending))
        return ending

    def _work(self) -> Ending:
        try:
            sha = self._fetch()
            if self.job.inquiry and sha:
                parts = (self.environments[0], self.request, self.workspace, self.heartbeat, self._store)
                return Ending(outcome="done", conclusion=Bisector(self.job.inquiry, sha, *parts).conclude())
            if self.job.diagnosis and sha:
                return self._diagnose(self.job.diagnosis, sha)
            failures = self._measure(sha)
        except FetchError as error:
            return _ending("retry", str(error))
        except (WarpwatchError, OSError) as error:
            return _ending("failed", str(error))
        except Exception:
            return _ending("failed", traceback.format_exc())
        return _ending("failed", "\n".join(failures)) if failures else Ending(outcome="done")

    def _fetch(self) -> str | None:
        """Updates the mirror, and returns the commit to measure."""
        mirror = self.workspace.mirror
        if not mirror.project.repository:
            if self.job.commit or self.job.revision:
                raise WarpwatchError(f"this worker's project {self.job.project} names no repository")
            return None
        self.heartbeat.say(f"Fetching {mirror.project.repository}")
        mirror.fetch()
        revision = self.job.revision
        sha = self.job.commit or (mirror.resolve(revision) if revision else mirror.tip())
        fetched = Fetched(
            commit=sha, revision=revision, branch=mirror.project.branch, line=mirror.first_parents()
        )
        self._with_retries(lambda: self.client.fetched(self.id, fetched))
        mirror.require(sha)
        return sha

    def _diagnose(self, task: DiagnosisTask, sha: str) -> Ending:
        """Its runs are not stored, since most of them measure a changed kernel."""
        request = replace(
            self.request,
            cases=[(each.benchmark, each.params) for each in task.cases],
            providers=list(dict.fromkeys(each.provider for each in task.cases)),
            sanitize="none",
            ceilings=False,
        )
        sides: dict[SideName, Prepared] = {
            "base": self.workspace.prepare(request, task.base_environment, task.base, None, "base"),
            "head": self.workspace.prepare(request, self.job.environments[0], sha, None, "head"),
        }
        procedure = Procedure(sides, self._progress_of, self.workspace.project, len(task.cases))
        # A failure's message quotes what the process printed.
        diagnosis = Diagnosis.model_validate(
            _redacted(procedure.diagnose().diagnosis.model_dump(mode="json"))
        )
        if self.heartbeat.halted_by in (None, "deadline"):
            self._with_retries(lambda: self.client.upload_diagnosis(diagnosis, attempt=self.id))
        return Ending(outcome="done")

    def _progress_of(self, title: str) -> contextlib.nullcontext[Progress]:
        self.heartbeat.say(f"Starting on {title}")
        return contextlib.nullcontext(self.heartbeat)

    def _measure(self, sha: str | None) -> list[str]:
        """Returns the failures. When one environment fails, the others are still measured."""
        failures = []
        for name in self.environments:
            if self.heartbeat.halt.is_set():
                break
            self.heartbeat.say(f"Starting on {name}")
            # Send the log now: if measuring kills this process, the log is all that is left.
            with contextlib.suppress(WarpwatchError):
                self.heartbeat.flush()
            try:
                run = self.workspace.prepare(self.request, name, sha, self.job.branch).measure(self.heartbeat)
            except (FetchError, StoppedError):
                raise
            except WarpwatchError as error:
                named = str(error).startswith(f"environment {name}:")
                failures.append(str(error) if named else f"environment {name}: {error}")
                self.heartbeat.say(failures[-1])
                continue
            if run and not (run.interrupted and self.heartbeat.halted_by == "server"):
                failures += self._store(run)
        return failures

    def _store(self, run: Run) -> list[str]:
        # A failure's message quotes what the process printed.
        run.notes = list(map(redacted, run.notes))
        for result in run.results:
            result.message = result.message and redacted(result.message)
            result.notes = list(map(redacted, result.notes))
        self.spool.put(run, self.id)
        counts = Counter(result.status for result in run.results)
        self.heartbeat.say(f"Run {run.id}: {', '.join(f'{n} {status}' for status, n in counts.items())}")
        for note in run.notes:
            self.heartbeat.say(note)
        failures = [f"environment {run.environment}: the run ended early"] if run.interrupted else []
        for result in run.results:
            if result.provider == EVERY_PROVIDER and not result.params and result.status in FAILURES:
                self.heartbeat.say(f"{result.benchmark} could not be loaded:\n{result.message}")
                failures.append(f"environment {run.environment}: {result.benchmark} could not be loaded")
        # Do not keep the GPU idle while the server is down. The spool is sent again at the end.
        with contextlib.suppress(WarpwatchError):
            failures += [each for each in self.spool.deliver(self.client) if str(run.id) in each]
        return failures

    def _with_retries(self, call: Callable[[], Answer]) -> Answer:
        return with_retries(call, self.stop, self.heartbeat.say)


def _redacted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _redacted(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redacted(value) if isinstance(value, str) else value


def _ending(outcome: Outcome, message: str, conclusion: Conclusion | None = None) -> Ending:
    return Ending(outcome=outcome, message=storable_text(redacted(message)), conclusion=conclusion)

"""The worker's main loop, which claims a job from the server, performs it, and claims the next."""

import contextlib
import hashlib
import itertools
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path

from warpwatch.client.connection import is_transient
from warpwatch.client.retry import with_retries
from warpwatch.client.worker import WorkerClient
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import POLL, Assignment, Claim, Job
from warpwatch.schema.run import Selection
from warpwatch.worker.env.prepare import Preparer
from warpwatch.worker.git.mirror import remove_tree
from warpwatch.worker.host.gpu import Gpu
from warpwatch.worker.host.locks import try_file_lock
from warpwatch.worker.host.processes import POLL_S
from warpwatch.worker.host.sandbox import Sandbox
from warpwatch.worker.measure.extra.sanitizer import find_sanitizer
from warpwatch.worker.measure.request import Request
from warpwatch.worker.service.attempt import JobRunner
from warpwatch.worker.service.heartbeat import HeartbeatSender
from warpwatch.worker.service.workspace import Workspace
from warpwatch.worker.spool import Spool

# A broker wakes the worker. Polling then only shows that it is alive, and covers for outages of Redis.
POLL_WITH_BROKER_S = POLL.total_seconds()
POLL_WITHOUT_BROKER_S = 1.0
# How long a worker with --once or --drain waits for an unreachable server.
SERVER_TIMEOUT_S = 60


@contextlib.contextmanager
def reserve_name(wanted: str | None, locks: Path) -> Iterator[str]:
    """Reserves the wanted name, or else the host's name with the first number that is free on this host."""
    numbered = (f"{socket.gethostname()}-{number}" for number in itertools.count(1))
    for name in [wanted] if wanted else numbered:
        with try_file_lock(locks / f"warpwatch-worker-{_key(name)}.lock") as is_free:
            if is_free:
                yield name
                return
    raise WarpwatchError(f"a worker named {wanted} is already running on this host")


def _key(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Daemon:
    name: str
    gpu: Gpu
    settings: Settings
    config: Config
    client: WorkerClient
    say: Callable[[str], None]
    stop: threading.Event
    _reported_refusals: set[str] = field(default_factory=set)

    def run(self, woken: threading.Event | None = None, max_jobs: float | None = None) -> None:
        """Performs jobs until ``stop`` is set. The broker sets ``woken``; without one, it polls often.

        With ``max_jobs``, as on a rented GPU, it exits when the queue is empty or the server stays down.
        """
        spool, claim, jobs = Spool.of(self.settings), self._new_claim(), 0
        try:
            while not self.stop.is_set() and jobs != max_jobs:
                if woken:
                    woken.clear()
                claim_job = partial(self._claim_job, spool, claim)
                assignment = with_retries(claim_job, self.stop, self.say, max_jobs and SERVER_TIMEOUT_S)
                performed, claim = claim, self._new_claim()
                if assignment.job:
                    self._perform(performed.attempt, assignment.job, assignment, spool)
                    jobs += 1
                elif max_jobs:
                    self.say("No job is waiting")
                    break
                else:
                    self._sleep(
                        woken or threading.Event(), POLL_WITH_BROKER_S if woken else POLL_WITHOUT_BROKER_S
                    )
        except WarpwatchError as error:
            if not (self.stop.is_set() and is_transient(error)):
                raise
        with contextlib.suppress(WarpwatchError):
            self.client.claim(claim.model_copy(update={"leaving": True}))

    def _new_claim(self) -> Claim:
        return Claim(
            attempt=uuid.uuid4(),
            worker=self.name,
            device=self.gpu.name,
            projects=list(self.config.projects),
            version=version("warpwatch"),
        )

    def _claim_job(self, spool: Spool, claim: Claim) -> Assignment:
        """Uploads the spool first, because a run that a killed worker left there may complete its job."""
        for refusal in set(spool.deliver(self.client)) - self._reported_refusals:
            self._reported_refusals.add(refusal)
            self.say(refusal)
        return self.client.claim(claim)

    def _sleep(self, woken: threading.Event, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while not (woken.wait(POLL_S) or self.stop.is_set() or time.monotonic() > deadline):
            pass

    def _perform(self, attempt: uuid.UUID, job: Job, assignment: Assignment, spool: Spool) -> None:
        self.say(f"Job {job.id}: {job.project} at {job.commit or job.revision or 'the tip of its branch'}")
        folder = self.settings.home / "work" / _key(self.name)
        remove_tree(folder)
        heartbeat = HeartbeatSender(self.client, attempt, folder / "log", assignment.lease_s)
        heartbeat.say(f"Attempt {len(job.attempts)} on {self.name} ({self.gpu.name})")
        project = self.config.project(job.project)
        preparer = Preparer(
            self.config, self.settings.home, heartbeat.halt, heartbeat.say, follows_schedule=True
        )
        # The system's temporary folder has a short path, as the name of a socket needs.
        scratch, caches = Path(tempfile.mkdtemp(prefix="warpwatch-")), self.settings.home / "cache" / "jobs"
        sandbox = Sandbox.of(self.settings, project, caches / _key(job.project), scratch)
        workspace = Workspace(project, preparer, folder, heartbeat.log, sandbox, self.settings.disposable)
        selection = Selection(benchmarks=job.select or [], quick=job.quick)
        request = Request(
            job.project,
            benchmarks=selection.benchmarks,
            quick=job.quick,
            counters=project.counters and not job.quick,
            # Every job does so, or a result that only the sanitizer finds wrong would seem to come and go.
            sanitize="quick" if project.sanitize and find_sanitizer() else "none",
            device="cpu" if self.gpu.absent else "gpu",
            selection=selection,
            locks=self.settings.locks,
        )
        parts = (request, self.client, spool, workspace, heartbeat, self.stop)
        try:
            ending = JobRunner(attempt, job, assignment.environments, *parts).perform(assignment.budget_s)
            self.say(f"Job {job.id}: {ending.outcome}. {ending.message or ''}".strip())
        except WarpwatchError as error:
            self.say(f"Job {job.id}: its end could not be reported: {error}")
        remove_tree(folder)
        remove_tree(scratch)

"""Runs the server's background tasks: lease expiry, waking workers, detection, notifications and pruning."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from warpwatch.alerts.bisect.requests import request_bisect_jobs
from warpwatch.alerts.bisect.results import apply_bisect_results
from warpwatch.alerts.detection import catch_up
from warpwatch.alerts.diagnose import DiagnosisRequester
from warpwatch.background.periodic import periodically
from warpwatch.background.retention import prune
from warpwatch.jobs.leases import expire_leases
from warpwatch.jobs.queries import count_jobs
from warpwatch.jobs.workers import list_workers, next_job
from warpwatch.notify.outbox import announce, deliver
from warpwatch.schema.config.broker import WAKE_TASK, celery_app, queue_of
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import ALIVE
from warpwatch.store.db.engine import Database, Lock

SWEEP_S, WATCH_S, DIAGNOSE_S = 2.0, 1.0, 15.0


@contextmanager
def background_tasks(database: Database, config: Config, settings: Settings) -> Iterator[Callable[[], None]]:
    """Runs the tasks until the block ends, and yields a function that wakes idle workers at once.

    Wake-ups are also repeated periodically, in case Redis lost one.
    """
    with ExitStack() as loops:
        loops.enter_context(periodically("leases", Reaper(database, settings.lease_seconds), 0.5))
        broker = settings.broker_url
        waker = Waker(database, config, broker.get_secret_value()) if broker else None
        wake = loops.enter_context(periodically("waking", waker, SWEEP_S)) if waker else lambda: None
        loops.enter_context(
            periodically("changes", lambda: follow_changes(database, config), WATCH_S, backoff=5)
        )
        loops.enter_context(
            periodically("notifying", lambda: deliver(database, config, settings.site), WATCH_S)
        )
        loops.enter_context(periodically("diagnosing", DiagnosisRequester(database, config), DIAGNOSE_S))
        loops.enter_context(periodically("pruning", lambda: prune(database, config, datetime.now(UTC)), 3600))
        yield wake


def follow_changes(database: Database, config: Config) -> None:
    """Applies finished bisections, detects changes in new runs, and queues bisections and notifications."""
    apply_bisect_results(database, config)
    catch_up(database, config)
    request_bisect_jobs(database, config)
    announce(database, config)


class Reaper:
    """Expires the leases of workers that stopped reporting.

    No worker can report while the server is down, or its database fails or is locked by a long write. After
    such an outage, nothing expires for one lease period.
    """

    def __init__(
        self, database: Database, lease_s: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._database, self._lease_s, self._clock = database, lease_s, clock
        self._up_since = self._answered_at = clock()
        self._failed_at = database.failed_at

    def __call__(self) -> None:
        # This waits for whatever a heartbeat would wait for.
        with self._database.write(Lock.QUEUE):
            now, failed_at = self._clock(), self._database.failed_at
        if now - self._answered_at > max(self._lease_s / 2, SWEEP_S) or failed_at != self._failed_at:
            self._up_since = now
        self._answered_at, self._failed_at = now, failed_at
        if now - self._up_since >= self._lease_s:
            expire_leases(self._database)


class Waker:
    """Sends a wake-up through the broker to each idle worker for which a job is waiting."""

    def __init__(self, database: Database, config: Config, broker_url: str) -> None:
        self._database, self._config, self._celery = database, config, celery_app(broker_url)

    def __call__(self) -> None:
        from kombu.exceptions import OperationalError
        from redis import RedisError

        with self._database.read() as connection:
            waiting = count_jobs(connection, "queued")
            idle = list_workers(connection, states=["idle"]).values() if waiting else []
            wanted = [worker.name for worker in idle if next_job(connection, self._config, worker)]
        if not wanted:
            return
        try:
            # Open a new connection each time, because a kept one would be stale after Redis restarts.
            with self._celery.connection_for_write() as broker:
                broker.ensure_connection(max_retries=0)
                for queue in map(queue_of, wanted):
                    self._celery.send_task(WAKE_TASK, queue=queue, expires=ALIVE.seconds, connection=broker)
        except (OperationalError, RedisError) as error:
            raise WarpwatchError(f"Redis gives no answer, so workers find jobs later: {error}") from None

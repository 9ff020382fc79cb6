"""Repeats a task in a background thread, and keeps going while the database or the broker is down."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from warpwatch.schema.errors import WarpwatchError

_log = logging.getLogger(__name__)
_JOIN_TIMEOUT_S = 10


@contextmanager
def periodically(
    name: str, step: Callable[[], object], pause_s: float, backoff: float = 0
) -> Iterator[Callable[[], None]]:
    """Repeats ``step`` in a thread until the block ends. Yields a function that ends the current pause.

    The pause after a step is at least ``backoff`` times the step's duration, so that a slow step leaves the
    processor free for requests.
    """
    wake, stop = threading.Event(), threading.Event()

    def loop() -> None:
        last_error = None
        while not stop.is_set():
            started = time.monotonic()
            try:
                step()
                last_error = None
            except Exception as error:
                # Log a repeated error only once, or an outage would fill the log.
                if last_error != (last_error := str(error)):
                    _log.error("%s: %s", name, error, exc_info=not isinstance(error, WarpwatchError))
            wake.wait(max(pause_s, backoff * (time.monotonic() - started)))
            wake.clear()

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    try:
        yield wake.set
    finally:
        stop.set()
        wake.set()
        thread.join(_JOIN_TIMEOUT_S)

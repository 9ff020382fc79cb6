"""Repeats a call until an unavailable server answers again. The call must be safe to repeat."""

import math
import threading
from collections.abc import Callable
from typing import TypeVar

import tenacity

from warpwatch.client.connection import is_transient

Returned = TypeVar("Returned")


def with_retries(
    call: Callable[[], Returned],
    stop: threading.Event,
    say: Callable[[str], None],
    timeout_s: float | None = None,
) -> Returned:
    """Raises the latest error once ``stop`` is set or the time is up. A refusal is raised at once."""

    def report_outage(state: tenacity.RetryCallState) -> None:
        if state.attempt_number == 1 and state.outcome:
            say(f"Trying again until the server answers: {state.outcome.exception()}")

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(is_transient),
        stop=tenacity.stop_when_event_set(stop) | tenacity.stop_after_delay(timeout_s or math.inf),
        wait=tenacity.wait_exponential(multiplier=0.2, max=2),
        sleep=tenacity.sleep_using_event(stop),
        before_sleep=report_outage,
        reraise=True,
    )
    answer = retrying(call)
    if retrying.statistics["attempt_number"] > 1:
        say("The server answers again")
    return answer

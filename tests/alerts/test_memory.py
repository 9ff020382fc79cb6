"""Detection must not burden the garbage collector, which is slow. All is generated."""

import gc
import weakref

import pytest

from warpwatch.alerts import detection, scan
from warpwatch.analysis.changepoints.line import Line
from warpwatch.schema.config.file import Config

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def test_a_history_is_freed_once_it_is_read_and_a_scan_once_it_ends(history, database, monkeypatch):
    alive, held = weakref.WeakSet(), []
    for kind in (Line, scan.Scan):
        monkeypatch.setattr(
            kind, "__init__", lambda self, *given, real=kind.__init__: alive.add(self) or real(self, *given)
        )
    real = detection.classify
    monkeypatch.setattr(detection, "classify", lambda *given: held.extend(map(type, alive)) or real(*given))
    for number in range(8):
        history.night(number, a=1 + (number >= 4), b=1)
    gc.disable()
    try:
        detection.catch_up(database, Config())
        assert (held, list(alive)) == ([scan.Scan], [])
    finally:
        gc.enable()

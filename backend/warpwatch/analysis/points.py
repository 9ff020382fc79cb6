"""Pools a series' results into points, and puts points in a branch's order."""

import heapq
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from statistics import median
from typing import Any, NamedTuple, Protocol, TypeVar
from uuid import UUID

from warpwatch.analysis import rates
from warpwatch.schema.api import Point
from warpwatch.schema.run import FAILURES, Status


class Placed(Protocol):
    @property
    def commit(self) -> str | None: ...

    @property
    def started_at(self) -> datetime: ...


Entry = TypeVar("Entry", bound=Placed)

_START = attrgetter("started_at")


class Placing(NamedTuple):
    """What points need of a run. Runs with the same ``point`` are pooled."""

    run_id: UUID
    started_at: datetime
    commit: str | None
    software: dict[str, str]
    point: Hashable


class Measurement(NamedTuple):
    """What a point needs of one result and its run."""

    run_id: UUID
    position: int
    started_at: datetime
    commit: str | None
    software: dict[str, str]
    status: Status
    time_ns: float | None
    size_bytes: int | None
    flops: int | None
    value: float | None
    unit: str | None


def pool(measurements: Iterable[Measurement]) -> Point:
    """One point from the results of one series at one commit. Only ok results give a time or a rate."""
    return Point.model_validate(pooled_fields(measurements))


def pooled_fields(measurements: Iterable[Measurement]) -> dict[str, Any]:
    ordered = sorted(measurements, key=_START)
    passed = [each for each in ordered if each.status == "ok"]
    latest = (passed or ordered)[-1]
    time_ns = _median([each.time_ns for each in passed])
    value = _median([each.value for each in passed if each.unit == latest.unit])
    figures = latest.status, time_ns, latest.size_bytes, latest.flops, value, latest.unit
    run = Placing(latest.run_id, ordered[0].started_at, latest.commit, latest.software, None)
    failures = sum(each.status in FAILURES for each in ordered)
    return fields_of(run, latest.position, *figures) | {"runs": len(ordered), "failures": failures}


def fields_of(
    run: Placing,
    position: int,
    status: Status,
    time_ns: float | None,
    size_bytes: int | None,
    flops: int | None,
    value: float | None,
    unit: str | None,
) -> dict[str, Any]:
    """Those of the point that one result makes. A list of thousands is sent without becoming models."""
    if status != "ok" or value is None:
        value = unit = None
    return {
        "commit": run.commit,
        "software": run.software,
        "status": status,
        "time_ns": time_ns,
        "gbps": rates.gbps(size_bytes, time_ns) or (value if unit == "GB/s" else None),
        "tflops": rates.tflops(flops, time_ns) or (value if unit in ("TFLOPS", "TFLOP/s") else None),
        "value": value,
        "unit": unit,
        "started_at": run.started_at,
        "runs": 1,
        "failures": int(status in FAILURES),
        "run_id": run.run_id,
        "result": position,
    }


def in_order(points: Iterable[Entry], positions: Mapping[str, int]) -> list[Entry]:
    """Git's order. Within a commit, and for points that have none, the first run's start decides."""
    by_start = sorted(points, key=_START)
    placed = sorted([p for p in by_start if p.commit], key=lambda point: positions[point.commit or ""])
    if len(placed) == len(by_start):
        return placed
    return list(heapq.merge(placed, [point for point in by_start if not point.commit], key=_START))


def _median(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if len(known) > 1 else known[0] if known else None

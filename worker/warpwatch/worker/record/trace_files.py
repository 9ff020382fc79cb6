"""Reads the files that recorder/tracer.c writes for one process."""

import io
import math
import struct
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from warpwatch.formats.traces.timeline import Activity, Range, Resources

NO_CUPTI = -1
_HEADER, _RECORD = struct.Struct("=QQiii36x"), struct.Struct("=QQQ9I4x")
_CAPACITY = 2**19
_KERNEL, _COPY, _LAUNCH, _RANGE_START, _RANGE_END = range(1, 6)


class _Record(NamedTuple):
    start_ns: int
    end_ns: int
    name: int
    kind: int
    id: int
    device: int
    x: int
    y: int
    z: int
    threads: int
    registers: int
    shared_bytes: int


@dataclass
class ProcessTrace:
    """Its times count from ``origin_ns``, since a double cannot hold the nanoseconds of a date."""

    origin_ns: int = 0
    activities: dict[int, list[Activity]] = field(default_factory=lambda: defaultdict(list))
    ranges: list[Range] = field(default_factory=list)
    devices: list[dict[str, Any]] = field(default_factory=list)
    rank: int | None = None
    # CUPTI's error, or NO_CUPTI.
    error: int = 0
    dropped: int = 0
    # Whether later records took the place of earlier ones.
    overflowed: bool = False

    def launched_between(self, start_ns: int, end_ns: int) -> list[Activity]:
        """The two times are dates, as ``time.time_ns`` gives them."""
        first, stop = (
            bisect_left(
                self._in_launch_order, float(each - self.origin_ns), key=lambda each: each.launched_ns
            )
            for each in (start_ns, end_ns)
        )
        return self._in_launch_order[first:stop]

    @cached_property
    def _in_launch_order(self) -> list[Activity]:
        everything = (each for own in self.activities.values() for each in own)
        return sorted(everything, key=lambda each: (each.launched_ns, each.start_ns))


def _read_ring(file: Path, most: int = _CAPACITY) -> tuple[tuple[int, ...], bytes]:
    with file.open("rb") if file.exists() else io.BytesIO() as stream:
        header = _HEADER.unpack(stream.read(_HEADER.size).ljust(_HEADER.size, b"\0"))
        ring = stream.read(min(header[0], most) * _RECORD.size)
    return header, ring[: len(ring) - len(ring) % _RECORD.size]


def has_work(file: Path) -> bool:
    """Says whether the process ran anything on a GPU, which is much quicker than reading its trace."""
    return any(each[3] in (_KERNEL, _COPY) for each in _RECORD.iter_unpack(_read_ring(file)[1]))


def rank_of(file: Path) -> int | None:
    (*_, rank, world_size), _ = _read_ring(file, 0)
    return rank if world_size > 1 else None


def read_trace(file: Path) -> ProcessTrace:
    (written, dropped, error, *_), ring = _read_ring(file)
    trace = ProcessTrace(rank=rank_of(file), error=error, dropped=dropped)
    trace.overflowed, trace.devices = (
        written > _CAPACITY,
        _devices(file.with_suffix(".devices")),
    )

    def records(*kinds: int) -> list[_Record]:
        return [_Record(*each) for each in _RECORD.iter_unpack(ring) if each[3] in kinds]

    launches = {each[4]: each[0] for each in _RECORD.iter_unpack(ring) if each[3] == _LAUNCH}
    ends = {each.id: each.end_ns for each in records(_RANGE_END)}
    work, starts = records(_KERNEL, _COPY), records(_RANGE_START)
    names = _names(file.with_suffix(".names"), {each.name for each in (*work, *starts)})
    origin = trace.origin_ns = min((each.start_ns for each in work), default=0)
    resources: dict[Resources, Resources] = {}
    for each in work:
        launched = Resources()
        if each.kind == _KERNEL:
            warps = math.ceil(each.threads / 32)
            launched = Resources((each.x, each.y, each.z), warps, each.registers, each.shared_bytes)
        # A launch that the ring no longer holds would put its work into the wrong step.
        if each.id in launches or not (launches and trace.overflowed):
            start, end, launch = (t - origin for t in (*each[:2], launches.get(each.id, each.start_ns)))
            trace.activities[each.device].append(
                Activity(
                    names.get(each.name) or "?", start, end, launch, resources.setdefault(launched, launched)
                )
            )
    trace.ranges = [
        Range(names.get(each.name, ""), each.start_ns - origin, ends[each.id] - origin)
        for each in starts
        if each.id in ends
    ]
    return trace


def _names(file: Path, wanted: set[int]) -> dict[int, str]:
    if not wanted:
        return {}
    with file.open(errors="replace") as lines:
        pairs = (line.rstrip("\n").partition(" ") for line in lines)
        return {int(key): name for key, _, name in pairs if key.isdecimal() and int(key) in wanted}


def _devices(file: Path) -> list[dict[str, Any]]:
    rows = (
        line.split(" ", 5)
        for line in (file.read_text(errors="replace") if file.exists() else "").splitlines()
    )
    return [
        {"device": row[5], "arch": f"sm_{row[0]}{row[1]}"}
        | dict(zip(("sm_count", "l2_bytes", "memory_bytes"), map(int, row[2:5]), strict=True))
        for row in rows
        if len(row) == 6
    ]

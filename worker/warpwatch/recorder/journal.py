"""What a recorded Python process tells the worker, as one JSON object a line in a file of its own."""

from __future__ import annotations

import json
import os
from typing import Any, Literal, TypedDict

Scalar = bool | int | float | str | None
# What Nsight Compute counts, if the program runs under it.
Counting = Literal["steps", "calls"] | None


class RecorderSettings(TypedDict):
    """The worker passes these in WARPWATCH_RECORDER, as JSON."""

    packages: list[str]
    # A working tree, and the copy of it that its modules must be imported from.
    copy_of: list[str] | None
    counting: Counting
    # By the name of a process, the command of the profiler that it must restart under.
    profilers: dict[str, list[str]]


class SoftwareEntry(TypedDict):
    entry: Literal["software"]
    versions: dict[str, str]


class CaseName(TypedDict):
    """``test`` is pytest's id of the running test. Otherwise the program and ``function`` name the case."""

    test: str | None
    function: str | None
    params: dict[str, Scalar]
    provider: str


class CaseEntry(TypedDict):
    """One timing call. ``calls`` has the start and end of each further call that was traced."""

    entry: Literal["case"]
    name: CaseName
    method: str
    cache: str
    samples_ns: list[float]
    host_ns: int | None
    peak_memory_bytes: int | None
    error: str | None
    start_ns: int
    end_ns: int
    calls: list[tuple[int, int]]
    triton_keys: list[str]
    nvtx_range: str


class KernelEntry(TypedDict):
    """A Triton kernel that was launched. ``key`` is its key in Triton's cache."""

    entry: Literal["kernel"]
    key: str
    grids: list[list[int]]
    fields: dict[str, Any]


class ProfilerEntry(TypedDict):
    """The program started a profiler of its own. ``file`` is a copy of what that saved."""

    entry: Literal["profiler"]
    profiler: str
    file: str | None


class MemoryEntry(TypedDict):
    """The most that PyTorch had allocated on each device, as pairs of its index and the bytes."""

    entry: Literal["memory"]
    peaks_bytes: list[tuple[int, int]]


class NameEntry(TypedDict):
    """The name that this process will also have in the command's next run."""

    entry: Literal["name"]
    name: str


Entry = SoftwareEntry | CaseEntry | KernelEntry | ProfilerEntry | MemoryEntry | NameEntry


def settings() -> RecorderSettings:
    given: RecorderSettings = json.loads(_SETTINGS)
    return given


def path_for(extension: str, number: int | None = None) -> str:
    return f"{_FOLDER}/{number or os.getpid()}.{extension}"


def write(entry: Entry) -> None:
    with open(path_for("journal"), "a", encoding="utf-8") as file:  # noqa: PTH123 (pathlib is slow to import)
        file.write(json.dumps(entry) + "\n")


# They are read once, since a program may clear its variables.
_FOLDER, _SETTINGS = (os.environ.get(name, "") for name in ("WARPWATCH_RECORDING", "WARPWATCH_RECORDER"))

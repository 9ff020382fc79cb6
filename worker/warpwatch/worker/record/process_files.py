"""Gathers what each process of a recorded program left behind: its trace and its journal."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warpwatch.formats.traces.timeline import Resources
from warpwatch.worker.record.trace_files import ProcessTrace, read_trace

if TYPE_CHECKING:
    from warpwatch.recorder.journal import CaseEntry, KernelEntry, ProfilerEntry


@dataclass
class RecordedProcess:
    id: int
    trace_file: Path
    # Only a Python that started as a program of its own has a name.
    name: str | None = None
    software: dict[str, str] = field(default_factory=dict)
    cases: list[CaseEntry] = field(default_factory=list)
    kernels: list[KernelEntry] = field(default_factory=list)
    profilers: list[ProfilerEntry] = field(default_factory=list)
    # By the index of the device.
    peaks_bytes: dict[int, int] = field(default_factory=dict)

    @cached_property
    def trace(self) -> ProcessTrace:
        return read_trace(self.trace_file)

    def triton_kernel(
        self, name: str, launched: Resources, keys: Collection[str] | None = None
    ) -> dict[str, Any] | None:
        """Returns the description of the binary that a launch ran, unless several could have been it."""
        found = [each for each in self.kernels if each["fields"]["name"] == name]
        found = [each for each in found if keys is None or each["key"] in keys]
        for trait in ("warps", "shared_bytes", "registers"):
            found = [each for each in found if each["fields"][trait] == getattr(launched, trait)] or found
        found = [each for each in found if list(launched.grid) in each["grids"]] or found
        return found[0]["fields"] if len({each["fields"]["binary_hash"] for each in found}) == 1 else None


def read_processes(folder: Path) -> list[RecordedProcess]:
    """Returns them in the order in which they started."""
    names = {each.stem for each in folder.iterdir() if each.suffix in (".trace", ".journal")}
    return [_read_process(folder, name) for name in sorted(filter(str.isdecimal, names), key=int)]


def _read_process(folder: Path, name: str) -> RecordedProcess:
    process = RecordedProcess(int(name), folder / f"{name}.trace")
    for entry in json_lines(folder / f"{name}.journal"):
        match entry["entry"]:
            case "software":
                process.software |= entry["versions"]
            case "name":
                process.name = entry["name"]
            case "case":
                process.cases.append(entry)
            case "kernel":
                process.kernels.append(entry)
            case "profiler":
                process.profilers.append(entry)
            case "memory":
                process.peaks_bytes = dict(entry["peaks_bytes"])
    return process


def json_lines(file: Path) -> Iterator[Any]:
    """A process that was killed may have written only a part of its last line."""
    if file.exists():
        with file.open("rb") as lines:
            yield from (json.loads(line) for line in lines if line.startswith(b"{") and line.endswith(b"}\n"))

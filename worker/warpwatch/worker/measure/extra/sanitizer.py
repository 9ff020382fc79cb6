"""Builds the command line of compute-sanitizer's memcheck, and reads its report."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path, PurePath

from warpwatch.formats.ncu.binary_report import find_cuda_tool
from warpwatch.schema.run import MOST_INVALID_ACCESSES, InvalidAccess
from warpwatch.schema.values import storable_text
from warpwatch.worker.measure.launcher import START_UP_S

NOT_FOUND = "compute-sanitizer was not found on PATH or in the CUDA toolkit"
# torch's allocator cuts tensors out of large blocks, so memcheck would see most overruns as valid.
VARIABLES = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
_OPTIONS = {
    "--tool": "memcheck",
    # The first faulty kernel ends its process, which is how a report is traced to one provider.
    "--destroy-on-device-error": "context",
    # Without padding, an overrun may land in the next allocation, where it is valid.
    "--padding": "4096",
    # Libraries probe the driver with calls that they expect to fail.
    "--report-api-errors": "no",
    "--show-backtrace": "no",
    "--print-limit": "10000",
    "--launch-timeout": f"{START_UP_S:.0f}",
}

_PREFIX = re.compile(r"^=+ *", re.MULTILINE)
_ACCESS = re.compile(r"^Invalid __(\w+)__ (read|write|atomic) of size (\d[\d,]*).*\nat (.+)\n", re.MULTILINE)
# Newer releases print "kernel+0x70 in file:8", and older ones "0x70 in file:8:kernel". Only a kernel that
# was compiled with line information has a file.
_LOCATIONS = (
    re.compile(r"0x[0-9a-f]+ in (?:(?P<file>[^:]+):(?P<line>\d+):)?(?P<kernel>.+)"),
    re.compile(r"(?P<kernel>.+?)(?:\+0x[0-9a-f]+)?(?: in (?P<file>.+):(?P<line>\d+))?"),
)
_SUMMARY = re.compile(r"^ERROR SUMMARY: (\d+) error", re.MULTILINE)
# The tool's own failures, as opposed to its remark that the program crashed.
_REFUSAL = re.compile(r"^Error: (?!process didn't terminate)(.+)", re.MULTILINE)
_INTERNAL_ERROR = re.compile(r"^Internal Sanitizer Error: (.+)", re.MULTILINE)


def find_sanitizer() -> str | None:
    return find_cuda_tool("compute-sanitizer")


def sanitizer_command(program: str, report: Path) -> list[str]:
    options = _OPTIONS | {"--log-file": str(report).replace("%", "%%")}
    return [program, *(word for option in options.items() for word in option)]


@dataclass(frozen=True)
class MemcheckReport:
    """What memcheck wrote about one process."""

    accesses: list[InvalidAccess]
    # The count in its summary, which includes errors of other kinds. None if it wrote no summary.
    errors: int | None
    # Why it can check nothing here, such as a GPU that it does not support.
    refusal: str | None
    # Why it could not check some of the kernels, such as a lack of memory.
    internal_error: str | None


def read_report(text: str) -> MemcheckReport:
    """The tool has a record for each faulting thread. Those of one access on one line are counted as one."""
    text = _PREFIX.sub("", text)
    records: Counter[tuple[str, str, str, str, str | None, str | None]] = Counter()
    for space, kind, size, location in _ACCESS.findall(text):
        where = next(found for pattern in _LOCATIONS if (found := pattern.fullmatch(location)))
        records[space, kind, size, where["kernel"], where["file"], where["line"]] += 1
    accesses = [
        InvalidAccess.model_validate(
            {
                "kind": kind,
                "space": space,
                "size_bytes": size.replace(",", ""),
                "kernel": storable_text(kernel),
                "file": file and storable_text(PurePath(file).name),
                "line": line,
                "count": count,
            }
        )
        for (space, kind, size, kernel, file, line), count in records.items()
    ]
    # Writes come first, so that the limit never drops them for reads.
    accesses.sort(key=lambda access: access.kind == "read")
    summary, refusal, internal = (each.search(text) for each in (_SUMMARY, _REFUSAL, _INTERNAL_ERROR))
    return MemcheckReport(
        accesses[:MOST_INVALID_ACCESSES],
        int(summary[1]) if summary else None,
        refusal[1] if refusal else None,
        internal[1] if internal else None,
    )

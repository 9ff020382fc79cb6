"""Reads the tables of kernel configurations that apply to one GPU under one Triton release.

The worker imports this module too, so it uses only the standard library.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

Choice = dict[str, int]
# Each kernel has rows of a "case" and its "choice".
Tables = dict[str, list[dict[str, Any]]]

# A GPU without a file of its own starts from this one's.
FIRST_DEVICE = "NVIDIA H100 80GB HBM3"
SHIPPED = Path(__file__).with_name("configurations")


def read_files(folder: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in sorted(folder.glob("*.json"))}


def release_of(version: str) -> str:
    """Gives 3.6 for 3.6.0+git1a2b."""
    return ".".join(version.split(".")[:2])


def file_name(device: str, triton: str | None = None) -> str:
    """Names a GPU model's file or, given a version, the file of its exceptions under that Triton release."""
    model = "-".join(re.findall(r"[a-z0-9]+", device.lower()))
    return f"{model}.triton-{release_of(triton)}.json" if triton else f"{model}.json"


def with_rows(tables: Tables, changes: Tables) -> Tables:
    """Returns the tables with these rows in place of those for the same cases."""
    merged = {}
    for kernel in {**tables, **changes}:
        rows = [*tables.get(kernel, ()), *changes.get(kernel, ())]
        merged[kernel] = list({frozenset(row["case"].items()): row for row in rows}.values())
    return merged


def tables_in(files: Mapping[str, bytes], name: str) -> Tables:
    return json.loads(files[name])["kernels"] if name in files else {}


def tables_for(files: Mapping[str, bytes], device: str, arch: int, triton: str) -> Tables:
    """Takes each table from the most specific file that has it. ``arch`` is 90 for sm_90, or 0 for AMD."""

    def of_model(model: str) -> Tables:
        return tables_in(files, file_name(model))

    def of_release(model: str) -> Tables:
        return tables_in(files, file_name(model, triton))

    tables = with_rows(of_model(FIRST_DEVICE), of_release(FIRST_DEVICE))
    if device != FIRST_DEVICE:
        # A smaller model or a MIG slice may have no room for such clusters, so only tuning chooses one.
        tables = {kernel: [_without("cluster", row) for row in rows] for kernel, rows in tables.items()}
    if arch != 90:
        tables |= tables_in(files, "portable.json") | tables_in(files, f"sm_{arch // 10 * 10}.json")
    return with_rows(tables | of_model(device), of_release(device))


def _without(setting: str, row: dict[str, Any]) -> dict[str, Any]:
    return row | {"choice": {key: value for key, value in row["choice"].items() if key != setting}}


def look_up(tables: Tables, kernel: str, size: int, **kind: int) -> Choice:
    """Gives the configuration of the smallest tuned size that covers ``size``, or else of the largest."""
    rows = [row for row in tables[kernel] if kind.items() <= row["case"].items()]
    rows.sort(key=lambda row: row["case"]["size"])
    choice: Choice = next((row for row in rows if row["case"]["size"] >= size), rows[-1])["choice"]
    return choice

"""The configurations that ship with the suite. They are fixed, so that no history wanders with a tuner."""

import functools
import json
from pathlib import Path
from typing import Any

import triton

FOLDER = Path(__file__).with_name("configurations")
# What an architecture's own file lacks comes from its family's (sm_100 for sm_103), and then from this one's.
FALLBACK = 90


def architecture() -> int:
    """90 for sm_90, and 0 for a card that is not NVIDIA's."""
    target = triton.runtime.driver.active.get_current_target()
    return int(target.arch) if target.backend == "cuda" else 0


@functools.cache
def _tables(arch: int) -> dict[str, list[dict[str, Any]]]:
    files = [FOLDER / f"sm_{each}.json" for each in (FALLBACK, arch // 10 * 10, arch)]
    tables = [json.loads(file.read_bytes())["kernels"] for file in files if file.exists()]
    return {kernel: rows for table in tables for kernel, rows in table.items()}


@functools.cache
def tuned(kernel: str, size: int, **kind: int) -> dict[str, int]:
    """The configuration of the smallest tuned size that is no smaller than this, or else of the largest."""
    rows = [row for row in _tables(architecture())[kernel] if kind.items() <= row["case"].items()]
    rows.sort(key=lambda row: row["case"]["size"])
    choice = next((row for row in rows if row["case"]["size"] >= size), rows[-1])["choice"]
    # Only NVIDIA's compiler knows this option.
    return {key: value for key, value in choice.items() if architecture() or key != "maxnreg"}

"""Describes a kernel that Triton compiled: its resources, its listings, its source and its compile time."""

from __future__ import annotations

import contextlib
import hashlib
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import triton
from triton.runtime.cache import get_cache_manager

from warpwatch.bench.device.cubin import binary_hash, plain_ptx, plain_ttgir
from warpwatch.bench.device.kernel_source import placed_instructions, source_lines
from warpwatch.bench.device.sass import disassemble, plain_sass

# The source only adds to an explanation, so a kernel that cannot be disassembled is still measured.
_CANNOT_DISASSEMBLE = (OSError, RuntimeError, subprocess.CalledProcessError)
_MOST_CONSTANTS = 32


def _compile_time_file(metadata_group: Mapping[str, str]) -> Path:
    return Path(next(iter(metadata_group.values()))).with_name("compile_ns")


def keep_compile_time(*, metadata_group: Mapping[str, str], times: Any, cache_hit: bool, **_: Any) -> None:
    """It is kept beside the cached kernel, so that a run with a warm cache can still report it."""
    if not cache_hit:
        with contextlib.suppress(OSError):
            _compile_time_file(metadata_group).write_text(str(times.total * 1000))


def describe(kernel: Any) -> dict[str, Any]:
    """Returns the fields that the run document has for a kernel."""
    metadata = kernel.metadata
    listings = {"ttgir": plain_ttgir, "ptx": plain_ptx}
    document = {
        "name": metadata.name,
        "registers": kernel.n_regs,
        "spill_bytes": kernel.n_spills * 4,
        "shared_bytes": metadata.shared,
        "warps": metadata.num_warps,
        "stages": getattr(metadata, "num_stages", None),
        "ctas": getattr(metadata, "num_ctas", None),
        "constants": _constants(kernel) or None,
        "binary_hash": binary_hash(kernel.kernel),
        "code": {name: plain(kernel.asm[name]) for name, plain in listings.items() if name in kernel.asm},
    }
    with contextlib.suppress(OSError, ValueError, AttributeError):
        document["compile_ns"] = float(_compile_time_file(kernel.metadata_group).read_text())
    with contextlib.suppress(*_CANNOT_DISASSEMBLE):
        if "cubin" in kernel.asm and "ptx" in kernel.asm:
            disassembly = _disassembly(kernel)
            document["code"]["sass"] = plain_sass(disassembly)
            document["source"] = source_lines(getattr(kernel.src, "fn", None), disassembly, kernel.asm["ptx"])
    return document


def _constants(kernel: Any) -> dict[str, int]:
    """Keeps the integers and flags, which are the tiles and the switches that a commit tunes."""
    parameters = getattr(getattr(kernel.src, "fn", None), "params", ())
    values = getattr(kernel.src, "constants", {})
    named: dict[str, Any] = {each.name: values.get((each.num,)) for each in parameters if each.is_constexpr}
    named = {name: getattr(value, "value", value) for name, value in named.items()}
    named = {"maxnreg": getattr(kernel.metadata, "maxnreg", None)} | named
    kept = [
        (name, value) for name, value in named.items() if type(value) in (int, bool) and abs(value) < 2**63
    ]
    return dict(kept[:_MOST_CONSTANTS])


def identify(kernel: Any) -> dict[str, Any]:
    """Returns what matches a profiler's counters to a timed kernel, and to the lines of its source."""
    document: dict[str, Any] = {"name": kernel.metadata.name, "binary_hash": binary_hash(kernel.kernel)}
    with contextlib.suppress(*_CANNOT_DISASSEMBLE):
        if "cubin" in kernel.asm and "ptx" in kernel.asm:
            function = getattr(kernel.src, "fn", None)
            document["instructions"] = placed_instructions(function, _disassembly(kernel), kernel.asm["ptx"])
    return document


def _disassembly(kernel: Any) -> str:
    """The disassembler takes about half a second, so its output is kept in Triton's cache."""
    cache, name = get_cache_manager(kernel.hash), f"{hashlib.sha256(kernel.kernel).hexdigest()[:32]}.nvdisasm"
    path = cache.get_file(name) or cache.put(
        disassemble(triton.knobs.nvidia.nvdisasm.path, kernel.kernel), name, binary=False
    )
    return Path(path).read_text()

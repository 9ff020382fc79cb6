"""Lists the Python source of a Triton kernel, with the machine instructions that each line became."""

from __future__ import annotations

import inspect
import linecache
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from triton.runtime import JITFunction

from warpwatch.bench.device.sass import (
    MachineInstruction,
    Place,
    definition_line,
    in_file,
    machine_instructions,
)


def source_lines(function: Any, disassembly: str, ptx: str) -> list[dict[str, Any]]:
    """Returns the lines of the kernel, and then those of the team's own functions that it inlined.

    The text comes from the functions in memory. The paths in a cached binary may be another checkout's.
    """
    functions = [dict(_lines(each)) for each in _own_functions(function)]
    counts: dict[Place | None, Counter[str]] = defaultdict(Counter)
    for instruction in _placed(functions, disassembly, ptx):
        counts[instruction.place][instruction.kind] += 1
    return [
        line | {"instructions": dict(counts.get(place, {}))}
        for lines in functions
        if lines.keys() & counts.keys()
        for place, line in lines.items()
    ]


def placed_instructions(function: Any, disassembly: str, ptx: str) -> list[MachineInstruction]:
    """Returns the kernel's instructions in order, each with one of the lines of ``source_lines``."""
    return _placed([dict(_lines(each)) for each in _own_functions(function)], disassembly, ptx)


def _placed(
    functions: list[dict[Place, dict[str, Any]]], disassembly: str, ptx: str
) -> list[MachineInstruction]:
    if not functions:
        return []
    kernel, *helpers = functions
    file, start = definition = max(
        kernel, key=lambda place: kernel[place]["text"].lstrip().startswith("def ")
    )
    # Triton's cache ignores decorators, so a cached kernel's lines are from before its autotuner gained some.
    moved = start - (definition_line(ptx) or start)
    claims = [((file, number - moved), (file, number)) for _, number in kernel if number >= start]
    claims += [(place, place) for lines in helpers for place in lines]
    # The PTX names a caller's file without its folder, so two functions could claim one place.
    counts, places = Counter(in_ptx for in_ptx, _ in claims), dict(claims)
    found = list(machine_instructions(disassembly, in_file(ptx, file), lambda place: counts[place] == 1))
    if not any(each.place for each in found):
        return []
    # What the compiler added for no line in particular goes to the def, so that the lines add up.
    return [each._replace(place=places[each.place] if each.place else definition) for each in found]


def source_line(file: str, number: int) -> dict[str, Any]:
    """Describes a line of the host's code in the same way."""
    text = linecache.getline(file, number).rstrip()
    return {"file": _short_path(Path(file).absolute()), "line": number, "text": text}


def _own_functions(kernel: Any) -> list[Any]:
    """Follows the names in a kernel's code to the functions that it may call, but not into Triton."""
    found = [kernel] if _has_source(kernel) else []
    for function in found:
        names, closure = function.fn.__code__.co_names, inspect.getclosurevars(function.fn)
        named, modules = [*closure.globals.values(), *closure.nonlocals.values()], set()
        for each in named:
            if isinstance(each, ModuleType) and each not in modules:
                modules.add(each)
                named += [vars(each).get(name) for name in names]
        for each in filter(_has_source, named):
            if each.fn.__module__.partition(".")[0] != "triton" and not any(each is old for old in found):
                found.append(each)
    return found


def _has_source(function: Any) -> bool:
    """torch.compile drops a kernel's Python function when it hands the kernel to another process."""
    return isinstance(function, JITFunction) and function.fn is not None and hasattr(function, "raw_src")


def _lines(function: Any) -> Iterator[tuple[Place, dict[str, Any]]]:
    path = Path(function.fn.__code__.co_filename).absolute()
    for number, text in enumerate(function.raw_src, function.starting_line_number):
        yield (path.name, number), {"file": _short_path(path), "line": number, "text": text.rstrip()}


def _short_path(path: Path) -> str:
    """Names a file in the same way in every checkout, and keeps the machine's folders out of the run."""
    for packages in ("site-packages", "dist-packages"):
        if packages in path.parts:
            return "/".join(path.parts[path.parts.index(packages) + 1 :])
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name

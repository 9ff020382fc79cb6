"""Disassembles a kernel, and finds the kind and the line of source of each machine instruction.

The disassembler names each instruction's line of PTX, and the PTX names the source line. The binary's own
table of source lines would be shorter, but it lacks the callers of inlined code under Triton 3.6, and it
puts loads on the wrong lines under Triton 3.9.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from warpwatch.bench.device.cubin import tool_output

# A file's name, without its folder, and a line in it.
Place = tuple[str, int]

_KINDS = {
    "global_loads": ("LDG", "LD"),
    "global_stores": ("STG", "ST"),
    "async_copies": ("LDGSTS", "UTMALDG", "UTMASTG", "UBLKCP"),
    "shared_loads": ("LDS", "LDSM"),
    "shared_stores": ("STS", "STSM"),
    "local_accesses": ("LDL", "STL"),
    "atomics": ("ATOM", "ATOMG", "ATOMS", "RED", "REDG", "UTMAREDG", "UBLKRED"),
    "barriers": ("BAR",),
}
_KIND_OF = {opcode: kind for kind, opcodes in _KINDS.items() for opcode in opcodes}
_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]{4,}\*/\s+((?:@!?\w+\s+)?(\w+).*?)\s*;")
_PTX_LINE = re.compile(r'\s*//## File "[^"]*", line (\d+)')
_LABEL = re.compile(r"\.L_\w+:")
_FILE = re.compile(r'^\s*\.file\s+(\d+)\s+"([^"]*)"', re.MULTILINE)
_LOC = re.compile(r"\s*\.loc\s+(\d+) (\d+) (\d+)(?:.*inlined_at (\d+) (\d+) (\d+))?")
_ENTRY = re.compile(r"\.entry\s.*?\.loc\s+\d+ (\d+)", re.DOTALL)
_CALLER = re.compile(r"@\[ (.+?):(\d+):\d+")


class MachineInstruction(NamedTuple):
    opcode: str
    kind: str
    place: Place | None


def disassemble(nvdisasm: str, cubin: bytes) -> str:
    return tool_output(cubin, nvdisasm, "--print-code", "--print-line-info-ptx")


def plain_sass(disassembly: str) -> str:
    """Keeps only instructions and labels, so that a kernel reads the same wherever its source lies."""
    kept = []
    for line in disassembly.splitlines():
        if (instruction := _INSTRUCTION.match(line)) and instruction[2] != "NOP":
            kept.append(f"    {instruction[1]}\n")
        elif _LABEL.match(line):
            kept.append(f"{line}\n")
    return "".join(kept)


def machine_instructions(
    disassembly: str, ptx: str, is_known: Callable[[Place], bool]
) -> Iterator[MachineInstruction]:
    """Yields them in order, without padding. An inlined instruction goes to its innermost known line."""
    stacks, place = _call_stacks(ptx), None
    for line in disassembly.splitlines():
        if ptx_line := _PTX_LINE.match(line):
            place = next(filter(is_known, stacks.get(int(ptx_line[1]), ())), None)
        elif (instruction := _INSTRUCTION.match(line)) and (opcode := instruction[2]) != "NOP":
            kind = "mma" if opcode.endswith("MMA") else _KIND_OF.get(opcode, "other")
            # The assembler pads asynchronous copies with loads whose predicate is never true.
            yield MachineInstruction(opcode, "other" if instruction[1].startswith("@!PT") else kind, place)


def in_file(ptx: str, name: str) -> str:
    """Triton's cache ignores a file's name, so a cached kernel may still have the name that it had before."""
    names = [PurePath(path).name for _, path in _FILE.findall(ptx)]
    return ptx.replace(names[0], name) if names and name not in names else ptx


def definition_line(ptx: str) -> int | None:
    """Returns the line that the kernel's ``def`` was on when it was compiled."""
    return int(found[1]) if (found := _ENTRY.search(ptx)) else None


def _call_stacks(ptx: str) -> dict[int, list[Place]]:
    """Maps each line of PTX to its source line, followed by the lines that it was inlined into."""
    files = {number: PurePath(path).name for number, path in _FILE.findall(ptx)}
    stack_at: dict[tuple[str, ...], list[Place]] = {}
    stacks, stack, in_assembly = {}, [], False
    for number, line in enumerate(ptx.split("\n"), 1):
        if "// begin inline asm" in line or "// end inline asm" in line:
            in_assembly = "begin" in line
        # LLVM gives each line of inline assembly the next source line, although all are from one statement.
        elif not in_assembly and (loc := _LOC.match(line)):
            named_in_comment = [(name, int(caller)) for name, caller in _CALLER.findall(line)]
            callers = stack_at.get(loc.group(4, 5, 6), named_in_comment)
            stack = stack_at[loc.group(1, 2, 3)] = [(files.get(loc[1], ""), int(loc[2])), *callers]
        stacks[number] = stack
    return stacks

"""Summarises a kernel's TTGIR and PTX, and says how two such summaries differ."""

import re
from collections import Counter
from collections.abc import Mapping

from warpwatch.schema.answers.findings import CodeSummary
from warpwatch.schema.kernel import Kernel
from warpwatch.units.formatting import ARROW, TIMES

_COMMENT = re.compile(r"//.*")
_INSTRUCTION = re.compile(r"[\s{}]*(?:[$\w]+:\s+)?(?:@!?%?\w+\s+)?([a-z][\w.:]*)(.*)")
_LAYOUT = re.compile(r"^(#\w+) = #(?:ttg|ttng|triton_gpu)\.(\w+<.*)$", re.MULTILINE)
_ARGUMENT = re.compile(r"%([\w.]+): [^%{]*\{[^%]*?tt\.divisibility = 16\b")
_TYPE = re.compile(r"(?:[bsuf]|bf)(8|16|32|64|128)(x2)?")
_MMA = ("mma.", "wmma.mma", "wgmma.mma_async", "tcgen05.mma")
_TMA = ("cp.async.bulk", "cp.reduce.async.bulk")
_BOOKKEEPING = ("commit_group", "wait_group")
_NOISE = re.compile(r"\.(sync|aligned|bulk_group|mbarrier::complete_tx::bytes)\b")


def instructions(ptx: str) -> list[tuple[str, str]]:
    """Returns each instruction's opcode and operands. Inline assembly may put several on a line."""
    statements = re.split(r"[;\n]", _COMMENT.sub("", ptx))
    return [(found[1], found[2]) for found in map(_INSTRUCTION.match, statements) if found]


def widths(ptx: str) -> tuple[dict[int, int], dict[int, int]]:
    """Counts the global loads and the global stores, by the bits that each moves for one thread."""
    loads: Counter[int] = Counter()
    stores: Counter[int] = Counter()
    for opcode, operands in instructions(ptx):
        parts = opcode.split(".")
        if "global" not in parts:
            continue
        if parts[0] in ("ld", "ldu", "st") and (bits := _bits(parts)):
            (stores if parts[0] == "st" else loads)[bits] += 1
        elif opcode.startswith(("cp.async.ca", "cp.async.cg")) and (
            size := re.search(r"\],\s*(0x10|0x8|0x4|16|8|4)\b", operands)
        ):
            loads[8 * int(size[1], 0)] += 1
    return dict(sorted(loads.items(), reverse=True)), dict(sorted(stores.items(), reverse=True))


def _bits(parts: list[str]) -> int | None:
    element = next(filter(None, map(_TYPE.fullmatch, parts)), None)
    lanes = next((int(part[1]) for part in parts if part in ("v2", "v4", "v8")), 1)
    return int(element[1]) * lanes * (2 if element[2] else 1) if element else None


def summarise(kernel: Kernel) -> CodeSummary:
    ttgir, ptx = kernel.code.get("ttgir"), kernel.code.get("ptx")
    opcodes = [opcode for opcode, _ in instructions(ptx or "")]
    loads, stores = (None, None) if ptx is None else widths(ptx)

    def tally(prefixes: tuple[str, ...]) -> dict[str, int] | None:
        chosen = (each for each in opcodes if each.startswith(prefixes))
        working = (each for each in chosen if not any(word in each for word in _BOOKKEEPING))
        return None if ptx is None else dict(Counter(_NOISE.sub("", each) for each in working))

    def total(*prefixes: str) -> int | None:
        return None if ptx is None else sum(each.startswith(prefixes) for each in opcodes)

    return CodeSummary(
        kernel=kernel.name,
        registers=kernel.registers,
        spill_bytes=kernel.spill_bytes,
        shared_bytes=kernel.shared_bytes,
        layouts=None if ttgir is None else dict(_LAYOUT.findall(ttgir)),
        aligned_arguments=None if ttgir is None else _aligned_arguments(ttgir),
        layout_conversions=None if ttgir is None else ttgir.count(".convert_layout "),
        loads=loads,
        stores=stores,
        mma=tally(_MMA),
        tma=tally(_TMA),
        atomics=total("atom.", "red."),
        local_accesses=total("ld.local", "st.local"),
    )


def _aligned_arguments(ttgir: str) -> list[str]:
    """Lists the arguments that Triton knows to be multiples of 16. It vectorises loads only on those."""
    signature = next((line for line in ttgir.splitlines() if "tt.func" in line), "")
    return _ARGUMENT.findall(signature)


def widths_in_words(counts: Mapping[int, int]) -> str:
    return ", ".join(f"{count} {TIMES} {bits} bits" for bits, count in counts.items()) or "none"


def code_rows(summary: CodeSummary) -> dict[str, list[str]]:
    """Describes the listings as lines of text, by label. An unknown figure gets no row."""
    layouts, aligned = summary.layouts, summary.aligned_arguments
    rows = {
        "Global loads": None if summary.loads is None else [widths_in_words(summary.loads)],
        "Global stores": None if summary.stores is None else [widths_in_words(summary.stores)],
        "Multiples of 16": None if aligned is None else [", ".join(aligned) or "none"],
        "MMA": _listed(summary.mma),
        "TMA": _listed(summary.tma),
        "Atomics": _figure(summary.atomics),
        "Local accesses": _figure(summary.local_accesses),
        "Layout conversions": _figure(summary.layout_conversions),
        "Layouts": None if layouts is None else sorted(set(layouts.values())) or ["none"],
    }
    return {label: lines for label, lines in rows.items() if lines is not None}


def summary_rows(summary: CodeSummary) -> dict[str, list[str]]:
    """Returns the rows of ``code_rows``, after the resources that the assembler gave the kernel."""
    rows = {
        "Registers": _figure(summary.registers),
        "Local memory": _figure(summary.spill_bytes, " B a thread"),
        "Shared memory": _figure(summary.shared_bytes, " B"),
    }
    return {label: lines for label, lines in rows.items() if lines is not None} | code_rows(summary)


def _figure(value: int | None, unit: str = "") -> list[str] | None:
    return None if value is None else [f"{value:,}{unit}"]


def _listed(counts: Mapping[str, int] | None) -> list[str] | None:
    return (
        None if counts is None else [f"{n} {TIMES} {name}" for name, n in sorted(counts.items())] or ["none"]
    )


def summary_changes(base: CodeSummary, head: CodeSummary) -> list[str]:
    before, after = summary_rows(base), summary_rows(head)
    changes = []
    for label in (label for label in before if label in after and before[label] != after[label]):
        gone = [line for line in before[label] if line not in after[label]]
        come = [line for line in after[label] if line not in before[label]]
        changes.append(f"{label}: {'; '.join(gone) or 'none'} {ARROW} {'; '.join(come) or 'none'}")
    for noun, old, new in (("stores", base.stores, head.stores), ("loads", base.loads, head.loads)):
        if old and new and max(old) > 32 >= max(new):
            changes.insert(0, f"Vector {noun} turned scalar.")
        elif old and new and max(old) <= 32 < max(new):
            changes.insert(0, f"Scalar {noun} became vectors.")
    return changes

"""Finds how a kernel's code differs at each stage of the compiler, in all of it and in its hot loop.

Two releases print the same code differently, so a listing is compared by how many operations of each kind
it holds. The hot loop is taken to be the longest loop that holds no other.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from warpwatch.analysis.kernels.source import KIND_WORDS
from warpwatch.schema.kernel import InstructionKind
from warpwatch.units.formatting import ARROW

STAGES = {"ttir": "TTIR", "ttgir": "TTGIR", "llir": "LLVM IR", "ptx": "PTX", "sass": "SASS"}
# A smaller change of a count is what another schedule or another spelling of the same work gives.
LEAST_FACTOR, LEAST_COUNT = 1.25, 4
_LEAST_LOOP_SHARE = 0.05

# Each pattern covers LLVM's instructions and intrinsics, PTX, and SASS. The first that matches is taken.
_KINDS: dict[InstructionKind, str] = {
    "async_copies": r"cp\.async\.(c[ag]|bulk\.(tensor|shared|global))|\b(LDGSTS|UTMA(LD|ST)G|UBLKCP)\b",
    "atomics": r"\b(atom|red|cp\.reduce)\.|\b(atomicrmw|cmpxchg)\b|\b((ATOM|RED)[GS]?|UTMAREDG|UBLKRED)\b",
    "mma": r"\b(mma\.sync|wgmma\.mma_async|tcgen05\.mma|nvvm\.mma)|\b[A-Z]+MMA\b",
    "shared_loads": r"\bld\.shared|ldmatrix|= load .*addrspace\(3\)|\bLDSM?\b",
    "shared_stores": r"\bst\.shared|stmatrix|^store .*addrspace\(3\)|\bSTSM?\b",
    "global_loads": r"\bld\.[\w.]*global|= load .*addrspace\(1\)|\bLDG?\b",
    "global_stores": r"\bst\.[\w.]*global|^store .*addrspace\(1\)|\bSTG?\b",
    "local_accesses": r"\b(ld|st)\.local|\b(LDL|STL)\b",
    "barriers": r"\bbar\.sync|\bbarrier(0|\.cta|\.sync)|\bBAR\b",
}
_PATTERNS = {KIND_WORDS[kind]: re.compile(pattern) for kind, pattern in _KINDS.items()}
_OTHER, _OTHER_OPERATIONS = KIND_WORDS["other"], "other operations"
_OPERATION = re.compile(r'(?:%[^=]+ = )?"?([a-z_]+\.[\w.]+)')
_COSTLY_OPERATION = re.compile(r"load|store|atomic|dot|mma|convert_layout|copy|reduce\b(?!\.)|scan\b(?!\.)")
_SYMBOL = re.compile(r'symbol = "(\w+)"')
_TENSOR = re.compile(r"(?:tensor|memdesc)<((?:\d+x)+)(?:!tt\.ptr<)?(\w+)>?(?:, (#[\w.]+))?")
_BLOCKED = re.compile(r"^(#\w+) = #\w+\.blocked<\{sizePerThread = \[([\d, ]+)\]", re.MULTILINE)
_LAUNCH = re.compile(r'"\w+\.(num-warps|num-ctas)" = (\d+)')
_LABEL = re.compile(r"([$.\w-]+):(?:\s|$)")
_JUMP = re.compile(r"(?:\bbra\S*\s+|\bBRA\b.*`\(|label %)([$.\w-]+)")
_NO_INSTRUCTION = re.compile(
    r"$|[.{}()!;]|//|(declare|define|attributes|target|source_filename)\b|@[\w.]+ =|@!PT |#dbg"
)


class StageDiff(NamedTuple):
    stage: str
    changes: list[str]
    in_hot_loop: list[str]
    hot_loop_grew: bool

    @property
    def differs(self) -> bool:
        return bool(self.changes or self.in_hot_loop)


def diff_stages(base: Mapping[str, str], head: Mapping[str, str], *, same_compiler: bool) -> list[StageDiff]:
    """Compares listings, by language. Under one compiler, any operation that came or went is a difference."""
    diffs = []
    for language, stage in STAGES.items():
        if language in base and language in head:
            (old, old_loop), (new, new_loop) = (
                _counts(language, side[language], exact=same_compiler) for side in (base, head)
            )
            whole = _changes(old, new, exact=same_compiler)
            in_loop = _changes(old_loop, new_loop, exact=same_compiler)
            grew = any(new_loop[name] > old_loop[name] for name in in_loop)
            diffs.append(StageDiff(stage, [*whole.values()], [*in_loop.values()], grew))
    return diffs


def _changes(before: Counter[str], after: Counter[str], *, exact: bool) -> dict[str, str]:
    found = {}
    for name in sorted(before | after, key=lambda name: _weight(name, before[name], after[name])):
        fewer, more = sorted((before[name], after[name]))
        least_count = LEAST_COUNT if name in (_OTHER, _OTHER_OPERATIONS, *_PATTERNS) and fewer else 1
        if more > fewer and (exact or more >= max(fewer * LEAST_FACTOR, fewer + least_count)):
            found[name] = f"{name} {before[name]:,} {ARROW} {after[name]:,}"
    return found


def _weight(name: str, before: int, after: int) -> tuple[bool, int]:
    return name == _OTHER or name.endswith(" operations"), -abs(after - before)


def _counts(language: str, listing: str, *, exact: bool) -> tuple[Counter[str], Counter[str]]:
    """Counts the operations of the whole listing, and those of its hot loop."""
    lines = listing.splitlines()
    if language in ("ttir", "ttgir"):
        sizes = dict(_BLOCKED.findall(listing))
        kinds, loops = [_operation(line.strip(), sizes, exact) for line in lines], _nested_loops(lines)
    else:
        kinds, loops = [_instruction(line.strip()) for line in lines], _backward_jumps(lines)
    # A spin on a barrier and a function's slow path are loops too, but they are short and do no work.
    least = max(LEAST_COUNT, _LEAST_LOOP_SHARE * sum(map(bool, kinds)))
    working = [each for each in loops if sum(map(bool, kinds[each.start : each.stop])) > least]
    innermost = [
        each
        for each in working
        if not any(other != each and other.start in each and other.stop <= each.stop for other in working)
    ]
    hot = max(innermost, key=len, default=range(0))
    # The same operations on another number of warps or blocks have other layouts.
    launch = Counter({name: int(count) for name, count in _LAUNCH.findall(listing)})
    # Later stages vectorise accesses by these.
    launch["arguments that are multiples of 16"] = listing.count("tt.divisibility = 16 :")
    return Counter(filter(None, kinds)) + launch, Counter(filter(None, kinds[hot.start : hot.stop]))


def _operation(line: str, sizes_per_thread: Mapping[str, str], exact: bool) -> str | None:
    """An operation on memory or on the tensor cores is named with its tensor, since that sets its cost."""
    if not (found := _OPERATION.match(line)) or found[1] in ("arith.constant", "tt.func", "tt.return"):
        return None
    if not _COSTLY_OPERATION.search(name := found[1]) or name.endswith("wait"):
        symbol = _SYMBOL.search(line)
        return f"{symbol[1] if symbol else name} operations" if exact else _OTHER_OPERATIONS
    if not (tensors := _TENSOR.findall(line)):
        return name
    shape, element, layout = tensors[-1]
    a_thread = sizes_per_thread.get(layout, "").replace(", ", "x") if name in ("tt.load", "tt.store") else ""
    return f"{name} of {shape}{element}" + (f" ({a_thread} a thread)" if a_thread else "")


def _instruction(line: str) -> str | None:
    if _NO_INSTRUCTION.match(line) or _LABEL.match(line):
        return None
    # LLVM writes a line break and a tab in inline assembly like this.
    line = line.replace(r"\0A", " ").replace(r"\09", " ")
    return next((words for words, pattern in _PATTERNS.items() if pattern.search(line)), _OTHER)


def _nested_loops(lines: Sequence[str]) -> list[range]:
    depths = [len(line) - len(line.lstrip()) for line in lines]
    loops = []
    for start, line in enumerate(lines):
        if re.search(r"\bscf\.(for|while)\b", line):
            ends = (
                n
                for n in range(start + 1, len(lines))
                if depths[n] <= depths[start] and "} do {" not in lines[n]
            )
            loops.append(range(start + 1, next(ends, len(lines))))
    return loops


def _backward_jumps(lines: Sequence[str]) -> list[range]:
    labels: dict[str, int] = {}
    ends: dict[int, int] = {}
    for number, line in enumerate(lines):
        if label := _LABEL.match(line.strip()):
            labels[label[1]] = number
        ends |= {labels[target]: number + 1 for target in _JUMP.findall(line) if target in labels}
    return [range(*each) for each in ends.items()]

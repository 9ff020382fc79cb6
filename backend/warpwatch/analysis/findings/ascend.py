"""Faults of a task on an Ascend chip, from msprof's pipe ratios. The pipes run in parallel."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from warpwatch.analysis.findings.cost import ATTAINABLE, Fault, share_beyond_launch
from warpwatch.analysis.findings.profile import counted, kernel_time_ns
from warpwatch.schema.answers.findings import Bound
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.run import Result
from warpwatch.units.formatting import duration, listed

# The most cores that a chip has. Smaller chips have 40 and 20.
CORES = {"aiv": 48, "aic": 24}
KINDS = {"aiv": "vector", "aic": "cube"}
COMPUTE, TRANSFERS = ("vec", "mac"), ("mte2", "mte3", "fixpipe")
PIPES = (*COMPUTE, "scalar", "mte1", *TRANSFERS)
BOTTLENECK = 0.5
ALIGNMENT_BYTES = 32
# Queued tasks follow one another within a few microseconds.
USUAL_GAP_NS = 10_000

_NAMED_BITS = {"FLOAT": 32, "DOUBLE": 64, "BOOL": 8, "HALF": 16}


def is_ascend(kernel: Kernel) -> bool:
    return any(name.startswith(("aiv_", "aic_", "task_duration", "task_wait")) for name in kernel.counters)


@dataclass(frozen=True)
class Task:
    result: Result
    kernel: Kernel

    def pipes(self, core: str) -> dict[str, float]:
        """Returns each pipe's ratio on one kind of core, or nothing if that kind took no part."""
        ratios = {pipe: counted(self.kernel, f"{core}_{pipe}_ratio") for pipe in PIPES}
        known = {pipe: min(ratio, 1) for pipe, ratio in ratios.items() if ratio is not None}
        return known if any(known.values()) else {}

    @property
    def busy(self) -> dict[str, float]:
        return {f"{core} {pipe}": ratio for core in CORES for pipe, ratio in self.pipes(core).items()}

    @property
    def core(self) -> str:
        """The kind of core that has the task's bottleneck."""
        if not self.busy:
            return "aic" if counted(self.kernel, "aic_total_cycles") else "aiv"
        return max(CORES, key=lambda core: max(self.pipes(core).values(), default=0) * self._on_core(core))

    def _on_core(self, core: str) -> float:
        working, whole = counted(self.kernel, f"{core}_time"), kernel_time_ns(self.result, self.kernel)
        return min(working / whole, 1) if working and whole else 1

    @property
    def weight(self) -> float:
        """The share of the task's time that a ratio of 1 stands for."""
        time_ns = kernel_time_ns(self.result, self.kernel)
        return min(self._on_core(self.core), share_beyond_launch(time_ns) if time_ns else 1)

    @property
    def bound(self) -> Bound:
        pipes = self.pipes(self.core)
        if not pipes:
            return "unknown"
        busiest = max(pipes, key=pipes.__getitem__)
        if pipes[busiest] < BOTTLENECK:
            return "latency" if pipes.keys() & COMPUTE and pipes.keys() & TRANSFERS else "unknown"
        return "compute" if busiest in (*COMPUTE, "scalar") else "memory"


def ascend_faults(task: Task) -> Iterator[Fault]:
    pipes = task.pipes(task.core)
    yield from _scalar_bound(task, pipes)
    yield from _too_many_blocks(task, pipes)
    yield from _unaligned_tail(task, pipes)
    yield from _no_overlap(task, pipes)
    yield from _host_bound(task)


def _ratios(pipes: dict[str, float], *names: str) -> str:
    return listed([f"{name} {pipes[name]:.0%}" for name in names if name in pipes])


def _scalar_bound(task: Task, pipes: dict[str, float]) -> Iterator[Fault]:
    scalar = pipes.get("scalar", 0)
    if scalar < BOTTLENECK or scalar < max(pipes.values()):
        return
    # Scalar code also drives the vector pipe element by element, so only these pipes bound the time.
    floor = [pipes[name] for name in (*TRANSFERS, "mac") if name in pipes]
    others = _ratios(pipes, *COMPUTE, *TRANSFERS)
    yield Fault(
        "scalar_bound",
        (scalar - max(floor)) * task.weight if floor else None,
        f"The scalar pipe is the busiest, at {scalar:.0%} of the {KINDS[task.core]} cores' cycles"
        + (f", against {others}." if others else "."),
        "Move work off the scalar unit: take larger tiles for each turn of the loop, hoist index arithmetic, "
        "keep offsets from going negative, and avoid int64 arithmetic and integer comparisons on vectors.",
    )


def _too_many_blocks(task: Task, pipes: dict[str, float]) -> Iterator[Fault]:
    blocks = counted(task.kernel, "block_dim") or math.prod(task.kernel.grid or [0])
    # A mixed task's blocks are of the kind that it is named for.
    core = {"MIX_AIC": "aic", "MIX_AIV": "aiv"}.get(str(task.result.params.get("core")), task.core)
    if blocks <= (cores := CORES[core]):
        return
    rounds = math.ceil(blocks / cores)
    # The last round is part empty, and between rounds no pipe has useful work.
    cost = 1 - blocks / (rounds * cores)
    if useful := [ratio for name, ratio in pipes.items() if name != "scalar"]:
        cost = max(cost, (1 - max(useful) / ATTAINABLE) * (1 - 1 / rounds))
    time_ns = kernel_time_ns(task.result, task.kernel)
    yield Fault(
        "too_many_blocks",
        cost * share_beyond_launch(time_ns) if time_ns and (useful or cost >= 0.1) else None,
        f"{blocks:,.0f} blocks queue for at most {cores} {KINDS[core]} cores: {rounds:,} rounds or more, "
        "each with its own start.",
        "Launch as many blocks as the chip has cores, and loop over the tiles inside the kernel.",
    )


def _element_bits(name: str) -> int | None:
    name = name.strip().upper().removeprefix("DT_")
    digits = re.match(r"[A-Z]+(\d{1,3})(?!\d)", name)
    return int(digits[1]) if digits else _NAMED_BITS.get(name)


def _unaligned_tail(task: Task, pipes: dict[str, float]) -> Iterator[Fault]:
    shapes, types = (
        str(task.result.params.get(name, "")).split(";") for name in ("input_shapes", "input_types")
    )
    tensors = []
    for shape, kind in zip(shapes, types, strict=False):
        if re.fullmatch(r"\d{1,12}(, ?\d{1,12}){0,7}", shape.strip()) and (bits := _element_bits(kind)):
            *outer, last = map(int, shape.split(","))
            # A last axis of size 1 is ignored, since the rows before it are contiguous.
            while last == 1 and outer:
                last = outer.pop()
            rows, row_bytes = math.prod(outer), math.ceil(last * bits / 8)
            padding = -row_bytes % ALIGNMENT_BYTES
            tensors.append((rows * padding * (rows > 1), rows * row_bytes, row_bytes, f"{shape} of {kind}"))
    if not any(padding for padding, *_ in tensors):
        return
    padding, useful = sum(each[0] for each in tensors), sum(each[1] for each in tensors)
    _, _, row_bytes, name = max(tensors)
    wasted = padding / (padding + useful)
    if "mte2" not in pipes and wasted < 0.1:
        return
    yield Fault(
        "unaligned_tail",
        wasted * pipes["mte2"] * task.weight if "mte2" in pipes else None,
        f"The input {name} has rows of {row_bytes:,} B, which are padded to "
        f"{row_bytes + -row_bytes % ALIGNMENT_BYTES:,}. "
        f"Moved row by row, {wasted:.0%} of the inputs is padding.",
        "Make the last axis a multiple of 32 bytes: merge it with the axis before, transpose so that a long "
        "axis comes last, or pad the tensor once where it is made.",
    )


def _no_overlap(task: Task, pipes: dict[str, float]) -> Iterator[Fault]:
    """Finds pipes that do not overlap. Their ratios then sum to about 1, and with overlap to more."""
    compute = sum(pipes.get(name, 0) for name in COMPUTE)
    transfers = sum(pipes.get(name, 0) for name in TRANSFERS)
    if not compute or not transfers or not 0.7 <= compute + transfers <= 1.1:
        return
    hidden = min(compute, transfers, min(compute + transfers, 1) - max(pipes.values()))
    yield Fault(
        "no_overlap",
        hidden * task.weight,
        f"Compute and transfers sum to {compute + transfers:.0%} of the cycles "
        f"({_ratios(pipes, *COMPUTE, *TRANSFERS)}), as they do when they take turns.",
        "Use double buffering, so that the next tile arrives while this one is computed: loop over tiles of "
        "half the size, with two buffers a queue (multibuffer in Triton-Ascend).",
    )


def _host_bound(task: Task) -> Iterator[Fault]:
    wait_ns, time_ns = counted(task.kernel, "task_wait_time"), kernel_time_ns(task.result, task.kernel)
    if wait_ns and time_ns and wait_ns > USUAL_GAP_NS:
        yield Fault(
            "host_bound",
            wait_ns / (wait_ns + time_ns),
            f"The stream idled for {duration(wait_ns)} before this task of {duration(time_ns)}.",
            "Unless it waited for another stream, the host launches too slowly. Bind the process to CPU "
            "cores near the chip, remove synchronising calls such as .item(), and fuse tasks or replay them "
            "as a graph.",
        )

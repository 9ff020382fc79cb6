"""Builds the command line of Nsight Compute, and reads its CSV report into kernels with counters."""

import contextlib
import csv
import math
import re
import subprocess
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from warpwatch.formats.ncu.metric_names import DRAM_BYTES, DRAM_BYTES_BY_OP, metric_name
from warpwatch.formats.ncu.source_page import CountedLaunch
from warpwatch.schema.profiles import DURATION, EXECUTED, STALLED

# The sectors that global accesses touch, and the fewest that could hold their bytes. Both are sums, although
# their names do not end in .sum.
SECTORS = ("memory_l2_theoretical_sectors_global", "memory_l2_theoretical_sectors_global_ideal")
WAVEFRONTS = ("memory_l1_wavefronts_shared", "memory_l1_wavefronts_shared_ideal")
# The states that a warp can be sampled in differ between GPUs, so they are asked for as a group.
STALLS = "group:smsp__pcsamp_warp_stall_reasons"
ESSENTIAL = (
    DURATION,
    "dram__bytes_read.sum",
    "dram__bytes_write.sum",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "l1tex__t_sector_hit_rate.pct",
    "lts__t_sector_hit_rate.pct",
    "lts__t_bytes.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum",
    "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
)
# The further counters only refine the findings. They are dropped if a GPU or a release of ncu lacks one.
COUNTERS = (
    *ESSENTIAL,
    "l1tex__throughput.avg.pct_of_peak_sustained_active",
    "lts__throughput.avg.pct_of_peak_sustained_elapsed",
    "lts__t_sectors_srcunit_tex_op_read.sum",
    "lts__t_sectors_srcunit_tex_op_write.sum",
    "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed",
    "sm__cycles_elapsed.sum",
    "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct",
    *SECTORS,
    *WAVEFRONTS,
    EXECUTED,
    STALLS,
)
# The GPU counts these in one pass. Nsight Compute then replays nothing, and leaves L2 as the call has it.
TRAFFIC = (DURATION, "dram__bytes_read.sum", "dram__bytes_write.sum")
REGISTERS = "launch__registers_per_thread"
SHARED = ("launch__shared_mem_per_block_static", "launch__shared_mem_per_block_dynamic")
BINARY = ".ncu-rep"
RANGE = re.compile(r"warpwatch-\d+")


@dataclass(frozen=True)
class Profiler:
    """``dram_bytes`` is this GPU's prefix for DRAM's bytes. ``flush`` empties the caches for each kernel."""

    program: str
    dram_bytes: str | None = DRAM_BYTES
    flush: bool = True
    # A pattern of functions' names. Each is profiled once on each grid, with no range around it. It cannot
    # name template arguments: with whole demangled names, ncu 2025.3 repeats some kernels and skips others.
    first_launches_of: str | None = None
    # Without its children, a program is also not followed when it replaces itself with another.
    with_children: bool = True

    @classmethod
    def of_this_gpu(cls, program: str) -> Self:
        """Asks which metrics the GPU has. If there is no answer, profiling will report the cause."""
        listed = ""
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            listed = subprocess.run(
                [program, "--query-metrics"], capture_output=True, errors="replace", timeout=60, check=False
            ).stdout
        if "gpu__time_duration" not in (names := set(listed.split())):
            return cls(program)
        return cls(
            program, next((each for each in (DRAM_BYTES, DRAM_BYTES_BY_OP) if f"{each}read" in names), None)
        )

    def command(self, report: Path, counters: Sequence[str]) -> list[str]:
        # Leave the clocks alone: the GPU may be shared, and profiled durations are not used as timings.
        options = "--clock-control none --csv --print-units base"
        if self.first_launches_of:
            options += f" --filter-mode per-launch-config --launch-count 1 -k regex:{self.first_launches_of}"
        else:
            options += " --profile-from-start off --nvtx"
        if not self.with_children:
            options += " --target-processes application-only"
        if not self.flush:
            options += " --cache-control none"
        if self.dram_bytes:
            metrics = [name.replace(DRAM_BYTES, self.dram_bytes) for name in counters]
        else:
            metrics = [name for name in counters if "dram" not in name]
        section = []
        if STALLS in counters:
            # Only the binary report has the counters of each instruction.
            options += " --section SourceCounters --apply-rules no --page details"
            section = ["--export", str(report.with_suffix(BINARY))]
        listed = ",".join([*metrics, REGISTERS, *SHARED])
        return [self.program, *options.split(), *section, "--metrics", listed, "--log-file", str(report)]

    def source_page_command(self, report: Path, kernel_names: Collection[str]) -> list[str]:
        """Writes the instructions of these kernels' launches to a .sass file beside the report."""
        names = f"regex:^({'|'.join(map(re.escape, sorted(kernel_names)))})$"
        options = "--page source --print-source sass --csv --print-units base"
        files = ["--import", str(report.with_suffix(BINARY)), "--log-file", str(report.with_suffix(".sass"))]
        return [self.program, *options.split(), "--kernel-name", names, *files]


@dataclass
class ProfiledKernel:
    """The launches of one kernel on one grid, within one NVTX range."""

    name: str
    grid: list[int]
    threads: int
    launches: dict[str, dict[str, float]] = field(default_factory=dict)
    # The source page of each launch, if it was read.
    pages: list[CountedLaunch] = field(default_factory=list)

    def first(self, metric: str) -> int | None:
        value = next(iter(self.launches.values())).get(metric)
        return None if value is None else round(value)

    def counters(self) -> dict[str, float]:
        """Adds up sums over the launches, and averages the other counters, weighted by duration.

        A counter that any launch lacks is left out.
        """
        launches = list(self.launches.values())
        weights = [launch.get(DURATION) or 1.0 for launch in launches]
        pooled = {}
        stalls = [name for name in launches[0] if name.startswith(STALLED)]
        for name in (*COUNTERS, *stalls):
            if all(name in launch for launch in launches):
                values = [launch[name] for launch in launches]
                mean = sum(value * weight for value, weight in zip(values, weights, strict=True)) / sum(
                    weights
                )
                is_sum = name.endswith(".sum") or name in (*SECTORS, *WAVEFRONTS, *stalls)
                pooled[name] = sum(values) if is_sum else round(mean, 2)
        return pooled

    def fields(self) -> dict[str, object]:
        shared = [self.first(metric) for metric in SHARED]
        return {
            "name": self.name,
            "grid": self.grid,
            "warps": math.ceil(self.threads / 32),
            "registers": self.first(REGISTERS),
            "shared_bytes": None if None in shared else sum(filter(None, shared)),
            "launches": len(self.launches),
            "counters": self.counters(),
        }


def read_report(report: str, *, outside_ranges: bool = False) -> dict[str, list[ProfiledKernel]]:
    """Returns the kernels of each NVTX range, in launch order. Those outside any range come under ""."""
    if not report.endswith(("\n", '"')):
        # If ncu was killed while writing, the last line may hold only the first digits of a number.
        report = report.rpartition("\n")[0]
    ranges: dict[str, dict[tuple[str, ...], ProfiledKernel]] = {}
    for row in csv.DictReader(line for line in report.splitlines() if line.startswith('"')):
        label = RANGE.search(" ".join(str(cell) for column, cell in row.items() if "Range" in str(column)))
        if (label is None and not outside_ranges) or row.get("Metric Value") is None:
            continue
        name, grid, block = identity = row["Kernel Name"], row["Grid Size"], row["Block Size"]
        kernel = ProfiledKernel(name, _dimensions(grid), math.prod(_dimensions(block)))
        launch = (
            ranges.setdefault(label[0] if label else "", {})
            .setdefault(identity, kernel)
            .launches.setdefault(row["ID"], {})
        )
        if re.fullmatch(r"-?[\d,]+(\.\d+)?", row["Metric Value"]):
            launch[metric_name(row["Metric Name"], "")] = float(row["Metric Value"].replace(",", ""))
    return {label: list(kernels.values()) for label, kernels in ranges.items()}


def _dimensions(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]

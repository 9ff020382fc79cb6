"""One NVIDIA kernel's figures, whichever of Nsight Compute's metrics they came from.

Every figure is None where nothing that was counted gives it. Shares run from 0 to 1.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from warpwatch.analysis.kernels.ir_summary import widths
from warpwatch.analysis.kernels.roofline import ceilings_for
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.profiles import DURATION
from warpwatch.schema.run import Result, Run

SECTOR_BYTES = 32
# The fewest and the most SMs of an architecture's common GPUs, for a file that does not name the GPU.
SM_COUNTS = {
    "sm_70": (80, 84),
    "sm_75": (14, 72),
    "sm_80": (56, 108),
    "sm_86": (16, 84),
    "sm_89": (20, 142),
    "sm_90": (78, 132),
    "sm_100": (148, 148),
    "sm_103": (148, 160),
    "sm_120": (20, 188),
}
# The clock for a file that has none. It is high, so that a share of the cycles is never overstated.
NOMINAL_GHZ = 2.0

_ELAPSED = "pct_of_peak_sustained_elapsed"
_ACTIVE = "pct_of_peak_sustained_active"
_THEORETICAL = "memory_l2_theoretical_sectors_global"


def counted(kernel: Kernel, *names: str) -> float | None:
    """The first of these counters that the kernel has, with a value that a profiler could have given."""
    values = (kernel.counters.get(name, -1) for name in names)
    return next((value for value in values if value == 0 or 1e-9 < value < 1e24), None)


def profiled_ns(kernel: Kernel) -> float | None:
    return counted(kernel, DURATION, "gpu__time_active.sum", "task_duration") or None


def kernel_time_ns(result: Result, kernel: Kernel) -> float | None:
    """Returns the call's time if it has only this kernel, since a profiled duration is less accurate."""
    return (result.time_ns if len(result.kernels) == 1 else None) or profiled_ns(kernel)


@dataclass(frozen=True)
class Profile:
    run: Run
    result: Result
    kernel: Kernel

    def count(self, *names: str) -> float | None:
        return counted(self.kernel, *names)

    def share(self, *names: str) -> float | None:
        percent = self.count(*names)
        return None if percent is None else min(percent / 100, 1)

    @property
    def arch(self) -> str | None:
        return self.result.target or self.run.machine.arch

    @cached_property
    def time_ns(self) -> float | None:
        """The time that the counters refer to."""
        return profiled_ns(self.kernel) or kernel_time_ns(self.result, self.kernel)

    @property
    def launches(self) -> int:
        return self.kernel.launches or 1

    @property
    def blocks(self) -> int | None:
        if not self.kernel.grid:
            return None
        # Triton's grid counts clusters; a profiler's counts blocks.
        return math.prod(self.kernel.grid) * ((self.kernel.ctas or 1) if self.kernel.binary_hash else 1)

    @property
    def sm_count(self) -> int | None:
        return round(self.count("launch__sm_count") or 0) or self.run.machine.sm_count or None

    @property
    def sm_range(self) -> tuple[int, int] | None:
        return (self.sm_count, self.sm_count) if self.sm_count else SM_COUNTS.get(self.arch or "")

    @property
    def sm_cycles(self) -> float | None:
        """The cycles of all SMs together. If the GPU is not named, this is an upper bound."""
        if total := self.count("sm__cycles_elapsed.sum", "l1tex__cycles_elapsed.sum"):
            return total
        ghz = (self.run.machine.max_sm_mhz or 0) / 1000 or NOMINAL_GHZ
        cycles = self.count("sm__cycles_elapsed.avg", "gpc__cycles_elapsed.max") or (self.time_ns or 0) * ghz
        return cycles * self.sm_range[1] if cycles and self.sm_range else None

    @cached_property
    def dram_bytes(self) -> float | None:
        read, written = self.count("dram__bytes_read.sum"), self.count("dram__bytes_write.sum")
        if read is not None and written is not None:
            return read + written
        rate = self.count("dram__bytes.sum.per_second")
        return (
            rate * self.time_ns / 1e9 if rate is not None and self.time_ns else self.count("dram__bytes.sum")
        )

    @property
    def _dram_counter(self) -> float | None:
        units = ("gpu__dram_throughput", "dram__throughput", "dram__cycles_active")
        return self.share(*(f"{unit}.avg.{_ELAPSED}" for unit in units))

    @property
    def peak_gbps(self) -> float | None:
        if self.run.machine.bandwidth_gbps:
            return self.run.machine.bandwidth_gbps
        if self.dram_bytes and self.time_ns and (share := self._dram_counter):
            return self.dram_bytes / self.time_ns / share
        return self.run.ceilings.copy_gbps if self.run.ceilings else None

    def at_dram_rate(self, size_bytes: float | None) -> float | None:
        """The share of the kernel's time that DRAM would need for these bytes."""
        if size_bytes is None or not self.peak_gbps or not self.time_ns:
            return None
        return min(size_bytes / self.peak_gbps / self.time_ns, 1)

    @cached_property
    def dram(self) -> float | None:
        return self.at_dram_rate(self.dram_bytes) if self._dram_counter is None else self._dram_counter

    @property
    def l2(self) -> float | None:
        return self.share(f"lts__throughput.avg.{_ELAPSED}")

    @property
    def l1(self) -> float | None:
        return self.share(f"l1tex__throughput.avg.{_ACTIVE}", f"l1tex__throughput.avg.{_ELAPSED}")

    @property
    def sm(self) -> float | None:
        return self.share(f"sm__throughput.avg.{_ELAPSED}")

    @property
    def tensor(self) -> float | None:
        pipes = ("sm__pipe_tensor_cycles_active", "sm__pipe_tensor_op_hmma_cycles_active")
        return self.share(*(f"{pipe}.avg.{span}" for pipe in pipes for span in (_ELAPSED, _ACTIVE)))

    @property
    def memory(self) -> float | None:
        """The busiest part of the memory system, as the profiler's first section has it."""
        parts = ("", "_access", "_request")
        shares = [self.share(f"gpu__compute_memory{part}_throughput.avg.{_ELAPSED}") for part in parts]
        return max((share for share in shares if share is not None), default=None)

    @property
    def occupancy(self) -> float | None:
        return self.share(f"sm__warps_active.avg.{_ACTIVE}")

    @property
    def l1_hits(self) -> float | None:
        return self.share("l1tex__t_sector_hit_rate.pct")

    @property
    def l2_hits(self) -> float | None:
        return self.share("lts__t_sector_hit_rate.pct")

    @property
    def busy(self) -> dict[str, float]:
        units = {"DRAM": self.dram, "L2": self.l2, "L1": self.l1, "SM": self.sm, "Tensor": self.tensor}
        return {unit: share for unit, share in units.items() if share is not None}

    @cached_property
    def modelled(self) -> dict[str, float]:
        """How busy the declared work alone would keep DRAM and the SMs. It is empty for several kernels."""
        if len(self.result.kernels) != 1 or not self.time_ns:
            return {}
        peak_tflops = ceilings_for(self.run.ceilings, self.result.precision).matmul_tflops
        flops = self.result.flops
        units = {
            "DRAM": self.at_dram_rate(self.result.bytes),
            "SM": min(flops / self.time_ns / 1000 / peak_tflops, 1) if flops and peak_tflops else None,
        }
        return {unit: share for unit, share in units.items() if share is not None}

    @cached_property
    def widths(self) -> dict[str, dict[int, int]]:
        """The global loads (``ld``) and stores (``st``) in its PTX, by bits a thread."""
        return dict(zip(("ld", "st"), widths(self.kernel.code.get("ptx", "")), strict=True))

    def requests(self, operation: str, space: str = "global") -> float | None:
        return self.count(f"l1tex__t_requests_pipe_lsu_mem_{space}_op_{operation}.sum")

    def sectors(self, operation: str, space: str = "global") -> float | None:
        return self.count(f"l1tex__t_sectors_pipe_lsu_mem_{space}_op_{operation}.sum")

    def l2_sectors(self, operation: str) -> float | None:
        """Returns the sectors that missed L1 and reached L2."""
        if operation == "ld":
            return self.count("lts__t_sectors_srcunit_tex_op_read.sum")
        # The details page counts only the input of L2's compression unit: all writes, or on some GPUs none.
        names = ("lts__gcomp_input_sectors.sum", "L2 Compression Input Sectors")
        written = self.count("lts__t_sectors_srcunit_tex_op_write.sum")
        return (self.count(*names) or None) if written is None else written

    @property
    def excess_sectors(self) -> float | None:
        """The sectors that global loads and stores touch, beyond those that their bytes would fill."""
        total, ideal = (self.count(f"{_THEORETICAL}{end}") for end in ("", "_ideal"))
        if total is not None and ideal is not None:
            return max(total - ideal, 0)
        return self.count(f"derived__{_THEORETICAL}_excessive")

    @property
    def global_sectors(self) -> float | None:
        """The sectors that global loads and stores request from L1, as far as they were counted."""
        asked = [self.sectors(each) for each in ("ld", "st")]
        if total := self.count(_THEORETICAL) or sum(filter(None, asked)):
            return total
        loaded, stored = self.l2_sectors("ld"), self.l2_sectors("st")
        if not (excess := self.excess_sectors) or loaded is None or stored is None:
            return None
        requests = sum(self.requests(each) or 0 for each in ("ld", "st"))
        # An estimate from the hit rate is rough, so it is capped by what the requests could have filled.
        rough = (loaded + stored) / max(1 - (self.l1_hits or 0), 0.01)
        return min(max(rough, excess + requests), excess + 16 * requests if requests else math.inf)

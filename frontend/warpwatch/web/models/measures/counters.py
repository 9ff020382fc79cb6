"""Gives profiler counters readable names, and derives ratios from them."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from warpwatch.analysis.findings.ascend import KINDS
from warpwatch.analysis.kernels.roofline import DRAM
from warpwatch.schema.profiles import DURATION, EXECUTED, KERNEL_TIME, STALLED
from warpwatch.schema.run import Result
from warpwatch.units import formatting

_REQUESTS = "l1tex__t_requests_pipe_lsu_mem_global_op_{}.sum"
_SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_{}.sum"
_PIPES = {
    "vec": "vector",
    "mac": "matrix",
    "mte1": "L1 to L0 (MTE1)",
    "mte2": "loads (MTE2)",
    "mte3": "stores (MTE3)",
    "fixpipe": "results out (fixpipe)",
}


class CounterValue(NamedTuple):
    label: str
    value: str
    name: str


def _percent(value: float) -> str:
    return formatting.percent(value / 100, 1)


def _count(value: float) -> str:
    return formatting.number(int(value) if value.is_integer() and abs(value) < 1e15 else value)


_KNOWN: dict[str, tuple[str, Callable[[float], str]]] = {
    DRAM[0]: ("DRAM read", formatting.size),
    DRAM[1]: ("DRAM written", formatting.size),
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed": ("DRAM throughput, of peak", _percent),
    "lts__t_bytes.sum": ("L2 traffic", formatting.size),
    "lts__throughput.avg.pct_of_peak_sustained_elapsed": ("L2 throughput, of peak", _percent),
    "lts__t_sectors_srcunit_tex_op_read.sum": ("Sectors read from L2", _count),
    "lts__t_sectors_srcunit_tex_op_write.sum": ("Sectors written to L2", _count),
    "lts__d_atomic_input_cycles_active.max.pct_of_peak_sustained_elapsed": (
        "Atomics, busiest slice",
        _percent,
    ),
    "lts__t_sector_hit_rate.pct": ("L2 hit rate", _percent),
    "l1tex__t_sector_hit_rate.pct": ("L1 hit rate", _percent),
    "l1tex__throughput.avg.pct_of_peak_sustained_active": ("L1 throughput, of peak", _percent),
    _REQUESTS.format("ld"): ("Global load requests", _count),
    _SECTORS.format("ld"): ("Global load sectors", _count),
    _REQUESTS.format("st"): ("Global store requests", _count),
    _SECTORS.format("st"): ("Global store sectors", _count),
    "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct": ("Loaded bytes that are used", _percent),
    "memory_l2_theoretical_sectors_global": ("Global sectors touched", _count),
    "memory_l2_theoretical_sectors_global_ideal": ("Global sectors, if coalesced", _count),
    "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": ("Shared memory bank conflicts", _count),
    "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum": ("Local memory sectors loaded", _count),
    "l1tex__t_sectors_pipe_lsu_mem_local_op_st.sum": ("Local memory sectors stored", _count),
    "sm__warps_active.avg.pct_of_peak_sustained_active": ("Achieved occupancy", _percent),
    "sm__throughput.avg.pct_of_peak_sustained_elapsed": ("SM throughput, of peak", _percent),
    "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed": ("Tensor pipe active", _percent),
    "memory_l1_wavefronts_shared": ("Shared memory wavefronts", _count),
    "memory_l1_wavefronts_shared_ideal": ("Shared memory wavefronts, with no conflict", _count),
    EXECUTED: ("Instructions executed", _count),
    "sm__cycles_elapsed.sum": ("Cycles, of all SMs", _count),
    "task_duration": ("Task duration", formatting.duration),
    "task_wait_time": ("Wait before the task", formatting.duration),
    "block_dim": ("Blocks", _count),
    "aic_time": ("Time on the cube cores", formatting.duration),
    "aiv_time": ("Time on the vector cores", formatting.duration),
    KERNEL_TIME: ("Time of the kernels in a call", formatting.duration),
    DURATION: ("Duration under the profiler (not a timing)", formatting.duration),
}


def readings(counters: Mapping[str, float]) -> list[CounterValue]:
    """Lists the known counters, with each derived ratio after its inputs, and then the others."""
    found = []
    for name, (label, _) in _KNOWN.items():
        if name in counters:
            found.append(CounterValue(label, format_value(name, counters[name]), name))
            for operation, noun in (("ld", "load"), ("st", "store")):
                if name == _SECTORS.format(operation) and (
                    requests := counters.get(_REQUESTS.format(operation))
                ):
                    found.append(
                        CounterValue(f"Sectors per {noun} request", f"{counters[name] / requests:.1f}", "")
                    )
    return found + [
        CounterValue(_sample_label(name), _count(value), name)
        for name, value in counters.items()
        if name not in _KNOWN
    ]


def _sample_label(name: str) -> str:
    return f"Samples: {name.removeprefix(STALLED).replace('_', ' ')}" if name.startswith(STALLED) else ""


def labels(names: Iterable[str]) -> dict[str, str]:
    """Maps counters to axis labels that include their units. The known counters come first.

    Counts of samples are left out, because the profiler chooses how often it samples in each run.
    """
    wanted = sorted(names)
    units = {formatting.size: " (bytes)", formatting.duration: " (ns)", _percent: " (%)"}
    known = {
        name: label + units.get(formatter, "")
        for name, (label, formatter) in _KNOWN.items()
        if name in wanted
    }
    return known | {name: name for name in wanted if name not in known and not name.startswith(STALLED)}


def format_value(name: str, value: float) -> str:
    return _KNOWN[name][1](value) if name in _KNOWN else _count(value)


def unit_label(unit: str) -> str:
    """Spells out the name of an Ascend pipe, such as ``aiv mte2``.

    NVIDIA's unit names are already readable.
    """
    core, _, pipe = unit.partition(" ")
    return f"{KINDS[core].capitalize()} core, {_PIPES.get(pipe, pipe)}" if core in KINDS else unit


def time_shares(result: Result) -> list[float] | None:
    """Gives each kernel's share of the call's profiled time, or None unless every kernel was profiled."""
    durations = [kernel.counters.get(DURATION, 0) for kernel in result.kernels]
    total = sum(durations)
    return [each / total for each in durations] if all(each > 0 for each in durations) else None

"""What the results of a profiled program have in common, whichever profiler measured them."""

import re
from collections.abc import Mapping, Sequence

# The results of these sources are kernel launches, so their times add up to the GPU time of a program.
PROFILERS = ("ncu", "nsys", "rocprof", "msprof", "torch-profiler", "proton")
# Nsight Compute's name for a kernel's duration under the profiler.
DURATION = "gpu__time_duration.sum"
# A kernel's `time_ns` is charted beside its counters, under this name.
KERNEL_TIME = "kernel_time.sum"
# A result that summarises many launches has these counters.
CALLS = "calls"
TOTAL_TIME = "total_time"
# Local memory's share of L1's sectors. Nsight Compute prints it in a rule's text, and has no name for it.
LOCAL_SECTORS_PERCENT = "local_memory_sectors.pct"
# A kernel's samples of warps in one state are under this prefix and the state's name, such as "barrier".
STALLED = "smsp__pcsamp_warps_issue_stalled_"
EXECUTED = "smsp__inst_executed.sum"
# A provider that waits for the GPU has a second result, under its name with this at the end.
KERNELS_ONLY = " (kernels)"


def is_from_command(name: str, benchmark: str, params: Mapping[str, object]) -> bool:
    """Whether a case is named after the recorded command of that name. A test's cases are not."""
    names = (benchmark, str(params.get("step", "")), str(params.get("program", "")))
    return any(re.match(rf"{re.escape(name)}($|[ ,:])", each) for each in names)


def is_recorded_test(benchmark: str) -> bool:
    return ": " in benchmark


def total_of(counters: Mapping[str, float], samples_ns: Sequence[float]) -> tuple[float, float]:
    """Returns the number of launches that a profiler's result stands for, and their total time."""
    return counters.get(CALLS) or len(samples_ns), counters.get(TOTAL_TIME) or sum(samples_ns)

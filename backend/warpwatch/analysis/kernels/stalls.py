"""Reads what a kernel's warps were doing when Nsight Compute sampled them."""

from collections import defaultdict
from collections.abc import Mapping

from warpwatch.schema.profiles import STALLED

ISSUING, GLOBAL, BARRIERS = "arithmetic", "global memory", "barriers"
# Special functions, shuffles and constants queue with shared memory's accesses. No state tells them apart.
SHARED = "shared memory or other on-chip units"
# What a warp in each state spends its time on. One that issues, or is about to, is doing arithmetic.
_REASONS = {
    ISSUING: ("selected", "not_selected", "math_pipe_throttle", "wait", "dispatch_stall"),
    GLOBAL: ("long_scoreboard", "lg_throttle", "tex_throttle", "drain", "membar"),
    SHARED: ("short_scoreboard", "mio_throttle"),
    BARRIERS: ("barrier",),
    "tensor cores": ("warpgroup_arrive", "gmma"),
    "instruction fetch": ("no_instructions", "branch_resolving", "imc_miss"),
}
_REASON_OF = {state: reason for reason, states in _REASONS.items() for state in states}
# With fewer samples than this, their shares are mostly chance.
FEWEST_SAMPLES = 100


def samples_of(counters: Mapping[str, float]) -> dict[str, float]:
    """Returns a kernel's samples by state, or none if there are too few."""
    samples = {
        name.removeprefix(STALLED): count
        for name, count in counters.items()
        if name.startswith(STALLED) and not name.endswith("_not_issued") and count > 0
    }
    return samples if sum(samples.values()) >= FEWEST_SAMPLES else {}


def reason_of(state: str) -> str:
    return _REASON_OF.get(state, "other waits")


def shares_by_reason(samples: Mapping[str, float]) -> dict[str, float]:
    """Returns each reason's share of the samples, largest first."""
    by_reason: dict[str, float] = defaultdict(float)
    for state, count in samples.items():
        by_reason[reason_of(state)] += count
    total = sum(by_reason.values())
    return {
        reason: count / total
        for reason, count in sorted(by_reason.items(), key=lambda each: -each[1])
        if count
    }

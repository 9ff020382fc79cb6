"""Orders causes by what they explain, and marks the differences that explain nothing."""

from typing import get_args

from warpwatch.analysis.compare.causes.instructions import PIPELINED
from warpwatch.schema.answers.comparison import Cause, CauseKind

_ORDER = {kind: index for index, kind in enumerate(get_args(CauseKind))}
# These decide what the change means, so they come before any estimate.
_LEADING: tuple[CauseKind, ...] = ("machine", "status", "step", "method", "precision")
# These act only through spills or occupancy.
_INDIRECT: tuple[CauseKind, ...] = ("registers", "shared_memory")
# Parts of counters' names. Utilisation is in neither list, since it follows from the time.
_MORE_IS_SLOWER = (
    "bytes_read",
    "bytes_write",
    "t_bytes",
    "sectors",
    "requests",
    "conflict",
    "atomic",
    "inst_executed.sum",
    "wavefronts",
)
_MORE_IS_FASTER = ("hit_rate", "bytes_per_sector", "warps_active.avg.pct")
# The estimates are rough, so a smaller share is not reported.
LEAST_SHARE = 0.2
_MOST = 0.5


def share_of(part: float, whole: float) -> float | None:
    return round(min(part / whole, 1.0), 2) if part / whole >= LEAST_SHARE else None


def in_order(causes: list[Cause]) -> list[Cause]:
    if len(causes) < 2:
        return causes
    stalled = any(each.kind == "stalls" for each in causes)
    return sorted(causes, key=lambda cause: _rank(cause, stalled))


def _rank(cause: Cause, stalled: bool) -> tuple[bool, int, int, float, int]:
    leading = _ORDER[cause.kind] if cause.kind in _LEADING else len(_ORDER)
    # Atomics that come or go usually outweigh the rest. Other instructions are weaker evidence than spills.
    order = _ORDER["spills" if (cause.kind, cause.name) == ("instructions", "atomics") else cause.kind]
    return not cause.explains, leading, _depth(cause, stalled), -(cause.share or 0), order


def _depth(cause: Cause, stalled: bool) -> int:
    """Shares overlap, since a cause has effects that have effects. Of large ones, the root comes first."""
    if cause.share is None:
        # Beside an edit, a setting's share is unknown. It is still something to act on, which a stall is not.
        return 5 if stalled and is_setting(cause) else 7
    if cause.kind == "stalls":
        return 6
    if cause.share < _MOST:
        return 4
    if cause.kind in ("autotune", "kernels", "host") or cause.name == "launches":
        return 0
    if cause.kind in ("finding", "spills") or cause.name == "atomics" or "conflict" in (cause.name or ""):
        return 1
    return 2 if is_setting(cause) else 3


def is_setting(cause: Cause) -> bool:
    """Whether a person or an autotuner chose it. The grid and the count of launches follow from the rest."""
    return cause.kind in ("autotune", "launch") and cause.name not in ("grid", "launches")


def slows_down(cause: Cause) -> bool | None:
    """Whether a difference would make a kernel slower or faster. It is None if it could do either."""
    if not isinstance(cause.before, int | float) or not isinstance(cause.after, int | float):
        return None
    grew, name = cause.after > cause.before, cause.name or ""
    is_rate = cause.kind == "counter" and any(part in name for part in _MORE_IS_FASTER)
    if cause.kind == "occupancy" or is_rate or (cause.kind, name) == ("launch", PIPELINED):
        return not grew
    if cause.kind == "counter":
        is_amount = "per_second" not in name and any(part in name for part in _MORE_IS_SLOWER)
        return grew if is_amount else None
    return (
        grew if cause.kind in ("spills", "instructions", "host", *_INDIRECT) or name == "launches" else None
    )


def fold(causes: list[Cause], *, slowed: bool) -> None:
    """Marks each difference that points against the change, or that is only its effect."""
    for cause in causes:
        if cause.share is None:
            direction = slows_down(cause)
            cause.explains &= direction == slowed or (direction is None and cause.kind != "counter")
    acting = {each.kernel for each in causes if each.explains and each.kind in ("spills", "occupancy")}
    for cause in causes:
        cause.explains &= cause.kind not in _INDIRECT or cause.kernel in acting

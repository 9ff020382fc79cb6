"""Reads what recorder/monitor.py saw of the GPU while a program ran."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median_low
from typing import Any

from warpwatch.schema.run import Clocks, Flag
from warpwatch.worker.record.process_files import json_lines

# The driver's readings are up to this old.
_LAG_NS = 100_000_000


@dataclass(frozen=True)
class ClockLog:
    limits: dict[str, Any]
    absent: str | None
    readings: list[tuple[int, Clocks]]

    def between(self, start_ns: float, end_ns: float, own_processes: int) -> tuple[Clocks | None, list[Flag]]:
        """``own_processes`` is how many of the program's processes used the GPU."""
        seen = [clocks for time_ns, clocks in self.readings if start_ns <= time_ns <= end_ns + _LAG_NS]
        if not seen:
            return None, []
        speeds = [each.sm_mhz for each in seen if each.sm_mhz]
        others = max((each.other_processes or 0) + 1 - own_processes for each in seen)
        clocks = seen[-1].model_copy(
            update={
                "sm_mhz": median_low(speeds) if speeds else None,
                "lowest_sm_mhz": min(speeds, default=None),
                "throttle_reasons": sorted({reason for each in seen for reason in each.throttle_reasons}),
                "other_processes": max(others, 0),
            }
        )
        raised: dict[Flag, object] = {
            "throttled": clocks.throttle_reasons,
            "contended": clocks.other_processes,
        }
        return clocks, [flag for flag, is_raised in raised.items() if is_raised]


def read_clocks(file: Path) -> ClockLog:
    lines = json_lines(file)
    first: dict[str, Any] = next(lines, {"limits": {}, "absent": None})
    readings = [(each["time_ns"], Clocks.model_validate(each["clocks"])) for each in lines]
    return ClockLog(first["limits"], first["absent"], readings)

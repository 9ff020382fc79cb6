"""The GPU's clocks, throttle reasons and other users, read through NVML where that is installed."""

from __future__ import annotations

import time
from statistics import median_low
from typing import Any

# NVML's bits. Idleness and clocks that an administrator chose are left out: they are no throttling.
REASONS = {
    0x04: "power_cap",
    0x08: "hardware_slowdown",
    0x10: "sync_boost",
    0x20: "software_thermal",
    0x40: "hardware_thermal",
    0x80: "power_brake",
}
INTERVAL_S = 0.04


class Sensors:
    def __init__(self, uuid: str | None) -> None:
        self.absent: str | None = None
        self._nvml: Any = None
        self._readings: list[tuple[int | None, ...]] = []
        self._read_at = 0.0
        self._others: int | None = None
        if uuid is None:
            return
        try:
            import pynvml

            pynvml.nvmlInit()
            self._handle = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        except Exception as error:
            self.absent = f"Clocks and throttling were not recorded: NVML is not available ({error})."
        else:
            self._nvml = pynvml

    def _ask(self, question: str, *args: int) -> Any:
        """GPUs and virtual machines each refuse some questions."""
        try:
            return getattr(self._nvml, f"nvmlDeviceGet{question}")(self._handle, *args)
        except self._nvml.NVMLError:
            return None

    def limits(self) -> dict[str, Any]:
        if self._nvml is None:
            return {}
        memory_mhz, bus_bits = (
            self._ask("MaxClockInfo", self._nvml.NVML_CLOCK_MEM),
            self._ask("MemoryBusWidth"),
        )
        milliwatts = self._ask("EnforcedPowerLimit")
        return {
            "driver": self._nvml.nvmlSystemGetDriverVersion(),
            "max_sm_mhz": self._ask("MaxClockInfo", self._nvml.NVML_CLOCK_SM),
            "max_memory_mhz": memory_mhz,
            # Two transfers a clock.
            "bandwidth_gbps": memory_mhz * 2 * bus_bits / 8 / 1000 if memory_mhz and bus_bits else None,
            "power_limit_watts": milliwatts / 1000 if milliwatts else None,
        }

    def start(self) -> None:
        self._readings, self._read_at = [], 0.0
        self._others = self._count_others()

    def _count_others(self) -> int | None:
        # A container sees the host's process ids, so ours cannot be told from the others by its id.
        processes = self._ask("ComputeRunningProcesses") if self._nvml else None
        return None if processes is None else max(len(processes) - 1, 0)

    def read(self) -> None:
        if self._nvml is not None and time.monotonic() - self._read_at >= INTERVAL_S:
            clocks = [
                self._ask("ClockInfo", kind) for kind in (self._nvml.NVML_CLOCK_SM, self._nvml.NVML_CLOCK_MEM)
            ]
            heat = self._ask("Temperature", self._nvml.NVML_TEMPERATURE_GPU)
            self._readings.append((*clocks, heat, self._ask("CurrentClocksThrottleReasons")))
            self._read_at = time.monotonic()

    def summary(self) -> dict[str, Any] | None:
        """What was read since ``start``, as a result's ``clocks``."""
        if not self._readings:
            return None
        sm, memory, heat, masks = (
            [v for v in column if v is not None] for column in zip(*self._readings, strict=True)
        )
        others = [count for count in (self._others, self._count_others()) if count is not None]
        return {
            "sm_mhz": median_low(sm) if sm else None,
            "lowest_sm_mhz": min(sm, default=None),
            "memory_mhz": min(memory, default=None),
            "temperature_celsius": max(heat, default=None),
            "throttle_reasons": [name for bit, name in REASONS.items() if any(mask & bit for mask in masks)],
            "other_processes": max(others, default=None),
        }

"""Keeps a device's measured peaks for a short while, so that each small run need not measure them again."""

from __future__ import annotations

import hashlib
import platform
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import AwareDatetime, BaseModel

from warpwatch.schema.run import Ceilings, Machine, Run
from warpwatch.worker.env.environments import Interpreter
from warpwatch.worker.host.gpu import Gpu
from warpwatch.worker.measure.request import Request

KEPT_FOR = timedelta(minutes=30)


class RecentPeaks(BaseModel):
    measured_at: AwareDatetime
    machine: Machine
    torch: str | None
    ceilings: Ceilings

    def applies_to(self, machine: Machine, software: dict[str, str]) -> bool:
        """PyTorch measures the peaks, and the machine's description has its driver and its power limit."""
        return (self.machine, self.torch) == (machine, software.get("torch"))

    @property
    def note(self) -> str:
        return f"The peaks are those of an earlier run, at {self.measured_at:%H:%M} UTC."


def is_small(request: Request) -> bool:
    """Jobs and whole runs of a commit measure their own peaks, which are evidence of a slow machine."""
    narrowed = request.selection is not None and request.selection.is_narrowed
    return request.sandbox is None and (narrowed or (request.commit is not None and request.commit.dirty))


def peaks_file(home: Path, gpu: Gpu, interpreter: Interpreter) -> Path:
    identity = repr((platform.node(), gpu.uuid, interpreter.python, interpreter.overlay))
    return home / "cache" / f"peaks-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"


def read_peaks(file: Path) -> RecentPeaks | None:
    try:
        peaks = RecentPeaks.model_validate_json(file.read_bytes())
    except (OSError, ValueError):
        return None
    return peaks if timedelta(0) <= datetime.now(UTC) - peaks.measured_at <= KEPT_FOR else None


def keep_peaks(file: Path, run: Run) -> None:
    if run.ceilings and run.ceilings.copy_gbps and run.ceilings.matmul_tflops:
        torch = run.software.get("torch")
        peaks = RecentPeaks(
            measured_at=run.started_at, machine=run.machine, torch=torch, ceilings=run.ceilings
        )
        # A run must not be lost because its peaks could not be kept.
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(peaks.model_dump_json())

"""What every pass over a suite works with, and how it turns a fault into one failed result."""

from __future__ import annotations

import contextlib
import importlib
import linecache
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import torch
from triton.compiler import CompilationError
from triton.runtime.errors import OutOfResources

from warpwatch.bench.api import Skip
from warpwatch.bench.checking.errors import Wrong
from warpwatch.bench.device.compile_only import CompileOnlyDriver
from warpwatch.bench.device.machine import Device
from warpwatch.bench.device.triton_hooks import Launches
from warpwatch.bench.experiment.variants import Experimenter
from warpwatch.bench.passes.ipc import Channel
from warpwatch.bench.passes.protocol import ProcessPlan, Rerun

ProviderType = TypeVar("ProviderType")
# torch and Triton end their errors with lines like these, where a short report looks for the cause.
_ADVICE = (
    "Search for `cudaError",
    "CUDA kernel errors might be",
    "For debugging consider",
    "Compile with `TORCH_",
    "Set TORCHDYNAMO_VERBOSE",
    "Set TORCH_LOGS",
    "Repro command:",
)


@dataclass(frozen=True)
class PassContext:
    plan: ProcessPlan
    channel: Channel
    machine: Device
    launches: Launches
    offline: CompileOnlyDriver | None
    # The benchmark whose case is being run.
    benchmark: str = ""
    # Whether providers are inspected on guarded memory. Warpwatch's own peak benchmarks need not be.
    inspect: bool = True
    experimenter: Experimenter | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.experimenter is None and (experiment := self.plan.get("experiment")):
            capturing = self.plan["pass"] == "measure"
            object.__setattr__(self, "experimenter", Experimenter(experiment, self.launches, capturing))

    def varied(self, providers: Mapping[str, ProviderType]) -> Mapping[str, ProviderType]:
        """Returns a case's providers or, in a diagnosis, the one under study under each variant's name."""
        if not (experiment := self.plan.get("experiment")) or experiment["provider"] not in providers:
            return providers
        return dict.fromkeys(experiment["variants"], providers[experiment["provider"]])

    def step(self, key: str, provider: str | None, doing: str) -> None:
        """Say who is to blame if the process now dies or hangs. No provider means the whole case."""
        self.channel.send({"event": "step", "case": key, "provider": provider, "doing": doing})

    def report(self, key: str, provider: str | None, **fields: Any) -> None:
        self.channel.send({"event": "result", "case": key, "provider": provider, "fields": fields})

    @contextlib.contextmanager
    def attempt(self, key: str, provider: str | None, doing: str) -> Iterator[None]:
        """Do one step. If it raises, that is the result, and the code after the block goes on."""
        self.step(key, provider, doing)
        asked = self.offline.launches_asked if self.offline else 0
        try:
            with self.experimenter.applying(provider) if self.experimenter else contextlib.nullcontext():
                yield
                self.machine.synchronize()
        except (Exception, SystemExit) as error:
            status, message = classify(error)
            compiling = self.offline is not None and self.offline.launches_asked > asked
            fields = (self.compiled() if compiling else {}) | (
                error.fields if isinstance(error, Wrong) else {}
            )
            self.report(key, provider, status=status, message=message, **fields)
            if self.machine.fault():
                self.channel.leave({"event": "restart"})

    def reruns(self, key: str) -> dict[str, Rerun]:
        """The providers of a case that an extra pass is to run."""
        return (self.plan["only"] or {})[key]

    def uncapturable(self) -> dict[str, str]:
        """Why an earlier process could not capture some of this benchmark's providers in a graph."""
        return self.plan["uncapturable"].get(self.benchmark, {})

    def leave_uncapturable(self, key: str, provider: str, error: Exception) -> NoReturn:
        reason = f"it could not be captured in a graph ({error})"
        self.channel.leave({"event": "uncapturable", "case": key, "provider": provider, "reason": reason})

    def compiled(self) -> dict[str, Any]:
        """The fields that put a result in a series of compiled kernels, not of timings."""
        return {"target": self.plan["target"], "method": None, "cache": None}


def out_of_memory(error: BaseException) -> bool:
    words = ("can't allocate memory", "CUDA error: out of memory", "CUBLAS_STATUS_ALLOC_FAILED")
    said = isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in words)
    return said or isinstance(error, (torch.OutOfMemoryError, MemoryError))


def classify(error: BaseException) -> tuple[str, str]:
    if isinstance(error, Skip):
        return "skipped", str(error) or "skipped with no reason given"
    if isinstance(error, Wrong):
        return "wrong", str(error)
    status = "out_of_resources" if isinstance(error, OutOfResources) or out_of_memory(error) else "error"
    message = f"{type(error).__name__}: {error}".strip()
    if cause := error.__cause__:
        message += f"\nCaused by {type(cause).__name__}: {cause}"
    message = "\n".join(line for line in message.splitlines() if not line.startswith(_ADVICE)).strip()
    libraries = (
        str(Path(__file__).parents[1]),
        "<",
        *importlib.__path__,
        *(str(Path(path)) for path in torch.__path__),
    )
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(libraries)
    ]
    frames += _kernel_frames(error)
    own = [frame for frame in frames if "/triton/" not in frame.filename] or frames
    return status, message + "".join(f"\n  at {Path(f.filename).name}:{f.lineno}: {f.line}" for f in own[-3:])


def _kernel_frames(error: BaseException | None) -> Iterator[traceback.FrameSummary]:
    """Yields the line that Triton refused in a kernel, and then in each function that this line calls."""
    if not isinstance(error, CompilationError):
        return
    # The error has the function's text from its def on, but not its file. Triton read that through linecache.
    text = [line.strip() for line in (error.src or "").splitlines()]
    if text and (number := getattr(error.node, "lineno", None)):
        found = [
            traceback.FrameSummary(file, start + number, "")
            for file in list(linecache.cache)
            for lines in [[line.strip() for line in linecache.getlines(file)]]
            for start, line in enumerate(lines)
            if line == text[0] and lines[start : start + len(text)] == text
        ]
        yield from found[-1:]
    yield from _kernel_frames(error.__cause__)

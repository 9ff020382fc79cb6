"""Says what one run should measure, and how."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from warpwatch.schema.config.settings import Settings
from warpwatch.schema.run import Commit, Selection
from warpwatch.schema.values import Scalar
from warpwatch.worker.host.sandbox import Sandbox

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import ExperimentPlan


@dataclass(frozen=True)
class Command:
    """A program to record. Its results are named after ``name``."""

    name: str
    argv: tuple[str, ...]


@dataclass(frozen=True)
class Request:
    """What to measure. With no paths and no commands, the built-in suite is measured.

    ``copy_of`` names a working tree and a copy of it. Modules of that tree are then imported from the copy.
    """

    project: str
    commit: Commit | None = None
    paths: list[Path] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    # Where the commands' output goes. With None, it goes to the log.
    show_output: Literal["stdout", "stderr"] | None = None
    import_roots: list[Path] = field(default_factory=list)
    cwd: Path | None = None
    copy_of: tuple[Path, Path] | None = None
    benchmarks: list[str] = field(default_factory=list)
    cases: list[tuple[str, dict[str, Scalar]]] = field(default_factory=list)
    expression: str | None = None
    providers: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    quick: bool = False
    counters: bool = True
    # Whether a further process may time the kernels. Without counters, it does so for calls that wait.
    kernel_times: bool = True
    # Which cases are run again under compute-sanitizer.
    sanitize: Literal["none", "quick", "all"] = "none"
    ceilings: bool = True
    device: Literal["auto", "gpu", "cpu"] = "auto"
    target: str = "sm_90"
    timeout_s: float = 300.0
    selection: Selection | None = None
    experiment: "ExperimentPlan | None" = None
    log: Path | None = None
    # Only a job has one. What people measure by hand runs as they would run it themselves.
    sandbox: Sandbox | None = None
    locks: Path = field(default_factory=lambda: Settings().locks)

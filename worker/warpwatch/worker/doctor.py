"""Checks that this machine has what measuring needs."""

import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from warpwatch.formats.ncu.binary_report import find_ncu
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.env.environments import prepare_interpreter
from warpwatch.worker.env.triton_version import TOO_OLD, refuse_old_triton
from warpwatch.worker.host import landlock
from warpwatch.worker.host.gpu import Gpu, find_gpu, gpu_is_expected
from warpwatch.worker.host.processes import run_to_end
from warpwatch.worker.host.sandbox import why_unfit_for_strangers
from warpwatch.worker.measure.extra.sanitizer import find_sanitizer

DRIVER_PARAMETERS = Path("/proc/driver/nvidia/params")
# An environment with its own Triton takes up to a gigabyte, and compiled kernels pile up.
_ENOUGH_BYTES = 5 * 10**9
_CAP_SYS_ADMIN, _CAP_PERFMON = 21, 38
_PROBE = """
import json, os, sysconfig, torch, triton
headers = os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h"))
knobs = hasattr(triton, "knobs")
print(json.dumps([torch.__version__, triton.__version__, knobs, torch.cuda.is_available(), headers]))
"""


@dataclass(frozen=True)
class Check:
    """``limited`` means that some features are missing, and ``broken`` that it does not work at all."""

    subject: str
    state: Literal["ok", "limited", "broken"]
    found: str
    advice: str | None = None


def check_machine(settings: Settings, config: Config) -> Iterator[Check]:
    yield (home := _check_home(settings.home))
    yield _check_gpu(gpu := find_gpu())
    if not gpu.absent:
        yield _check_compiler()
        yield check_profiler()
        yield check_sanitizer()
    yield check_sandbox(settings)
    if home.state != "broken":
        used = [name for project in config.projects.values() for name in project.environments]
        for name in dict.fromkeys(used or ["default"]):
            yield _check_environment(name, config, settings.home, gpu)


def _check_home(home: Path) -> Check:
    try:
        home.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=home).close()
    except OSError as error:
        return Check(
            "home", "broken", f"{home}: {error.strerror}", "Set WARPWATCH_HOME to a writable folder."
        )
    free = shutil.disk_usage(home).free
    found = f"{home}, {free / 1e9:,.0f} GB free"
    if free < _ENOUGH_BYTES:
        return Check("home", "limited", found, "Free some space, or move WARPWATCH_HOME.")
    return Check("home", "ok", found)


def _check_gpu(gpu: Gpu) -> Check:
    if not gpu.absent:
        return Check("GPU", "ok", f"{gpu.name} ({gpu.uuid})")
    if gpu_is_expected("auto"):
        return Check("GPU", "broken", gpu.absent, "Check that nvidia-smi works, and CUDA_VISIBLE_DEVICES.")
    advice = "Without one, torch is timed on the CPU, and Triton kernels are compiled and not timed."
    return Check("GPU", "limited", gpu.absent, advice)


def _check_compiler() -> Check:
    if compiler := os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"):
        return Check("C compiler", "ok", compiler)
    return Check("C compiler", "broken", "none on PATH", "Install gcc: Triton builds its launchers with it.")


def check_profiler() -> Check:
    if (program := find_ncu()) is None:
        advice = "Install Nsight Compute, or put ncu on PATH. Runs go on without counters."
        return Check("counters", "limited", "ncu was not found", advice)
    restricted = DRIVER_PARAMETERS.exists() and "RmProfilingAdminOnly: 1" in DRIVER_PARAMETERS.read_text()
    if restricted and not _is_privileged():
        advice = "Load the driver with NVreg_RestrictProfilingToAdminUsers=0. Runs go on without counters."
        return Check("counters", "limited", "the driver lets only administrators read them", advice)
    return Check("counters", "ok", program)


def check_sanitizer() -> Check:
    if (program := find_sanitizer()) is None:
        advice = "Install the CUDA toolkit, or put it on PATH. Jobs go on without it, and --sanitize fails."
        return Check("sanitizer", "limited", "compute-sanitizer was not found", advice)
    return Check("sanitizer", "ok", program)


def check_sandbox(settings: Settings) -> Check:
    confined = "Landlock hides the configuration and the database from jobs, and limits their writing"
    if (reason := why_unfit_for_strangers()) is None:
        return Check("sandbox", "ok", confined)
    found = f"{confined}; but {reason}" if landlock.version() >= landlock.USABLE_VERSION else reason
    forks = "run, since this worker is declared disposable" if settings.disposable else "are refused"
    advice = f"Pull requests from forks {forks}. Use Linux 6.2 or later, and a user other than root."
    return Check("sandbox", "limited", found, advice)


def _is_privileged() -> bool:
    """Looks at capabilities, because root in a container is not privileged unless it was given one."""
    status = Path("/proc/self/status").read_text().partition("CapEff:")[2].split()
    return any(int(status[0], 16) >> bit & 1 for bit in (_CAP_SYS_ADMIN, _CAP_PERFMON)) if status else False


def _check_environment(name: str, config: Config, home: Path, gpu: Gpu) -> Check:
    subject, stop = f"environment {name}", threading.Event()
    users = [project for project in config.projects.values() if name in project.environments]
    # A project's own command does not use Warpwatch's measuring process, so any Triton will do for it.
    needs_knobs = not users or not all(project.command for project in users)
    try:
        environment = config.environment(name)
        if needs_knobs:
            refuse_old_triton(name, environment.requirements)
        interpreter = prepare_interpreter(name, environment, home, lambda _: None, stop)
        path = os.pathsep.join(
            str(each) for each in (interpreter.overlay, os.environ.get("PYTHONPATH")) if each
        )
        done = run_to_end([interpreter.python, "-c", _PROBE], stop, {"PYTHONPATH": path})
        answers = [line for line in done.output.splitlines() if line.startswith('["')]
        if done.returncode or not answers:
            advice = f"Install torch and Triton for {interpreter.python}: pip install 'warpwatch[worker]'."
            return Check(subject, "broken", done.last_lines(1), advice)
        torch, triton, has_knobs, sees_gpu, has_headers = json.loads(answers[-1])
        interpreter.check_imported({"torch": torch, "triton": triton})
    except WarpwatchError as error:
        return Check(subject, "broken", str(error).removeprefix(f"{subject}: "), "Fix it in warpwatch.toml.")
    if needs_knobs and not has_knobs:
        return Check(subject, "broken", f"Triton {triton} {TOO_OLD}", "Install a newer Triton.")
    found = f"torch {torch}, Triton {triton}"
    if not gpu.absent and not sees_gpu:
        return Check(
            subject, "broken", f"{found}, which finds no GPU", "Install a torch built for this driver."
        )
    if not gpu.absent and not has_headers:
        return Check(subject, "broken", f"{found}, with no Python.h", "Install python3-dev: Triton needs it.")
    return Check(subject, "ok", found)

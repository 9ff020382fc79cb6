"""Runs a project's own benchmark command, and makes one run of the result files that it writes."""

import importlib.util
import json
import threading
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from warpwatch.formats.base.options import Options
from warpwatch.schema.config.file import Project
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Result, Run
from warpwatch.worker.env.build import VirtualEnv
from warpwatch.worker.env.environments import Interpreter
from warpwatch.worker.host.gpu import find_gpu, lock_device
from warpwatch.worker.host.processes import run_to_end
from warpwatch.worker.measure.passes import Progress
from warpwatch.worker.measure.request import Request

_ASK_VERSIONS = """
import json, runpy, sys
print(json.dumps(runpy.run_path(sys.argv[1])["package_versions"](sys.argv[2:])))
"""


def run_custom_command(
    request: Request,
    interpreter: Interpreter,
    project: Project,
    virtual_env: VirtualEnv,
    progress: Progress,
    stop: threading.Event,
) -> Run:
    """The request's ``cwd`` must be a disposable checkout, because old result files in it are deleted."""
    # The readers are slow to import, and most commands need none.
    from warpwatch.formats.detect import read_path

    assert project.command
    assert request.cwd
    for stale in _result_files(request.cwd, project.results):
        stale.unlink()
    wanted = request.benchmarks or list(dict.fromkeys(benchmark for benchmark, _ in request.cases))
    with lock_device(gpu := find_gpu(request.device), request.locks, stop, progress.say) as lock:
        progress.say(f"Running: {project.command}")
        started_at, variables = datetime.now(UTC), {"WARPWATCH_SELECT": "\n".join(wanted)}
        virtual_env.run("the command", project.command, request.cwd, request.log, stop, variables, [lock])
    options = Options(project=request.project, device=gpu.name, unit=project.unit, pool=True)
    if not (files := _result_files(request.cwd, project.results)):
        raise WarpwatchError(f"the command wrote no file that matches {', '.join(project.results)}")
    parts = [run for file in files for run in read_path(file, options)]
    if len(sources := sorted({part.source for part in parts})) > 1:
        raise WarpwatchError(
            f"the result files are of several tools ({', '.join(sources)}); give each a project"
        )
    if not (results := [result for part in parts for result in part.results if _is_wanted(result, request)]):
        raise WarpwatchError(f"the result files hold no benchmark named {' or '.join(wanted)}")
    fields = {
        **dict(parts[0]),
        "id": uuid.uuid4(),
        "started_at": started_at,
        "undated": None,
        "finished_at": datetime.now(UTC),
        "commit": request.commit,
        "environment": interpreter.environment,
        "software": {**parts[0].software, **_software(virtual_env, request.packages, stop)},
        "selection": request.selection,
        "notes": list(dict.fromkeys(note for part in parts for note in part.notes))[:200]
        + list(interpreter.notes),
        "benchmarks": {key: info for part in parts for key, info in part.benchmarks.items()},
        "results": results,
    }
    try:
        return Run.model_validate({"schema": fields.pop("format"), **fields})
    except ValidationError as error:
        raise WarpwatchError(f"the result files do not make one run: {error.errors()[0]['msg']}") from None


def _result_files(root: Path, patterns: Sequence[str]) -> list[Path]:
    """A link that leads out of the checkout is not followed, since the worker may open more than the job."""
    files = {file for pattern in patterns for file in root.glob(pattern) if file.is_file()}
    return sorted(file for file in files if file.resolve().is_relative_to(root.resolve()))


def _is_wanted(result: Result, request: Request) -> bool:
    in_cases = not request.cases or (result.benchmark, result.params) in request.cases
    return in_cases and result.benchmark in (request.benchmarks or [result.benchmark])


def _software(virtual_env: VirtualEnv, packages: Sequence[str], stop: threading.Event) -> dict[str, str]:
    """Returns the installed versions. There is no way to know what the command really imported."""
    spec = importlib.util.find_spec("warpwatch.bench")
    assert spec is not None
    script = Path(spec.origin or "").parent / "device" / "packages.py"
    command = [str(virtual_env.python), "-c", _ASK_VERSIONS, str(script), "triton", "torch", *packages]
    done = run_to_end(command, stop, sandbox=virtual_env.sandbox)
    if done.returncode:
        raise WarpwatchError(f"the environment's versions could not be read:\n{done.last_lines()}")
    found: dict[str, str] = json.loads(done.last_lines(1))
    present = {name: found[name] for name in found if name in packages or found[name] != "absent"}
    return {**present, "warpwatch": version("warpwatch")}

"""Reads and writes the files of configurations that a data folder keeps."""

import json
from pathlib import Path

from pydantic import BaseModel, ValidationError

from warpwatch.schema.errors import WarpwatchError, field_path
from warpwatch.schema.run import Run
from warpwatch.suite.tables import SHIPPED, Tables, read_files, tables_for
from warpwatch.worker.spool import write_atomically


class TunedCase(BaseModel, strict=True):
    case: dict[str, int | bool]
    choice: dict[str, int]


class ConfigurationFile(BaseModel):
    """``device`` and ``triton`` say what it was tuned on."""

    device: str | None
    triton: str | None
    kernels: dict[str, list[TunedCase]]


def kept_folder(home: Path) -> Path:
    return home / "configurations"


def configuration_files(home: Path) -> dict[str, bytes]:
    """Returns every file by its name. A kept file takes the place of a shipped one with the same name."""
    kept = read_files(kept_folder(home))
    for name, content in kept.items():
        try:
            ConfigurationFile.model_validate_json(content)
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join(filter(None, [field_path(first["loc"]), first["msg"]]))
            raise WarpwatchError(
                f"{kept_folder(home) / name} holds no valid configurations ({cause}); correct or delete it"
            ) from None
    return read_files(SHIPPED) | kept


def tables_of(run: Run, files: dict[str, bytes], target: str = "sm_90") -> Tables:
    """Returns the tables that the suite looked up in this run. Without a GPU, those are the target's."""
    arch = run.machine.arch or target
    return tables_for(files, run.machine.device, int(arch.removeprefix("sm_")), run.software["triton"])


def write_tables(file: Path, run: Run, tables: Tables) -> None:
    """Writes one case on each line, so that a diff shows which case changed."""
    blocks = [
        f"  {json.dumps(kernel)}: [\n" + ",\n".join(f"    {json.dumps(row)}" for row in rows) + "\n  ]"
        for kernel, rows in tables.items()
    ]
    origin = f'"device": {json.dumps(run.machine.device)}, "triton": {json.dumps(run.software["triton"])}'
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, f'{{{origin}, "kernels": {{\n' + ",\n".join(blocks) + "\n}}\n")
    except OSError as error:
        raise WarpwatchError(f"cannot write {file}: {error.strerror}") from None

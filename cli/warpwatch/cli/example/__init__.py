"""The project named ``example``: real runs and diagnoses, which ship with Warpwatch."""

import lzma
from collections.abc import Iterator
from importlib.resources import files

from warpwatch.schema.answers.diagnosis import Diagnosis
from warpwatch.schema.run import Run

RUNS, DIAGNOSES = "runs.jsonl.xz", "diagnoses.jsonl.xz"


def recorded_runs() -> Iterator[Run]:
    return map(Run.model_validate_json, _lines(RUNS))


def recorded_diagnoses() -> Iterator[Diagnosis]:
    return map(Diagnosis.model_validate_json, _lines(DIAGNOSES))


def _lines(name: str) -> Iterator[bytes]:
    with files(__name__).joinpath(name).open("rb") as packed, lzma.open(packed) as lines:
        yield from lines

"""Adds run documents and diagnoses to the project that ships: python scripts/pack_example.py FILE...

Measurements and labels stay as they are. The host's name and paths are left out.
"""

import lzma
import sys
from pathlib import Path

from pydantic import TypeAdapter

from warpwatch.cli import example
from warpwatch.schema.answers.diagnosis import Diagnosis
from warpwatch.schema.answers.status import EXAMPLE
from warpwatch.schema.run import Run

if len(sys.argv) < 2:
    sys.exit(__doc__)
added = [TypeAdapter(Run | Diagnosis).validate_json(Path(file).read_bytes()) for file in sys.argv[1:]]
for document in added:
    for part in [document] if isinstance(document, Run) else [document.base, document.head]:
        part.project = document.project = EXAMPLE
        part.labels = list(dict.fromkeys(["recorded", *part.labels]))
    if isinstance(document, Run):
        document.machine.name = None
        if document.selection:
            document.selection.paths = []
for name, kind, recorded in (
    (example.RUNS, Run, example.recorded_runs()),
    (example.DIAGNOSES, Diagnosis, example.recorded_diagnoses()),
):
    by_id = {each.id: each for each in [*recorded, *added] if isinstance(each, kind)}
    documents = sorted(by_id.values(), key=lambda each: each.started_at)
    lines = "".join(each.model_dump_json(exclude_none=kind is Run) + "\n" for each in documents)
    packed = Path(example.__file__).with_name(name)
    packed.write_bytes(lzma.compress(lines.encode(), preset=8))
    print(f"{packed}: {len(documents)} documents, {packed.stat().st_size:,} bytes")

"""Applies the bottleneck rules to stored results."""

import sqlalchemy as sa

from warpwatch.analysis.findings.explain import explain
from warpwatch.schema.answers.findings import Explanation
from warpwatch.schema.run import Run
from warpwatch.store.db.tables import LARGEST_ID
from warpwatch.store.runs.documents import load_results

# Some rules look at a chain of launches, so a profile's launch is loaded with this many on either side.
_NEIGHBOURS = 32


def explain_stored(connection: sa.Connection, run: Run, positions: range) -> list[Explanation]:
    margin = _NEIGHBOURS if run.source == "ncu" else 0
    window = range(positions.start - margin, min(positions.stop + margin, LARGEST_ID))
    stored = load_results(connection, [run.id], positions=window, with_code=True)
    found = explain(run, ((each.position, each.result) for each in stored))
    return [each for each in found if each.result in positions]

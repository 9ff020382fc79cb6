"""`warpwatch run --against`: runs the gate, prints its verdicts, and chooses the exit status."""

import json
from pathlib import Path

import typer

from warpwatch.cli.output.compare_table import comparison_status, report_comparison
from warpwatch.cli.output.terminal import printable
from warpwatch.worker.ab.gate import Gate, NothingToMeasure
from warpwatch.worker.measure.request import Request
from warpwatch.worker.spool import write_atomically


def run_gate(gate: Gate, request: Request, out: Path | None, *, as_json: bool, markdown: bool) -> int:
    """With ``out``, each run is written too: run.json becomes run.base.1.json, and so on."""
    try:
        comparison, runs = gate.judge(request)
    except NothingToMeasure as reason:
        empty = json.dumps(
            {
                "counts": {},
                "notes": [str(reason)],
                "items": [],
                "next": None,
                "regressed": False,
                "inconclusive": False,
            }
        )
        typer.echo(empty if as_json else printable(str(reason)))
        return 0
    report_comparison(comparison, as_json=as_json, markdown=markdown)
    if out:
        for side, side_runs in runs.items():
            for number, run in enumerate(side_runs, 1):
                write_atomically(out.with_stem(f"{out.stem}.{side}.{number}"), run.to_json() + "\n")
    return comparison_status(comparison)

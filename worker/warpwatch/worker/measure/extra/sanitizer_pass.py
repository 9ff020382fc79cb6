"""Finds invalid memory accesses, by running providers again under compute-sanitizer's memcheck.

One process runs the providers one after another, and waits for the GPU after each. At the first invalid
access, memcheck destroys the CUDA context. That process's report therefore belongs to the step that it ended
in, and a new process continues with the next provider. The last process ends with a deliberate invalid read.
No result counts as clean unless memcheck reports that one.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import InvalidAccess
from warpwatch.worker.measure.extra import sanitizer
from warpwatch.worker.measure.extra.extra_passes import ExtraPasses, MeasuredResult
from warpwatch.worker.measure.extra.sanitizer import MemcheckReport
from warpwatch.worker.measure.partial_results import PartialResults

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Fields, Plan, StepEvent

NOT_SANITIZED = "Not sanitized"
# The kernel of bench/passes/canary.py.
CANARY = "warpwatch_canary"
MOST_NOTES = 16
_MEMORY_FAULT = re.compile("illegal memory access|misaligned address")


@dataclass(frozen=True)
class _Process:
    report: MemcheckReport
    # The cases and providers that it ran.
    ran: set[tuple[str, str]]
    # The step whose failure ended it, if one did.
    failed_step: StepEvent | None

    @property
    def accesses(self) -> list[InvalidAccess]:
        return [each for each in self.report.accesses if each.kernel != CANARY]

    @property
    def doubt(self) -> str | None:
        """Why the providers that ran to their end in this process are not known to be clean."""
        if self.report.internal_error:
            return f"compute-sanitizer failed: {self.report.internal_error}"
        if not self.failed_step and (self.accesses or (self.report.errors and not self.report.accesses)):
            first = f", such as {self.accesses[0].describe()}" if self.accesses else ""
            return f"compute-sanitizer reported errors that cannot be traced to one provider{first}."
        return None


def add_invalid_accesses(passes: ExtraPasses, *, quick_only: bool) -> list[str]:
    """Adds what memcheck finds to each result, and returns notes for the run as a whole."""
    if not (chosen := _choose(passes, quick_only)):
        return []
    if (program := sanitizer.find_sanitizer()) is None:
        return [f"{NOT_SANITIZED}: {sanitizer.NOT_FOUND}."]
    processes, partial, failure = _run(passes, program, passes.plan("sanitize", chosen))
    if refusal := next(filter(None, (each.report.refusal for each in processes)), None):
        return [f"{NOT_SANITIZED}: compute-sanitizer could not check this run: {refusal}"]
    found: dict[tuple[str, str | None], list[InvalidAccess]] = {}
    notes = []
    for process in processes:
        if (step := process.failed_step) and process.accesses:
            found[step["case"], step["provider"]] = process.accesses
            if step["provider"] is None:
                benchmark, access = partial.cases[step["case"]].benchmark, process.accesses[0]
                notes.append(f"{benchmark}: while {step['doing']}, there was {access.describe()}.")
    proven = any(access.kernel == CANARY for each in processes for access in each.report.accesses)
    if not proven:
        cause = failure or "compute-sanitizer missed a deliberate invalid read, so it may have missed others."
        notes.append(f"{NOT_SANITIZED}: {cause}")
    doubts = {result: process.doubt for process in processes for result in process.ran}
    for key, provider, fields in chosen:
        outcome, why_not = partial.outcome(key, provider), doubts.get((key, provider))
        if outcome.get("status") != "profiled":
            why_not = outcome.get("message") or "its case could not be loaded again."
        if accesses := found.get((key, provider)):
            _record(fields, accesses)
        elif proven and why_not:
            fields.setdefault("notes", []).append(f"{NOT_SANITIZED}: {why_not}")
        elif proven:
            fields["invalid_accesses"] = []
    return list(dict.fromkeys(notes))[:MOST_NOTES]


def _choose(passes: ExtraPasses, quick_only: bool) -> list[MeasuredResult]:
    """Wrong results and memory faults are run too, because memcheck may name the line that caused them."""
    faulted = [each for each in passes.results("error") if _MEMORY_FAULT.search(each.fields["message"])]
    results = [*passes.results("ok"), *passes.results("wrong"), *faulted]
    return [each for each in results if not quick_only or passes.measured.cases[each.case].quick]


def _run(passes: ExtraPasses, program: str, plan: Plan) -> tuple[list[_Process], PartialResults, str | None]:
    """Returns the processes, the providers' outcomes, and why the pass ended early if it did."""
    processes: list[_Process] = []
    partial = PartialResults()
    with passes.launcher.scratch() as scratch:
        log = Path(scratch, "memcheck.txt")

        def collect_report() -> None:
            if log.exists():
                report, step = sanitizer.read_report(log.read_text(errors="replace")), partial.last_step
                ran = {(key, name) for key, case in partial.cases.items() for name in case.results}
                ran = ran.difference(*(each.ran for each in processes))
                processes.append(_Process(report, ran, step if step and _failed(partial, step) else None))
                log.unlink()

        def wrapper() -> list[str]:
            collect_report()
            # A tool that refused one process would refuse every other.
            if processes and (refusal := processes[-1].report.refusal):
                raise WarpwatchError(refusal)
            return sanitizer.sanitizer_command(program, log)

        _, failure = passes.run(plan, "Sanitizing", wrapper, sanitizer.VARIABLES, partial)
        collect_report()
    return processes, partial, failure


def _failed(partial: PartialResults, step: StepEvent) -> bool:
    case = partial.cases[step["case"]]
    outcome = case.failure if step["provider"] is None else case.results.get(step["provider"])
    return outcome is not None and outcome["status"] != "profiled"


def _record(fields: Fields, accesses: list[InvalidAccess]) -> None:
    """A write makes a timed result wrong, and a read flags it. A failure keeps its status and message."""
    fields["invalid_accesses"] = accesses
    if fields["status"] != "ok":
        return
    if write := next((each for each in accesses if each.kind != "read"), None):
        fields |= {"status": "wrong", "message": f"compute-sanitizer found {write.describe()}"}
        fields |= {"samples_ns": [], "clocks": None}
    elif "out_of_bounds" not in fields["flags"]:
        fields["flags"].append("out_of_bounds")

"""Checks the output of Triton kernels on a machine with no GPU, by running them in Triton's interpreter."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from warpwatch.worker.measure.extra.extra_passes import ExtraPasses

if TYPE_CHECKING:
    from warpwatch.bench.passes.protocol import Fields

# The interpreter takes milliseconds for each program of the grid.
MAX_INTERPRETED_PROGRAMS = 1024
INTERPRETER_TIMEOUT_S = 60.0
# The interpreter stores bf16 as 16-bit integers, and silently computes on those integers.
BF16_ARITHMETIC = re.compile(r"(dot|mma\w*|arith\.(add|sub|mul|div|neg|cmp|max\w*|min\w*)f|math\.\w+) .*bf16")


def check_in_interpreter(passes: ExtraPasses) -> None:
    """Checks each compiled result that the interpreter can run. The others get a note that says why not."""
    chosen = []
    for result in passes.results("compiled"):
        fields = result.fields
        if any("autotune" in kernel for kernel in fields["kernels"]):
            fields["notes"].append("With no GPU to tune on, the first configuration that fits was taken.")
        if "origin" in fields:
            # A perf_report benchmark has no reference, and its result already says so.
            continue
        if reason := _why_not_interpretable(fields["kernels"]):
            _mark_unchecked(fields, reason)
        else:
            chosen.append(result)
    if not chosen:
        return
    passes = replace(passes, timeout_s=min(passes.timeout_s, INTERPRETER_TIMEOUT_S))
    plan = passes.plan("interpret", chosen)
    partial, failure = passes.run(plan, "Interpreting", variables={"TRITON_INTERPRET": "1"})
    for key, provider, fields in chosen:
        outcome = partial.outcome(key, provider)
        if outcome.get("status") == "compiled" and "max_error" not in outcome:
            _mark_unchecked(fields, "the interpreter has no Gluon.")
        elif outcome.get("status") == "compiled":
            fields |= {name: outcome[name] for name in ("max_error", "flags")}
            fields["notes"] += outcome["notes"] or ["Checked in Triton's interpreter."]
        elif outcome.get("status") == "wrong":
            fields |= {"status": "wrong", "message": f"In Triton's interpreter, {outcome['message']}"}
            fields["error_map"] = outcome.get("error_map")
        else:
            cause = outcome.get("message", failure or "")
            _mark_unchecked(fields, f"the interpreter could not run it. {cause}".strip())


def _why_not_interpretable(kernels: list[Fields]) -> str | None:
    programs = sum(math.prod(kernel["grid"]) * kernel["launches"] for kernel in kernels)
    if any(BF16_ARITHMETIC.search(kernel["code"].get("ttgir", "")) for kernel in kernels):
        return "the interpreter has no bf16 arithmetic."
    if programs > MAX_INTERPRETED_PROGRAMS:
        return f"its {programs:,} programs are too many for the interpreter."
    return None


def _mark_unchecked(fields: Fields, reason: str) -> None:
    fields["flags"].append("unchecked")
    fields["notes"].append(f"Not checked: {reason}")

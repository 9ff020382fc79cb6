"""Runs measured cases again: under a profiler, under compute-sanitizer, or in Triton's interpreter."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from warpwatch.bench.api import Case
from warpwatch.bench.invoke.calls import Call, seeded_inputs
from warpwatch.bench.passes.context import PassContext
from warpwatch.bench.passes.profilers import profile_call
from warpwatch.bench.passes.validation import Validation


def profile(context: PassContext, key: str, case: Case, names: Sequence[str]) -> None:
    """One call of each provider, with the profiler on and inside a range that names its result."""
    inputs = seeded_inputs(key, case, watched=False)
    for name in names:
        with context.attempt(key, name, "counting"):
            wanted = context.reruns(key)[name]
            context.launches.pin(wanted["autotune"])
            call = Call(case.provider(name), inputs)
            call.reset()
            call.run()
            fields = profile_call(context, wanted["range"], call.reset, call.run)
            context.report(key, name, status="profiled", **fields)


def sanitize(context: PassContext, key: str, case: Case, names: Sequence[str]) -> None:
    """Calls each provider once. An invalid access breaks the CUDA context, and so fails the step it is in."""
    inputs = seeded_inputs(key, case, watched=False)
    context.machine.synchronize()
    for name in names:
        with context.attempt(key, name, "sanitizing"):
            context.launches.pin(context.reruns(key)[name]["autotune"])
            call = Call(case.provider(name), inputs)
            call.reset()
            # Freeing a tensor in a broken context aborts the process, so hold the outputs until the wait.
            outputs = call.run()
            context.machine.synchronize()
            del outputs, call
            context.report(key, name, status="profiled")


@functools.cache
def _fix_interpreter() -> None:
    from triton import language
    from triton.runtime import interpreter

    convert = interpreter._convert_float

    def rounding(values: Any, source: Any, target: Any, mode: Any) -> Any:
        """It cuts fp32 to bf16 where a GPU rounds to nearest, which would double a right kernel's error."""
        if (source, target, mode) == (language.float32, language.bfloat16, None):
            return torch.tensor(values.view("float32")).bfloat16().view(torch.uint16).numpy()
        return convert(values, source, target, mode)

    interpreter._convert_float = rounding

    # Triton 3.6 reads a loop's bound in a way that numpy 2.4 refuses.
    if (original := getattr(interpreter, "_patch_lang_tensor", None)) is not None:

        def patch(tensor: Any, *rest: Any) -> None:
            original(tensor, *rest)
            tensor.__index__ = lambda value: int(value.handle.data.item())

        interpreter._patch_lang_tensor = patch


def interpret(context: PassContext, key: str, case: Case, names: Sequence[str]) -> None:
    """Check providers that were only compiled. The interpreter's time means nothing, and is not taken."""
    _fix_interpreter()
    validation = Validation(context, key, case)
    for name in names:
        with context.attempt(key, name, "checking in the interpreter"):
            context.launches.pin(context.reruns(key)[name]["autotune"])
            context.report(key, name, status="compiled", **validation.check(name).fields)

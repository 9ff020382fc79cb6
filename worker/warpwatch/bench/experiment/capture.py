"""Collects what a diagnosis needs to know of a call's kernels, beyond what a run stores."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from warpwatch.bench.device.cubin import plain_ttgir
from warpwatch.bench.device.triton_hooks import Launches, choice_of
from warpwatch.bench.experiment.definitions import NotReproducible
from warpwatch.bench.experiment.standalone import RecordedLaunch, script_of
from warpwatch.bench.passes.protocol import Capture, CapturedKernel


def capture(launches: Launches, recorded: Sequence[RecordedLaunch]) -> Capture:
    hooked = {each.function.__name__ for each in recorded}
    kernels: list[CapturedKernel] = [
        {
            "name": (name := kernel.metadata.name),
            "code": _listings(kernel),
            "specialization": _specialization(kernel.src),
            "configs": [choice_of(config) for config in launches.offered.get(name, ())],
            "takes_options": name in hooked,
        }
        for kernel in launches.last_recorded
    ]
    script = reason = None
    try:
        script = script_of(recorded)
    except NotReproducible as error:
        reason = str(error)
    except Exception as error:
        # A kernel can take anything as an argument, and the other experiments need no script.
        reason = f"writing its launches raised {type(error).__name__}: {error}"
    ptxas = _ptxas(launches.last_recorded[0].metadata.target) if kernels else None
    return {"kernels": kernels, "ptxas": ptxas, "script": script, "no_script": reason}


def _listings(kernel: Any) -> dict[str, str]:
    code = {language: kernel.asm[language] for language in ("ttir", "llir") if language in kernel.asm}
    return code | ({"ttir": plain_ttgir(code["ttir"])} if "ttir" in code else {})


def _specialization(source: Any) -> dict[str, str]:
    """Triton compiles a kernel for its arguments' types, its constants, and which are multiples of 16."""
    words = {}
    for index, (name, kind) in enumerate(getattr(source, "signature", {}).items()):
        if (index,) in source.constants:
            words[name] = f"the constant {getattr(value := source.constants[index,], '__name__', value)}"
        else:
            is_aligned = any("divisibility" in each[0] for each in source.attrs.get((index,), ()))
            words[name] = f"{kind}, a multiple of 16" if is_aligned else str(kind)
    return words


def _ptxas(target: Any) -> tuple[str, str] | None:
    """Asks Triton which ptxas it runs, because it silently falls back to its own if a path is bad."""
    if target.backend != "cuda":
        return None
    from triton.backends.nvidia.compiler import get_ptxas

    tool = get_ptxas(target.arch) if inspect.signature(get_ptxas).parameters else get_ptxas()
    return tool.path, tool.version

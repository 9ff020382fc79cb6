"""A script that compiles the selected candidates on all cores, so that the timing pass finds them cached.

Its arguments are a target, such as sm_90 or "gpu" for the GPU's own, and an optional -k expression.
"""

import contextlib
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import torch

from warpwatch.bench.api import Benchmark, Skip
from warpwatch.bench.collect import keyword_filter
from warpwatch.bench.collect.cases import expand
from warpwatch.bench.device.compile_only import CompileOnlyDriver
from warpwatch.bench.device.triton_hooks import Launches
from warpwatch.bench.runtime.warm_up import warm_up

from ..tuned import architecture
from . import candidates

# Each process needs a few hundred megabytes of its own while it compiles.
MOST_PROCESSES = 16
# Tensors on this device have shapes but no memory, which is all that the compiler asks of them.
META = torch.device("meta")
# The forked processes inherit these, because the calls cannot be pickled.
_calls: list[Callable[[], object]] = []


@cache
def _offline_launches(target: str) -> Launches:
    CompileOnlyDriver(target, shared_bytes=2**20).install()
    return Launches()


def _compile(target: str, index: int) -> None:
    # Recording a launch also caches its disassembly. The timing pass reports a candidate that fails.
    with contextlib.suppress(Exception), _offline_launches(target).recording():
        _calls[index]()


def precompile(target: str, expression: str = "") -> None:
    if target != "gpu":
        _offline_launches(target)
    matches = keyword_filter.parse(expression) if expression else None
    for each in (found for found in vars(candidates).values() if isinstance(found, Benchmark)):
        for spec in expand(each, META):
            if not matches or matches([each.name, *each.tags], spec.params):
                with contextlib.suppress(Skip):
                    case = each.build(spec.values, META)
                    inputs = case.inputs()
                    runs = (case.provider(name).run for name in case.providers if name != candidates.PEER)
                    _calls.extend(partial(run, *inputs) for run in runs if run)
    warm_up("cpu")
    processes = min(len(os.sched_getaffinity(0)), MOST_PROCESSES)
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        list(pool.map(partial(_compile, f"sm_{architecture()}"), range(len(_calls))))


if __name__ == "__main__":
    precompile(*sys.argv[1:])

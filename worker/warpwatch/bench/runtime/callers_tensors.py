"""Puts back the values of the caller's own tensors, which the checks fill with NaN if a provider returns one.

In a notebook, `lambda: weight.contiguous()` returns the very tensor that the next cell needs.
"""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from warpwatch.bench.api import Benchmark, Case, Provider
from warpwatch.bench.invoke.calls import Call, Inputs
from warpwatch.bench.invoke.given_inputs import spanned_bytes
from warpwatch.bench.invoke.tensors import Saved, is_plain


@contextlib.contextmanager
def protecting(benchmark: Benchmark) -> Iterator[Benchmark]:
    """Yields the same benchmark, whose providers are first called once to see what they return."""
    saved: list[Saved] = []

    @functools.wraps(benchmark.function)
    def make_case(**values: Any) -> Case:
        _restore(saved)
        saved.clear()
        device = values.pop("device", None)
        case = benchmark.build(values, device)
        return replace(
            case, providers={name: _saving(case.provider(name), case, saved) for name in case.providers}
        )

    try:
        yield replace(benchmark, function=make_case)
    finally:
        # After an illegal memory access, the GPU's tensors are lost anyway.
        with contextlib.suppress(RuntimeError):
            _restore(saved)


def _restore(saved: list[Saved]) -> None:
    for each in reversed(saved):
        each.restore()


def _saving(provider: Provider, case: Case, saved: list[Saved]) -> Provider:
    """The work is done in ``setup``, so the call that is timed stays the same."""
    is_first = True

    def setup(*args: Any) -> Callable[[], Any]:
        nonlocal is_first
        if is_first:
            is_first = False
            # This provider may read what the last one returned.
            _restore(saved)
            saved.append(Saved(_lasting_outputs(provider, replace(case, inputs=lambda: args))))
        if provider.run is not None:
            return functools.partial(provider.run, *args)
        assert provider.setup is not None
        return provider.setup(*args)

    return Provider(setup=setup, graph=provider.graph)


def _lasting_outputs(provider: Provider, case: Case) -> list[torch.Tensor]:
    """Returns the bytes of the outputs that somebody else still holds once the call's result is dropped."""
    call = Call(provider, inputs := Inputs(case))
    spans = [spanned_bytes([each]) for each in call.allocated(call.run()) if is_plain(each)]
    places = [(weakref.ref(each.untyped_storage()), each.storage_offset(), each.shape) for each in spans]
    del call, spans
    inputs.restore_declared()
    return [
        torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage, offset, shape, (1,))
        for reference, offset, shape in places
        if (storage := reference()) is not None
    ]

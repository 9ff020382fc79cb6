"""Writes a call's Triton launches as Python that needs only torch and Triton.

A kernel sees only pointers, so each allocation becomes one flat buffer. The team's data stays out of the
file: a buffer gets random values of the same range, unless it is a short list of integers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from warpwatch.bench.experiment.definitions import Definitions, NotReproducible

# Lengths, offsets and counters decide what a kernel does, so they are written out.
LONGEST_LIST = 1024
MOST_LAUNCHES = 100
_SAMPLED = 2**20

BufferKey = tuple[int, torch.dtype]


@dataclass(frozen=True)
class RecordedLaunch:
    function: Any
    grid: tuple[int, ...]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # The short buffers of integers, as they were before the launch.
    before: dict[BufferKey, torch.Tensor]

    @classmethod
    def of(cls, function: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> RecordedLaunch:
        """It must not wait for the GPU, since the call is being watched for that."""
        defaults = {each.name: each.default for each in function.params if each.has_default}
        named = defaults | dict(zip(function.arg_names, args, strict=False)) | kwargs
        tensors = [each for each in named.values() if isinstance(each, torch.Tensor)]
        before = {_key(each): _buffer(each).clone() for each in tensors if _is_short_list(_buffer(each))}
        shape = tuple(map(int, grid(named) if callable(grid) else grid))
        return cls(function, shape, args, dict(kwargs), before)


def script_of(launches: Sequence[RecordedLaunch]) -> tuple[str, str]:
    """Returns the kernels, and then their buffers with a function ``launch`` that makes the call."""
    if not launches:
        raise NotReproducible("the call launches no kernel of @triton.jit itself")
    if len(launches) > MOST_LAUNCHES:
        raise NotReproducible(f"the call makes {len(launches):,} launches, and the limit is {MOST_LAUNCHES}")
    writer = _ScriptWriter({key: each for one in reversed(launches) for key, each in one.before.items()})
    calls = [writer.call(each) for each in launches]
    body = "\n".join(f"    {line}" for line in [*writer.resets, *calls])
    return writer.definitions.source(), "\n".join([*writer.buffers, "\n", f"def launch():\n{body}"])


class _ScriptWriter:
    def __init__(self, before: dict[BufferKey, torch.Tensor]) -> None:
        self._before = before
        self._names: dict[BufferKey, str] = {}
        self.definitions = Definitions()
        self.buffers: list[str] = []
        self.resets: list[str] = []

    def call(self, launch: RecordedLaunch) -> str:
        names = launch.function.arg_names
        arguments = [self._argument(name, each) for name, each in zip(names, launch.args, strict=False)]
        arguments += [f"{name}={self._argument(name, each)}" for name, each in launch.kwargs.items()]
        return f"{self.definitions.expression(launch.function)}[{launch.grid}]({', '.join(arguments)})"

    def _argument(self, name: str, value: Any) -> str:
        def buffer_of(tensor: torch.Tensor) -> str:
            offset = tensor.storage_offset()
            return self._buffer_name(name, tensor) + (f"[{offset}:]" if offset else "")

        return self.definitions.expression(value, buffer_of)

    def _buffer_name(self, argument: str, tensor: torch.Tensor) -> str:
        if (key := _key(tensor)) not in self._names:
            name = self._names[key] = f"{argument}_{len(self._names)}"
            now, before = _buffer(tensor), self._before.get(key)
            if before is None:
                self.buffers.append(f"{name} = {_random_like(now)}")
            else:
                self.buffers.append(
                    f"{name} = torch.tensor({before.tolist()}, dtype={now.dtype}, device=DEVICE)"
                )
                if not torch.equal(before, now):
                    # A counter or a lock must start afresh in each call, or the kernel might never end.
                    self.buffers.append(f"{name}_start = {name}.clone()")
                    self.resets.append(f"{name}.copy_({name}_start)")
        return self._names[key]


def _key(tensor: torch.Tensor) -> BufferKey:
    return tensor.untyped_storage().data_ptr(), tensor.dtype


def _buffer(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().as_strided((tensor.untyped_storage().nbytes() // tensor.element_size(),), (1,), 0)


def _is_short_list(buffer: torch.Tensor) -> bool:
    return buffer.dtype in (torch.int32, torch.int64) and len(buffer) <= LONGEST_LIST


def _random_like(buffer: torch.Tensor) -> str:
    size, dtype = len(buffer), buffer.dtype
    try:
        sample = buffer[:: max(size // _SAMPLED, 1)].double()
    except (RuntimeError, TypeError):
        raise NotReproducible(f"a kernel takes a tensor of {dtype}, which torch cannot fill") from None
    sample = sample[sample.isfinite()]
    if not len(sample) or not bool(sample.any()):
        return f"torch.zeros({size}, dtype={dtype}, device=DEVICE)"
    if dtype.is_floating_point:
        mean, spread = float(sample.mean()), float(sample.std(correction=0))
        if not math.isfinite(mean + spread):
            mean, spread = 0, 1
        limits = ", ".join(f"{float(each):.3g}" for each in sample.aminmax())
        return f"random({mean:.3g}, {spread:.3g}, {limits}, size={size}).to({dtype})"
    low, high = (max(min(int(each), 2**62), -(2**62)) for each in sample.aminmax())
    in_order = ".sort().values" if low < high and bool((sample.diff() >= 0).all()) else ""
    return f"torch.randint({low}, {high + 1}, ({size},), device=DEVICE){in_order}.to({dtype})"

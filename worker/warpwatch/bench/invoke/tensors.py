"""Finds the tensors in a nested value, and saves, restores or poisons their memory."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

_M_PERTURB = -6
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def leaves(value: object) -> Iterator[object]:
    if isinstance(value, torch.Tensor):
        # This is the usual case, and the other tests are slow enough to show in hundreds of repeats.
        yield value
        return
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif isinstance(value, torch.nn.Module):
        value = list(value.parameters())
    if isinstance(value, (list, tuple)):
        for part in value:
            yield from leaves(part)
    elif value is not None:
        yield value


def tensors_in(value: object) -> list[torch.Tensor]:
    return [leaf for leaf in leaves(value) if isinstance(leaf, torch.Tensor)]


def memory_of(value: object) -> dict[int, torch.Tensor]:
    """The bytes behind a value's tensors and arrays, by address. Views of a buffer count once, and whole."""
    found = {}
    for tensor in map(_array_as_bytes, leaves(value)):
        if isinstance(tensor, torch.Tensor) and is_plain(tensor):
            storage = tensor.untyped_storage()
            found[storage.data_ptr()] = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)
    return found


def _array_as_bytes(leaf: Any) -> object:
    """Turns a NumPy array into a tensor on the same memory. A team's environment may have no NumPy."""
    numpy = sys.modules.get("numpy")
    if not numpy or not isinstance(leaf, numpy.ndarray) or not leaf.flags.writeable or leaf.dtype.hasobject:
        return leaf
    whole = leaf.base if isinstance(leaf.base, numpy.ndarray) else leaf
    return torch.from_numpy(numpy.asarray(whole).ravel("K").view("uint8"))


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is an ordinary dense tensor, whose memory can be read and written directly."""
    plain_type = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return (
        plain_type
        and not tensor.is_nested
        and tensor.layout == torch.strided
        and not tensor.is_meta
        and tensor.numel() > 0
    )


class Saved:
    """A copy of some memory. It works on bytes, so that autograd sees no change and NaN equals NaN."""

    def __init__(self, memory: Iterable[torch.Tensor]) -> None:
        self._pairs = [(live, live.clone()) for live in memory]

    def changed(self) -> bool:
        return not all(torch.equal(live, copy) for live, copy in self._pairs)

    def restore(self) -> None:
        for live, copy in self._pairs:
            live.copy_(copy)


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    real = torch.view_as_real(tensor.data.resolve_conj()) if tensor.is_complex() else tensor.data
    return real.view(_INTEGERS[real.element_size()])


def same_bits(these: Sequence[torch.Tensor], those: Sequence[torch.Tensor]) -> bool:
    return len(these) == len(those) and all(
        is_plain(this)
        and (this.dtype, this.device) == (that.dtype, that.device)
        and torch.equal(_bits(this), _bits(that))
        for this, that in zip(these, those, strict=True)
    )


def poison(tensors: Iterable[torch.Tensor]) -> None:
    """Set every bit, which is a NaN in each floating-point format."""
    for tensor in filter(is_plain, tensors):
        _bits(tensor).fill_(-1)


@contextlib.contextmanager
def poisoned_heap() -> Iterator[None]:
    """Have glibc poison what it hands out: unlike torch's GPU allocator, it seldom reuses the same block."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", lambda *_: 0)
    # New memory gets the complement of the low byte, and 0 turns it off.
    mallopt(_M_PERTURB, 0x100)
    try:
        yield
    finally:
        mallopt(_M_PERTURB, 0)


def only_poison(tensors: Iterable[torch.Tensor]) -> bool:
    """Whether nothing was written. Integers cannot tell: -1 may be their answer."""
    plain = list(filter(is_plain, tensors))
    return bool(plain) and all(each.is_floating_point() and bool((_bits(each) == -1).all()) for each in plain)

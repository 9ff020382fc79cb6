"""Makes fresh sets of inputs out of tensors that a user has made only once."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from warpwatch.bench.invoke.tensors import is_plain, leaves, tensors_in

# A copy keeps its address modulo this, because kernels are specialised on their arguments' alignment.
_ALIGNMENT_BYTES = 16


class GivenInputs:
    """Each call returns copies, with the strides and the shared memory of the originals."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        self._args = args
        # An array of another library, such as NumPy, does not rotate. One copy keeps the user's unchanged.
        self._others = {
            id(leaf): copy.deepcopy(leaf) if hasattr(leaf, "__array__") else leaf
            for leaf in leaves(args)
            if not isinstance(leaf, torch.Tensor)
        }

    def __call__(self) -> tuple[Any, ...]:
        by_storage: dict[int, list[torch.Tensor]] = defaultdict(list)
        # deepcopy rebuilds the containers, and takes what they hold from here.
        copies: dict[int, Any] = dict(self._others)
        for leaf in (tensors := tensors_in(self._args)):
            if is_plain(leaf) and not (leaf.is_conj() or leaf.is_neg() or leaf.is_quantized):
                by_storage[leaf.untyped_storage().data_ptr()].append(leaf)
            else:
                copies[id(leaf)] = leaf.detach().clone().requires_grad_(leaf.requires_grad)
        for views in by_storage.values():
            copies.update(zip(map(id, views), _copied(views), strict=True))
        for leaf in tensors:
            # Libraries attach such things as a scale to a weight.
            vars(copies[id(leaf)]).update(vars(leaf) | vars(copies[id(leaf)]))
        return copy.deepcopy(self._args, copies)


def spanned_bytes(views: Sequence[torch.Tensor]) -> torch.Tensor:
    """Returns the part of one buffer that these views of it span, from an aligned start."""
    first = min(map(_start_bytes, views))
    end = max(_start_bytes(each) + _span_bytes(each) for each in views)
    whole = torch.empty(0, dtype=torch.uint8, device=views[0].device).set_(views[0].untyped_storage())
    return whole[first - first % _ALIGNMENT_BYTES : end]


def _copied(views: Sequence[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Copies only the bytes that the views span. The rest of a buffer would count towards filling L2."""
    span = spanned_bytes(views)
    storage = span.clone().untyped_storage()
    for each in views:
        offset = (_start_bytes(each) - _start_bytes(span)) // each.element_size()
        made = torch.empty(0, dtype=each.dtype, device=each.device)
        made.set_(storage, offset, each.shape, each.stride())
        if isinstance(each, torch.nn.Parameter):
            yield torch.nn.Parameter(made, each.requires_grad)
        else:
            yield made.requires_grad_(each.requires_grad)


def _start_bytes(tensor: torch.Tensor) -> int:
    return int(tensor.storage_offset()) * tensor.element_size()


def _span_bytes(tensor: torch.Tensor) -> int:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()

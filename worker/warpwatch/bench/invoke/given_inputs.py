"""Makes fresh sets of inputs out of tensors that a user has made only once."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from warpwatch.bench.invoke.tensors import is_plain, leaves

# A copy keeps its address modulo this, because kernels are specialised on their arguments' alignment.
_ALIGNMENT_BYTES = 16


class GivenInputs:
    """Each call returns copies, with the strides and the shared memory of the originals."""

    def __init__(self, args: tuple[Any, ...]) -> None:
        self._args = args

    def __call__(self) -> tuple[Any, ...]:
        by_storage: dict[int, list[torch.Tensor]] = defaultdict(list)
        # deepcopy rebuilds the containers, and takes what they hold from here.
        copies: dict[int, Any] = {}
        for leaf in leaves(self._args):
            if not isinstance(leaf, torch.Tensor):
                copies[id(leaf)] = leaf
            elif is_plain(leaf) and not (leaf.is_conj() or leaf.is_neg() or leaf.is_quantized):
                by_storage[leaf.untyped_storage().data_ptr()].append(leaf)
            else:
                copies[id(leaf)] = leaf.detach().clone().requires_grad_(leaf.requires_grad)
        for views in by_storage.values():
            copies.update(zip(map(id, views), _copied(views), strict=True))
        return copy.deepcopy(self._args, copies)


def _copied(views: Sequence[torch.Tensor]) -> Iterator[torch.Tensor]:
    """Copies only the bytes that the views span. The rest of a buffer would count towards filling L2."""
    starts = [int(each.storage_offset()) * each.element_size() for each in views]
    first = min(starts) - min(starts) % _ALIGNMENT_BYTES
    end = max(start + _span_bytes(each) for start, each in zip(starts, views, strict=True))
    whole = torch.empty(0, dtype=torch.uint8, device=views[0].device).set_(views[0].untyped_storage())
    storage = whole[first:end].clone().untyped_storage()
    for start, each in zip(starts, views, strict=True):
        made = torch.empty(0, dtype=each.dtype, device=each.device)
        made.set_(storage, (start - first) // each.element_size(), each.shape, each.stride())
        if isinstance(each, torch.nn.Parameter):
            yield torch.nn.Parameter(made, each.requires_grad)
        else:
            yield made.requires_grad_(each.requires_grad)


def _span_bytes(tensor: torch.Tensor) -> int:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size()

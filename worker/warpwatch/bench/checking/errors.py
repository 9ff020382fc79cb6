"""Measures how far an output is from the reference's.

The error of a value is ``|got - right| / (|right| + rms(right))``. An absolute error would pass anything
where values are small, as a wide softmax's are, and a relative one would fail every value near zero.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

SMALLEST_MASK = 9900
# Outputs are compared piece by piece, so that float64 copies of them never have to fit whole.
PIECE = 2**24
# Neighbouring values share their faults, as those of one row of a tile do.
BLOCK = 64


class Wrong(Exception):
    """The provider did not do what its case says. The keywords are further fields for its result."""

    def __init__(self, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.fields = fields


@dataclass(frozen=True)
class Errors:
    """Four views of an output's errors, from the most local to the most global."""

    largest: float
    # The largest RMS error of any block of neighbouring values.
    block: float
    rms: float
    # The least-squares slope of the errors against the right values: 0.02 means that they are 2% too large.
    scale: float


class Expected:
    """One output of the reference."""

    def __init__(self, values: torch.Tensor) -> None:
        self.values = values

    @functools.cached_property
    def rms(self) -> float:
        """The root mean square, without a finite mask such as -1e9, beside which any error looks small."""

        def sums(mask: float) -> Iterator[torch.Tensor]:
            for piece in _pieces(self.values):
                sizes = piece.abs().double().nan_to_num_(0, 0)
                sizes = sizes if mask == math.inf else sizes.masked_fill_(sizes >= mask, 0)
                yield torch.stack([sizes.max(), _dot(sizes, sizes)])

        if not self.values.numel():
            return 0.0
        largest, squares = torch.stack(list(sums(math.inf))).unbind(1)
        if (most := float(largest.max())) >= SMALLEST_MASK:
            squares = torch.stack(list(sums(0.99 * most)))[:, 1]
        return math.sqrt(float(squares.sum()) / self.values.numel())

    def errors(self, got: torch.Tensor, *, finite_only: bool = False) -> Errors:
        """With ``finite_only``, a value that overflowed counts as no error, and not as an infinite one."""
        totals = []
        for difference, right in self.differences(got):
            if finite_only:
                difference = difference.nan_to_num_(0, 0, 0)
            sums = (_dot(difference, difference), _dot(right, difference), _dot(right, right))
            largest = torch.linalg.vector_norm(difference, math.inf)
            blocks = difference[: len(difference) // BLOCK * BLOCK].view(-1, BLOCK)
            block = torch.linalg.vector_norm(blocks, dim=1).max() if len(blocks) else largest * 0
            totals.append(torch.stack([largest, block / math.sqrt(BLOCK), *sums]))
        if not totals:
            return Errors(0.0, 0.0, 0.0, 0.0)
        largest_of, blocks_of, squares, products, weights = zip(*torch.stack(totals).tolist(), strict=True)
        if not math.isfinite(sum(largest_of)):
            return Errors(math.inf, math.inf, math.inf, 0.0)
        # Values near zero say nothing of a factor. The 1 keeps an output of only those from showing one.
        scale = sum(products) / (sum(weights) + 1)
        return Errors(max(largest_of), max(blocks_of), math.sqrt(sum(squares) / got.numel()), scale)

    def differences(self, got: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Yields the signed errors of each piece, and its right values in the same units."""
        floor = max(self.rms, torch.finfo(got.dtype).tiny if is_inexact(got) else 1e-100)
        for mine, theirs in zip(_pieces(got), _pieces(self.values), strict=True):
            theirs = theirs.to(mine.device, torch.promote_types(mine.dtype, theirs.dtype))
            size = theirs.abs().double().add_(floor)
            difference, right = (mine - theirs) / size, theirs / size
            if not difference.sum().isfinite():
                same = (mine == theirs) | (mine.isnan() & theirs.isnan())
                difference = difference.nan_to_num_(math.inf, math.inf, math.inf).masked_fill_(same, 0)
                right = right.nan_to_num_(0)
            yield difference, right


def is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _dot(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    """On a GPU, `torch.vdot` would start cuBLAS, which takes longer than checking a small case."""
    return ((left.conj() * right).sum() if left.is_cuda else torch.vdot(left, right)).real


def _pieces(tensor: torch.Tensor) -> Iterator[torch.Tensor]:
    flat = tensor.detach().to_dense().reshape(-1)
    wide = (
        torch.complex128 if flat.is_complex() else torch.float64 if flat.is_floating_point() else torch.int64
    )
    for start in range(0, flat.numel(), PIECE):
        yield flat[start : start + PIECE].to(wide)

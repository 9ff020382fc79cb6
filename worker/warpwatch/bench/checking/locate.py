"""Says where an output is wrong: the count, the worst value, the pattern, and a coarse map of the error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from warpwatch.bench.checking.errors import Expected

MAP_ROWS, MAP_COLUMNS = 32, 64
# The map holds errors as multiples of the bound. This one stands for NaN, infinity and all that is larger.
MAP_CEILING = 1e6


@dataclass(frozen=True)
class ErrorLocation:
    """The values whose error is beyond a limit."""

    count: int
    worst: str
    pattern: str | None
    error_map: dict[str, Any]


def locate(got: torch.Tensor, expected: Expected, limit: float) -> ErrorLocation:
    shape = tuple(got.shape) or (1,)
    rows, columns = math.prod(shape[:-1]), shape[-1]
    height, width = min(rows, MAP_ROWS), min(columns, MAP_COLUMNS)
    cells = torch.zeros(height * width, dtype=torch.float64, device=got.device)
    count, worst, worst_at, corners = 0, -1.0, 0, []
    start = 0
    for difference, _ in expected.differences(got):
        errors = difference.abs()
        places = torch.arange(start, start + len(errors), device=got.device)
        cell = places // columns * height // rows * width + places % columns * width // columns
        cells.scatter_reduce_(0, cell, errors, "amax")
        if (largest := float(errors.max())) > worst:
            worst, worst_at = largest, start + int(errors.argmax())
        if len(beyond := places[errors > limit]):
            count += len(beyond)
            axes = [beyond, *_unravel(beyond, shape)]
            corners += [[int(axis.min()) for axis in axes], [int(axis.max()) for axis in axes]]
        start += len(errors)
    spans = [range(min(axis), max(axis) + 1) for axis in zip(*corners, strict=True)]
    values = (each.detach().to_dense().reshape(-1)[worst_at].item() for each in (got, expected.values))
    found, wanted = _told_apart(*values)
    multiples = (cells / limit).nan_to_num(0).clamp_max(MAP_CEILING).view(height, width).tolist()
    return ErrorLocation(
        count,
        f"at {_unravel(worst_at, shape)}, is {found} where the reference has {wanted}",
        _pattern(count, spans[0], spans[1:], shape) if count else None,
        {"shape": list(got.shape), "cells": [[float(f"{each:.2g}") for each in row] for row in multiples]},
    )


def _told_apart(*values: complex) -> list[str]:
    """Prints floats with three digits, or with as many more as it takes to show that they differ."""
    for digits in range(3, 18):
        texts = [str(each) if isinstance(each, int) else f"{each:.{digits}g}" for each in values]
        if len(set(texts)) == len(texts):
            break
    return texts


def _unravel(place: Any, shape: Sequence[int]) -> list[Any]:
    return [place // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape)]


def _pattern(count: int, flat: range, box: Sequence[range], shape: Sequence[int]) -> str | None:
    """Names the smallest box around the wrong values, if they fill it. A few may be right by chance."""
    if count == math.prod(shape):
        return None
    partial = [axis for axis, span in enumerate(box) if len(span) < shape[axis]]
    if partial and 2 * count > math.prod(map(len, box)) and len(shape) > 1:
        height, width = map(len, box[-2:])
        if len(partial) == 1 and count > 1:
            (axis,) = partial
            if axis >= len(shape) - 2:
                return _span(box[axis], shape[axis], "column" if axis == len(shape) - 1 else "row")
            return f"{_span(box[axis], shape[axis], 'slice')} of axis {axis}"
        if height > 1 and width > 1:
            tiles = math.prod(map(len, box[:-2]))
            tile = f"one {height} x {width} tile" if tiles == 1 else f"{tiles} tiles of {height} x {width}"
            return f"{tile}, starting at {[span.start for span in box]}"
    if 2 * len(flat) <= math.prod(shape) + 1 and 2 * count > len(flat):
        return _span(flat, math.prod(shape), "element")
    return None


def _span(span: range, size: int, noun: str) -> str:
    if span.start == 0 or span.stop == size:
        end = "first" if span.start == 0 else "last"
        return f"the {end} {noun}" if len(span) == 1 else f"the {end} {len(span):,} {noun}s"
    return f"{noun} {span.start:,}" if len(span) == 1 else f"{noun}s {span.start:,} to {span[-1]:,}"

"""Each benchmark here tunes one table in configurations/. Its axes are the keys that ``tuned`` looks up."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import torch
import triton

from warpwatch.bench import Case, Skip, benchmark

from .. import mxfp8_matmul, softmax, vector_add
from ..softmax_kernels import softmax_with
from ..tuned import architecture

Choice = dict[str, int]


def with_candidates(case: Case, kernel: Callable[..., torch.Tensor], choices: Iterable[Choice]) -> Case:
    return replace(
        case,
        providers={
            " ".join(f"{key}={value}" for key, value in choice.items()): partial(kernel, **choice)
            for choice in choices
        },
    )


@benchmark(name="add", size=[2**power for power in (18, *range(20, 27), 28)])
def tune_add(size: int, device: torch.device) -> Case:
    shapes = [(512, 4), (1024, 4), (1024, 8), (2048, 8), (2048, 16), (4096, 16), (4096, 32), (8192, 32)]
    choices = [{"block": block, "warps": warps} for block, warps in shapes]
    return with_candidates(vector_add.vector_add(size, device), vector_add.add_with, choices)


def softmax_choices(width: int) -> Iterator[Choice]:
    whole, aligned = triton.next_power_of_2(width), width % 16 == 0
    if whole <= 16_384:
        for tile in sorted({max(whole, each) for each in (1024, 2048, 4096)}):
            for per_thread in (8, 16, 32) if whole < 8192 else (32, 64):
                yield {"rows": tile // whole, "block": whole, "warps": tile // per_thread // 32, "line": 1}
    if whole >= 8192 or not aligned:
        for block in sorted({min(whole, each) for each in (2048, 4096, 8192, 16_384)}):
            for per_thread in (16, 32) if block < 2048 else (32, 64):
                for line in (1,) if aligned else (16, 32):
                    choice = {"rows": 1, "block": block, "warps": block // per_thread // 32, "line": line}
                    yield choice
                    if aligned and block < whole:
                        yield choice | {"maxnreg": 48 if per_thread == 32 else 88}


@benchmark(
    name="softmax",
    cases=[{"size": width, "aligned": width % 16 == 0} for width in softmax.WIDTHS],
    bits=[32, 16],
)
def tune_softmax(size: int, aligned: bool, bits: int, device: torch.device) -> Case:
    dtype = torch.float32 if bits == 32 else torch.bfloat16
    case = softmax.softmax_case(softmax.elements(device) // size, size, dtype, device)
    return with_candidates(case, softmax_with, softmax_choices(size))


def mxfp8_choices(size: int, ctas: int) -> Iterator[Choice]:
    hopper = architecture() == 90
    # For each tile width, the most pipeline stages that fit in shared memory.
    deepest = {64: 8, 128: 8, 256: 5} if hopper else {128: 6, 256: 4 if ctas == 1 else 6}
    if size <= 2048:
        yield from ({"columns": each, "stages": deepest[each], "band": 8, "strip": 64} for each in deepest)
        return
    default = {
        "columns": 256,
        "stages": deepest[256],
        "band": 16 // ctas,
        "strip": 64,
        "overlap": int(hopper),
    }
    yield default
    # Vary one setting at a time. With many more candidates, each would get too few samples to tell them
    # apart.
    yield from (default | {"band": group_m // ctas} for group_m in (8, 32))
    yield from (default | {"strip": 32}, default | {"strip": 128, "stages": deepest[256] - 1})
    if hopper:
        yield default | {"overlap": 0}


@benchmark(name="mxfp8", size=[2**power for power in range(9, 15)], ctas=[1, 2])
def tune_mxfp8(size: int, ctas: int, device: torch.device) -> Case:
    kernel = partial(mxfp8_matmul.matmul_with, ctas=ctas)
    return with_candidates(mxfp8_matmul.mxfp8_matmul(size, device), kernel, mxfp8_choices(size, ctas))


@benchmark(name="mxfp8_portable", size=[2**power for power in range(9, 15)])
def tune_mxfp8_portable(size: int, device: torch.device) -> Case:
    if mxfp8_matmul.has_gluon_kernel():
        raise Skip("this GPU runs the Gluon kernel")
    tiles = [(64, 64, 128, 4), (64, 128, 64, 4), (128, 128, 64, 4), (128, 128, 64, 8), (128, 128, 128, 8)]
    keys = ("rows", "columns", "depth", "warps", "stages")
    choices = (dict(zip(keys, (*tile, stages), strict=True)) for tile in tiles for stages in (2, 3))
    return with_candidates(mxfp8_matmul.mxfp8_matmul(size, device), mxfp8_matmul.portable_with, choices)

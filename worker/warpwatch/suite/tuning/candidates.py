"""Each benchmark here tunes one table in configurations/. Its axes are the keys that ``tuned`` looks up."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import torch
import triton

from warpwatch.bench import Case, Skip, benchmark

from .. import mxfp8_matmul, softmax, vector_add
from ..softmax_kernels import softmax_with
from ..tables import Choice
from ..tuned import architecture, has_softmax_cluster, tuned

# This provider is timed beside the candidates, to show how good the winner is.
PEER = "torch"
FUSED_KEYS = ("rows", "columns", "depth", "warps", "stages", "splits", "upcast_first")


def with_candidates(
    case: Case, kernel: Callable[..., torch.Tensor], present: Choice, choices: Iterable[Choice]
) -> Case:
    """The present configuration always takes part, so that tuning never makes a kernel slower."""
    distinct = {frozenset(choice.items()): choice for choice in (*choices, present)}
    providers = {
        " ".join(f"{key}={value}" for key, value in choice.items()): partial(kernel, **choice)
        for choice in distinct.values()
    }
    return replace(case, providers={**providers, PEER: case.providers[PEER]})


def fused_choices(*settings: tuple[int, ...]) -> list[Choice]:
    return [dict(zip(FUSED_KEYS, each, strict=False)) for each in settings]


def specialised_choices(size: int) -> list[Choice]:
    """Hopper's fused kernels, for a skinny shape with ``size`` rows or for a small square one."""
    settings: dict[int, list[tuple[int, ...]]] = {
        16: [(16, 64, 256, 8, 4, 1), (16, 64, 256, 8, 6, 1), (16, 64, 256, 8, 6, 1, 1)],
        32: [(32, 64, 256, 8, 4, 1), (32, 64, 256, 8, 4, 1, 1), (32, 64, 256, 8, 6, 1, 1)],
        64: [(64, 64, 256, 8, 4, 1, 1), (64, 64, 128, 8, 8, 1, 1), (64, 128, 256, 8, 3, 2, 1)],
        128: [(128, 64, 128, 8, 4, 1, 1), (128, 128, 128, 8, 4, 2, 1)],
        512: [(32, 64, 256, 8, 2, 1)],
        1024: [(128, 64, 128, 8, 4, 1, 1), (64, 128, 128, 8, 6, 1, 1)],
        2048: [(256, 128, 128, 8, 2, 1, 1), (128, 128, 128, 8, 4, 1, 1)],
    }
    choices = fused_choices(*settings.get(size, []))
    if size <= 128:
        # More stages are slower. More of the last ones then arrive together, and wait for the consumers.
        (choice,) = fused_choices((size, 64, 512, 8, 3, 1) if size <= 64 else (size, 64, 256, 8, 4, 1))
        choices += [choice | {"fp8": 1}, choice | {"fp8": 1, "overlap": 1}]
    return [each | {"specialised": 1} for each in choices]


def skinny_choices(rows: int) -> list[Choice]:
    """The plain fused kernel. B has too few tiles to give each SM two programs, so most of these split K."""
    # In each list, the last two fit the 99 KiB of shared memory that consumer GPUs have.
    if rows <= 32:
        return fused_choices(
            (rows, 64, 256, 4, 6, 1),
            (rows, 64, 512, 4, 4, 1),
            (rows, 128, 256, 8, 5, 2),
            (rows, 128, 256, 8, 3, 4),
            (rows, 64, 256, 4, 3, 2, 1),
            (rows, 128, 128, 4, 4, 4, 1),
            (rows, 64, 256, 4, 4, 2),
            (rows, 128, 128, 4, 4, 4),
        )
    return fused_choices(
        (rows, 128, 256, 8, 3, 2),
        (rows, 128, 128, 4, 3 if rows == 64 else 2, 4, 1),
        (rows, 256, 128, 8, 3, 4, 1),
        (rows, 128, 256, 8, 4 if rows == 64 else 2, 2, 1),
        (64, 128, 128, 4, 3, 2, 1),
        (64, 64, 256, 4, 3, 128 // rows),
        (64, 128, 128, 4, 3, 256 // rows),
    )


@benchmark(name="mxfp8_skinny", size=mxfp8_matmul.SKINNY_ROWS)
def tune_mxfp8_skinny(size: int, device: torch.device) -> Case:
    case = mxfp8_matmul.mxfp8_skinny(size, mxfp8_matmul.SKINNY_SIZE, mxfp8_matmul.SKINNY_SIZE, device)
    choices = specialised_choices(size) if architecture() == 90 else skinny_choices(size)
    return with_candidates(case, mxfp8_matmul.matmul_with, tuned("mxfp8_skinny", size), choices)


def one_launch_choices(size: int) -> list[Choice]:
    """These make 128 or 256 tiles, since most GPUs have between 100 and 200 SMs."""
    if size == 512:
        return fused_choices(
            (16, 128, 128, 4, 4, 1), (32, 64, 256, 4, 3, 1), (32, 64, 512, 4, 1, 1), (16, 64, 256, 4, 3, 1)
        )
    if size == 1024:
        return fused_choices(
            (64, 128, 256, 8, 3, 1),
            (64, 128, 256, 8, 4, 1),
            (64, 128, 128, 4, 4, 1),
            (64, 64, 256, 4, 3, 1),
            (32, 128, 128, 4, 4, 1),
            (32, 128, 256, 8, 3, 1),
        )
    return []


def mxfp8_choices(size: int, ctas: int) -> Iterator[Choice]:
    hopper = architecture() == 90
    if ctas == 1:
        yield from specialised_choices(size) if hopper else one_launch_choices(size)
    # For each tile width, the most pipeline stages that fit in shared memory.
    deepest = {64: 8, 128: 8, 256: 5} if hopper else {128: 6, 256: 4 if ctas == 1 else 6}
    if size <= 2048:
        widths = [each for each in deepest if each <= size // 4]
        yield from ({"columns": each, "stages": deepest[each], "band": 8, "strip": 64} for each in widths)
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
    mxfp8_matmul.require_gluon_kernel(ctas)
    case, kernel = mxfp8_matmul.mxfp8_matmul(size, device), partial(mxfp8_matmul.matmul_with, ctas=ctas)
    return with_candidates(case, kernel, tuned("mxfp8", size, ctas=ctas), mxfp8_choices(size, ctas))


@benchmark(name="mxfp8_portable", size=[2**power for power in range(9, 15)])
def tune_mxfp8_portable(size: int, device: torch.device) -> Case:
    if mxfp8_matmul.has_gluon_kernel():
        raise Skip("this GPU runs the Gluon kernel")
    tiles = [(64, 64, 128, 4), (64, 128, 64, 4), (128, 128, 64, 4), (128, 128, 64, 8), (128, 128, 128, 8)]
    keys = ("rows", "columns", "depth", "warps", "stages")
    choices = [dict(zip(keys, (*tile, stages), strict=True)) for tile in tiles for stages in (2, 3)]
    case, present = mxfp8_matmul.mxfp8_matmul(size, device), tuned("mxfp8_portable", size)
    return with_candidates(case, mxfp8_matmul.matmul_with, present, choices + one_launch_choices(size))


def cluster_choices(whole: int, bits: int, line: int) -> Iterator[Choice]:
    for ctas, per_thread in product((4, 8, 16), (32, 64)):
        if not 2 <= (warps := whole // ctas // per_thread // 32) <= 8:
            continue
        packed = {"packed": 1} if bits == 16 and per_thread == 64 else {}
        choice = {"rows": 1, "block": whole // ctas, "warps": warps, "line": line, **packed}
        yield (choice := choice | {"prefetch_mib": 4, "cluster": 1})
        if ctas == 16 and line == 1:
            # ptxas takes a few registers too many for these, and an SM then holds one CTA fewer.
            held = 32 if packed else per_thread
            for spare in (16, 32) if packed else (16,):
                yield (capped := choice | {"maxnreg": held + spare})
                if whole > 131_072:
                    yield from (capped | {"prefetch_mib": mib, "prefetch_after": 1} for mib in (2, 4))


def softmax_choices(width: int, bits: int, present: Choice) -> Iterator[Choice]:
    whole, aligned = triton.next_power_of_2(width), width % 16 == 0
    # An unaligned row is read in lines of a sector or more.
    line = 1 if aligned else 32 if bits == 32 else 16
    if whole <= 16_384:
        for tile in sorted({max(whole, each) for each in (1024, 4096)}):
            for per_thread in (8, 16, 32) if whole < 8192 else (32, 64):
                choice = {"rows": tile // whole, "block": whole, "warps": tile // per_thread // 32, "line": 1}
                yield choice
                if whole >= 8192 and architecture() >= 90:
                    yield choice | {"prefetch_mib": 8}
    # A program takes a part of one row, with 32 or 64 elements for each thread.
    shapes = [(2048, 2), (4096, 4), (8192, 8), (4096, 2), (8192, 4), *[(16_384, 8)] * (bits == 16)]
    parts = [
        {"rows": 1, "block": block, "warps": warps, "line": line}
        | ({"packed": 1} if bits == 16 and block == 64 * 32 * warps else {})
        for block, warps in shapes
        if 4 * block <= whole
    ]
    if not aligned and not parts:
        parts = [{"rows": 1, "block": whole, "warps": warps, "line": line} for warps in (1, 2)]
    if has_clusters := has_softmax_cluster(architecture()):
        yield from cluster_choices(whole, bits, line)
    if whole < 16_384 or not has_clusters:
        yield from parts
        if architecture() >= 90:
            yield from (choice | {"prefetch_mib": 4} for choice in parts)
    if architecture() >= 90:
        yield present | {"prefetch_mib": 8 if parts else 4}


@benchmark(
    name="softmax",
    cases=[{"size": width, "aligned": width % 16 == 0} for width in softmax.WIDTHS],
    bits=[32, 16],
)
def tune_softmax(size: int, aligned: bool, bits: int, device: torch.device) -> Case:
    dtype = torch.float32 if bits == 32 else torch.bfloat16
    case = softmax.softmax_case(softmax.elements(device) // size, size, dtype, device)
    present = tuned("softmax", size, bits=bits, aligned=aligned)
    return with_candidates(case, softmax_with, present, softmax_choices(size, bits, present))


@benchmark(name="add", size=[2**power for power in (18, *range(20, 27), 28)])
def tune_add(size: int, device: torch.device) -> Case:
    shapes = [(512, 4), (1024, 4), (1024, 8), (2048, 8), (2048, 16), (4096, 16), (4096, 32), (8192, 32)]
    choices = [{"block": block, "warps": warps} for block, warps in shapes]
    case = vector_add.vector_add(size, device)
    return with_candidates(case, vector_add.add_with, tuned("add", size), choices)

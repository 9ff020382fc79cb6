"""One vector add under four conditions: by stride, by alignment, from L2, and on its first call."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
import triton
import triton.language as tl

from warpwatch.bench import Case, Provider, benchmark

from ..vector_add import add, add_blocks, add_with

BLOCK = 1024
Add = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def adding(n: int, device: torch.device, providers: dict[str, Add | Provider], warm: bool = False) -> Case:
    return Case(
        inputs=lambda: (torch.randn(n, device=device), torch.randn(n, device=device)),
        providers=providers,
        reference=lambda x, y: x.double() + y.double(),
        tolerance=1e-6,
        bytes=3 * n * 4,
        flops=n,
        cache="warm" if warm else "cold",
    )


@triton.jit
def add_strided(
    left: tl.tensor,
    right: tl.tensor,
    total: tl.tensor,
    stride: int,
    steps: int,
    REVERSED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    # Down the columns of a steps x stride matrix: every element is added once, whatever the stride.
    turns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    places = turns % steps * stride + turns // steps
    if REVERSED:
        places = steps * stride - 1 - places
    tl.store(total + places, tl.load(left + places) + tl.load(right + places))


def strided_add(x: torch.Tensor, y: torch.Tensor, stride: int, backwards: bool) -> torch.Tensor:
    total = torch.empty_like(x)
    add_strided[(x.numel() // BLOCK,)](x, y, total, stride, x.numel() // stride, backwards, BLOCK)
    return total


@benchmark(stride=[2**power for power in range(10)], sweep="stride", quick={"stride": [1, 2, 8, 512]})
def add_by_stride(stride: int, device: torch.device) -> Case:
    """Neighbouring threads take elements a stride apart. The distance costs; the direction does not."""
    ways = {"forward": False, "reversed": True}
    return adding(
        2**24 if device.type == "cuda" else 2**13,
        device,
        {name: partial(strided_add, stride=stride, backwards=back) for name, back in ways.items()},
    )


@benchmark(
    cases=[{"n": n, "aligned": n % 16 == 0} for n in (98_432, 98_430, 2**24, 2**24 - 2)],
    sweep="aligned",
    quick={"n": [98_432, 98_430]},
)
def add_by_alignment(n: int, aligned: bool, device: torch.device) -> Case:
    """Where n is no multiple of 16, the mask may end inside a vector, so Triton loads element by element."""
    return adding(n, device, {"triton": partial(add_with, block=BLOCK, warps=4)})


@benchmark(n=[2**power for power in range(18, 26)], l2=["cold", "warm"], sweep="n", quick={"n": [2**21]})
def add_by_cache(n: int, l2: str, device: torch.device) -> Case:
    """One set of buffers over and over, against many in rotation. What stays in L2 outruns the memory."""
    return adding(n, device, {"triton": add}, warm=l2 == "warm")


def first_add(x: torch.Tensor, y: torch.Tensor, in_memory: bool, on_disk: bool) -> torch.Tensor:
    # Reading a value waits for the GPU, so the host's work from here on falls between the timer's events.
    x[0].item()
    kernel = add_blocks if in_memory else triton.jit(add_blocks.fn)
    total = torch.empty_like(x)
    with triton.knobs.compilation.scope():
        triton.knobs.compilation.always_compile = not on_disk
        kernel[(triton.cdiv(x.numel(), BLOCK),)](x, y, total, x.numel(), BLOCK=BLOCK)
    return total


@benchmark
def first_call(device: torch.device) -> Case:
    """A small add, host's work included: compiled afresh, loaded from Triton's cache on disk, and loaded."""
    held = {"compile": (False, False), "disk_cache": (False, True), "loaded": (True, True)}
    providers: dict[str, Add | Provider] = {
        name: Provider(partial(first_add, in_memory=in_memory, on_disk=on_disk), graph=False)
        for name, (in_memory, on_disk) in held.items()
    }
    # With no bytes or FLOPs, the pages chart the time.
    return replace(adding(4 * BLOCK, device, providers, warm=True), bytes=None, flops=None)

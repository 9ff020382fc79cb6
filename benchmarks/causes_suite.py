"""Twelve healthy benchmarks. causes.py copies this file into a repository, and slows one in each commit."""

import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from warpwatch.bench import Case, Skip, benchmark

ALONG = gl.constexpr(gl.BlockedLayout([1, 1], [1, 32], [4, 1], [1, 0]))
DOWN = gl.constexpr(gl.BlockedLayout([1, 1], [32, 1], [1, 4], [0, 1]))
SIDE = 4096


def matrix_case(device, provider, reference, make=torch.randn, count=1, flops=None, **options):
    """A case on square matrices. With no GPU they have few rows, since the kernels are only compiled."""
    side = SIDE if device.type == "cuda" else 128
    size_bytes = make(1, 1, device=device).element_size() * side**2
    return Case(
        inputs=lambda: tuple(make(side, side, device=device) for _ in range(count)),
        providers={"triton": provider},
        reference=reference,
        bytes=(count + 1) * size_bytes,
        flops=flops and flops(side),
        **options,
    )


@triton.jit
def add_rows(left, right, total, N: tl.constexpr):
    row, columns = tl.program_id(0), tl.arange(0, N)
    near = tl.load(left + row * N + columns)
    far = tl.load(right + row * N + columns)
    tl.store(total + row * N + columns, near + far)


def symmetric(*shape, device):
    square = torch.randn(*shape, device=device)
    return square + square.T


@benchmark
def add_symmetric(device):
    def run(x, y):
        add_rows[(len(x),)](x, y, total := torch.empty_like(x), len(x), num_warps=8)
        return total

    return matrix_case(device, run, lambda x, y: x.double() + y.double(), symmetric, count=2)


@triton.jit
def softmax_rows(source, target, N: tl.constexpr):
    places = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(source + places)
    powers = tl.exp(row - tl.max(row))
    tl.store(target + places, powers / tl.sum(powers))


def softmax_of(x):
    return x.double().softmax(1)


@benchmark
def softmax_in_registers(device):
    def run(x):
        softmax_rows[(len(x),)](x, y := torch.empty_like(x), len(x), num_warps=2)
        return y

    return matrix_case(device, run, softmax_of)


@gluon.jit
def transpose_tiles(source, target, side):
    top, left = gl.program_id(1) * 32, gl.program_id(0) * 32
    rows = top + gl.arange(0, 32, gl.SliceLayout(1, ALONG))[:, None]
    columns = left + gl.arange(0, 32, gl.SliceLayout(0, ALONG))[None, :]
    tile = gl.allocate_shared_memory(gl.float32, [32, 32], gl.SwizzledSharedLayout(1, 1, 32, [1, 0]))
    tile.store(gl.load(source + rows * side + columns))
    down = top + gl.arange(0, 32, gl.SliceLayout(1, DOWN))[:, None]
    across = left + gl.arange(0, 32, gl.SliceLayout(0, DOWN))[None, :]
    turned = tile.load(DOWN)
    gl.store(target + across * side + down, turned)


@benchmark
def transpose(device):
    def run(x):
        if triton.knobs.runtime.interpret:
            raise Skip("The interpreter has no Gluon.")
        transpose_tiles[(len(x) // 32, len(x) // 32)](x, y := torch.empty_like(x), len(x), num_warps=4)
        return y

    return matrix_case(device, run, torch.t)


@triton.jit
def clamp_blocks(source, target, clipped, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + places)
    tl.store(target + places, tl.minimum(values, 2.5))


@benchmark
def clamp(device):
    clipped = torch.zeros(1024, dtype=torch.int32, device=device)

    def run(x):
        clamp_blocks[(x.numel() // 1024,)](x, y := torch.empty_like(x), clipped, 1024)
        return y

    return matrix_case(device, run, lambda x: x.clamp(max=2.5))


@triton.jit
def scale_blocks(source, target, factor, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + places, tl.load(source + places) * factor)


def scaled(x, factor):
    scale_blocks[(x.numel() // 1024,)](x, y := torch.empty_like(x), factor, 1024)
    return y


@benchmark
def scale_once(device):
    return matrix_case(device, lambda x: scaled(x, -2.0), lambda x: -2 * x)


@triton.jit
def invert_bytes(source, target, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + places, mask=places < count)
    tl.store(target + places, ~values)


@benchmark
def invert(device):
    def run(x):
        invert_bytes[(x.numel() // 4096,)](x, y := torch.empty_like(x), x.numel(), 4096)
        return y

    def make(*shape, device):
        return torch.randint(-128, 128, shape, dtype=torch.int8, device=device)

    return matrix_case(device, run, torch.bitwise_not, make)


@triton.jit
def multiply_tiles(a, b, c, size, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    depths = tl.arange(0, DEPTH)
    total = tl.zeros((TILE, TILE), tl.float32)
    for depth in range(0, size, DEPTH):
        left = tl.load(a + rows[:, None] * size + depth + depths[None, :])
        right = tl.load(b + (depth + depths[:, None]) * size + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * size + columns[None, :], total.to(tl.bfloat16))


def matmul_case(device, kernel, **settings):
    def run(a, b):
        def grid(chosen):
            return len(a) // chosen["TILE"], len(a) // chosen["TILE"]

        kernel[grid](a, b, c := torch.empty_like(a), len(a), **settings)
        return c

    def make(*shape, device):
        return torch.randn(*shape, dtype=torch.bfloat16, device=device)

    return matrix_case(device, run, lambda a, b: a.double() @ b.double(), make, 2, lambda side: 2 * side**3)


@benchmark
def matmul_tiled(device):
    return matmul_case(device, multiply_tiles, TILE=128, DEPTH=64)


CONFIGS = [
    triton.Config({"TILE": 128, "DEPTH": 64}, num_warps=8),
    triton.Config({"TILE": 64, "DEPTH": 32}, num_warps=4),
]
multiply_tuned = triton.autotune(CONFIGS, key=["size"])(multiply_tiles)


@benchmark
def matmul_tuned(device):
    return matmul_case(device, multiply_tuned)


@benchmark
def scale_by_tensor(device):
    stored_factor = torch.tensor(3.0, device=device)

    def run(x):
        factor = 3.0
        return scaled(x, factor)

    return matrix_case(device, run, lambda x: stored_factor * x)


@triton.jit
def root_blocks(source, target, steps, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    squares = tl.abs(tl.load(source + places)) + 1
    roots = tl.sqrt(squares)
    for _ in range(steps):
        roots = (roots + squares / roots) / 2
    tl.store(target + places, roots)


@benchmark
def newton_root(device):
    def run(x):
        root_blocks[(x.numel() // 1024,)](x, y := torch.empty_like(x), steps=2, BLOCK=1024)
        return y

    return matrix_case(device, run, lambda x: (x.double().abs() + 1).sqrt())


@benchmark
def matmul_pipelined(device):
    return matmul_case(device, multiply_tiles, TILE=128, DEPTH=32, num_warps=8, num_stages=4)


@benchmark
def softmax_fused(device):
    def run(x):
        if x.shape[1] > 8192:
            powers = (x - x.amax(1, keepdim=True)).exp()
            return powers / powers.sum(1, keepdim=True)
        softmax_rows[(len(x),)](x, y := torch.empty_like(x), len(x), num_warps=8)
        return y

    return matrix_case(device, run, softmax_of)

"""The changes that causes.py commits to causes_suite.py, each with the cause that should be named first."""

from typing import NamedTuple


class Planted(NamedTuple):
    """A commit. ``causes`` are the right kinds or names of its first cause, and ``line`` is its text."""

    benchmark: str
    subject: str
    old: str
    new: str
    causes: tuple[str, ...]
    line: str | None = None


COMMITS = [
    Planted(
        "add_symmetric",
        "Read the symmetric operand by columns",
        "tl.load(right + row * N + columns)",
        "tl.load(right + columns * N + row)",
        ("uncoalesced_loads",),
        "far = tl.load",
    ),
    Planted(
        "softmax_in_registers",
        "Limit the softmax's registers",
        "num_warps=2)",
        "num_warps=2, maxnreg=32)",
        ("spills",),
    ),
    Planted(
        "transpose",
        "Drop the swizzle of the transposed tile",
        "SwizzledSharedLayout(1, 1, 32,",
        "SwizzledSharedLayout(1, 1, 1,",
        ("bank_conflicts", "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum"),
        "tile.load(DOWN)",
    ),
    Planted(
        "clamp",
        "Count the clipped values",
        "    tl.store(target + places, tl.minimum(",
        "    tl.atomic_add(clipped + places % 8, 1, mask=values > 2.5)\n"
        "    tl.store(target + places, tl.minimum(",
        ("atomics", "atomic_contention"),
        "tl.atomic_add",
    ),
    Planted(
        "scale_once", "Negate in a kernel of its own", "scaled(x, -2.0)", "scaled(x, 2.0).neg()", ("kernels",)
    ),
    Planted(
        "invert",
        "Compile one kernel for every count of bytes",
        "@triton.jit\ndef invert_bytes",
        '@triton.jit(do_not_specialize=["count"])\ndef invert_bytes',
        ("global_loads", "narrow_loads"),
        "mask=places < count",
    ),
    Planted("matmul_tiled", "Use smaller tiles", "TILE=128, DEPTH=64)", "TILE=32, DEPTH=64)", ("TILE",)),
    Planted(
        "matmul_tuned",
        "Tune over smaller tiles",
        '{"TILE": 128, "DEPTH": 64}, num_warps=8',
        '{"TILE": 32, "DEPTH": 32}, num_warps=2',
        ("autotune",),
    ),
    Planted(
        "scale_by_tensor",
        "Read the factor from the GPU",
        "factor = 3.0",
        "factor = stored_factor.item()",
        ("host",),
        "stored_factor.item()",
    ),
    Planted("newton_root", "Take more Newton steps", "steps=2,", "steps=40,", ("other",), "squares / roots"),
    Planted("matmul_pipelined", "Turn the pipeline off", "num_stages=4", "num_stages=1", ("stages",)),
    Planted(
        "softmax_fused", "Leave wide rows to PyTorch", "x.shape[1] > 8192", "x.shape[1] > 64", ("kernels",)
    ),
]

# These were written after the ranking, without looking at it.
LATER_COMMITS = [
    Planted(
        "add_symmetric",
        "Transpose the symmetric operand first",
        "(x, y, total :=",
        "(x, y.T.contiguous(), total :=",
        ("kernels",),
    ),
    Planted(
        "softmax_fused",
        "Take the powers in double precision",
        "tl.exp(row - tl.max(row))",
        "tl.exp((row - tl.max(row)).to(tl.float64)).to(tl.float32)",
        ("other",),
        "tl.exp(",
    ),
    Planted(
        "clamp",
        "Deal the elements out to the programs",
        "clipped, BLOCK: tl.constexpr):\n    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)",
        "clipped, BLOCK: tl.constexpr):\n"
        "    places = tl.program_id(0) + tl.arange(0, BLOCK) * tl.num_programs(0)",
        ("uncoalesced_loads", "uncoalesced_stores"),
    ),
    Planted(
        "scale_once",
        "Scale in double precision",
        "scaled(x, -2.0)",
        "scaled(x.double(), -2.0).float()",
        ("kernels",),
    ),
    Planted(
        "invert",
        "Use tiny blocks",
        "// 4096,)](x, y := torch.empty_like(x), x.numel(), 4096)",
        "// 128,)](x, y := torch.empty_like(x), x.numel(), 128)",
        ("BLOCK", "grid"),
    ),
    Planted(
        "matmul_tiled",
        "Give each tile two warps",
        "TILE=128, DEPTH=64)",
        "TILE=128, DEPTH=64, num_warps=2)",
        ("spills", "warps"),
    ),
    Planted(
        "scale_by_tensor",
        "Wait for the GPU after scaling",
        "return scaled(x, factor)",
        "y = scaled(x, factor)\n        torch.cuda.synchronize()\n        return y",
        ("host",),
        "torch.cuda.synchronize()",
    ),
    Planted(
        "newton_root",
        "Exchange the roots atomically",
        "tl.store(target + places, roots)",
        "tl.atomic_xchg(target + places, roots)",
        ("atomics", "atomic_contention"),
        "tl.atomic_xchg",
    ),
    Planted(
        "matmul_pipelined",
        "Take shallower steps",
        "DEPTH=32, num_warps=8",
        "DEPTH=16, num_warps=8",
        ("DEPTH",),
    ),
]

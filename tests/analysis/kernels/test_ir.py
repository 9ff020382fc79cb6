"""The summary of a kernel's code, and the difference between two."""

import random
import re
import time

import pytest

from warpwatch.analysis.kernels.ir_diff import MOST_LINES, diff_listings, diff_results
from warpwatch.analysis.kernels.ir_summary import summarise, widths
from warpwatch.cli.example import recorded_runs
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.run import Result


def kernel(name="k", **code):
    return Kernel(name=name, code=code)


@pytest.fixture(scope="module")
def matmul():
    """The upcast kernel and the matmul, as Triton compiled them for an H100."""
    return next(r for run in recorded_runs() for r in run.results if r.provider == "1cta")


@pytest.mark.parametrize(
    ("ptx", "loads", "stores"),
    [
        ("@%p1 ld.global.v4.b32 { %r1, %r2, %r3, %r4 }, [ %rd1 + 0 ];", {128: 1}, {}),
        ("@!%p1 ld.global.nc.L1::evict_last.L2::128B.v2.f64 {%fd1, %fd2}, [%rd1];", {128: 1}, {}),
        ("{ ld.volatile.global.u8 %rs1, [%rd1]; st.global.v8.b32 [%rd2], {%r1}; }", {8: 1}, {256: 1}),
        ("cp.async.cg.shared.global [ %r1 + 0 ], [ %rd1 + 0 ], 0x10, %r2;", {128: 1}, {}),
        ("ld.shared.v4.b32 %r1, [%r2]; ld.param.b64 %rd1, [p]; // ld.global.b32", {}, {}),
    ],
)
def test_widths_are_those_of_global_accesses(ptx, loads, stores):
    assert widths(ptx) == (loads, stores)


def test_a_matmul_shows_its_mma_tma_and_layouts(matmul):
    summary = summarise(matmul.kernels[-1])
    assert all(name.startswith("wgmma.mma_async.m64n") for name in summary.mma)
    assert sum(summary.mma.values()) == matmul.kernels[-1].code["ptx"].count("wgmma.mma_async")
    assert all(name.startswith("cp.async.bulk.tensor.2d") for name in summary.tma)
    assert len(summary.tma) == 2
    assert summary.layouts["#mma"].startswith("nvidia_mma<{versionMajor = 3")
    assert (summary.loads, summary.local_accesses) == ({}, 0)


def test_what_has_no_listing_is_unknown_and_not_none():
    summary = summarise(kernel(ttgir="module {}"))
    assert (summary.loads, summary.mma, summary.atomics, summary.layouts) == (None, None, None, {})


def test_names_locations_and_comments_make_no_difference(matmul):
    old = matmul.kernels[-1]
    ttgir = re.sub(r"%(\w+)", r"%new_\1", old.code["ttgir"]).replace(" : i32\n", " : i32 loc(#loc7)\n")
    ptx = re.sub(r"%(rd|r|p)(\d+)", r"%\g<1>1\2", old.code["ptx"]).replace(
        ";\n", "; // moved\n\t.loc 1 9 4\n"
    )
    texts = {"ttgir": ttgir + '#loc7 = loc("a.py":3:1)\n', "ptx": ptx}
    new = kernel("renamed", **{name: text.replace(old.name, "renamed") for name, text in texts.items()})
    assert [diff_listings(language, old, new).hunks for language in ("ttgir", "ptx")] == [[], []]


def test_one_new_instruction_is_one_line_with_its_number_and_context():
    old = [f"add.s32 %r{n + 1}, %r{n}, {n};" for n in range(20)]
    new = [*old[:10], "neg.s32 %r11, %r10;", *(f"add.s32 %r{n + 2}, %r{n + 1}, {n};" for n in range(10, 20))]
    diff = diff_listings("ptx", kernel(ptx="\n".join(old)), kernel(ptx="\n".join(new)))
    [hunk] = diff.hunks
    assert (diff.removed, diff.added, len(hunk)) == (0, 1, 7)
    assert [(line.base, line.head) for line in hunk[2:5]] == [(10, 10), (None, 11), (11, 12)]


def test_a_long_insertion_is_found_again_after_its_end():
    old = [f"add.s32 %r1, %r1, {n};" for n in range(1000)]
    new = [*old[:100], *["neg.s32 %r1, %r1;"] * 900, *old[100:]]
    diff = diff_listings("ptx", kernel(ptx="\n".join(old)), kernel(ptx="\n".join(new)))
    assert (diff.removed, diff.added) == (0, 900)


def test_long_listings_of_few_distinct_lines_are_quick_and_cut_short():
    choose = random.Random(0).choices
    old, new = (kernel(ptx="\n".join(choose(["mul.f32;", "add.f32;", "ex2.f32;"], k=5000))) for _ in range(2))
    started = time.process_time()
    diff = diff_listings("ptx", old, new)
    assert time.process_time() - started < 10
    assert (diff.truncated, sum(map(len, diff.hunks))) == (True, MOST_LINES)


def test_kernels_pair_by_name_and_then_by_order():
    def result(*names):
        kernels = [Kernel(name="torch"), *(kernel(name, ptx="ret;") for name in names)]
        return Result(benchmark="b", status="compiled", kernels=kernels)

    diffs = diff_results(result("old", "both"), result("both", "new", "more")).kernels
    pairs = [(each.base and each.base.kernel, each.head.kernel) for each in diffs]
    assert pairs == [("both", "both"), ("old", "new"), (None, "more")]

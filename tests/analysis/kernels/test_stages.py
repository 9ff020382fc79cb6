"""Listings differ in substance only where their operations do, and the hot loop is counted by itself."""

import pytest

from warpwatch.analysis.kernels.source import KIND_WORDS
from warpwatch.analysis.kernels.stages import diff_stages
from warpwatch.bench.device import sass

LOOPS = {
    "ptx": "ld.global.b32 %r1, [%rd1];\n$L__BB0_1:\n{body}@%p1 bra $L__BB0_1;\nret;",
    "sass": "    LDG.E R1, [R2]\n.L_x_0:\n{body}    @P0 BRA `(.L_x_0)\n    EXIT",
    "llir": "  %1 = load i32, ptr addrspace(1) %0\n7:\n{body}  br i1 %9, label %7, label %12\n12:",
}
SHARED_LOADS = {
    "ptx": "ld.shared.b32 %r2, [%r3];\n",
    "sass": "    LDS R4, [R5]\n    @!PT LDS RZ, [RZ]\n",
    "llir": "  %8 = load i32, ptr addrspace(3) %2\n",
}


def listing(language, loads):
    return {language: LOOPS[language].format(body=SHARED_LOADS[language] * loads)}


@pytest.mark.parametrize("language", LOOPS)
def test_what_a_loop_gained_is_named(language):
    (diff,) = diff_stages(listing(language, 8), listing(language, 20), same_compiler=False)
    assert diff.changes == diff.in_hot_loop == ["shared-memory loads 8 → 20"]


@pytest.mark.parametrize(("opcode", "kind"), sass._KIND_OF.items())
def test_an_opcode_is_of_the_same_kind_here_as_on_its_source_line(opcode, kind):
    (diff,) = diff_stages(
        {"sass": "    EXIT"}, {"sass": f"    {opcode}.E R1, [R2]\n    EXIT"}, same_compiler=True
    )
    assert diff.changes == [f"{KIND_WORDS[kind]} 0 → 1"]


def test_a_few_instructions_are_a_difference_only_under_one_compiler():
    sides = listing("ptx", 40), listing("ptx", 44)
    assert [diff_stages(*sides, same_compiler=each)[0].differs for each in (False, True)] == [False, True]


def test_an_operation_that_moved_into_the_loop_is_a_difference():
    convert = "%5 = ttg.convert_layout %4 : tensor<64x64xbf16, #a> -> tensor<64x64xbf16, #b>\n"
    loop = "scf.for %i = %0 to %1 step %2 {{\n" + "  %3 = arith.addi %i, %2 : i32\n" * 5 + "{}}}\n"
    sides = ({"ttgir": each} for each in (convert + loop.format(""), loop.format(f"  {convert}")))
    (diff,) = diff_stages(*sides, same_compiler=False)
    assert (diff.changes, diff.in_hot_loop) == ([], ["ttg.convert_layout of 64x64xbf16 0 → 1"])


def test_another_number_of_warps_is_a_difference_in_ttgir():
    sides = ({"ttgir": f'module attributes {{"ttg.num-warps" = {warps} : i32}} {{'} for warps in (16, 2))
    assert diff_stages(*sides, same_compiler=True)[0].changes == ["num-warps 16 → 2"]


def test_an_unmasked_load_in_inline_assembly_is_a_load():
    load = r'  %3 = call i32 asm sideeffect "mov.u32 $0, 0x0;\0A\09ld.global.b32 { $0 }, [ $1 + 0 ];"(%2)'
    assert diff_stages({"llir": ""}, {"llir": load}, same_compiler=True)[0].changes == ["global loads 0 → 1"]


def test_under_one_compiler_another_function_is_a_difference_from_the_first_stage():
    call = '%2 = tt.extern_elementwise %1 {pure = true, symbol = "__nv_sinf"} : (f32) -> f32'
    sides = {"ttir": "%2 = math.exp %1 : f32"}, {"ttir": call}
    assert [diff_stages(*sides, same_compiler=each)[0].changes for each in (False, True)] == [
        [],
        ["math.exp operations 1 → 0", "__nv_sinf operations 0 → 1"],
    ]


def test_a_lost_alignment_is_a_difference_from_the_first_stage():
    hints = " {tt.divisibility = 16 : i32}", ""
    sides = ({"ttir": f"tt.func public @add(%x: !tt.ptr<f32>{each}) {{"} for each in hints)
    assert diff_stages(*sides, same_compiler=True)[0].changes == ["arguments that are multiples of 16 1 → 0"]


def test_a_loop_that_lost_instructions_has_not_grown():
    sides = listing("sass", 8), listing("sass", 20)
    assert [diff_stages(*sides[::n], same_compiler=False)[0].hot_loop_grew for n in (1, -1)] == [True, False]

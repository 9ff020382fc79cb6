"""msprof and Nsight Systems, and each kernel's share of the time."""

import shutil

import pytest

from warpwatch.formats.base.errors import FormatError
from warpwatch.formats.base.options import Options
from warpwatch.formats.detect import read_path
from warpwatch.formats.summary import kernel_shares


def test_msprof_gives_a_result_for_each_launch(read):
    results = read.file("msprof_details.csv")[0].results
    assert [result.time_ns for result in results] == [12_125, 1_250_500, 14_500, 3250, 300_000]
    shapes = {"core": "AI_VECTOR_CORE", "input_shapes": "64,1024;64,1024", "input_types": "FLOAT;FLOAT"}
    assert results[2].params == {**shapes, "launch": 2}
    expected = {"block_dim": 48, "aiv_time": 11_500, "aiv_vec_ratio": 0.25, "aiv_mte2_time": 9200}
    assert results[0].kernels[0].counters.items() >= expected.items()
    assert "aiv_time" not in results[4].kernels[0].counters


def test_pooling_joins_only_launches_on_the_same_shapes(read):
    results = read.file("msprof_details.csv", pool=True)[0].results
    assert [result.samples_ns for result in results] == [[12_125, 14_500], [1_250_500], [3250], [300_000]]


@pytest.mark.parametrize(
    ("columns", "cells", "counters"),
    [
        ("vec_exe_ratio,mac_exe_ratio,aicore_time(us)", "0.5,0,2", "aiv_vec_ratio aiv_mac_ratio aiv_time"),
        ("vec_ratio,mac_ratio,aicore_time(us)", "0,0.5,2", "aic_vec_ratio aic_mac_ratio aic_time"),
        (
            "aic_cube_ratio,aic_mte1_ratio_extra,Block Num",
            "0.5,0,2",
            "aic_mac_ratio aic_mte1_ratio block_dim",
        ),
    ],
)
def test_each_quantity_has_one_spelling(read, columns, cells, counters):
    [result] = read.results(f"Op Name,Task Duration(ms),{columns},\nAdd,1.5,{cells},\n")
    assert (result.time_ns, set(result.kernels[0].counters)) == (1.5e6, {"task_duration", *counters.split()})


def test_a_row_that_lacks_a_cell_is_left_out_and_noted(read):
    rows = ["Add,5,1,8"] * 5 + ["Add,1,8"] + ["Add,5,1,8"] * 5
    [run] = read.text(
        "\n".join(["Op Name,Task Duration(us),Task Wait Time(us),Block Dim", *rows, ""]), pool=True
    )
    assert run.results[0].samples_ns == [5000] * 10
    assert run.notes == [
        "Line 7 is left out: it has 3 cells and the header 4, so its figures cannot be placed."
    ]


def test_a_duration_without_a_unit_needs_one(read):
    table = "Op Name,Task Duration,Block Dim\nAdd,5,8\n"
    assert "line 1: 'Task Duration' names no unit" in read.error(table)
    assert read.results(table, unit="ms")[0].time_ns == 5e6


def test_op_statistic_gives_the_mean_launch(read):
    [run] = read.text("OP Type,Core Type,Count,Total Time(us),Ratio(%)\nAdd,AI_CORE,4,10.5,100\n")
    assert (run.source, run.results[0].time_ns, kernel_shares(run.results)[0].launches) == ("msprof", 2625, 4)


def test_a_timelines_folder_is_read_once(read, tmp_path):
    shutil.copy(read.files / "msprof_details.csv", tmp_path)
    (tmp_path / "task_time.csv").write_text("kernel_name,kernel_type,task_time(us)\nAdd,AI_CORE,12.5\n")
    assert read.file(tmp_path) == read.file("msprof_details.csv")
    assert read.file(tmp_path / "task_time.csv")[0].results[0].time_ns == 12_500


def test_an_attribute_table_gives_one_launch(read):
    [result] = read.file("msprof_attributes.md")[0].results
    assert (result.benchmark, result.time_ns, result.kernels[0].grid) == ("Swiglu", 50_125, [40])
    assert result.params["input_shapes"] == "4096,1024;;128"
    assert result.kernels[0].counters["aiv_scalar_ratio"] == 0.75


def test_an_operators_folder_gives_means_over_its_cores(read, tmp_path):
    [run] = read.file("msprof_op")
    [result] = run.results
    assert (result.benchmark, result.time_ns) == ("add_kernel", 8500)
    expected = {
        "aiv_time": 7000,
        "aiv_time_max": 8000,
        "aiv_scalar_ratio": 0.375,
        "aiv_mte2_active_bw": 5e10,
        "gm_to_ub_datas": 16_000,
    }
    assert result.kernels[0].counters.items() >= expected.items()
    assert "aic_time" not in result.kernels[0].counters
    assert read.file(shutil.make_archive(tmp_path / "op", "zip", read.files / "msprof_op")) == [run]


def test_a_folder_must_name_its_operator(read, tmp_path):
    shutil.copy(read.files / "msprof_op/OPPROF_1/PipeUtilization.csv", tmp_path)
    with pytest.raises(FormatError, match="must name one operator"):
        read_path(tmp_path, Options())
    [run] = read_path(tmp_path / "PipeUtilization.csv", Options())
    assert (run.results[0].status, run.results[0].kernels[0].counters["aiv_vec_ratio"]) == (
        "profiled",
        0.1875,
    )


@pytest.mark.parametrize("name", ["nsys_summary.csv", "nsys_stats.txt"])
def test_an_nsys_summary_gives_medians_and_shares(read, name):
    [run] = read.file(name)
    assert [result.time_ns for result in run.results] == [28_000.5, 1472]
    assert [(each.kernel, each.launches, each.share) for each in kernel_shares(run.results)] == [
        ("void gemm<64, 64>(float *, int)", 3, 0.75),
        ("scale", 20, 0.25),
    ]


def test_nsys_grids_are_padded(read):
    result = read.file("nsys_summary.csv")[0].results[0]
    assert (result.params, result.kernels[0].warps) == ({"grid": "64x2x1", "block": "128x1x1"}, 4)


def test_an_old_nsys_summary_has_one_unit_and_no_median(read):
    [result] = read.results("Time(%),Total Time (us),Instances,Average,Name\n100.0,30,3,10.0,f(int, int)\n")
    assert (result.benchmark, result.time_ns) == ("f(int, int)", 10_000)


def test_another_nsys_report_is_refused_with_advice(read):
    report = "Time (%),Total Time (ns),Num Calls,Avg (ns),Name\n100.0,10,1,10.0,cudaMalloc\n"
    assert "lists no kernels" in read.error(report)


def test_an_nsys_trace_gives_kernels_and_copies(read):
    [run] = read.file("nsys_trace.csv", pool=True)
    assert (run.machine.device, run.results[1].kernels[0].registers) == ("Generated GPU", 32)
    assert [(each.kernel, each.total_ns, each.result) for each in kernel_shares(run.results)] == [
        ("scale", 5000, 1),
        ("[CUDA memcpy Host-to-Device]", 4000, 0),
    ]


def test_any_column_of_a_trace_can_settle_the_decimal_mark(read):
    trace = "Duration (ns);CorrId;GrdX;Bytes (MB);Name\n4.000;1;;0,040;[CUDA memset]\n"
    assert read.results(trace)[0].time_ns == 4000

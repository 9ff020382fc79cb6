"""Every figure of a home-made table comes back under its own case, or a refusal names the column."""

import csv
import io
import random
from itertools import product

import pytest

from warpwatch.formats.base.errors import FormatError
from warpwatch.formats.base.report import TableReport
from warpwatch.formats.detect import read_bytes
from warpwatch.schema.values import params_label


def lines(text):
    return text.replace(" | ", "\n") + "\n"


def shown(result):
    figure = (
        f"{result.time_ns / 1000:g}"
        if result.time_ns
        else f"{result.value:g} {result.unit}"
        if result.value
        else result.status
    )
    parts = result.benchmark, params_label(result.params), result.provider.removeprefix("default"), figure
    return " ".join(filter(None, parts))


@pytest.mark.parametrize(
    ("table", "results"),
    [
        # Axes
        ("kernel,size (MB),time_us | a,0.25,2.1 | a,1,10.0", "a size (MB)=0.25 2.1 | a size (MB)=1 10"),
        ("kernel,time_us,sparsity | a,2.1,0.5 | a,1.1,0.9", "a sparsity=0.5 2.1 | a sparsity=0.9 1.1"),
        ("kernel,sparsity (%),us | a,50,2.1 | a,90,1.1", "a sparsity (%)=50 2.1 | a sparsity (%)=90 1.1"),
        ("kernel,ratio,us | a,0.25,2.1 | a,0.75,1.1", "a ratio=0.25 2.1 | a ratio=0.75 1.1"),
        ("kernel,bytes,us | a,1024,2.1 | a,2048,4.1", "a bytes=1024 2.1 | a bytes=2048 4.1"),
        ("kernel,python,us | a,3.1,2.1 | a,3.10,4.1", "a python=3.1 2.1 | a python=3.10 4.1"),
        ('kernel,config,us | a,"M=8,N=1",2.1 | a,"M=8,N=2",4.1', "a M=8 N=1 2.1 | a M=8 N=2 4.1"),
        ("kernel,N,config,us | a,1,N=5,2.1 | a,2,N=5,4.1", "a N=1 config.N=5 2.1 | a N=2 config.N=5 4.1"),
        ("kernel,B,b,max_len,timeout_s,us | a,1,2,3,4,2.1", "a B=1 b=2 max_len=3 timeout_s=4 2.1"),
        ("N,p,a_us,b_us | 8,0.5,2.1,3.1", "saved N=8 p=0.5 a 2.1 | saved N=8 p=0.5 b 3.1"),
        # Several measured columns
        ("kernel,time (us),torch time (us) | a,12.5,14.0", "a 12.5 | a torch 14"),
        (
            "kernel,fwd_us,bwd_us,total_us | a,1.1,2.2,3.3",
            "a pass=forward 1.1 | a pass=backward 2.2 | a total 3.3",
        ),
        ("kernel,x_fwd_us,y_fwd_us | a,1.1,2.2", "a pass=forward x 1.1 | a pass=forward y 2.2"),
        (
            "kernel,us,tokens_s,peak_mem_mb | a,1.1,95.2,36.5",
            "a 1.1 | a (tokens/s) 95.2 tokens/s | a (memory) 36.5 MB",
        ),
        ("kernel,gbps,tflops | a,1.1,2.2", "a (GB/s) 1.1 GB/s | a 2.2 TFLOPS"),
        ("kernel,x_us,y_us,tflops | a,1.1,2.2,3.3", "a x 1.1 | a y 2.2 | a (TFLOPS) 3.3 TFLOPS"),
        ("kernel,time_ms,time_us | a,0.0011,1.1", "a 1.1"),
        ("kernel,bandwidth_gb_s | a,1.1", "a 1.1 GB/s"),
        ("impl,N,mean_latency_us,gflops,max_abs_error | x,8,1.25,214.7,7.1e-05", "saved N=8 x 1.25"),
        # Counts and repeats
        (
            "Kernel_Name,Count,Sum(ns),Mean(ns),Median(ns),Pct | a,150,3000000.5,20000.5,19900.5,100.0",
            "a 19.9005",
        ),
        ("name,Calls,Total Time (us),Time (%) | a,4,8.4,80 | b,2,2.1,20", "a 2.1 | b 1.05"),
        ("kernel,trial,us,rel_err | a,1,1.1,0.00123 | a,2,3.1,0.00145", "a 2.1"),
        ("kernel,us,status | a,1.1,PASS | b,2.1,FAIL", "a 1.1 | b error"),
        # Rows that sum up others, and kernels that only have such a name
        (
            "kernel,x (us),y (us),Speedup | a,1.1,2.1,1.91 | b,2.1,4.1,1.95 | Total,3.2,6.2,1.94",
            "a x 1.1 | a y 2.1 | b x 2.1 | b y 4.1",
        ),
        ("kernel,us | a,1.1 | b,4.4 | geomean,2.2 | average,2.75", "a 1.1 | b 4.4"),
        ("kernel,N,us | a,1,1.1 | a,2,2.1 | a,total,3.2 | b,1,5.1", "a N=1 1.1 | a N=2 2.1 | b N=1 5.1"),
        ("N,x (us) | 1,1.1 | 2,2.1 | Mean,1.6", "saved N=1 x 1.1 | saved N=2 x 2.1"),
        (
            "kernel,us | add,2.1 | mul,2.1 | sum,2.1 | mean,2.1 | max,2.1",
            "add 2.1 | mul 2.1 | sum 2.1 | mean 2.1 | max 2.1",
        ),
    ],
)
def test_each_figure_is_found_under_its_own_case(read, table, results):
    assert " | ".join(map(shown, read.results(lines(table)))) == results


@pytest.mark.parametrize(
    ("table", "options", "column"),
    [
        ("kernel,us,density | a,2.1,0.33 | a,1.1,0.67", {}, "density"),
        ("kernel,host,us | a,x,2.1 | a,y,1.1", {}, "host"),
        ("kernel,count,us | a,1024,2.1 | a,2048,4.1", {}, "count"),
        ("kernel,run,us | a,old,2.1 | a,new,1.1", {}, "run"),
        ("kernel,branch,us | a,main,2.1 | a,fix,1.1", {}, "branch"),
        ("kernel,wait_ms,time_ms | a,10,11.3 | a,20,21.4", {}, "wait_ms"),
        ("kernel,min,max,time_us | a,0,1,2.1 | a,0,6,4.1", {}, "max"),
        ("kernel,error_bound,us | a,0.001,2.1 | a,0.0001,4.1", {}, "error_bound"),
        ("kernel,M,N,us | a,1,1,2.1 | a,1,2,4.1", {"columns": {"axis": ["M"]}}, "N"),
    ],
)
def test_rows_that_may_be_different_cases_are_not_pooled_without_asking(read, table, options, column):
    message = read.error(lines(table), **options)
    assert f"they differ in '{column}'" in message
    assert f"--column axis={column}" in message


def test_naming_the_benchmark_does_not_pool_different_kernels(read):
    results = read.results("kernel,us\na,1.1\nb,2.1\n", benchmark="x")
    assert list(map(shown, results)) == ["x kernel=a 1.1", "x kernel=b 2.1"]


@pytest.mark.parametrize(
    ("option", "column"),
    [("commit", "commit"), ("device", "gpu"), ("environment", "env"), ("software", "x_version")],
)
def test_an_option_cannot_give_several_runs_one_name(read, option, column):
    value = {"commit": "c" * 40, "software": {"x": "3"}}.get(option, "one")
    assert "cannot name them all" in read.error(f"kernel,{column},us\na,p,1.1\na,q,2.1\n", **{option: value})


def test_a_rate_beside_its_time_gives_the_work(read):
    table = "N,x_ms,x_tflops,y_ms,y_gbps,speedup\n8,0.125,2.1475,0.25,100.5,2.01\n"
    results = read.results(table)
    assert [(r.provider, r.flops, r.bytes) for r in results] == [
        ("x", 268_437_500, None),
        ("y", None, 25_125_000),
    ]


@pytest.mark.parametrize(
    ("columns", "cells", "spread", "samples"),
    [
        ("mean_us,std_us,iters", "10.0,0.2,100", 0.02, 100),
        ("time_ms,std_us", "0.010,0.2", 0.02, None),
        ("us,cv (%)", "10.0,2.1", 0.021, None),
        ("p50_us,p20_us,p80_us,p99_us", "10.0,9.8317,10.1683,30.0", 0.02, None),
        ("us,min_us,max_us", "10.0,9.6,10.4", 0.02, None),
        ("time", "10.0 ± 0.2 us", 0.02, None),
        ("us", "10.0 (±2%)", 0.02, None),
        ("tflops,tflops_std", "10.0,0.2", 0.02, None),
    ],
)
def test_the_stated_spread_and_count_are_kept(read, columns, cells, spread, samples):
    [result] = read.results(f"kernel,{columns}\na,{cells}\n")
    assert (result.uncertainty.spread, result.uncertainty.samples) == (
        pytest.approx(spread, rel=1e-3),
        samples,
    )


@pytest.mark.parametrize(
    ("cells", "rounding"),
    [("0.1 0.4", 0.5), ("0.100 0.400", 0.005), ("0.1 0.425", 0.005), ("125 0.00125", 0.004)],
)
def test_the_rounding_is_half_of_the_last_digit_that_the_column_prints(read, cells, rounding):
    first, _ = read.results("kernel,ms\na,{}\nb,{}\n".format(*cells.split()))
    assert first.uncertainty.rounding == rounding


AXES = {
    "N": [256, 1024, 4096],
    "sparsity": [0.5, 0.9, 0.99],
    "density": [0.33, 0.67, 0.875],
    "size (MB)": [0.25, 0.5, 2],
    "scale": [0.088388, 0.176777],
    "dtype": ["bf16", "fp8", "e4m3, scaled"],
    "max_len": [128, 512],
    "count": [1000, 2000],
    "host": ["a", "b"],
    "mode": ["forward", "full"],
}
# Each heading, with its nanoseconds and with the provider and params that it adds to a case.
TIMES = [
    [("time_us", 1e3, "default", {})],
    [("Median (ms)", 1e6, "default", {}), ("torch median (ms)", 1e6, "torch", {})],
    [("triton_ms", 1e6, "triton", {}), ("cuBLAS (us)", 1e3, "cuBLAS", {})],
    [
        ("fwd_latency_us", 1e3, "default", {"pass": "forward"}),
        ("bwd_latency_us", 1e3, "default", {"pass": "backward"}),
    ],
]
EXTRAS = {
    "iters": lambda rng: 100,
    "speedup": lambda rng: f"{rng.uniform(0.5, 3):.3f}",
    "Pct": lambda rng: f"{rng.uniform(1, 30):.2f}",
}


def random_table(rng):
    """Returns a table's text, its axes, and the samples that each of its cases must have."""
    axes = {name: rng.sample(AXES[name], 2) for name in rng.sample(list(AXES), rng.randint(1, 3))}
    times, extras = rng.choice(TIMES), rng.sample(list(EXTRAS), rng.randint(0, 2))
    rounds = range(rng.choice([1, 1, 3]))
    rows, expected = [], {}
    for kernel, *values, number in product(rng.sample(["add", "sum", "softmax"], 2), *axes.values(), rounds):
        params = dict(zip(axes, values, strict=True))
        row = {"kernel": kernel, **params, **({"round": number} if len(rounds) > 1 else {})}
        for heading, factor, provider, more in times:
            row[heading] = f"{rng.uniform(1, 99):.4f}"
            case = kernel, frozenset({**params, **more}.items()), provider
            expected.setdefault(case, []).append(pytest.approx(float(row[heading]) * factor))
        rows.append(row | {name: EXTRAS[name](rng) for name in extras})
    header = list(rows[0])
    if rng.random() < 0.5:
        totals = {heading: f"{sum(float(row[heading]) for row in rows):.4f}" for heading, *_ in times}
        rows.append({"kernel": rng.choice(["Total", "TOTAL", "total"]), **totals})
    if rng.random() < 0.5:
        rng.shuffle(header)
    writer = csv.DictWriter(text := io.StringIO(), header, delimiter=rng.choice(",;\t"))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue(), list(axes), expected


@pytest.mark.slow
def test_every_figure_of_a_random_table_is_found_again_or_the_refusal_names_an_axis(read):
    refused = 0
    for seed in range(300):
        text, axes, expected = random_table(random.Random(seed))
        options, report = read.options(), TableReport()
        try:
            [run] = read_bytes("t.csv", text.encode(), options, report)
        except FormatError as error:
            refused, refusal = refused + 1, error
            # The first remedy makes axes of the columns in doubt.
            [run] = read_bytes(
                "t.csv", text.encode(), options.extended(error.remedies[0].options), report := TableReport()
            )
        else:
            refusal = None
        assert refusal is None or any(f"differ in '{axis}'" in str(refusal) for axis in axes), seed
        found = {(r.benchmark, frozenset(r.params.items()), r.provider): r.samples_ns for r in run.results}
        assert found == expected, seed
        assert len(report.left_out) == ("total" in text.lower()), seed
        assert len(report.columns) == len(
            next(csv.reader([text.splitlines()[0].replace(";", ",").replace("\t", ",")]))
        )
    assert 0 < refused < 200

"""`warpwatch record --counters` gives a kernel only the counters of a launch that did the timed work."""

import json
from pathlib import Path

import pytest
from rig import Fleet

from warpwatch.worker.record.counters import OTHER_WORK, SHARED

pytestmark = pytest.mark.slow

READ = "dram__bytes_read.sum"
# The tracer's names are as the C++ library demangles them, and the profiler's as Nsight Compute prints them.
TRACED = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::{}<float>, std::array<char*, 2ul> >(int)"
)
PROFILED = "void at::vectorized_elementwise_kernel<4, at::{}<float>, std::array<char *, 2>>(int, T2, T3)"
TRAINING = f"""
for step in range(12):
    launch("_Z4normILi128EEvPf", 400, blocks=7)
    launch("nvjet_sm90_tst_256x128_NNT", 900)
    launch("nvjet_sm90_tst_256x128_NNT", 2000)
    launch({TRACED.format("AbsFunctor")!r}, 300)
    launch("triton_poi_fused_add_3", 200)
"""
# Like the real one, it counts the first launch that matches for each function and grid.
PROFILER = """
import json, re, subprocess, sys
if sys.argv[1] != "--query-metrics":
    end = sys.argv.index("--log-file") + 2
    with open("profiled.json", "x") as told:
        json.dump([" ".join(sys.argv[:end]), sys.argv[end:]], told)
    subprocess.run(sys.argv[end:], check=True)
    pattern, seen = sys.argv[sys.argv.index("-k") + 1].removeprefix("regex:"), set()
    rows = [["ID", "Kernel Name", "Block Size", "Grid Size", "Metric Name", "Metric Value"]]
    for number, (name, blocks, registers, time_us) in enumerate(LAUNCHES):
        function = re.split("::| ", name.partition("<")[0])[-1]
        if re.search(pattern, function) and (function, blocks) not in seen:
            seen.add((function, blocks))
            metrics = {"dram__bytes_read.sum": number, "gpu__time_duration.sum": 1000 * time_us}
            for metric in (metrics | {"launch__registers_per_thread": registers}).items():
                rows.append([number, name, "(64, 2, 1)", f"({blocks}, 2, 3)", *metric])
    with open(sys.argv[end - 1], "w") as report:
        report.writelines(",".join(f'"{cell}"' for cell in row) + "\\n" for row in rows)
"""
STEP = [
    ("void norm<128>(float *)", 7, 40, 410),
    ("nvjet_sm90_tst_256x128_NNT", 1, 40, 900),
    (PROFILED.format("AbsFunctor"), 1, 40, 280),
    ("triton_poi_fused_add_3", 1, 40, 202),
]


@pytest.fixture
def count(record, repository, program, monkeypatch):
    """Records with a stand-in profiler that sees these launches. It gives each its place as its bytes."""

    def run(launches, line="python train.py", source=TRAINING, profiler=PROFILER):
        ncu = program("ncu", f"LAUNCHES = {launches!r}\n{profiler}")
        monkeypatch.setattr("warpwatch.worker.record.counters.find_ncu", lambda: ncu)
        (repository.folder / "warpwatch.toml").write_text(
            f"[projects.model]\nrecord.train = {json.dumps(line)}"
        )
        return record(source, options=["--counters"], configured=True)[1]

    return run


def outcomes(run):
    """Gives each kernel's counted bytes, or else its notes."""
    return {
        each.benchmark: each.kernels[0].counters.get(READ, each.notes) for each in run.results if each.kernels
    }


def test_a_kernel_gets_its_own_counters_unless_two_series_share_it(count):
    assert outcomes(count(STEP)) == {
        "norm": 0,
        "cuBLAS matmul": [SHARED],
        "elementwise_kernel<AbsFunctor>": 2,
        "triton_poi_fused_add": 3,
    }


@pytest.mark.parametrize(
    ("series", "first"),
    [
        ("norm", ("void norm<128>(float *)", 7, 40, 100)),
        ("norm", ("void norm<128>(float *)", 7, 40, 8000)),
        ("norm", ("void norm<64>(float *)", 7, 64, 400)),
        ("elementwise_kernel<AbsFunctor>", (PROFILED.format("FillFunctor"), 1, 40, 300)),
    ],
)
def test_a_first_launch_with_another_shape_or_other_code_gives_no_counters(count, series, first):
    found = outcomes(count([first, *STEP]))
    assert (found[series], found["triton_poi_fused_add"]) == ([OTHER_WORK], 4)


def test_a_program_that_hangs_under_the_profiler_keeps_its_times(count, monkeypatch):
    monkeypatch.setattr("warpwatch.worker.record.counters.MOST_SLOWDOWN", 0)
    monkeypatch.setattr("warpwatch.worker.record.counters.PROFILING_S", 1)
    run = count(STEP, profiler="import sys, time\ntime.sleep(600 * ('--csv' in sys.argv))")
    assert ({each.status for each in run.results}, run.interrupted) == ({"ok"}, False)
    assert "No counters for train: it had not ended after 1 s under Nsight Compute." in run.notes


@pytest.mark.parametrize(
    ("line", "more", "cause"),
    [
        ("for r in 0 1; do RANK=$r WORLD_SIZE=2 python train.py; done", "", "several of its processes"),
        ("python -S train.py; true", "", "the GPU was used by a fork, or by a child that is not Python"),
        (
            "python -c 'import os; os.wait() if os.fork() else __import__(\"train\")'",
            "",
            "the GPU was used by",
        ),
        ("python train.py", '    launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 50)', "its NCCL kernels"),
    ],
)
def test_what_the_profiler_would_hold_up_is_not_run_under_it(count, line, more, cause):
    run = count(STEP, line, source=TRAINING + more)
    assert not any(outcomes(run).values())
    assert any(note.startswith(f"No counters for train: {cause}") for note in run.notes)


@pytest.mark.parametrize(
    ("line", "python_options"),
    [
        ("cd . && SEED=1 python train.py 'a b'", ["train.py", "a b"]),
        ("python -u -m train | cat; true", ["-u", "-m", "train"]),
        ("python -c 'import os; os.system(\"python train.py\")'", ["train.py"]),
        ("python train.py --idle && python train.py && python train.py --idle", ["train.py"]),
        ("echo >> runs; python train.py $(wc -l < runs)", ["train.py", "2"]),
    ],
)
def test_only_the_python_that_uses_the_gpu_is_put_under_the_profiler(count, repository, line, python_options):
    """The profiler holds up launches while it follows any process that has not started CUDA."""
    run = count(STEP, line, source=f"if '--idle' in sys.argv: sys.exit()\n{TRAINING}")
    options, started = json.loads((repository.folder / "profiled.json").read_text())
    assert (outcomes(run)["norm"], started[1:]) == (0, python_options)
    assert "--target-processes application-only" in options


def test_a_program_that_is_not_python_is_followed_from_its_shell(count, repository):
    """With -S, Python knows as little of the recorder as a C++ program does."""
    run = count(STEP, "python -S train.py")
    options, started = json.loads((repository.folder / "profiled.json").read_text())
    assert (outcomes(run)["norm"], started[0], "application-only" in options) == (0, "bash", False)


@pytest.mark.gpu
def test_in_a_job_on_a_gpu_each_kernel_reads_its_own_bytes(tmp_path):
    """A job starts its commands from a shell, in a sandbox, and takes counters by default."""
    source, size = (Path(__file__).parents[1] / "suites" / "counted_program.py").read_text(), 4 * 2**26
    with Fleet(tmp_path, f"sqlite:///{tmp_path}/runs.db", None) as fleet:
        commands = 'record = {step = "python train.py; true", timed = "python train.py --timed; true"}'
        (tmp_path / "warpwatch.toml").write_text(f'[projects.kernels]\nrepository = "repository"\n{commands}')
        sha = fleet.repository.commit(files={"train.py": source})
        fleet.do_without_redis()
        fleet.start_server()
        fleet.start_worker("gpu-0", "auto")
        job = fleet.ended(fleet.client.enqueue("kernels", sha))
        assert job.state == "done", fleet.log_of(job)
        found = outcomes(fleet.client.run(*job.run_ids))
    # On these grids, the first launches did a quarter of the work, and filled a tensor.
    others = ("persistent", "elementwise_kernel<CUDAFunctor_add>", "elementwise_kernel<neg_kernel_cuda>")
    assert [found[name] for name in others] == [[OTHER_WORK]] * 3, found
    sizes = {"plain": size, "autotuned": size, "elementwise_kernel<AbsFunctor>": size / 2, "timed": 2 * size}
    assert {name: found[name] for name in sizes} == pytest.approx(sizes, rel=0.02), found

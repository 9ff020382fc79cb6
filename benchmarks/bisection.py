"""Plants a spill in one of 16 commits, queues only the first and the last, and waits for an alert to name it.

python benchmarks/bisection.py FOLDER [--recorded]
It starts its own server and worker, and Redis if that is installed. It then waits for the alert's diagnosis.
It leaves that in FOLDER with each run, labelled as planted. With no GPU, the planted commit slows the torch
provider instead.

With --recorded, the project records benchmarks/programs/llama.py decoding. The planted commit gives one of
its kernels 10% more work.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))

from rig import Fleet, until

from warpwatch.analysis.changepoints.blame import change_line
from warpwatch.cli.output.diagnosis_table import print_diagnosis
from warpwatch.worker.host.gpu import find_gpu

COMMITS, GUILTY, PATIENCE_S = 16, 10, 900
PROGRAMS = Path(__file__).with_name("programs")
SUITE = '''
import torch, triton, triton.language as tl
from warpwatch.bench import Case, benchmark

WARPS = {warps}

@triton.jit
def normalise_rows(x, out, N: tl.constexpr):
    at = tl.program_id(0) * N + tl.arange(0, N)
    row = tl.load(x + at)
    tl.store(out + at, row * tl.rsqrt(tl.sum(row * row)))

def fused(x):
    out = torch.empty_like(x)
    normalise_rows[(len(x),)](x, out, x.shape[1], num_warps=WARPS)
    return out

def plain(x):
    for _ in range(1 if x.is_cuda else (16 // WARPS) ** 2):
        out = x * x.square().sum(1, keepdim=True).rsqrt()
    return out

@benchmark(N=[32768])
def normalise(N, device):
    """Scales each row to length 1."""
    rows = 2048 if device.type == "cuda" else 16
    return Case(
        inputs=lambda: (torch.randn(rows, N, device=device),),
        providers={{"triton": fused, "torch": plain}},
        reference=lambda x: plain(x.double()),
        bytes=8 * rows * N,
    )
'''


def files_at(number, recorded):
    is_slow = number >= GUILTY
    if not recorded:
        return {"suite.py": f"# Note {number}\n" + SUITE.format(warps=2 if is_slow else 16)}
    files = {name: (PROGRAMS / name).read_text() for name in ("llama.py", "squashing.py", "in_turn.py")}
    rounds = f"ROUNDS = {220 if is_slow else 200}  # Note {number}"
    return files | {"llama.py": files["llama.py"].replace("ROUNDS = 200", rounds)}


def main(scratch, folder, recorded):
    has_gpu = not find_gpu().absent
    measured = 'record.decode = "python in_turn.py llama.py decode"' if recorded else 'suite = "suite.py"'
    redis_server = shutil.which("redis-server")
    with Fleet(scratch, f"sqlite:///{scratch}/bisection.db", redis_server) as fleet:
        (scratch / "warpwatch.toml").write_text(f'[projects.kernels]\nrepository = "repository"\n{measured}')
        commits = [
            fleet.repository.commit(
                "Change the kernel" if number == GUILTY else f"Reword note {number}",
                files_at(number, recorded),
            )
            for number in range(COMMITS)
        ]
        fleet.start_redis() if redis_server else fleet.do_without_redis()
        fleet.start_server()
        fleet.start_worker("gpu-0", "auto", OMP_NUM_THREADS="1")
        started, client = time.monotonic(), fleet.client
        ends = [client.enqueue("kernels", sha) for sha in (commits[-1], commits[0])]
        try:
            until(lambda: all(job.ended_at for job in client.jobs()), 1, PATIENCE_S)
            inquiry = until(lambda: next((job for job in client.jobs() if job.inquiry), None), 1, 10)
            until(lambda: client.job(inquiry.id).ended_at, 1, PATIENCE_S)
            print(fleet.log_of(inquiry))
            alert = until(lambda: next((each for each in client.alerts() if each.conclusion), None), 1, 10)
        except AssertionError:
            sys.exit("MISSED: no slowdown was confirmed. The runs are kept, and may show noise.")
        except KeyboardInterrupt:
            sys.exit("\n".join(map(fleet.log_of, client.jobs())))
        finally:
            folder.mkdir(parents=True, exist_ok=True)
            for run in (client.run(each.id) for each in client.runs()):
                run.labels.append("planted")
                (folder / f"{run.started_at:%H%M%S}-{run.commit.sha[:7]}.json").write_text(run.to_json())
        bisected_s, diagnosis = time.monotonic() - started, None
        if not recorded and alert.lead.verification == "confirmed":
            job = until(lambda: next((job for job in client.jobs() if job.diagnosis), None), 1, 60)
            until(lambda: client.job(job.id).ended_at, 1, PATIENCE_S)
            print(fleet.log_of(job))
            diagnosis = next(client.diagnoses("kernels", alert.id), None)
        runs = [client.run(each) for job in ends for each in client.job(job.id).run_ids]
        places = [commits.index(point.commit) for point in client.points(alert.lead.series_id)]

    print(f"{alert.title}\n{alert.conclusion}\n{change_line(alert.lead, 6)}")
    print(f"{bisected_s:.0f} s, on {runs[0].machine.device}")
    if diagnosis:
        print_diagnosis(diagnosis)
        (folder / "diagnosis.json").write_text(diagnosis.model_dump_json())
        print(f"The diagnosis was stored after {time.monotonic() - started:.0f} s.")
    checks = {
        "both ends were measured": len(runs) == 2,
        "the points are in git's order": places == sorted(places) and {0, COMMITS - 1} <= set(places),
        "the commit is named": (alert.lead.commit, alert.lead.commits) == (commits[GUILTY], 1),
    }
    if recorded:
        checks["the kernel is named"] = "squash_kernel" in change_line(alert.lead, 6)
        checks["it has counters at both ends"] = all(
            any(each.kernels[0].counters for each in run.results if each.benchmark == "squash_kernel")
            for run in runs
        )
    else:
        checks["a job diagnosed it"] = bool(diagnosis and diagnosis.cases)
    if redis_server:
        checks["the jobs went through Redis and Celery"] = "Connected to Redis" in fleet.log("gpu-0")
    if has_gpu and not recorded:
        checks["both ends have counters"] = all(
            each.kernels[0].counters for run in runs for each in run.results
        )
        found = (
            {each.name: each for case in diagnosis.cases for each in case.experiments} if diagnosis else {}
        )
        checks["a setting wins the time back"] = "settings" in found and any(
            each.checked and (each.won_back or 0) > 0.9 for each in found["settings"].trials[1:]
        )
        checks["the spill is its cause"] = "spills" in [cause.kind for cause in alert.lead.causes]
    for name, holds in checks.items():
        print(f"  {'met' if holds else 'MISSED':7}{name}")
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--recorded"]):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary), Path(sys.argv[1]), len(sys.argv) > 2))

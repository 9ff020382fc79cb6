"""A recorded program's peak memory. PyTorch is a stand-in here, with an allocator that only counts."""

import pytest

from warpwatch.analysis.compare.comparison import compare_runs

pytestmark = pytest.mark.slow

TORCH = """
from types import SimpleNamespace
used, Tensor = {"current": 0, "peak": 0}, type("Tensor", (), {})
nn = SimpleNamespace(Module=Tensor)

def allocate(mib):
    used["current"] += mib * 2**20
    used["peak"] = max(used.values())

def borrow(mib):
    allocate(mib)
    allocate(-mib)

_C = SimpleNamespace(
    _cuda_memoryStats=lambda device: {"allocated_bytes": {"all": dict(used)}},
    _cuda_resetPeakMemoryStats=lambda device: used.update(peak=used["current"]),
    _cuda_hasPrimaryContext=lambda device: False,
)
cuda = SimpleNamespace(synchronize=int, current_device=int, device_count=lambda: 1)
cuda.is_initialized = lambda: True
peak_mib = lambda: _C._cuda_memoryStats(0)["allocated_bytes"]["all"]["peak"] / 2**20
reset = lambda: _C._cuda_resetPeakMemoryStats(0)
"""
HELION = "import torch\ndef do_bench(fn, grad_to_none=None): return torch.borrow(3) or 0.5"
FILES = {
    "torch/__init__.py": TORCH,
    "torch/_inductor/compile_fx.py": "import torch\ndef compile_fx(): torch.borrow(900)",
    "helion/autotuner/benchmarking.py": HELION,
}
PROGRAM = """
import torch
from torch._inductor.compile_fx import compile_fx
from helion.autotuner.benchmarking import do_bench
torch.allocate(100)
compile_fx()
assert torch.peak_mib() == 1000
torch.reset()
do_bench(lambda: torch.borrow(7))
# Only Warpwatch calls that function, so the program must not see its memory.
assert torch.peak_mib() == 103
for step in range(8):
    torch.borrow(ACTIVATIONS)
    launch("forward", 100)
    launch("backward", 200)
    assert torch.peak_mib() == 100 + ACTIVATIONS
    torch.reset()
"""


def test_a_step_and_a_timed_call_get_their_peaks_and_the_program_keeps_its_own(record, repository):
    repository.commit(files=FILES)
    runs = []
    for mib in (20, 50):
        status, run, said = record(f"ACTIVATIONS = {mib}\n{PROGRAM}")
        assert status == 0, said
        peaks = {
            each.method: each.peak_memory_bytes / 2**20 for each in run.results if each.peak_memory_bytes
        }
        assert peaks == {"events": 7, "trace": 100 + mib}
        runs.append([run])
    grown = [(pair.provider, cost.text) for pair in compare_runs(*runs).items for cost in pair.costs]
    assert grown == [("gpu", "peak memory 120 MiB → 150 MiB")]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_steps_lasting_rise_is_an_alert(history, client):
    step = {"benchmark": "train", "params": {}, "provider": "gpu", "method": "trace"}
    step["step"] = {"name": "train", "part": "gpu", "steps": 5}
    for number, mib in enumerate([120] * 4 + [150] * 3):
        history.run(number, history.result(1e6, peak_memory_bytes=mib * 2**20, **step))
    (alert,) = client.alerts()
    assert alert.title.startswith("train gpu took more memory (peak memory 120 MiB → 150 MiB)")
    assert "Peak memory (MiB)" in client.page(f"/alerts/{alert.id}").text

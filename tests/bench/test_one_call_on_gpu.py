"""`measure` times kernels in the caller's process, and leaves its use of the GPU as it was."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu

# It runs in a child, so that the test process never holds a CUDA context.
SCRIPT = """
import pytest, torch, triton, triton.language as tl
from warpwatch.bench import measure

@triton.jit
def double(source, target, STRIDE: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * 1024 + tl.arange(0, 1024)
    tl.store(target + offsets, 2 * tl.load(source + offsets * STRIDE))

def ours(x, stride=1):
    double[(len(x) // 1024,)](x, y := torch.empty_like(x), stride)
    return y

def uncapturable(x):
    torch.cuda.current_stream().query()
    return x * 2

def refuses_capture(x):
    assert not torch.cuda.is_current_stream_capturing()
    return x * 2

x = torch.randn(2**22, device="cuda")
case = dict(inputs=x, reference=lambda x: x.double() * 2)
stream, state = torch.cuda.current_stream(), torch.cuda.get_rng_state()
providers = dict(ours=ours, uncapturable=uncapturable, refuses=refuses_capture, wrong=lambda x: x * 3)
result = measure(providers | dict(closure=lambda _: ours(x)), **case)
print(result)
assert {each.provider: (each.status, each.method) for each in result.run.results} == {
    "ours": ("ok", "graph"),
    "uncapturable": ("ok", "events"),
    "refuses": ("ok", "events"),
    "wrong": ("wrong", "graph"),
    "closure": ("wrong", "graph"),
}
assert (result["ours"].cache, result["ours"].kernels[0].name) == ("cold", "double")
assert torch.cuda.current_stream() == stream and torch.equal(torch.cuda.get_rng_state(), state)
assert torch.randn(8, device="cuda").isfinite().all() and torch.empty(8).pin_memory().is_pinned()
reserved = torch.cuda.memory_reserved()
torch.empty(2**31, dtype=torch.uint8, device="cuda")
torch.cuda.empty_cache()
assert torch.cuda.memory_reserved() <= reserved
with pytest.raises(ValueError, match="the inputs are on cpu"):
    measure(providers, inputs=x.cpu())

result = measure(dict(faults=lambda x: ours(x, 2**20)), **case)
# Which error the GPU gives depends on where the stray address falls.
assert "CUDA error" in result["faults"].message, result
with pytest.raises(RuntimeError, match="until Python restarts"):
    measure(providers, **case)
"""


def test_a_failed_capture_is_survived_and_a_broken_context_is_named(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT + 'print("passed", flush=True)')
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    # Python may abort when it frees the tensors of the broken context.
    assert done.stdout.endswith("passed\n"), done.stdout + done.stderr

"""A failed result's message ends with its cause, which is the line that short reports show."""

import pytest
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, CompilationError
from triton.runtime.errors import PTXASError

from warpwatch.bench.passes.context import classify

CUDA = """CUDA error: an illegal memory access was encountered
Search for `cudaErrorIllegalAddress' in the documentation for more information.
CUDA kernel errors might be asynchronously reported at some other API call.
For debugging consider passing CUDA_LAUNCH_BLOCKING=1
Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.
"""
PTXAS = "`ptxas` stderr:\nptxas fatal : Insufficient registers (32)\n\nRepro command: ptxas -v /tmp/a.ptx\n"


@pytest.mark.parametrize(
    ("error", "cause"),
    [(RuntimeError(CUDA), "an illegal memory access was encountered"), (PTXASError(PTXAS), "registers (32)")],
)
def test_general_advice_is_left_out(error, cause):
    status, message = classify(error)
    assert status == "error"
    assert message.endswith(cause)


@triton.jit
def ten_numbers():
    """A range must have a power of two as its length."""
    return tl.arange(0, 10)


@triton.jit(
    noinline=False,
)
def refused(out):
    first = tl.program_id(0)
    tl.store(out + first + ten_numbers(), 1.0)


def test_a_compile_error_ends_at_the_line_in_the_kernel():
    with pytest.raises(CompilationError) as raised:
        triton.compile(ASTSource(refused, {"out": "*fp32"}), GPUTarget("cuda", 90, 32))
    line = ten_numbers.fn.__code__.co_firstlineno + 3
    assert classify(raised.value)[1].split("\n  at test_error_messages.py:")[-2:] == [
        f"{line + 8}: tl.store(out + first + ten_numbers(), 1.0)",
        f"{line}: return tl.arange(0, 10)",
    ]

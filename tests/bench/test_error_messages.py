"""A failed result's message ends with its cause, which is the line that short reports show."""

import pytest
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

"""Times in parametrised tests."""

import pytest
import torch
from kernels import PROVIDERS
from triton.testing import do_bench


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("n", [2**24, 2**26])
def test_add(n, provider, tmp_path):
    x = torch.randn(n, device="cuda")
    assert torch.equal(PROVIDERS[provider](x, x), x + x)
    print("\nfigure", provider, n, do_bench(lambda: PROVIDERS[provider](x, x), rep=40, return_mode="median"))

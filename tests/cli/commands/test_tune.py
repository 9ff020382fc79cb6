"""`warpwatch tune` where it cannot tune. How winners are chosen is tested with the worker."""

import pytest


@pytest.mark.slow
def test_without_a_gpu_it_says_so(warpwatch, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, _, said = warpwatch("tune", "--env", "default")
    assert (status, "finds no GPU" in said) == (2, True)

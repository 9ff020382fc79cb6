"""A wait for the whole device or for an event is noticed, with the line that waits."""

import pytest
import torch

from warpwatch.bench.device import accelerator


def test_a_call_of_synchronize_warns_from_its_own_line_and_only_inside_the_block(monkeypatch):
    monkeypatch.setattr(accelerator, "runtime", lambda: torch.cpu)
    original = torch.cpu.synchronize
    with pytest.warns(UserWarning, match="called a synchronizing") as caught, accelerator.warning_of_waits():
        torch.cpu.synchronize(), torch.cpu.Event().synchronize()
    assert [each.filename for each in caught] == [__file__] * 2
    assert torch.cpu.synchronize is original

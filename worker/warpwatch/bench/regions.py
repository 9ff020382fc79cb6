"""Lets a program name its steps for `warpwatch record`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def region(name: str) -> Iterator[None]:
    """Marks the block as one step of that name. It is an NVTX range, so other profilers show it too."""
    import torch

    has_nvtx = torch.version.cuda is not None
    with (
        torch.cuda.nvtx.range(name.replace("{", "{{").replace("}", "}}"))
        if has_nvtx
        else contextlib.nullcontext()
    ):
        yield

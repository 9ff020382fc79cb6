"""What a benchmark file or a notebook imports. The other modules are the process that measures."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from warpwatch.bench.api import Case, Provider, Skip, benchmark, require
from warpwatch.bench.regions import region

if TYPE_CHECKING:
    from warpwatch.bench.one_call import measure

__all__ = ["Case", "Provider", "Skip", "benchmark", "measure", "region", "require"]


def __getattr__(name: str) -> Callable[..., object]:
    """Only ``measure`` needs torch, so the other names can be imported without it."""
    if name != "measure":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from warpwatch.bench.one_call import measure

    return measure

"""What a benchmark file imports. The other modules are the child process that measures."""

from warpwatch.bench.api import Case, Provider, Skip, benchmark, require
from warpwatch.bench.regions import region

__all__ = ["Case", "Provider", "Skip", "benchmark", "region", "require"]

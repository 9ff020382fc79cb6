"""Reads the files of profilers and benchmark tools, and turns them into run documents."""

from importlib import import_module
from typing import TYPE_CHECKING

from warpwatch.formats.base.errors import FormatError
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.report import TableReport

if TYPE_CHECKING:
    from warpwatch.formats.detect import read_bytes, read_path

__all__ = ["FormatError", "Options", "TableReport", "read_bytes", "read_path"]


def __getattr__(name: str) -> object:
    """The readers are slow to import, and measuring needs only one module of this package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("warpwatch.formats.detect"), name)

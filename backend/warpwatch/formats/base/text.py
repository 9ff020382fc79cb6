"""Holds the text of an imported file, and finds the lines and the JSON documents in it."""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from warpwatch.formats.base.errors import FormatError, Interpretation
from warpwatch.formats.base.report import TableReport
from warpwatch.schema.text import decode_text

_BINARY = {
    b"NVR\x00": "an Nsight Compute report; export it with `ncu --import FILE --csv --page raw`",
    b"NVIDIA Tegra Profiler": "an Nsight Systems report; export it with `nsys stats -f csv`",
    b"SQLite format 3": "a database; export its kernels as CSV with the profiler that wrote it",
    b"\xd0\xcf\x11\xe0": "a workbook; save the sheet as CSV",
}
# Web pages and East Asian keyboards put these in place of ASCII. A wide comma must not become a separator.
_TO_ASCII = {0xA0: " ", 0x202F: " ", 0x200B: ""} | {
    code + 0xFEE0: chr(code) for code in range(0x21, 0x7F) if chr(code) not in ',;|"'
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# C++ streams print nan and inf, which JSON does not allow.
_C_NUMBER = re.compile(r'(?<="): -?(nan|inf)(?=,?$)', re.MULTILINE)
# github-action-benchmark writes its JSON as an assignment in a script.
_JSON_START = re.compile(r'^[ \t]*(?:window\.BENCHMARK_DATA ?= ?)?(?=\{\s*"|\[\s*\{)', re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """A file's text, whose lines end in ``\\n``, and its name for use in messages."""

    name: str
    text: str
    # The importer that accepts the file fills this in.
    report: TableReport = field(default_factory=TableReport)

    @cached_property
    def lines(self) -> list[str]:
        """The lines, normalised for reading tables. The last is empty unless the file stops within a line."""
        text = (
            self.text if self.text.isascii() else unicodedata.normalize("NFC", self.text.translate(_TO_ASCII))
        )
        return text.split("\n")

    @cached_property
    def lower(self) -> str:
        """The text in lower case, which is several times faster to search than with ``re.IGNORECASE``."""
        return self.text.lower()

    @property
    def last_line(self) -> int:
        """The number of the last line that holds any text."""
        return self.text.rstrip().count("\n") + 1

    def error(self, line: int | None, cause: str, choices: Sequence[Interpretation] = ()) -> FormatError:
        return FormatError(self.name, line, cause, choices)

    def documents(self) -> list[Any]:
        """Return the JSON values that start a line, with lists flattened. Other text is skipped."""
        found: list[Any] = []
        position = 0
        text = _C_NUMBER.sub(": null", self.text)
        while start := _JSON_START.search(text, position):
            try:
                value, position = json.JSONDecoder().raw_decode(text, start.end())
            except json.JSONDecodeError as error:
                raise self._json_error(error) from None
            except (RecursionError, ValueError):
                raise self.error(
                    None, "the JSON is nested too deeply, or a number has too many digits"
                ) from None
            found += value if isinstance(value, list) else [value]
        return found

    def _json_error(self, error: json.JSONDecodeError) -> FormatError:
        if self.text.rstrip().endswith(("}", "]")) and error.doc[error.pos :].strip():
            return self.error(error.lineno, f"not valid JSON at column {error.colno}: {error.msg}")
        return self.error(self.last_line, "the file is cut short: its JSON does not end")


def decode(name: str, data: bytes) -> Source:
    for magic, kind in _BINARY.items():
        if data.startswith(magic):
            raise FormatError(name, None, f"this is {kind}")
    # Files that were joined with `cat` keep their byte-order marks, and DOS ends a file with Ctrl-Z.
    text = decode_text(data).replace("\ufeff", "").rstrip("\x1a\x00")
    if "\x00" in text:
        cause = "it is not text, or it is UTF-16 that is cut short or lacks its byte-order mark"
        raise FormatError(name, None, f"the file holds a NUL byte: {cause}")
    if not text.strip():
        raise FormatError(name, None, "the file is empty")
    return Source(name, _COLOUR.sub("", text))

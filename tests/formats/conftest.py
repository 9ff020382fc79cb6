"""Reads a fixture, or a text, as an import does."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from warpwatch.formats.base.errors import FormatError
from warpwatch.formats.base.options import Options
from warpwatch.formats.detect import read_bytes, read_path

FILES = Path(__file__).with_name("files")
IMPORTED_AT = datetime(2026, 4, 1, tzinfo=UTC)


class Reader:
    files = FILES

    def options(self, **options):
        return Options(clock=lambda: IMPORTED_AT, **options)

    def file(self, name, **options):
        return read_path(FILES / name, self.options(**options))

    def text(self, content, name="saved.csv", **options):
        return read_bytes(
            name, content.encode() if isinstance(content, str) else content, self.options(**options)
        )

    def results(self, content, **options):
        [run] = self.text(content, **options)
        return run.results

    def error(self, content, **options):
        with pytest.raises(FormatError) as caught:
            self.text(content, **options)
        return str(caught.value)

    def content(self, name):
        return (FILES / name).read_text(encoding="utf-8-sig")


@pytest.fixture
def read():
    return Reader()

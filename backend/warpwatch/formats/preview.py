"""Shows what importing a file would store, or why the file would be refused."""

from typing import Annotated

from pydantic import BaseModel, Field

from warpwatch.formats.ambiguity import AmbiguousFileError, Remedy
from warpwatch.formats.base.errors import FormatError
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.report import TableReport
from warpwatch.formats.detect import read_bytes
from warpwatch.formats.summary import Imported, PreviewRow, describe, first_results
from warpwatch.schema.values import storable_text


class ImportPreview(BaseModel):
    problem: Annotated[str | None, Field(description="Why the file would be refused.")] = None
    remedies: Annotated[list[Remedy], Field(description="The ways to settle an ambiguous file.")] = []
    table: TableReport
    items: list[Imported] = []
    results: Annotated[list[PreviewRow], Field(description="The first few, of the first run.")] = []


def preview(name: str, data: bytes, options: Options) -> ImportPreview:
    report = TableReport()
    try:
        runs = read_bytes(name, data, options, report)
    except AmbiguousFileError as error:
        return ImportPreview(problem=storable_text(error.problem), remedies=error.remedies, table=report)
    except FormatError as error:
        return ImportPreview(problem=storable_text(str(error)), table=report)
    items = [describe(run, created=False) for run in runs]
    return ImportPreview(table=report, items=items, results=first_results(runs[0]))

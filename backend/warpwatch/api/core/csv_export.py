"""Answers with CSV that a spreadsheet can open without running a formula."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

from fastapi import Response

from warpwatch.schema.api import Point


def csv_response(name: str, rows: Iterable[Mapping[str, object]], columns: Sequence[str]) -> Response:
    """``name`` must be safe in a header and as a file's name."""
    text, lines = io.StringIO(), [columns, *([row.get(each) for each in columns] for row in rows)]
    csv.writer(text).writerows(map(_escape_formula, line) for line in lines)
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(text.getvalue(), media_type="text/csv", headers=headers)


def point_row(point: Point) -> dict[str, object]:
    software = " ".join(f"{name}={version}" for name, version in sorted(point.software.items()))
    return point.model_dump(mode="json") | {"software": software}


def _escape_formula(cell: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would otherwise run as a formula."""
    if isinstance(cell, str) and (cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r"))):
        return f"'{cell}"
    return cell

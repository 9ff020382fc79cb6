"""Splits lists into pages, and bounds the ids and cursors that a request may give."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

from fastapi import Path, Query

from warpwatch.schema.api import LARGEST_PAGE, Page
from warpwatch.store.db.tables import LARGEST_ID

Item = TypeVar("Item")
Limit = Annotated[int, Query(ge=1, le=LARGEST_PAGE)]
Cursor = Annotated[int, Query(ge=0, le=LARGEST_ID, description="The `next` field of the previous page.")]
RowId = Annotated[int, Path(ge=0, le=LARGEST_ID)]
IdFilter = Annotated[int | None, Query(ge=0, le=LARGEST_ID)]
ShaPrefix = Annotated[
    str | None, Query(pattern="^[0-9a-fA-F]{4,64}$", description="A commit's SHA, or a prefix of it.")
]


def split_page(found: Mapping[int, Item], limit: int) -> tuple[list[Item], str | None]:
    """Gives a page's items and the cursor of the next page, if there is one.

    ``found`` maps cursors to items. The caller loads ``limit + 1``, and the extra one shows that more follow.
    """
    return list(found.values())[:limit], str(list(found)[limit - 1]) if len(found) > limit else None


def page_of(found: Mapping[int, Item], limit: int) -> Page[Item]:
    items, cursor = split_page(found, limit)
    return Page(items=items, next=cursor)

"""The routes for findings, the roofline and code."""

from typing import Annotated
from uuid import UUID

from fastapi import APIRouter, Query

from warpwatch.analysis.kernels.ir_diff import diff_results
from warpwatch.analysis.kernels.ir_summary import summarise
from warpwatch.analysis.kernels.roofline import roofline
from warpwatch.api.core.dependencies import Server
from warpwatch.api.core.paging import Cursor, Limit
from warpwatch.api.core.result_address import Address, Position, admitted_run, load_address
from warpwatch.schema.answers.findings import CodeDiff, Explanation, KernelCode, Roofline
from warpwatch.schema.api import PREFIX, Page
from warpwatch.schema.run import Result
from warpwatch.schema.values import Name
from warpwatch.store.db.errors import NotFoundError
from warpwatch.store.db.tables import LARGEST_ID
from warpwatch.store.findings import explain_stored
from warpwatch.store.runs.documents import load_result, load_results

# A cursor is `position * _CURSOR_STRIDE + kernel index`. No result has this many kernels.
_CURSOR_STRIDE = 10_000

router = APIRouter(prefix=PREFIX)


@router.get("/runs/{id}/findings")
def list_findings(
    server: Server,
    id: UUID,
    result: Annotated[
        int | None, Query(ge=0, lt=LARGEST_ID, description="Only the result at this position.")
    ] = None,
    limit: Limit = 100,
    cursor: Cursor = 0,
) -> Page[Explanation]:
    """Lists one item for each kernel, as `warpwatch explain --json` does.

    A page may hold fewer items than `limit`.
    """
    start, skipped = divmod(cursor, _CURSOR_STRIDE)
    positions = range(start, start + limit) if result is None else range(result, result + 1)
    with server.database.read() as connection:
        run = admitted_run(server, connection, id)
        if result is not None:
            load_result(connection, id, result)
        found = explain_stored(connection, run, positions)
        beyond = range(positions.stop, positions.stop + 1)
        has_more = result is None and load_results(connection, [id], positions=beyond)
    items, rest = found[skipped : skipped + limit], found[skipped + limit :]
    following = positions.stop * _CURSOR_STRIDE if has_more else None
    if rest:
        following = rest[0].result * _CURSOR_STRIDE + sum(
            each.result == rest[0].result for each in found[: -len(rest)]
        )
    return Page(items=items, next=None if following is None else str(following))


@router.get("/runs/{id}/roofline")
def get_roofline(server: Server, id: UUID, benchmark: Name | None = None) -> Roofline:
    """Gives the run's measured peaks, and a point for each result that has a time, bytes and FLOPs."""
    with server.database.read() as connection:
        run = admitted_run(server, connection, id)
        stored = load_results(connection, [id], benchmark=benchmark)
    if benchmark is not None and not stored:
        raise NotFoundError(f"benchmark: run {id} has none named {benchmark!r}")
    return roofline(run, ((each.position, each.result) for each in stored))


@router.get("/runs/{id}/results/{position}", response_model_exclude_none=True)
def get_result(server: Server, id: UUID, position: Position) -> Result:
    """Gives one result as its run's document has it."""
    with server.database.read() as connection:
        return load_result(connection, admitted_run(server, connection, id).id, position).result


@router.get("/runs/{id}/results/{position}/code")
def get_code(server: Server, id: UUID, position: Position) -> Page[KernelCode]:
    """Gives the summary and the listings of each kernel that has code. The answer is not paged."""
    with server.database.read() as connection:
        kernels = load_result(connection, admitted_run(server, connection, id).id, position).result.kernels
    items = [
        KernelCode(summary=summarise(each), listings=each.code, source=each.source)
        for each in kernels
        if each.code
    ]
    return Page(items=items, next=None)


@router.get("/code")
def compare_code(server: Server, base: Address, head: Address) -> CodeDiff:
    """Pairs the kernels of two results, and gives each pair's summaries and the diff of its listings."""
    with server.database.read() as connection:
        sides = [load_address(server, connection, address).result for address in (base, head)]
    return diff_results(*sides)

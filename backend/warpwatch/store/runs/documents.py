"""Reads runs and their results back as the documents that were stored."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from warpwatch.schema.run import Result, Run, Status
from warpwatch.store.db import codecs
from warpwatch.store.db.errors import DeletedError, NotFoundError
from warpwatch.store.db.tables import deleted_runs, results, runs, series
from warpwatch.store.runs.listings import load_code

SERIES_FIELDS = ("benchmark", "params", "provider", "method", "cache", "target")


@dataclass(frozen=True)
class StoredResult:
    run_id: UUID
    position: int
    series_id: int
    result: Result


def refuse_if_deleted(connection: sa.Connection, run_id: UUID) -> None:
    if when := connection.scalar(sa.select(deleted_runs.c.deleted_at).where(deleted_runs.c.uuid == run_id)):
        raise DeletedError(f"id: run {run_id} was deleted on {when:%Y-%m-%d}")


def load_header(connection: sa.Connection, run_id: UUID) -> Run:
    """Loads a run without its results."""
    header = connection.scalar(sa.select(runs.c.header).where(runs.c.uuid == run_id))
    if header is None:
        refuse_if_deleted(connection, run_id)
        raise NotFoundError(f"no run has the id {run_id}")
    return Run.model_validate({**codecs.unpack_fields(header), "results": []})


def load_run(connection: sa.Connection, run_id: UUID) -> Run:
    run = load_header(connection, run_id)
    run.results = [stored.result for stored in load_results(connection, [run_id], with_code=True)]
    return run


def load_result(
    connection: sa.Connection, run_id: UUID, position: int, *, with_code: bool = True
) -> StoredResult:
    if found := load_results(
        connection, [run_id], positions=range(position, position + 1), with_code=with_code
    ):
        return found[0]
    raise NotFoundError(f"run {run_id} has no result {position}")


def load_results(
    connection: sa.Connection,
    run_ids: Collection[UUID],
    *,
    benchmark: str | None = None,
    positions: range | None = None,
    statuses: Collection[Status] | None = None,
    with_code: bool = False,
) -> list[StoredResult]:
    """Loads results, ordered by their run's start and then by their position in the run."""
    query = (
        sa.select(runs.c.uuid, results, *series.c[SERIES_FIELDS])
        .join_from(runs, results)
        .join(series, series.c.id == results.c.series_id)
        .where(runs.c.uuid.in_(run_ids))
        .order_by(runs.c.started_at, runs.c.id, results.c.position)
    )
    if benchmark is not None:
        query = query.where(series.c.benchmark == benchmark)
    if positions is not None:
        query = query.where(results.c.position >= positions.start, results.c.position < positions.stop)
    if statuses is not None:
        query = query.where(results.c.status.in_(statuses))
    rows = [dict(row) for row in connection.execute(query).mappings()]
    for row in rows:
        row.update(codecs.unpack_fields(row["detail"]), samples_ns=codecs.unpack_samples(row["samples"]))
    digests = {digest for row in rows for digest in codecs.code_digests(row)} if with_code else set()
    _fill_in_code(
        [kernel for row in rows for kernel in row.get("kernels", ())], load_code(connection, digests)
    )
    fields = Result.model_fields.keys()
    return [
        StoredResult(
            row["uuid"],
            row["position"],
            row["series_id"],
            Result.model_validate({field: row[field] for field in fields & row.keys()}),
        )
        for row in rows
    ]


def _fill_in_code(kernels: list[dict[str, Any]], listings: dict[str, str]) -> None:
    """A listing that is missing was pruned, or was not asked for."""
    for kernel in kernels:
        kernel["code"] = {
            language: listings[key] for language, key in kernel.get("code", {}).items() if key in listings
        }
        kernel["source"] = json.loads(listings.get(kernel.get("source", ""), "[]"))

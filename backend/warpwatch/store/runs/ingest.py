"""Stores a run in one transaction. Storing the same run again changes nothing."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from warpwatch.schema.errors import FieldError
from warpwatch.schema.levels import levels_of
from warpwatch.schema.run import CLOCK_SKEW, Run
from warpwatch.store.db import codecs, tables
from warpwatch.store.db.engine import Database, batches, insert_new, insert_rows, plain_rows
from warpwatch.store.db.errors import ConflictError
from warpwatch.store.runs.commits import learn_commit, lock_project
from warpwatch.store.runs.documents import SERIES_FIELDS, load_run, refuse_if_deleted
from warpwatch.store.runs.imported import as_first_imported, with_stored_spelling
from warpwatch.store.runs.listings import store_code

Values = dict[str, Any]

_COLUMN_FIELDS = {*SERIES_FIELDS, "status", "bytes", "flops", "value", "unit", "samples_ns"}
_series_fields = attrgetter(*SERIES_FIELDS)


@dataclass
class _Packed:
    """A run as rows, without the ids that only the database can give."""

    run: Values
    series: list[Values]
    results: list[tuple[object, ...]]
    listings: dict[str, str]


def store_run(
    database: Database, run: Run, attach: Callable[[sa.Connection, int], bool] | None = None
) -> bool:
    """Stores a run. Gives True if it is new, and False if the same document was stored before.

    ``attach`` is called in the same transaction with a new run's row id. If it raises, nothing is stored. It
    says whether a worker measured the run for a job, in which case the commit was read from the repository
    and can be trusted.
    """
    run = with_stored_spelling(database, run)
    packed = _pack(run)
    with database.write(scattered=True) as connection:
        project_id = lock_project(connection, run.project)
        refuse_if_deleted(connection, run.id)
        run_id = connection.scalar(
            insert_new(connection, tables.runs).returning(tables.runs.c.id),
            {**packed.run, "project_id": project_id},
        )
        if run_id is None:
            stored = connection.scalar(sa.select(tables.runs.c.digest).where(tables.runs.c.uuid == run.id))
            if packed.run["digest"] != stored and not _has_same_content(run, load_run(connection, run.id)):
                raise ConflictError(f"id: run {run.id} is already stored with other content")
            return False
        if run.started_at > datetime.now(UTC) + CLOCK_SKEW:
            raise FieldError(
                "started_at",
                f"{run.started_at:%Y-%m-%d %H:%M} UTC is in the future; check the sender's clock",
            )
        if run.results:
            store_code(connection, packed.listings)
            series_ids = _series_ids(connection, project_id, packed.series)
            rows = ((run_id, index, series_ids[index], *row) for index, row in enumerate(packed.results))
            insert_rows(connection, tables.results, rows)
            connection.execute(tables.run_benchmarks.insert(), _benchmark_rows(run, run_id))
        from_worker = bool(attach and attach(connection, run_id))
        if run.commit:
            learn_commit(connection, project_id, run.commit, from_worker=from_worker)
    return True


def _has_same_content(run: Run, stored: Run) -> bool:
    """The stored run is hashed again, because another release may have hashed it differently."""
    return bool(_pack(as_first_imported(run, stored)).run["digest"] == _pack(stored).run["digest"])


def _pack(run: Run) -> _Packed:
    # Defaults are left out, so a field that a later release adds changes no stored run's digest.
    header = run.model_dump(
        mode="json", exclude_defaults=True, exclude={"results": {"__all__": _COLUMN_FIELDS}}
    )
    details = header.pop("results")
    place = {"device": run.machine.device, "environment": run.environment, "source": run.source}
    packed, content = _Packed({}, [], [], {}), hashlib.sha256()
    for result, detail in zip(run.results, details, strict=True):
        for kernel in detail.get("kernels", ()):
            for language, listing in kernel.get("code", {}).items():
                kernel["code"][language] = digest = codecs.code_digest(listing)
                packed.listings[digest] = listing
            if "source" in kernel:
                listing = json.dumps(kernel["source"], sort_keys=True)
                kernel["source"] = digest = codecs.code_digest(listing)
                packed.listings[digest] = listing
        key = dict(zip(SERIES_FIELDS, _series_fields(result), strict=True), **place)
        key["digest"] = codecs.content_digest([run.project, key])
        packed.series.append(key)
        samples = codecs.pack_samples(result.samples_ns)
        figures = result.status, result.time_ns, result.bytes, result.flops, result.value, result.unit
        copies = *levels_of(detail), result.precision
        packed.results.append((*figures, samples, codecs.pack_fields(detail), *copies))
        # Hash the packed samples, because formatting them as text would take a third of an upload's time.
        content.update(key["digest"] + to_json([figures, len(samples)]) + samples)
    content.update(codecs.content_digest([header, details]))
    packed.run = {
        **place,
        "uuid": run.id,
        "digest": content.digest(),
        "received_at": datetime.now(UTC),
        "started_at": run.started_at,
        "sha": run.commit.sha if run.commit else None,
        "branch": run.commit.branch if run.commit else None,
        "dirty": bool(run.commit and run.commit.dirty),
        "software": run.software,
        "summary": {
            "labels": run.labels,
            "ceilings": header.get("ceilings", {}),
            "interrupted": run.interrupted,
            "selection": header.get("selection", {}),
            "counts": Counter(result.status for result in run.results),
        },
        "header": codecs.pack_fields(header),
    }
    return packed


def _series_ids(connection: sa.Connection, project_id: int, rows: list[Values]) -> list[int]:
    series = tables.series
    ids: dict[bytes, int] = {}

    def look_up(wanted: list[Values]) -> None:
        for batch in batches([row["digest"] for row in wanted]):
            query = sa.select(series.c.digest, series.c.id).where(series.c.digest.in_(batch))
            ids.update(plain_rows(connection, query))

    look_up(rows)
    if new := [{**row, "project_id": project_id} for row in rows if row["digest"] not in ids]:
        connection.execute(series.insert(), new)
        look_up(new)
    return [ids[row["digest"]] for row in rows]


def _benchmark_rows(run: Run, run_id: int) -> list[Values]:
    totals = Counter(result.benchmark for result in run.results)
    compiled = Counter(result.benchmark for result in run.results if result.status == "compiled")
    return [
        {"run_id": run_id, "benchmark": name, "results": total, "compiled": compiled[name]}
        for name, total in totals.items()
    ]

"""Exports the whole database as a folder of JSON Lines files, and restores it.

docs/guides/operating.md describes the format.
"""

import gzip
import hashlib
import itertools
import json
import logging
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal
from uuid import UUID

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from warpwatch.schema.errors import WarpwatchError
from warpwatch.store.db import alert_tables, codecs
from warpwatch.store.db.engine import Database, Lock, insert_rows, known_revisions, migrate_to
from warpwatch.store.db.tables import tokens

_log = logging.getLogger(__name__)

MANIFEST = "manifest.json"
_BATCH_ROWS = 2000

Convert = Callable[[Any], Any]
ReportProgress = Callable[[str], None]

# Packed columns are decoded on export and encoded on restore, so that an export is readable without
# Warpwatch.
_PACKED: dict[tuple[str, str], tuple[Convert, Convert]] = {
    ("runs", "header"): (codecs.unpack_fields, codecs.pack_fields),
    ("results", "detail"): (codecs.unpack_fields, codecs.pack_fields),
    ("results", "samples"): (codecs.unpack_samples, codecs.pack_samples),
    ("code", "body"): (codecs.unpack_code, codecs.pack_code),
    ("examinations", "run_ids"): (codecs.unpack_ids, codecs.pack_ids),
}


class Part(BaseModel):
    rows: int
    sha256: str


class Manifest(BaseModel):
    format: Literal[1]
    warpwatch: str
    revision: str
    tables: dict[str, Part]


def export(database: Database, folder: Path, progress: ReportProgress) -> Manifest:
    """Exports one consistent snapshot. The manifest is written last, so an incomplete export has none."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise WarpwatchError(f"{folder} is not an empty folder; an export overwrites nothing")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for file in (_file(folder, name) for name in alert_tables.metadata.tables):
        file.touch(0o600)
    with database.read() as connection:
        parts = {
            each.name: _write(connection, each, folder, progress)
            for each in alert_tables.metadata.sorted_tables
        }
    manifest = Manifest(format=1, warpwatch=version("warpwatch"), revision=known_revisions()[0], tables=parts)
    (folder / MANIFEST).touch(0o600)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2) + "\n")
    return manifest


def _file(folder: Path, table: str) -> Path:
    return folder / f"{table}.jsonl.gz"


def _write(connection: sa.Connection, table: sa.Table, folder: Path, progress: ReportProgress) -> Part:
    # Sort by code point, so that SQLite and PostgreSQL export the same bytes.
    collation = "BINARY" if connection.dialect.name == "sqlite" else "C"
    order = [
        each.collate(collation) if isinstance(each.type, sa.Text) else each for each in table.primary_key
    ]
    names, converters = [str(each.name) for each in table.columns], _converters(table, _export_converter)
    digest, count = hashlib.sha256(), 0
    query = sa.select(table).order_by(*order).execution_options(yield_per=_BATCH_ROWS // 10)
    with gzip.GzipFile(_file(folder, table.name), "wb", compresslevel=1, mtime=0) as file:
        for rows in connection.execute(query).partitions():
            fields = (_converted(dict(zip(names, row, strict=True)), converters) for row in rows)
            lines = b"\n".join(map(to_json, fields)) + b"\n"
            digest.update(lines)
            file.write(lines)
            progress(f"{table.name}: {(count := count + len(rows)):,} rows")
    return Part(rows=count, sha256=digest.hexdigest())


def _export_converter(table: str, column: sa.Column[Any]) -> Convert | None:
    if packed := _PACKED.get((table, column.name)):
        return packed[0]
    if isinstance(column.type, sa.Uuid):
        return lambda uuid: uuid.hex
    return bytes.hex if isinstance(column.type, sa.LargeBinary) else None


def _restore_converter(table: str, column: sa.Column[Any]) -> Convert | None:
    """Chooses a column's decoder from its reflected type, since the export may have an earlier schema."""
    if packed := _PACKED.get((table, column.name)):
        return packed[1]
    if isinstance(column.type, sa.DateTime):
        return lambda text: datetime.fromisoformat(text).astimezone(UTC).replace(tzinfo=None)
    if isinstance(column.type, sa.JSON):
        column.type.none_as_null = True
    if isinstance(column.type, sa.Uuid):
        return UUID
    return bytes.fromhex if column.type.python_type is bytes else None


def _converters(
    table: sa.Table, choose: Callable[[str, sa.Column[Any]], Convert | None]
) -> dict[str, Convert]:
    return {str(each.name): convert for each in table.columns if (convert := choose(table.name, each))}


def _converted(row: dict[str, Any], converters: dict[str, Convert]) -> dict[str, Any]:
    for name, convert in converters.items():
        if row[name] is not None:
            row[name] = convert(row[name])
    return row


def restore(database: Database, folder: Path, progress: ReportProgress) -> Manifest:
    """Restores an export atomically into a database that has no runs and no jobs.

    Its existing tokens stay valid.
    """
    manifest, current = _read_manifest(folder), alert_tables.metadata.tables
    for name in manifest.tables.keys() & current.keys():
        _verify(_file(folder, name), manifest.tables[name])
    with database.write(*Lock) as connection:
        if connection.dialect.name == "sqlite":
            # A 64 MB cache holds the index page that each series is currently writing to.
            connection.exec_driver_sql("PRAGMA cache_size = -64000")
        else:
            connection.exec_driver_sql("LOCK TABLE projects, runs, jobs IN EXCLUSIVE MODE")
        for name in ("runs", "jobs"):
            if count := connection.scalar(sa.select(sa.func.count()).select_from(current[name])):
                raise WarpwatchError(
                    f"this database has {count:,} {name}; restore into a new one, so that nothing is lost"
                )
        kept = [dict(row) for row in connection.execute(sa.select(current["tokens"])).mappings()]
        tables = _reset_tables(connection, manifest.revision)
        if {table.name for table in tables} != manifest.tables.keys():
            raise WarpwatchError(
                f"{folder / MANIFEST}: its tables are not those of revision {manifest.revision}"
            )
        for table in tables:
            _load(connection, table, _file(folder, table.name), progress)
        migrate_to(connection, "head")
        if connection.dialect.name != "sqlite":
            connection.exec_driver_sql(f"ANALYZE {', '.join(current)}")
        _keep_tokens(connection, kept)
    return manifest


def _keep_tokens(connection: sa.Connection, kept: list[dict[str, Any]]) -> None:
    """Adds the target's own tokens again. A restored token that has the name of one of them is renamed."""
    connection.execute(tokens.delete().where(tokens.c.digest.in_([each["digest"] for each in kept])))
    restored = set(connection.scalars(sa.select(tokens.c.name)))
    taken = restored | {each["name"] for each in kept}
    for token in kept:
        if (name := token["name"]) in restored:
            free = next(
                each for n in itertools.count(1) if (each := f"{name[:200]}-restored-{n}") not in taken
            )
            taken.add(free)
            connection.execute(tokens.update().filter_by(name=name).values(name=free))
            _log.warning(
                "The export also has a token named %s. It is now named %s, and both work.", name, free
            )
        connection.execute(tokens.insert(), {key: value for key, value in token.items() if key != "id"})


def _read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    try:
        fields = json.loads(file.read_bytes())
        is_newer = fields["format"] != 1 or fields["revision"] not in known_revisions()
        if is_newer:
            raise WarpwatchError(
                f"{folder} is from a newer Warpwatch, {fields['warpwatch']}; upgrade Warpwatch"
            )
        return Manifest.model_validate(fields)
    except FileNotFoundError:
        raise WarpwatchError(f"{file} is missing: this is no export, or one that was cut short") from None
    except (ValueError, LookupError, TypeError, ValidationError):
        raise WarpwatchError(f"{file} is not the manifest of an export") from None


def _reset_tables(connection: sa.Connection, revision: str) -> list[sa.Table]:
    """Resets the database to empty tables of that revision, and lists them in foreign-key order."""
    if revision == known_revisions()[0]:
        for table in reversed(alert_tables.metadata.sorted_tables):
            connection.execute(table.delete())
    else:
        alert_tables.metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
        migrate_to(connection, revision)
    # Reflect only Warpwatch's tables, because a PostgreSQL database may hold other programs' tables too.
    (found := sa.MetaData()).reflect(connection, only=lambda name, _: name in alert_tables.metadata.tables)
    return found.sorted_tables


def _verify(file: Path, part: Part) -> None:
    try:
        with gzip.open(file) as stream:
            digest = hashlib.file_digest(stream, "sha256")
    except (OSError, EOFError, zlib.error) as error:
        raise WarpwatchError(f"{file} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if digest.hexdigest() != part.sha256:
        raise WarpwatchError(f"{file} is not as it was exported")


def _load(connection: sa.Connection, table: sa.Table, file: Path, progress: ReportProgress) -> None:
    converters, count = _converters(table, _restore_converter), 0
    with gzip.open(file) as stream:
        while lines := list(itertools.islice(stream, _BATCH_ROWS)):
            rows = [_converted(from_json(line), converters) for line in lines]
            if table.name == "results":
                insert_rows(connection, table, map(itemgetter(*table.c.keys()), rows))
            else:
                connection.execute(table.insert(), rows)
            progress(f"{table.name}: {(count := count + len(lines)):,} rows")
    if connection.dialect.name != "sqlite" and "id" in table.c and isinstance(table.c.id.type, sa.Integer):
        sequence = sa.func.pg_get_serial_sequence(table.name, "id")
        connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))

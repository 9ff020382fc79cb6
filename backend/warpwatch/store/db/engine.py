"""Opens SQLite or PostgreSQL, migrates it, and hands out transactions."""

import enum
import functools
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self, TypeVar

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite

from warpwatch.store.db.errors import UnavailableError
from warpwatch.store.db.sqlite_file import keep_private, try_writing

Value = TypeVar("Value")

_WAIT_S, _ROWS_PER_STATEMENT = 120, 100
# The first with RETURNING and DROP COLUMN.
_OLDEST_SQLITE = (3, 35)
_OUTAGES = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
_log = logging.getLogger(__name__)
_URL_FORMS = "sqlite:////path/to/file.db or postgresql://user:password@host/name"


class Lock(enum.IntEnum):
    MIGRATION = 0x77617270
    # A transaction that needs both of these locks takes them in this order, to avoid deadlock.
    ALERTS = enum.auto()
    QUEUE = enum.auto()


class Database:
    """An open database with the current schema. Threads may share it."""

    def __init__(self, url: str | sa.URL) -> None:
        self._url = _parse(url)
        self._sqlite = self._url.get_backend_name() == "sqlite"
        # SQLite's busy handler polls and can starve a writer, so this process's writers queue on a lock.
        self._write_lock: AbstractContextManager[object] = threading.Lock() if self._sqlite else nullcontext()
        self._engine = _sqlite_engine(self._url) if self._sqlite else _postgresql_engine(self._url)
        # When the database last failed to answer or to write, and when it was last seen to be writable.
        self.failed_at = self._writable_at = -math.inf
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """Opens a transaction that sees one consistent snapshot of the database."""
        with self._translate_errors(), self._engine.connect() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self, *locks: Lock, scattered: bool = False) -> Iterator[sa.Connection]:
        """Opens a write transaction that holds the locks.

        It commits when the block ends, or rolls back on an error. ``scattered`` speeds up one that changes
        thousands of pages, a few in each statement, as a run does in the index by series.
        """
        with (
            self._write_lock,
            self._translate_errors(),
            self._engine.connect() as connection,
            _pages_in_memory(connection) if scattered and self._sqlite else nullcontext(),
            connection.begin(),
        ):
            if self._sqlite:
                # A deferred transaction fails at its first write if another has written meanwhile. This one
                # waits.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            for lock in sorted(locks):
                take_lock(connection, lock)
            yield connection

    def check_writable(self) -> None:
        """Raises unless the database takes writes. It never waits for a writer, and writes once a second."""
        if self.failed_at < self._writable_at > time.monotonic() - 1:
            return
        with self._translate_errors(sa.exc.DBAPIError, sqlite3.Error, OSError):
            if self._sqlite:
                try_writing(Path(self._url.database or ""))
            else:
                with self._engine.begin() as connection:
                    connection.exec_driver_sql("UPDATE alembic_version SET version_num = version_num")
        self._writable_at = time.monotonic()

    @contextmanager
    def _translate_errors(self, *also: type[Exception]) -> Iterator[None]:
        kinds: tuple[type[Exception], ...] = (*_OUTAGES, *also)
        try:
            yield
        except kinds as error:
            self.failed_at = time.monotonic()
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            # The URL's query string can hold a password too.
            place = self._url.set(query={}).render_as_string(hide_password=True)
            raise UnavailableError(f"cannot use the database {place}: {cause}") from None

    def _migrate(self) -> None:
        known = known_revisions()
        with self._translate_errors(sa.exc.DBAPIError, sqlite3.Error, OSError), self._opening_lock():
            with self.read() as connection:
                revision = MigrationContext.configure(connection).get_current_revision()
            if revision == known[0]:
                return
            if revision is not None and revision not in known:
                raise UnavailableError(
                    f"the database has schema revision {revision}, from a newer Warpwatch; upgrade Warpwatch"
                )
            if revision is not None and self._sqlite:
                self._back_up(Path(f"{self._url.database}.before-{known[0]}"))
            with self.write(Lock.MIGRATION) as connection:
                migrate_to(connection, "head")

    def _back_up(self, copy: Path) -> None:
        """Copies the SQLite file. The copy gets its final name only once it is complete."""
        partial = copy.with_name(f"{copy.name}.partial")
        partial.unlink(missing_ok=True)
        partial.touch(0o600)
        with self._engine.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(partial),))
        partial.replace(copy)
        _log.warning("Upgrading the database. The file as it was is kept in %s", copy)

    def _opening_lock(self) -> AbstractContextManager[object]:
        """Makes processes open an SQLite file one at a time, because switching to WAL does not wait for a
        lock.
        """
        if not self._sqlite:
            return nullcontext()
        path = Path(self._url.database or "")
        path.parent.mkdir(parents=True, exist_ok=True)
        keep_private(path)
        return FileLock(f"{path}.lock")


def _alembic() -> Config:
    config = Config()
    config.set_main_option(
        "script_location", str(Path(__file__).parents[1] / "migrations").replace("%", "%%")
    )
    return config


@functools.cache
def known_revisions() -> list[str]:
    """Lists the schema's revisions, newest first."""
    return [script.revision for script in ScriptDirectory.from_config(_alembic()).walk_revisions()]


def migrate_to(connection: sa.Connection, revision: str) -> None:
    config = _alembic()
    config.attributes["connection"] = connection
    command.upgrade(config, revision)


def _parse(text: str | sa.URL) -> sa.URL:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise UnavailableError(f"the database URL is malformed; write {_URL_FORMS}") from None
    if "@" in (url.host or "") + (url.database or "") and url.password is not None:
        raise UnavailableError("the database URL has a second @; in a password, write it as %40")
    if url.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
        return url.set(drivername="postgresql+psycopg")
    if url.drivername not in ("sqlite", "sqlite+pysqlite"):
        raise UnavailableError(f"the database URL names {url.drivername}; write {_URL_FORMS}")
    if url.database in (None, "", ":memory:") or url.host or url.username or url.port:
        raise UnavailableError(f"an SQLite database URL must name a file; write {_URL_FORMS}")
    return url


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise UnavailableError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and Warpwatch needs 3.35 or later; use a "
            "Python with a newer one, such as conda-forge's, or set WARPWATCH_DATABASE_URL to PostgreSQL"
        )
    # With no isolation level the driver begins no transaction of its own; read() and write() do.
    engine = sa.create_engine(
        url, connect_args={"timeout": _WAIT_S, "isolation_level": None}, max_overflow=-1
    )

    @sa.event.listens_for(engine, "connect")
    def _configure(connection: sqlite3.Connection, record: object) -> None:
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")
        # Consecutive runs write the same index pages, so rare checkpoints copy each page back only once.
        connection.execute("PRAGMA wal_autocheckpoint = 16000")

    return engine


@contextmanager
def _pages_in_memory(connection: sa.Connection) -> Iterator[None]:
    """Keeps 16 MB of changed pages and each statement's journal off the disk, until the block ends."""

    def configure(cache_kb: int, temp_store: str) -> None:
        connection.exec_driver_sql(f"PRAGMA cache_size = -{cache_kb}")
        connection.exec_driver_sql(f"PRAGMA temp_store = {temp_store}")
        connection.rollback()

    configure(16_000, "MEMORY")
    try:
        yield
    finally:
        connection.rollback()
        configure(2000, "DEFAULT")


def _postgresql_engine(url: sa.URL) -> sa.Engine:
    try:
        return sa.create_engine(
            url.set(query={"connect_timeout": "10", "client_encoding": "utf8", **url.query}),
            pool_pre_ping=True,
            max_overflow=15,
            pool_timeout=_WAIT_S,
        )
    except sa.exc.ArgumentError:
        raise UnavailableError(f"the database URL is malformed; write {_URL_FORMS}") from None


def take_lock(connection: sa.Connection, lock: Lock) -> None:
    """Takes a lock until the transaction ends. SQLite needs none, because it allows only one writer."""
    if connection.dialect.name != "sqlite":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(lock.value)))


def insert_new(connection: sa.Connection, table: sa.Table) -> sa.Insert:
    """Builds an INSERT that skips rows whose key already exists."""
    if connection.dialect.name == "sqlite":
        return sqlite.insert(table).on_conflict_do_nothing()
    return postgresql.insert(table).on_conflict_do_nothing()


def insert_rows(connection: sa.Connection, table: sa.Table, rows: Iterable[tuple[object, ...]]) -> None:
    """Inserts thousands of rows by the driver's fastest method.

    Each row must have every column, as values that the driver accepts without conversion.
    """
    into = f"{table.name} ({', '.join(map(connection.dialect.identifier_preparer.quote, table.c.keys()))})"
    if connection.dialect.name == "sqlite":
        # Insert many rows per statement, because after each statement the driver waits up to 5 ms for the
        # GIL.
        placeholders, rest = f"({', '.join('?' * len(table.c))})", iter(rows)
        while some := list(islice(rest, _ROWS_PER_STATEMENT)):
            values = tuple(chain.from_iterable(some))
            connection.exec_driver_sql(
                f"INSERT INTO {into} VALUES {', '.join([placeholders] * len(some))}", values
            )
        return
    try:
        with (
            closing(connection.connection.cursor()) as cursor,
            cursor.copy(f"COPY {into} FROM STDIN") as copy,
        ):
            for row in rows:
                copy.write_row(row)
    except connection.dialect.loaded_dbapi.OperationalError as error:
        raise sa.exc.OperationalError("COPY", None, error) from None


def plain_rows(connection: sa.Connection, query: sa.Select[Any], **values: object) -> list[Any]:
    """Fetches the driver's own tuples, which is faster for thousands of rows that need no conversion."""
    with closing(result := connection.execute(query, values)):
        try:
            return list(result.cursor.fetchall())
        except connection.dialect.loaded_dbapi.OperationalError as error:
            raise sa.exc.OperationalError("SELECT", None, error) from None


def upsert(connection: sa.Connection, table: sa.Table, column: str, *, adding: bool = False) -> sa.Insert:
    """Builds an INSERT that replaces ``column``, or adds to it, if the key already exists."""
    insert = sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)
    value = table.c[column] + insert.excluded[column] if adding else insert.excluded[column]
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_={column: value})


def batches(values: Sequence[Value], size: int = 5000) -> Iterator[Sequence[Value]]:
    """Splits values into slices. Those of the default size fit in one IN list on either database."""
    for start in range(0, len(values), size):
        yield values[start : start + size]

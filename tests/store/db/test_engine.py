import contextlib
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from warpwatch.store.db import alert_tables, tables
from warpwatch.store.db.engine import Database
from warpwatch.store.db.errors import UnavailableError


def test_migrations_build_exactly_the_tables(database):
    with database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), alert_tables.metadata) == []


@pytest.mark.slow
def test_processes_that_open_a_new_database_at_once_all_succeed(database_url):
    program = (
        "import sys; from warpwatch.store.db.engine import Database;"
        "print(flush=True); input(); Database(sys.argv[1]).close()"
    )
    command = [sys.executable, "-c", program, database_url]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    children = [subprocess.Popen(command, text=True, **pipes) for _ in range(3)]
    for child in children:
        child.stdout.readline()
    for child in children:
        print(file=child.stdin, flush=True)
    assert [(child.communicate()[1], child.returncode) for child in children] == [("", 0)] * 3


def test_a_database_from_a_newer_release_is_refused(database, database_url):
    with database.write() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UnavailableError, match="newer Warpwatch"):
        Database(database_url)


def test_a_write_that_raises_leaves_nothing(database):
    def fail_midway():
        with database.write() as connection:
            connection.execute(tables.projects.insert(), {"name": "half"})
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    with database.read() as connection:
        assert connection.execute(sa.select(tables.projects)).all() == []


def test_a_read_sees_one_snapshot(database):
    count = sa.select(sa.func.count()).select_from(tables.projects)
    with database.read() as reader:
        assert reader.scalar(count) == 0
        with database.write() as writer:
            writer.execute(tables.projects.insert(), {"name": "new"})
        assert reader.scalar(count) == 0


def test_sqlite_uses_wal_and_syncs_each_commit(tmp_path):
    with Database(f"sqlite:///{tmp_path}/new/folder/test.db") as database, database.read() as connection:
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2


def test_a_scattered_write_gives_its_memory_back_even_if_it_fails(tmp_path):
    def settings(connection):
        return [
            connection.exec_driver_sql(f"PRAGMA {each}").scalar() for each in ("cache_size", "temp_store")
        ]

    with Database(f"sqlite:///{tmp_path}/test.db") as database:
        with contextlib.suppress(KeyError), database.write(scattered=True) as connection:
            during = settings(connection)
            connection.execute(tables.projects.insert(), {"name": "kernels"})
            raise KeyError
        with database.read() as connection:
            assert (during, settings(connection)) == ([-16_000, 2], [-2000, 0])
            assert connection.execute(tables.projects.select()).all() == []


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("hunter2", "malformed"),
        ("postgresql://me:hunter2@127.0.0.1:port/db", "malformed"),
        ("postgresql://me:x@hunter2@127.0.0.1:{port}/db", "%40"),
        ("mysql://me:hunter2@127.0.0.1:{port}/db", "names mysql"),
        ("sqlite://", "must name a file"),
        ("postgresql://me:hunter2@127.0.0.1:{port}/db", "refused"),
        ("postgres://me@127.0.0.1:{port}/db?password=hunter2", "refused"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, cause, closed_port):
    with pytest.raises(UnavailableError, match=cause) as caught:
        Database(url.format(port=closed_port))
    assert "hunter2" not in str(caught.value)


def test_a_file_that_is_not_a_database_is_explained_and_untouched(tmp_path):
    notes = tmp_path / "notes.txt"
    notes.write_text("Not a database. " * 100)
    with pytest.raises(UnavailableError, match="not a database"):
        Database(f"sqlite:///{notes}")
    with pytest.raises(UnavailableError, match=r"notes\.txt"):
        Database(f"sqlite:///{notes}/inside.db")
    assert notes.read_text() == "Not a database. " * 100

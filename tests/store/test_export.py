"""Export and restore, between the two databases and from an earlier schema."""

import gzip
import json
import shutil
import uuid
from datetime import UTC, datetime, timedelta

import psycopg
import pytest
import sqlalchemy as sa

from warpwatch.background.tasks import follow_changes
from warpwatch.cli.example import recorded_diagnoses, recorded_runs
from warpwatch.jobs.schedule import enqueue_due
from warpwatch.schema.config.file import Config
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.jobs import Fetched, Heartbeat
from warpwatch.store.alerts import list_changes
from warpwatch.store.db import tables
from warpwatch.store.db.alert_tables import slow_runs
from warpwatch.store.db.engine import Database
from warpwatch.store.export import export, restore
from warpwatch.store.runs.documents import load_run
from warpwatch.store.runs.ingest import store_run
from warpwatch.store.tokens import create_token, find_token, list_tokens

pytestmark = pytest.mark.slow

AWKWARD = 'é "\\ \n\u2028 🙂'


def quiet(message):
    pass


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
def config():
    project = {"repository": "/none", "schedule": "@daily", "notify": {"slack": "$WARPWATCH_UNSET"}}
    return Config.model_validate({"projects": {"kernels": project}})


@pytest.fixture
def other(database_url, tmp_path, request):
    """An empty database of the other kind."""
    if not database_url.startswith("sqlite"):
        url = f"sqlite:///{tmp_path}/other.db"
    else:
        server, name = request.getfixturevalue("postgresql"), f"other_{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
        url = f"{server}/{name}"
    with Database(url) as opened:
        yield opened


@pytest.fixture
def filled(database, config, client, history, claim, generate):
    """With a row in every table. Gives a token's secret."""
    generate.clock = datetime.now(UTC) - timedelta(days=1)
    client.upload(next(recorded_runs()))
    client.upload_diagnosis(next(recorded_diagnoses()))
    job = client.enqueue("kernels", history.line[0])
    attempt, _ = claim(device="Test GPU")
    client.heartbeat(attempt, Heartbeat(log=AWKWARD))
    client.fetched(attempt, Fetched(commit=job.commit, branch="main", line=history.line[8::-1]))
    client.upload(generate.run(history.result(1e5), commit={"sha": job.commit}), attempt=attempt)
    for number in range(1, 9):
        extreme = history.result(
            0.1 + 0.2, benchmark=AWKWARD, params={"n": 2**64, "x": 1e-300}, bytes=2**63 - 1
        )
        history.run(number, 1e5 if number < 6 else 2e5, extreme)
    client.delete(history.run(8, 9e9).id)
    client.join(*[each.id for each in client.series("kernels")][::-1])
    follow_changes(database, config)
    client.cancel(client.alert(1).job_id)
    follow_changes(database, config)
    client.triage(1, "expected", AWKWARD)
    enqueue_due(database, config, datetime.now(UTC))
    with database.write() as connection:
        connection.execute(
            slow_runs.insert().values(run_id=1, project_id=1, host=AWKWARD, evidence="Generated.")
        )
        return create_token(connection, "ci", "write")


def test_export_restore_into_the_other_database_and_export_give_the_same(
    filled, database, other, tmp_path, generate
):
    manifest = export(database, tmp_path / "first", quiet)
    assert [name for name, part in manifest.tables.items() if not part.rows] == []
    restore(other, tmp_path / "first", quiet)
    export(other, tmp_path / "second", quiet)
    assert contents(tmp_path / "first") == contents(tmp_path / "second")

    recorded = next(recorded_runs())
    assert (store_run(other, recorded), store_run(other, generate.run(project="new"))) == (False, True)
    with other.read() as connection:
        assert load_run(connection, recorded.id) == recorded
        assert find_token(connection, filled).name == "ci"
        assert [(each.state, each.note) for each in list_changes(connection).values()] == [
            ("expected", AWKWARD)
        ]


def test_an_export_is_one_snapshot_and_can_be_read_without_warpwatch(database, generate, tmp_path):
    store_run(database, generate.run(generate.result(samples_ns=[1.5, 2.5], notes=["plain"])))
    export(database, tmp_path / "out", lambda _: store_run(database, generate.run()))
    (line,) = gzip.decompress((tmp_path / "out/results.jsonl.gz").read_bytes()).splitlines()
    assert (json.loads(line)["samples"], json.loads(line)["detail"]) == ([1.5, 2.5], {"notes": ["plain"]})


def test_nothing_is_overwritten_and_tokens_that_were_there_stay(database, other, generate, tmp_path):
    store_run(database, generate.run())
    export(database, folder := tmp_path / "out", quiet)
    with pytest.raises(WarpwatchError, match="is not an empty folder"):
        export(other, folder, quiet)
    with pytest.raises(WarpwatchError, match="this database has 1 runs"):
        restore(database, folder, quiet)
    with other.write() as connection:
        create_token(connection, "admin", "admin")
    restore(other, folder, quiet)
    with other.read() as connection:
        assert [token.name for token in list_tokens(connection)] == ["admin"]


def test_a_damaged_export_restores_nothing(database, other, generate, tmp_path):
    store_run(database, generate.run())
    export(database, whole := tmp_path / "whole", quiet)
    lines, manifest = (
        gzip.decompress((whole / "results.jsonl.gz").read_bytes()),
        (whole / "manifest.json").read_text(),
    )
    for number, (name, content, cause) in enumerate(
        [
            ("results.jsonl.gz", gzip.compress(lines)[:-9], "results.jsonl.gz cannot be read"),
            (
                "results.jsonl.gz",
                gzip.compress(lines.replace(b"1000.0", b"2000.0")),
                "is not as it was exported",
            ),
            ("results.jsonl.gz", gzip.compress(b""), "is not as it was exported"),
            ("results.jsonl.gz", None, "No such file"),
            ("manifest.json", None, "cut short"),
            ("manifest.json", b"[]", "is not the manifest"),
            (
                "manifest.json",
                manifest.replace('"revision": "0', '"revision": "9').encode(),
                "from a newer Warpwatch",
            ),
        ]
    ):
        shutil.copytree(whole, damaged := tmp_path / str(number))
        (damaged / name).unlink() if content is None else (damaged / name).write_bytes(content)
        with pytest.raises(WarpwatchError, match=cause):
            restore(other, damaged, quiet)
    with other.read() as connection:
        assert connection.execute(sa.select(tables.projects)).all() == []


def test_an_export_of_an_earlier_schema_is_migrated_as_it_is_restored(database, other, tmp_path):
    store_run(database, recorded := next(recorded_runs()))
    export(database, folder := tmp_path / "out", quiet)
    manifest = json.loads((folder / "manifest.json").read_text())
    first = ("projects", "commits", "runs", "run_benchmarks", "series", "results", "code", "tokens")
    manifest |= {"revision": "0001", "tables": {name: manifest["tables"][name] for name in first}}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    restore(other, folder, quiet)
    with other.read() as connection:
        assert load_run(connection, recorded.id) == recorded
        assert (
            connection.scalar(sa.select(sa.func.count()).select_from(tables.code_uses))
            == manifest["tables"]["code"]["rows"]
        )


def test_a_token_of_the_same_name_on_each_side_keeps_working(database, other, tmp_path, caplog):
    secrets = []
    for each, scope in ((database, "read"), (other, "admin")):
        with each.write() as connection:
            secrets.append(create_token(connection, "ci", scope))
    export(database, tmp_path / "out", quiet)
    restore(other, tmp_path / "out", quiet)
    with other.read() as connection:
        found = [(token.name, token.scope) for secret in secrets if (token := find_token(connection, secret))]
    assert found == [("ci-restored-1", "read"), ("ci", "admin")]
    assert "now named ci-restored-1" in caplog.text


def test_only_its_owner_reads_an_export(database, tmp_path):
    export(database, folder := tmp_path / "out", quiet)
    assert {each.stat().st_mode & 0o077 for each in (folder, *folder.iterdir())} == {0}

"""Fixtures for the whole suite: both databases, a browser, generated runs, and the `gpu` and `slow` marks."""

import functools
import gc
import hashlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

# Each of these starts a browser, a server, a worker or a measuring process. A test that is long for another
# reason carries the `slow` mark itself.
SLOW_FIXTURES = {
    *("browser", "postgresql", "redis_server"),
    *("embedded", "fleet"),
    *("measured", "later_triton", "shared_workspace"),
}


@functools.cache
def _has_gpu():
    if not (shutil.which("nvidia-smi") or Path("/dev/nvidiactl").exists()):
        return False
    # In a child, so that the test process never holds a CUDA context.
    probe = "import sys, torch; sys.exit(not torch.cuda.is_available())"
    return subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode == 0


def pytest_configure(config):
    """Tests that run side by side, or beside a real worker, do not wait for each other's device."""
    locks = tempfile.TemporaryDirectory(prefix="warpwatch-locks-")
    config.add_cleanup(locks.cleanup)
    os.environ["WARPWATCH_LOCKS"] = locks.name
    # torch's threads spin while they wait for each other, which on a busy machine takes many times as long.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the tests that use a costly fixture as slow, before `-m` selects by marks."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if SLOW_FIXTURES.intersection(item.fixturenames) or parameters.get("database_url") == "postgresql":
            item.add_marker(pytest.mark.slow)
    # The folders with long tests go first, so that no process is left alone with one at the end.
    items.sort(
        key=lambda item: {"worker", "suite"}.isdisjoint(item.path.relative_to(item.config.rootpath).parts)
    )


def pytest_collection_finish():
    """Collecting imports torch. Every full garbage collection would walk through all of that again."""
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not _has_gpu():
        pytest.skip("needs an NVIDIA GPU")


def _missing(reason):
    """CI must test everything; a developer's machine may lack a server or a browser."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def later_triton():
    """A folder to put first on PYTHONPATH."""
    if not (folder := Path(sys.prefix, "triton-3.9.0")).exists():
        _missing(f"needs Triton 3.9.0 in {folder}, which `make test` installs")
    return folder


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    """No test reaches the developer's own database or server."""
    for name in ("DATABASE_URL", "BROKER_URL", "URL", "TOKEN", "CONFIG", "PRIVATE", "LEASE_SECONDS"):
        monkeypatch.delenv(f"WARPWATCH_{name}", raising=False)
    monkeypatch.setenv("WARPWATCH_HOME", str(tmp_path / "warpwatch-home"))


@pytest.fixture
def warpwatch(monkeypatch, capsys):
    """Runs a command in this process, which saves a second. Gives its status, stdout and stderr."""
    from warpwatch.cli.main import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["warpwatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def closed_port():
    """A loopback port that this test holds, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture(scope="session")
def postgresql():
    """The URL of a PostgreSQL server of our own, without a database's name."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        _missing("PostgreSQL's initdb is not installed")
    binaries = Path(found).resolve().parent
    # Not under pytest's folder, which only its owner may enter: PostgreSQL refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="warpwatch-pg-") as folder:
        if user:
            try:
                shutil.chown(folder, user)
            except LookupError:
                _missing("PostgreSQL cannot run as root, and there is no postgres user")

        def call(program, *arguments):
            command = [binaries / program, "-D", f"{folder}/data", *arguments]
            done = subprocess.run(command, user=user, cwd=folder, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        call("initdb", "-U", "warpwatch", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off -c timezone=Asia/Tokyo"
        call("pg_ctl", "start", "-w", "-l", f"{folder}/log", "-o", options)
        try:
            yield f"postgresql://warpwatch@127.0.0.1:{port}"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(scope="session")
def redis_server():
    """The program, since tests stop and start it."""
    return shutil.which("redis-server") or _missing("redis-server is not installed")


@pytest.fixture(scope="session")
def git_lfs():
    return shutil.which("git-lfs") or _missing("git-lfs is not installed")


@pytest.fixture(scope="session")
def docker_compose():
    """Compose 2, which .ci/run installs."""
    path = f"{Path(__file__).parents[1] / '.compose' / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return shutil.which("docker-compose", path=path) or _missing("docker-compose is not installed")


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    """The file of a database that has been migrated, and holds no rows."""
    from warpwatch.store.db.engine import Database

    file = tmp_path_factory.mktemp("template") / "test.db"
    Database(f"sqlite:///{file}").close()
    return file


@pytest.fixture(scope="session")
def postgresql_template(postgresql):
    """The name of a database that has been migrated, and holds no rows."""
    import psycopg

    from warpwatch.store.db.engine import Database

    with psycopg.connect(f"{postgresql}/postgres", autocommit=True) as admin:
        admin.execute("CREATE DATABASE migrated")
    Database(f"{postgresql}/migrated").close()
    return "migrated"


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database, of each kind in turn.

    A test that uses `database` gets a copy of a migrated one, since migrating takes longer than most tests.
    """
    is_migrated = "database" in request.fixturenames
    if request.param == "sqlite":
        if is_migrated:
            shutil.copy(request.getfixturevalue("sqlite_template"), tmp_path / "test.db")
        yield f"sqlite:///{tmp_path}/test.db"
        return
    import psycopg

    server, name = request.getfixturevalue("postgresql"), f"test_{uuid.uuid4().hex}"
    template = request.getfixturevalue("postgresql_template") if is_migrated else "template1"
    with psycopg.connect(f"{server}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        yield f"{server}/{name}"
        admin.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.fixture
def database(database_url):
    from warpwatch.store.db.engine import Database

    with Database(database_url) as opened:
        yield opened


@pytest.fixture(scope="session")
def chromium_options():
    """The headless shell comes first, because the whole browser also draws a window that nobody sees."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return {
        "executable_path": next(filter(None, map(shutil.which, names)), None),
        "args": ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-gpu"],
    }


@pytest.fixture(scope="session")
def browser(chromium_options):
    from playwright.sync_api import Error, sync_playwright

    with sync_playwright() as playwright:
        try:
            launched = playwright.chromium.launch(**chromium_options)
        except Error as error:
            _missing(f"Chromium does not start: {error.message.splitlines()[0]}")
        yield launched
        launched.close()


class Generator:
    """Makes run documents for tests, labelled as generated. Each starts a minute after the one before."""

    def __init__(self):
        self.clock = datetime(2025, 3, 1, tzinfo=UTC)

    @staticmethod
    def sha(name):
        return hashlib.sha1(name.encode()).hexdigest()

    def commit(self, chain, **fields):
        """``chain`` names commits by letter, oldest first: "abc" is c, whose parent is b."""
        *ancestors, sha = map(self.sha, chain)
        subject = f"Commit {chain[-1]}"
        return {"sha": sha, "branch": "main", "subject": subject, "ancestors": ancestors[::-1], **fields}

    @staticmethod
    def result(time_ns=1000.0, **fields):
        case = {"benchmark": "add", "params": {"n": 1024}, "provider": "triton"}
        return {**case, "samples_ns": [time_ns], "bytes": 12_000, "flops": 1000, **fields}

    def document(self, *results, **fields):
        self.clock += timedelta(minutes=1)
        return {
            "schema": 1,
            "id": str(uuid.uuid4()),
            "project": "kernels",
            "started_at": self.clock.isoformat(),
            "labels": ["generated"],
            "machine": {"device": "Test GPU"},
            "software": {"triton": "3.6.0"},
            "results": list(results) or [self.result()],
            **fields,
        }

    def run(self, *results, **fields):
        from warpwatch.schema.run import Run

        return Run.model_validate(self.document(*results, **fields))


@pytest.fixture
def generate():
    return Generator()


@pytest.fixture(scope="session")
def generator():
    """The class, for fixtures that outlive a test."""
    return Generator

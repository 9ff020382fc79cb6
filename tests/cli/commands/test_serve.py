import contextlib
import re
import resource
import signal
import socket
import subprocess
import sys
import threading
import uuid

import httpx
import pytest

from warpwatch.cli.commands.serve import serving
from warpwatch.cli.support.wiring import connect, open_database
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.store.tokens import create_token

pytestmark = pytest.mark.slow


def test_the_server_shows_what_commands_stored_and_still_asks_for_a_token(generate, tmp_path):
    settings = Settings(home=tmp_path / "a home? 100% #new")
    run = generate.run()
    with serving(settings, Config(), "127.0.0.1", 0) as url:
        with connect(settings, Config()) as client:
            client.upload(run)
        assert httpx.get(f"{url}/api/v1/runs").json()["items"][0]["id"] == str(run.id)
        assert httpx.post(f"{url}/api/v1/runs", json=generate.document()).status_code == 401
    assert (settings.home / "warpwatch.db").exists()


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        with (
            pytest.raises(WarpwatchError, match=f"port {port} is in use"),
            serving(Settings(), Config(), "127.0.0.1", port),
        ):
            pass


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_serves_on_loopback_until_it_is_stopped(stop, tmp_path):
    program = (
        "import signal, typer; from warpwatch.cli.commands.serve import serve;"
        "signal.signal(signal.SIGINT, signal.default_int_handler); typer.run(serve)"
    )
    command = [sys.executable, "-c", program, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            assert httpx.get(f"{url}/healthz").status_code == 200
        finally:
            server.send_signal(stop)
        assert (server.stderr.read(), server.wait()) == ("", 0)


@pytest.mark.parametrize(("private", "status"), [(None, 401), (True, 401), (False, 200)])
def test_beyond_loopback_reading_needs_a_token_unless_the_operator_opens_it(private, status):
    with serving(Settings(private=private), Config(), "0.0.0.0", 0) as url:
        url = url.replace("0.0.0.0", "127.0.0.1")
        assert [httpx.get(url + path).status_code for path in ("/", "/api/v1/runs")] == [status] * 2
        assert httpx.get(f"{url}/healthz", headers={"Host": "any.example.com"}).status_code == 200


def test_on_loopback_it_answers_only_its_own_names():
    own = ["localhost", "LOCALHOST:8000", "127.0.0.1:9", "[::1]:8000", "app.localhost", "perf.example.com"]
    other = ["rebound.example.com", "localhost.example.com:8000", "127.0.0.1.example.com"]
    with serving(Settings(public_url="https://perf.example.com"), Config(), "127.0.0.1", 0) as url:
        answers = {host: httpx.get(f"{url}/api/v1/runs", headers={"Host": host}) for host in own + other}
    assert [each.status_code for each in answers.values()] == [200] * len(own) + [400] * len(other)
    assert "WARPWATCH_PUBLIC_URL" in answers[other[0]].json()["detail"]


def test_readers_that_wait_hold_up_no_health_check_upload_or_heartbeat(generate, monkeypatch):
    waiting, released = threading.Semaphore(0), threading.Event()
    monkeypatch.setattr(
        "warpwatch.api.core.dependencies.catch_up", lambda *_: waiting.release() or released.wait()
    )
    with open_database(settings := Settings()) as database, database.write() as connection:
        headers = {"Authorization": f"Bearer {create_token(connection, 'ci', 'admin')}"}
    with serving(settings, Config(), "127.0.0.1", 0) as url, contextlib.ExitStack() as stack:
        stack.callback(released.set)
        readers = [
            stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(url).port)))
            for _ in range(60)
        ]
        for reader in readers:
            reader.sendall(b"GET /api/v1/alerts HTTP/1.0\r\n\r\n")
        waiting.acquire()
        assert httpx.get(f"{url}/healthz", timeout=60).status_code == 200
        assert httpx.post(
            f"{url}/api/v1/runs", json=generate.document(), headers=headers, timeout=60
        ).is_success
        # No such attempt exists, and only the database can tell that.
        heartbeat = f"{url}/api/v1/attempts/{uuid.uuid4()}/heartbeat"
        assert "no attempt" in httpx.post(heartbeat, json={}, headers=headers, timeout=60).json()["detail"]
        released.set()
        assert {reader.recv(12) for reader in readers} == {b"HTTP/1.1 200"}


def test_the_health_check_fails_while_no_file_may_grow(tmp_path):
    command = [sys.executable, "-m", "warpwatch.cli", "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as server:
        try:
            health = server.stderr.readline().split()[-1] + "/healthz"
            for limit, status in ((0, 503), (resource.RLIM_INFINITY, 200)):
                resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
                assert httpx.get(health).status_code == status
        finally:
            server.terminate()

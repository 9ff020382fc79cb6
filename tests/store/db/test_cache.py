"""What a server caches between requests never hides a later write, its own or another process's."""

from functools import partial
from uuid import UUID

import httpx
import pytest

from warpwatch.alerts.detection import catch_up
from warpwatch.background.retention import delete_run
from warpwatch.cli.support.wiring import build_app
from warpwatch.client.in_process import InProcessTransport
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.store.db import cache
from warpwatch.store.db.cache import cached, cached_for_run
from warpwatch.store.db.engine import Database
from warpwatch.store.runs.ingest import store_run
from warpwatch.web.pages import overview


@pytest.fixture
def http(database):
    app = build_app(database, Config(), Settings(), lambda: None)
    with httpx.Client(base_url="http://test", transport=InProcessTransport(app)) as made:
        yield made


def test_the_front_page_and_a_series_follow_another_servers_writes(http, database_url, generate):
    def shown():
        points = http.get("/api/v1/series/1/points").json()["items"]
        return [each["time_ns"] for each in points], "Commit b" in http.get("/").text

    with Database(database_url) as other:
        store_run(other, generate.run(generate.result(1000.0), commit=generate.commit("a")))
        assert shown() == ([1000], False)
        store_run(other, run := generate.run(generate.result(2000.0), commit=generate.commit("ab")))
        assert shown() == ([1000, 2000], True)
        with other.write() as connection:
            delete_run(connection, Config(), run.project, run.id)
        assert shown() == ([1000], False)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_prepared_front_page_reads_no_run_again(http, database, generate, monkeypatch):
    store_run(database, generate.run(commit=generate.commit("a")))
    catch_up(database, Config())
    overview.prepare_overview(database, Config())
    monkeypatch.delattr(overview, "runs_of")
    assert "Commit a" in http.get("/").text


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
def test_a_full_cache_drops_the_value_that_was_used_least_recently(database, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_ENTRIES", 2)
    computed = []
    with database.read() as connection:
        for key in "abacab":
            cache.cached(connection, "kernels", key, partial(computed.append, key))
    assert computed == ["a", "b", "c", "b"]


def test_the_values_of_many_runs_push_out_none_of_a_project(database):
    with database.read() as connection:
        first = cached(connection, "kernels", "order", object)
        for number in range(1000):
            cached_for_run(connection, UUID(int=number), "costs", object)
        assert cached(connection, "kernels", "order", object) is first

"""Times what users wait for, through the real HTTP API, on a generated history and on a tenth of it.

python benchmarks/load.py [--commits 2000] [--series 2500] [--databases SMALL LARGE] [--fill-only]

All but the last 20 runs are written in bulk. A database must be empty, or as --fill-only left it.
The two servers and the baselines are timed alternately, so that a busy machine affects them all alike.
"""

import argparse
import gc
import gzip
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles

import httpx
import sqlalchemy as sa
from load_baseline import Baseline
from load_history import PROJECT, Generator, fill
from pydantic_core import from_json, to_json

from warpwatch.store.db.alert_tables import alerts, changes, scans
from warpwatch.store.db.engine import Database
from warpwatch.store.db.tables import runs
from warpwatch.store.tokens import create_token

LAST_RUNS, LATER_RUNS, READS, COMPARISONS, PAIRS = 20, 5, 60, 15, 3400


class Site:
    """A running server and the history that it holds."""

    def __init__(self, url, database, http, pid, commits, series):
        self.database, self.http, self.pid, self.series = database, http, pid, series
        self.baseline, self.generate = Baseline(url), Generator(commits, seed=2)
        self.runs = commits - LAST_RUNS

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status()

    def next_run(self, count):
        document = self.generate.document(self.runs, count)
        self.runs += 1
        return document["id"], gzip.compress(to_json(document), 1)

    def upload(self, body):
        self.http.post("/api/v1/runs", content=body, headers={"Content-Encoding": "gzip"}).raise_for_status()

    def list_changes(self):
        self.get("/api/v1/changes", project=PROJECT)

    def read_series(self, series_id):
        query = {}
        while cursor := from_json(self.get(f"/api/v1/series/{series_id}/points", **query).content)["next"]:
            query = {"cursor": cursor}

    def peak_mb(self):
        return int(Path(f"/proc/{self.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000


@contextmanager
def serving(url, commits, series, folder):
    variables = {**os.environ, "WARPWATCH_DATABASE_URL": url, "WARPWATCH_HOME": folder}
    command = [sys.executable, "-m", "warpwatch.cli", "serve", "--port", "0"]
    with (
        Database(url) as database,
        subprocess.Popen(command, env=variables, cwd=folder, stderr=subprocess.PIPE, text=True) as server,
    ):
        try:
            with database.write() as connection:
                headers = {"Authorization": f"Bearer {create_token(connection, 'load', 'write')}"}
            address = server.stderr.readline().split()[-1]
            with httpx.Client(base_url=address, headers=headers, timeout=900) as http:
                yield Site(url, database, http, server.pid, commits, series)
        finally:
            server.terminate()


def timed(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    return time.perf_counter() - started


@contextmanager
def own_pauses():
    """Yields a list whose sum is the time that this script has spent on collecting its own garbage."""
    marks = []
    gc.callbacks.append(lambda phase, _: marks.append(time.perf_counter() * (1 if phase == "stop" else -1)))
    yield marks
    gc.callbacks.pop()


def in_turns(sites, rounds, step):
    """Runs ``step`` on the sites alternately, and collects each of its times into a list for each site."""
    taken = [[step(site, number) for site in sites] for number in range(rounds)]
    return [list(zip(*each, strict=True)) for each in zip(*taken, strict=True)]


def p95_ms(seconds):
    return 1000 * quantiles(seconds, n=20)[-1]


def measure_ingest(sites):
    def step(site, _):
        body = site.next_run(site.series)[1]
        return timed(site.upload, body), timed(site.baseline.ingest, site.runs, body)

    taken = in_turns(sites, LAST_RUNS, step)
    yield "ingest, results a second", [LAST_RUNS * sites[0].series / sum(ours) for ours, _ in taken]
    yield "  times the baseline", [sum(ours) / sum(bare) for ours, bare in taken]


def measure_changes(sites):
    def step(site, _):
        site.list_changes()
        site.upload(site.next_run(site.series)[1])
        return timed(site.list_changes), timed(site.get, "/")

    def from_nothing(site):
        with site.database.write() as connection:
            for table in (changes, alerts, scans):
                connection.execute(table.delete())
        return timed(site.list_changes)

    for site in sites:
        site.list_changes()
        site.get("/")
    taken = in_turns(sites, LATER_RUNS, step)
    yield f"changes after a run, slowest of {LATER_RUNS}, s", [max(each) for each, _ in taken]
    yield "changes from nothing, s", [from_nothing(site) for site in sites]
    yield "the front page first after a run, ms", [1000 * median(each) for _, each in taken]


def measure_reads(sites):
    def step(site, number):
        series_id = 1 + number * 37 % site.series
        with own_pauses() as pauses:
            read = timed(site.read_series, series_id)
        reads = read, read - sum(pauses), timed(site.baseline.read, series_id)
        return *reads, timed(site.get, "/"), timed(site.list_changes)

    ours, unpaused, bare, front, listing = zip(*in_turns(sites, READS, step), strict=True)
    yield "the front page, p95 ms", [*map(p95_ms, front)]
    yield "  median ms", [1000 * median(each) for each in front]
    yield "the list of changes, p95 ms", [*map(p95_ms, listing)]
    yield "a series, p95 ms", [*map(p95_ms, ours)]
    yield "  less this script's garbage collection", [*map(p95_ms, unpaused)]
    yield "  median ms", [1000 * median(each) for each in ours]
    yield "  times the baseline", [median(one) / median(other) for one, other in zip(ours, bare, strict=True)]


def measure_comparing(sites):
    """Compares two more runs of the same project, so that each series' noise comes from its history."""
    queries = {site: {} for site in sites}
    for site in sites:
        for side in ("base", "head"):
            queries[site][side], body = site.next_run(PAIRS)
            site.upload(body)
        site.list_changes()
    taken = in_turns(
        sites, COMPARISONS, lambda site, _: [timed(site.get, "/api/v1/compare", **queries[site])]
    )
    yield f"comparing {PAIRS:,} pairs, median ms", [1000 * median(each) for (each,) in taken]
    yield "  the first, with no noise remembered, ms", [1000 * each[0] for (each,) in taken]


def measure(sites):
    for site in sites:
        site.list_changes()
    yield from measure_ingest(sites)
    yield from measure_changes(sites)
    yield from measure_reads(sites)
    yield "disk, bytes a result", [site.baseline.size_bytes() / (site.series * site.runs) for site in sites]
    yield from measure_comparing(sites)
    yield "the server at its most, MB", [site.peak_mb() for site in sites]


def prepare(url, commits, series):
    with Database(url) as database:
        with database.read() as connection:
            held = connection.scalar(sa.select(sa.func.count()).select_from(runs))
        if not held:
            fill(database, Generator(commits), commits - LAST_RUNS, series)
        elif held != commits - LAST_RUNS:
            sys.exit(f"A database holds {held:,} runs. Give an empty one, or one as --fill-only left it.")


def main(folder, options):
    urls = options.databases or [f"sqlite:///{folder}/{name}.db" for name in ("small", "large")]
    sizes = list(zip(urls, (options.commits // 10, options.commits), strict=True))
    for url, commits in sizes:
        prepare(url, commits, options.series)
    if options.fill_only:
        return
    with ExitStack() as stack:
        sites = [stack.enter_context(serving(url, commits, options.series, folder)) for url, commits in sizes]
        title = f"Generated results, on {urls[1].partition(':')[0]}"
        print(f"{title:42}", *(f"{options.series * commits:11,}" for _, commits in sizes), "  ratio")
        for name, figures in measure(sites):
            cells = (f"{each:11,.{0 if each >= 100 else 1}f}" for each in figures)
            print(f"{name:42}", *cells, f"{figures[1] / figures[0]:7.2f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--commits", type=int, default=2000, help="At least 250.")
    parser.add_argument("--series", type=int, default=2500)
    parser.add_argument("--databases", nargs=2, metavar="URL", help="Left out: SQLite in a temporary folder.")
    parser.add_argument("--fill-only", action="store_true")
    if (chosen := parser.parse_args()).commits < 250:
        parser.error("--commits must be at least 250")
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch, chosen)

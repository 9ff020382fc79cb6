"""Gives load.py its baseline, which handles the same JSON and rows with the bare database driver."""

import gzip
import json
import sqlite3
import struct
from statistics import median

import psycopg
import sqlalchemy as sa

from warpwatch.store.db.tables import results

FIELDS = ("commit", "software", "status", "time_ns", "gbps", "tflops", "started_at", "run_id", "result")


class Baseline:
    """The baseline writes to a table of its own, which starts empty, and reads from the real table."""

    def __init__(self, url):
        self.is_sqlite = url.startswith("sqlite")
        self.driver = (
            sqlite3.connect(sa.make_url(url).database, timeout=120)
            if self.is_sqlite
            else psycopg.connect(url)
        )
        self.mark = "?" if self.is_sqlite else "%s"
        if self.is_sqlite:
            # Otherwise it would checkpoint the server's log, and be charged for the server's writes.
            self.driver.execute("PRAGMA wal_autocheckpoint = 0")
        self.driver.execute("CREATE TABLE bare AS SELECT * FROM results WHERE 1 = 0")
        self.driver.execute("CREATE UNIQUE INDEX bare_key ON bare (run_id, position)")
        self.driver.execute(
            "CREATE INDEX bare_series ON bare (series_id, run_id, position, status, time_ns, bytes, flops)"
        )
        self.driver.commit()

    def ingest(self, number, body):
        rows = []
        for index, each in enumerate(json.loads(gzip.decompress(body))["results"]):
            samples = each["samples_ns"]
            figures = "ok", median(samples), each["bytes"], each["flops"], None, None
            detail = json.dumps({"kernels": each["kernels"]}).encode()
            rows.append((number, index, index, *figures, struct.pack(f"<{len(samples)}d", *samples), detail))
        marks = ", ".join([self.mark] * len(rows[0]) + ["NULL"] * (len(results.c) - len(rows[0])))
        self.driver.cursor().executemany(f"INSERT INTO bare VALUES ({marks})", rows)
        self.driver.commit()

    def read(self, series_id):
        query = "SELECT sha, software, status, time_ns, bytes, flops, started_at, uuid, position FROM results"
        rows = self.driver.execute(
            f"{query} JOIN runs ON runs.id = run_id WHERE series_id = {self.mark}", [series_id]
        )
        json.dumps({"items": [dict(zip(FIELDS, row, strict=True)) for row in rows]}, default=str)
        self.driver.commit()

    def size_bytes(self):
        """Drops the baseline's table, and returns the size of the remaining database."""
        self.driver.execute("DROP TABLE bare")
        self.driver.commit()
        if not self.is_sqlite:
            return self.driver.execute("SELECT pg_database_size(current_database())").fetchone()[0]
        pages, free, size = (
            self.driver.execute(f"PRAGMA {each}").fetchone()[0]
            for each in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size

"""Generates a history for the load benchmarks, as run documents or directly in a database.

Each result has 30 samples and one kernel. One series in a hundred steps at some commit.
"""

import hashlib
import uuid
from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import sqlalchemy as sa

from warpwatch.schema.run import Run
from warpwatch.store.db.codecs import pack_fields
from warpwatch.store.db.engine import insert_rows
from warpwatch.store.db.tables import results, run_benchmarks, runs
from warpwatch.store.runs.ingest import store_run

PROJECT, SAMPLES, BYTES, FLOPS = "load", 30, 2**24, 2**22
SPARE_COMMITS, RUNS_AT_A_TIME = 12, 100


def kernels_of(index, stepped):
    kernel = {"name": "tiles", "registers": 64, "spill_bytes": 0, "shared_bytes": 4096, "warps": 4}
    return [{**kernel, "binary_hash": f"{index:015x}{stepped:d}"}]


class Generator:
    def __init__(self, commits, seed=1):
        self.chance, self.commits = np.random.default_rng(seed), commits
        self.line = [hashlib.sha1(b"%d" % number).hexdigest() for number in range(commits + SPARE_COMMITS)]
        self.start = datetime.now(UTC) - timedelta(hours=commits + SPARE_COMMITS)

    def measured(self, number, count):
        """Returns which series have had their step by that commit, and the samples of each series."""
        index = np.arange(count)
        stepped = (index % 100 == 0) & (number > index * 7919 % self.commits)
        times = 1e4 * (1 + index % 97) * (1 + 0.1 * stepped) * self.chance.normal(1, 0.003, count)
        return stepped, (times[:, None] * self.chance.normal(1, 0.002, (count, SAMPLES))).round(1)

    def document(self, number, count, project=PROJECT):
        stepped, samples = self.measured(number, count)
        results = [
            {
                "benchmark": f"kernel_{each // 100}",
                "params": {"n": 1024 * (1 + each // 2 % 50)},
                "provider": ("triton", "torch")[each % 2],
                "method": "graph",
                "cache": "cold",
                "samples_ns": samples[each].tolist(),
                "bytes": BYTES,
                "flops": FLOPS,
                "kernels": kernels_of(each, stepped[each]),
            }
            for each in range(count)
        ]
        ancestors = self.line[max(0, number - 200) : number][::-1]
        return {
            "schema": 1,
            "id": str(uuid.uuid4()),
            "project": project,
            "started_at": (self.start + timedelta(hours=number)).isoformat(),
            "labels": ["generated"],
            "commit": {
                "sha": self.line[number],
                "branch": "main",
                "subject": f"Change {number}",
                "ancestors": ancestors,
            },
            "machine": {"device": "Generated GPU"},
            "software": {"triton": "3.6.0", "torch": "2.11.0"},
            "results": results,
        }


def fill(database, generate, commits, count):
    """Writes the rows that uploads would leave, in the same order and with every index, but much faster."""
    first = Run.model_validate(generate.document(0, count))
    store_run(database, first)
    for number in range(1, commits):
        store_run(database, Run.model_validate(generate.document(number, 0)))
    with database.read() as connection:
        run_ids = connection.scalars(sa.select(runs.c.id).order_by(runs.c.id)).all()
        series_ids = connection.scalars(sa.select(results.c.series_id).order_by(results.c.position)).all()
        summary = connection.scalar(sa.select(runs.c.summary).where(runs.c.id == run_ids[0]))
    details = [[pack_fields({"kernels": kernels_of(each, step)}) for step in (0, 1)] for each in range(count)]
    totals = Counter(result.benchmark for result in first.results)

    # The generated results have none of the figures that are copied into columns after `detail`.
    copies = [None] * (len(results.c) - results.c.keys().index("detail") - 1)

    def rows(numbers):
        for number in numbers:
            stepped, samples = generate.measured(number, count)
            times = np.median(samples, axis=1).tolist()
            for each, step in enumerate(stepped.tolist()):
                figures = "ok", times[each], BYTES, FLOPS, None, None, samples[each].astype("<f8").tobytes()
                yield run_ids[number], each, series_ids[each], *figures, details[each][step], *copies

    for start in range(1, commits, RUNS_AT_A_TIME):
        numbers = range(start, min(start + RUNS_AT_A_TIME, commits))
        with database.write() as connection:
            if connection.dialect.name == "sqlite":
                connection.exec_driver_sql("PRAGMA cache_size = -200000")
            insert_rows(connection, results, rows(numbers))
            connection.execute(
                run_benchmarks.insert(),
                [
                    {"run_id": run_ids[number], "benchmark": name, "results": total, "compiled": 0}
                    for number in numbers
                    for name, total in totals.items()
                ],
            )
    with database.write() as connection:
        connection.execute(runs.update().values(summary=summary))

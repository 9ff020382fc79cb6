"""Defines the tables for runs and jobs.

Any change here needs a migration, and a test checks that they agree.
"""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa


class UtcTime(sa.TypeDecorator[datetime]):
    """A time that is stored as naive UTC, so that it reads the same on SQLite and in any PostgreSQL time
    zone.
    """

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value.astimezone(UTC).replace(tzinfo=None) if value else None

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value.replace(tzinfo=UTC) if value else None


Row = sa.Row[Any]
LARGEST_ID = 2**31 - 1

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

projects = sa.Table(
    "projects",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
)

# Measured commits and the ancestors that their runs named. A null parent is a root or not known yet.
commits = sa.Table(
    "commits",
    metadata,
    sa.Column("project_id", sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("sha", sa.Text, primary_key=True),
    sa.Column("parent", sa.Text),
    sa.Column("time", UtcTime),
    sa.Column("subject", sa.Text),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("uuid", sa.Uuid, nullable=False, unique=True),
    sa.Column("project_id", sa.ForeignKey("projects.id"), nullable=False),
    sa.Column("digest", sa.LargeBinary, nullable=False),
    sa.Column("received_at", UtcTime, nullable=False),
    sa.Column("started_at", UtcTime, nullable=False),
    sa.Column("sha", sa.Text),
    sa.Column("branch", sa.Text),
    sa.Column("dirty", sa.Boolean, nullable=False),
    sa.Column("device", sa.Text, nullable=False),
    sa.Column("environment", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("software", sa.JSON, nullable=False),
    sa.Column("summary", sa.JSON, nullable=False),
    # The run document without its results. It comes last, so that SQLite can read the other columns without
    # loading it.
    sa.Column("header", sa.LargeBinary, nullable=False),
    sa.Index("ix_runs_start", "project_id", "started_at"),
    sa.Index("ix_runs_commit", "project_id", "sha"),
    sqlite_autoincrement=True,
)

# Which runs hold a benchmark, so that a page finds them without reading results.
run_benchmarks = sa.Table(
    "run_benchmarks",
    metadata,
    sa.Column("run_id", sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("benchmark", sa.Text, primary_key=True),
    sa.Column("results", sa.Integer, nullable=False),
    sa.Column("compiled", sa.Integer, nullable=False),
)

series = sa.Table(
    "series",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    # A hash of the columns below. A unique index on those could exceed the size limit for an index entry, and
    # would treat nulls as distinct.
    sa.Column("digest", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("project_id", sa.ForeignKey("projects.id"), nullable=False),
    sa.Column("benchmark", sa.Text, nullable=False),
    sa.Column("params", sa.JSON, nullable=False),
    sa.Column("provider", sa.Text, nullable=False),
    sa.Column("device", sa.Text, nullable=False),
    sa.Column("environment", sa.Text, nullable=False),
    sa.Column("source", sa.Text, nullable=False),
    sa.Column("method", sa.Text),
    sa.Column("cache", sa.Text),
    sa.Column("target", sa.Text),
    sa.Index("ix_series_benchmark", "project_id", "benchmark"),
    sqlite_autoincrement=True,
)

results = sa.Table(
    "results",
    metadata,
    sa.Column("run_id", sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True),
    sa.Column("series_id", sa.ForeignKey("series.id"), nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("time_ns", sa.Double),
    sa.Column("bytes", sa.BigInteger),
    sa.Column("flops", sa.BigInteger),
    sa.Column("value", sa.Double),
    sa.Column("unit", sa.Text),
    sa.Column("samples", sa.LargeBinary, nullable=False),
    sa.Column("detail", sa.LargeBinary, nullable=False),
    # These five are copies from `detail`, so that a series' history can be read without unpacking it.
    sa.Column("max_error", sa.Double),
    sa.Column("compile_ns", sa.Double),
    sa.Column("peak_memory_bytes", sa.Double),
    sa.Column("host_ns", sa.Double),
    sa.Column("precision", sa.Text),
    # A covering index for reading a series, whose rows are scattered through the table, one in each run.
    sa.Index(
        "ix_results_series",
        *("series_id", "run_id", "position", "status", "time_ns", "bytes", "flops", "value", "unit"),
        *("max_error", "compile_ns", "peak_memory_bytes", "host_ns", "precision"),
    ),
)

code = sa.Table(
    "code",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("body", sa.LargeBinary, nullable=False),
)

code_uses = sa.Table(
    "code_uses",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("used_at", UtcTime, nullable=False),
)

# How many runs hold each listing. A row outlasts pruning, since a later run may bring the listing back.
code_holders = sa.Table(
    "code_holders",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    sa.Column("runs", sa.Integer, nullable=False),
)

deleted_runs = sa.Table(
    "deleted_runs",
    metadata,
    sa.Column("uuid", sa.Uuid, primary_key=True),
    sa.Column("deleted_at", UtcTime, nullable=False),
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("scope", sa.Text, nullable=False),
    sa.Column("digest", sa.LargeBinary, nullable=False, unique=True),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("project", sa.Text),
    # The hash of the key that a browser reads a private server with.
    sa.Column("reading_digest", sa.LargeBinary),
)

# A branch as a worker last saw it in the repository.
branch_tips = sa.Table(
    "branch_tips",
    metadata,
    sa.Column("project_id", sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("branch", sa.Text, primary_key=True),
    sa.Column("sha", sa.Text, nullable=False),
    sa.Column("seen_at", UtcTime, nullable=False),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("sha", sa.Text),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("priority", sa.Integer, nullable=False),
    sa.Column("device", sa.Text),
    # The rest of the job's request. No query filters on it.
    sa.Column("work", sa.JSON, nullable=False),
    sa.Column("digest", sa.LargeBinary, nullable=False),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("message", sa.Text),
    # The number of attempts that were lost or failed transiently since the job was last queued by request.
    sa.Column("setbacks", sa.Integer, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("due_at", UtcTime, nullable=False),
    sa.Column("ended_at", UtcTime),
    sa.Index("ix_jobs_queue", "state", "priority", "id"),
    sqlite_autoincrement=True,
)

# A job is running exactly while one of its attempts has no outcome.
attempts = sa.Table(
    "attempts",
    metadata,
    sa.Column("id", sa.Uuid, primary_key=True),
    sa.Column("job_id", sa.ForeignKey("jobs.id"), nullable=False),
    sa.Column("number", sa.Integer, nullable=False),
    sa.Column("worker", sa.Text, nullable=False),
    sa.Column("started_at", UtcTime, nullable=False),
    sa.Column("expires_at", UtcTime, nullable=False),
    sa.Column("ended_at", UtcTime),
    sa.Column("outcome", sa.Text),
    sa.UniqueConstraint("job_id", "number"),
)

# A job has one run for each environment. A confirmation job has many runs, and leaves `environment` null.
job_runs = sa.Table(
    "job_runs",
    metadata,
    sa.Column("run_id", sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("job_id", sa.ForeignKey("jobs.id"), nullable=False),
    sa.Column("environment", sa.Text),
    sa.UniqueConstraint("job_id", "environment"),
)

job_logs = sa.Table(
    "job_logs",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("job_id", sa.ForeignKey("jobs.id"), nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("sequence", sa.Integer, nullable=False),
    sa.Column("text", sa.Text, nullable=False),
    sa.UniqueConstraint("job_id", "attempt", "sequence"),
    sqlite_autoincrement=True,
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("device", sa.Text, nullable=False),
    sa.Column("projects", sa.JSON, nullable=False),
    sa.Column("version", sa.Text, nullable=False),
    sa.Column("stopped", sa.Boolean, nullable=False),
    sa.Column("last_seen_at", UtcTime, nullable=False),
    # The name of the token that it reports with.
    sa.Column("token", sa.Text),
)

schedules = sa.Table(
    "schedules",
    metadata,
    sa.Column("project", sa.Text, primary_key=True),
    sa.Column("covered_until", UtcTime, nullable=False),
)

# Maps a renamed series to the series that continues its history.
series_joins = sa.Table(
    "series_joins",
    metadata,
    sa.Column("old_id", sa.ForeignKey("series.id"), primary_key=True),
    sa.Column("new_id", sa.ForeignKey("series.id"), nullable=False),
)

"""Keep each series' latest result, every decision and every diagnosis, and note what a decision covered."""

from collections import Counter

import sqlalchemy as sa
from alembic import op

from warpwatch.schema.levels import NO_LEVELS, levels_of
from warpwatch.store.db.codecs import code_digests, unpack_fields

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "series_states",
        sa.Column("series_id", sa.Integer, sa.ForeignKey("series.id"), primary_key=True),
        sa.Column("project_id", sa.Integer, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("coverage", sa.Text, nullable=False),
    )
    op.create_table(
        "decisions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("alert_id", sa.Integer, sa.ForeignKey("alerts.id"), nullable=False),
        sa.Column("change_id", sa.Integer),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("note", sa.Text),
        sa.Column("decided_by", sa.Text),
        sa.Column("decided_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "slow_runs",
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id"), primary_key=True),
        sa.Column("project_id", sa.Integer, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("host", sa.Text),
        sa.Column("evidence", sa.Text, nullable=False),
    )
    op.create_table(
        "diagnoses",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("sides", sa.Text, nullable=False),
        sa.Column("alert_id", sa.Integer),
        sa.Column("job_id", sa.Integer, sa.ForeignKey("jobs.id")),
        sa.Column("uuid", sa.Uuid),
        sa.Column("document", sa.JSON(none_as_null=True)),
    )
    op.create_index("ix_diagnoses_sides", "diagnoses", ["project", "sides"])
    op.create_index("ix_diagnoses_uuid", "diagnoses", ["uuid"], unique=True)
    op.create_index("ix_decisions_alert", "decisions", ["alert_id"])
    op.add_column("alerts", sa.Column("updated_at", sa.DateTime))
    op.add_column("alerts", sa.Column("digest", sa.LargeBinary))
    op.add_column("alerts", sa.Column("version", sa.Text, nullable=False, server_default=""))
    op.add_column("changes", sa.Column("confirmed", sa.Boolean, nullable=False, server_default=sa.true()))
    op.add_column("changes", sa.Column("negligible", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("changes", sa.Column("explanation", sa.Text))
    op.add_column("changes", sa.Column("step_ns", sa.Double))
    op.add_column("changes", sa.Column("recovered_run", sa.Integer))
    op.add_column("changes", sa.Column("decided_run", sa.Integer))
    op.add_column("changes", sa.Column("decided_ratio", sa.Double))
    op.add_column("changes", sa.Column("reopened", sa.Text))
    op.execute(
        "INSERT INTO decisions (alert_id, state, note, decided_by, decided_at) "
        "SELECT id, decision, note, decided_by, decided_at FROM alerts "
        "WHERE decided_at IS NOT NULL ORDER BY id"
    )
    op.execute("UPDATE alerts SET updated_at = coalesce(decided_at, found_at)")
    op.execute("UPDATE changes SET recovered_run = after_run WHERE recovered")
    op.execute("UPDATE changes SET confirmed = (evidence <> 'suspected')")
    # Every decision holds through the upgrade. Only a run that comes after it can open a change again.
    op.execute(
        "UPDATE changes SET decided_ratio = ratio, decided_run = (SELECT max(id) FROM runs) "
        "WHERE decision <> 'open'"
    )
    op.drop_column("alerts", "decision")
    op.drop_column("changes", "recovered")
    # The next scan reads everything, and fills series_states.
    op.execute(sa.table("examinations", sa.column("rules", sa.LargeBinary)).update().values(rules=b""))
    _summarise_selections(op.get_bind())
    _count_code_holders(op.get_bind(), _index_levels(op.get_bind()))
    op.add_column("tokens", sa.Column("reading_digest", sa.LargeBinary))
    op.add_column("workers", sa.Column("token", sa.Text))
    op.add_column("changes", sa.Column("levels", sa.JSON(none_as_null=True)))
    # Levels that changed before the upgrade are charted, but they are old news and raise no alert.
    op.add_column(
        "examinations", sa.Column("levels_after_run", sa.Integer, nullable=False, server_default="0")
    )
    op.execute("UPDATE examinations SET levels_after_run = (SELECT coalesce(max(id), 0) FROM runs)")


def _index_levels(connection: sa.Connection) -> Counter[str]:
    """Copies each result's error, compile time and peak memory into columns.

    No earlier revision stored a host time or a precision. Since it reads every result, it also counts the
    runs that hold each listing.
    """
    holders = Counter[str]()
    op.drop_index("ix_results_series", "results")
    names = ("max_error", "compile_ns", "peak_memory_bytes")
    for name in names:
        op.add_column("results", sa.Column(name, sa.Double))
    op.add_column("results", sa.Column("host_ns", sa.Double))
    op.add_column("results", sa.Column("precision", sa.Text))
    read = sa.text("SELECT position, detail FROM results WHERE run_id = :run")
    assignments = ", ".join(f"{name} = :{name}" for name in names)
    write = sa.text(f"UPDATE results SET {assignments} WHERE run_id = :run AND position = :position")
    for run in connection.scalars(sa.text("SELECT id FROM runs")).all():
        details = {
            position: unpack_fields(bytes(packed))
            for position, packed in connection.execute(read, {"run": run})
        }
        holders.update({digest for detail in details.values() for digest in code_digests(detail)})
        if rows := [
            {"run": run, "position": position, **dict(zip(names, levels, strict=False))}
            for position, detail in details.items()
            if (levels := levels_of(detail)) != NO_LEVELS
        ]:
            connection.execute(write, rows)
    figures = ["status", "time_ns", "bytes", "flops", "value", "unit", *names, "host_ns", "precision"]
    op.create_index("ix_results_series", "results", ["series_id", "run_id", "position", *figures])
    return holders


def _count_code_holders(connection: sa.Connection, holders: Counter[str]) -> None:
    """Also deletes the listings that only deleted runs held."""
    table = op.create_table(
        "code_holders",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("runs", sa.Integer, nullable=False),
    )
    if holders:
        connection.execute(table.insert(), [{"digest": key, "runs": runs} for key, runs in holders.items()])
    for name in ("code", "code_uses"):
        is_held = f"EXISTS (SELECT 1 FROM code_holders WHERE code_holders.digest = {name}.digest)"
        op.execute(f"DELETE FROM {name} WHERE NOT {is_held}")


def _summarise_selections(connection: sa.Connection) -> None:
    runs = sa.table(
        "runs", sa.column("id"), sa.column("summary", sa.JSON), sa.column("header", sa.LargeBinary)
    )
    for run_id in connection.scalars(sa.select(runs.c.id)).all():
        row = connection.execute(sa.select(runs).where(runs.c.id == run_id)).one()
        if selection := unpack_fields(row.header).get("selection"):
            summary = {**row.summary, "selection": selection}
            connection.execute(runs.update().where(runs.c.id == run_id).values(summary=summary))

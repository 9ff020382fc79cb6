"""Defines the tables for detected changes, alerts, triage decisions and notifications."""

import sqlalchemy as sa

from warpwatch.store.db.tables import UtcTime
from warpwatch.store.db.tables import metadata as metadata

# The runs that detection last scanned for each project. Runs that were added or removed since are its
# backlog.
scans = sa.Table(
    "examinations",
    metadata,
    sa.Column("project_id", sa.ForeignKey("projects.id"), primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("inputs", sa.LargeBinary, nullable=False),
    sa.Column("rules", sa.LargeBinary, nullable=False),
    sa.Column("run_ids", sa.LargeBinary, nullable=False),
    # The last run that was stored before levels were watched. Their changes up to it raise no alert.
    sa.Column("levels_after_run", sa.Integer, nullable=False, server_default="0"),
)

alerts = sa.Table(
    "alerts",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("project_id", sa.ForeignKey("projects.id"), nullable=False),
    sa.Column("note", sa.Text),
    sa.Column("decided_by", sa.Text),
    sa.Column("decided_at", UtcTime),
    sa.Column("job_id", sa.ForeignKey("jobs.id")),
    sa.Column("verification", sa.Text),
    sa.Column("conclusion", sa.Text),
    sa.Column("announced", sa.Boolean, nullable=False),
    # The remaining columns are derived from the alert's changes. An alert with no lead change is not shown.
    sa.Column("lead_id", sa.Integer),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("regression", sa.Boolean, nullable=False),
    sa.Column("urgent", sa.Boolean, nullable=False),
    sa.Column("counts", sa.JSON, nullable=False),
    sa.Column("found_at", UtcTime),
    # This is updated whenever `digest`, a hash of what the alert shows, changes.
    sa.Column("updated_at", UtcTime),
    sa.Column("digest", sa.LargeBinary),
    sa.Column("version", sa.Text, nullable=False, server_default=""),
    sa.Index("ix_alerts_state", "project_id", "state"),
    sqlite_autoincrement=True,
)

changes = sa.Table(
    "changes",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("alert_id", sa.ForeignKey("alerts.id"), nullable=False),
    sa.Column("series_id", sa.ForeignKey("series.id"), nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("drift", sa.Boolean, nullable=False),
    # Only a `found` change counts. A `suspected` one waits for a worker to confirm it. A `gone` one was
    # disproved, and a `dropped` one was force-pushed away. Those two keep their decision in case they return.
    sa.Column("evidence", sa.Text, nullable=False),
    # A key that a project's changes share if they are blamed on the same commit or the same upgrade.
    sa.Column("blame", sa.LargeBinary, nullable=False),
    sa.Column("before_run", sa.ForeignKey("runs.id"), nullable=False),
    sa.Column("before_position", sa.Integer, nullable=False),
    sa.Column("after_run", sa.ForeignKey("runs.id"), nullable=False),
    sa.Column("after_position", sa.Integer, nullable=False),
    sa.Column("commits", sa.Integer),
    sa.Column("ratio", sa.Double),
    # For a traced program, the time that the series took of each step before the change.
    sa.Column("step_ns", sa.Double),
    sa.Column("levels", sa.JSON(none_as_null=True)),
    sa.Column("job_id", sa.ForeignKey("jobs.id")),
    sa.Column("verification", sa.Text),
    sa.Column("decision", sa.Text, nullable=False),
    sa.Column("note", sa.Text),
    sa.Column("causes", sa.JSON, nullable=False),
    sa.Column("confirmed", sa.Boolean, nullable=False, server_default=sa.true()),
    sa.Column("negligible", sa.Boolean, nullable=False, server_default=sa.false()),
    # For a clear step that is not the code's: `machine` or `mode`. Such a change is also negligible.
    sa.Column("explanation", sa.Text),
    sa.Column("recovered_run", sa.Integer),
    # The latest stored run and the change's ratio at the time of the decision.
    sa.Column("decided_run", sa.Integer),
    sa.Column("decided_ratio", sa.Double),
    # The reason why a later run reopened the change.
    sa.Column("reopened", sa.Text),
    sa.Index("ix_changes_alert", "alert_id"),
    sa.Index("ix_changes_series", "series_id"),
    sa.Index("ix_changes_blame", "blame"),
    sqlite_autoincrement=True,
)

# Every triage decision, on an alert or on one of its changes. Rows are never updated or deleted.
decisions = sa.Table(
    "decisions",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("alert_id", sa.ForeignKey("alerts.id"), nullable=False),
    sa.Column("change_id", sa.Integer),
    sa.Column("state", sa.Text, nullable=False),
    sa.Column("note", sa.Text),
    sa.Column("decided_by", sa.Text),
    sa.Column("decided_at", UtcTime, nullable=False),
    sa.Index("ix_decisions_alert", "alert_id"),
)

# Each series' latest result on its project's branch, and what it counts as in the project's status.
series_states = sa.Table(
    "series_states",
    metadata,
    sa.Column("series_id", sa.ForeignKey("series.id"), primary_key=True),
    sa.Column("project_id", sa.ForeignKey("projects.id"), nullable=False),
    sa.Column("run_id", sa.ForeignKey("runs.id"), nullable=False),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("coverage", sa.Text, nullable=False),
)

# A job that confirms and bisects an alert's changes.
bisect_jobs = sa.Table(
    "inquiries",
    metadata,
    sa.Column("job_id", sa.ForeignKey("jobs.id"), primary_key=True),
    sa.Column("alert_id", sa.ForeignKey("alerts.id"), nullable=False),
    sa.Column("conclusion", sa.JSON(none_as_null=True)),
    sa.Column("settled", sa.Boolean, nullable=False),
)

# A diagnosis that was uploaded, or asked for. One that was asked for has no document until its job sends it.
diagnoses = sa.Table(
    "diagnoses",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("project", sa.Text, nullable=False),
    # A digest of what the two sides differ in, by which an alert and the Releases page find their diagnosis.
    sa.Column("sides", sa.Text, nullable=False),
    sa.Column("alert_id", sa.Integer),
    sa.Column("job_id", sa.ForeignKey("jobs.id")),
    sa.Column("uuid", sa.Uuid),
    sa.Column("document", sa.JSON(none_as_null=True)),
    sa.Index("ix_diagnoses_sides", "project", "sides"),
    sa.Index("ix_diagnoses_uuid", "uuid", unique=True),
)

# The runs on a project's branch whose machine was slow.
slow_runs = sa.Table(
    "slow_runs",
    metadata,
    sa.Column("run_id", sa.ForeignKey("runs.id"), primary_key=True),
    sa.Column("project_id", sa.ForeignKey("projects.id"), nullable=False),
    sa.Column("host", sa.Text),
    sa.Column("evidence", sa.Text, nullable=False),
)

notifications = sa.Table(
    "notifications",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("channel", sa.Text, nullable=False),
    sa.Column("alert_id", sa.ForeignKey("alerts.id")),
    sa.Column("job_id", sa.ForeignKey("jobs.id")),
    sa.Column("uuid", sa.Uuid, nullable=False),
    sa.Column("created_at", UtcTime, nullable=False),
    sa.Column("tries", sa.Integer, nullable=False),
    sa.Column("due_at", UtcTime),
    sa.Column("sent_at", UtcTime),
    sa.Column("error", sa.Text),
    sa.Index("ix_notifications_due", "due_at"),
    sa.Index("ix_notifications_alert", "alert_id"),
    sa.Index("ix_notifications_job", "job_id"),
)

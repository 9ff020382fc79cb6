"""Stores diagnoses, and finds the one that belongs to an alert or to an upgrade."""

from typing import NamedTuple
from uuid import UUID

import sqlalchemy as sa

from warpwatch.schema.alerts import upgrades_between
from warpwatch.schema.answers.comparison import Side
from warpwatch.schema.answers.diagnosis import Diagnosis
from warpwatch.schema.api import RunSummary
from warpwatch.schema.jobs import ENDED
from warpwatch.store.db.alert_tables import diagnoses
from warpwatch.store.db.codecs import content_digest
from warpwatch.store.db.errors import ConflictError, NotFoundError
from warpwatch.store.db.tables import jobs


class DiagnosisState(NamedTuple):
    """The latest diagnosis of two sides, and a later job that has not given one, with that job's state."""

    diagnosis: Diagnosis | None
    job_id: int | None
    job_state: str | None

    @property
    def is_pending(self) -> bool:
        return self.job_state is not None and self.job_state not in ENDED


def sides_key(base: RunSummary | Side, head: RunSummary | Side) -> str:
    """An upgrade has the same key at every commit, so that it is diagnosed once and not on each merge."""
    # What was found with uncommitted changes says nothing about the commit, nor about its alert.
    old, new = (f"{side.commit}+" if side.dirty else side.commit for side in (base, head))
    commits = [old, new] if old != new else None
    upgrades = upgrades_between(base.software, head.software)
    upgrades.pop("warpwatch", None)
    environments = None if commits or upgrades else [base.environment, head.environment]
    return content_digest([head.device, commits, upgrades, environments]).hex()


def store_diagnosis(connection: sa.Connection, diagnosis: Diagnosis, job_id: int | None = None) -> bool:
    """Returns False if it was already stored. A job's diagnosis goes to the row that asked for it."""
    values = {"uuid": diagnosis.id, "document": diagnosis.model_dump(mode="json")}
    if stored := connection.scalar(sa.select(diagnoses.c.document).filter_by(uuid=diagnosis.id)):
        if Diagnosis.model_validate(stored) != diagnosis:
            raise ConflictError(f"id: another diagnosis has the id {diagnosis.id}")
        return False
    asked = diagnoses.update().filter_by(job_id=job_id, project=diagnosis.project).values(values)
    if job_id is None or not connection.execute(asked).rowcount:
        sides = sides_key(diagnosis.base, diagnosis.head)
        connection.execute(diagnoses.insert(), {"project": diagnosis.project, "sides": sides, **values})
    return True


def diagnosis_of_job(connection: sa.Connection, job_id: int) -> UUID | None:
    found: UUID | None = connection.scalar(sa.select(diagnoses.c.uuid).filter_by(job_id=job_id))
    return found


def load_diagnosis(connection: sa.Connection, id: UUID) -> Diagnosis:
    if not (document := connection.scalar(sa.select(diagnoses.c.document).filter_by(uuid=id))):
        raise NotFoundError(f"no diagnosis has the id {id}")
    return Diagnosis.model_validate(document)


def list_diagnoses(
    connection: sa.Connection, project: str | None, sides: str | None, below: int, limit: int
) -> dict[int, Diagnosis]:
    """Gives diagnoses by row id, newest first."""
    query = sa.select(diagnoses.c.id, diagnoses.c.document).where(diagnoses.c.uuid.is_not(None))
    query = query.filter_by(**{name: each for name, each in (("project", project), ("sides", sides)) if each})
    query = query.where(diagnoses.c.id < below) if below else query
    rows = connection.execute(query.order_by(diagnoses.c.id.desc()).limit(limit))
    return {row.id: Diagnosis.model_validate(row.document) for row in rows}


def state_between(connection: sa.Connection, base: RunSummary, head: RunSummary) -> DiagnosisState:
    key = sides_key(base, head)
    latest = connection.execute(
        sa.select(diagnoses.c.uuid, diagnoses.c.job_id, jobs.c.state)
        .outerjoin_from(diagnoses, jobs)
        .where(diagnoses.c.project == head.project, diagnoses.c.sides == key)
        .order_by(diagnoses.c.id.desc())
        .limit(1)
    ).first()
    if latest is None:
        return DiagnosisState(None, None, None)
    diagnosis = next(iter(list_diagnoses(connection, head.project, key, 0, 1).values()), None)
    return DiagnosisState(diagnosis, *((None, None) if latest.uuid else (latest.job_id, latest.state)))

"""Caches values that are computed from a project's runs, until those runs change."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast
from uuid import UUID
from weakref import WeakKeyDictionary

import sqlalchemy as sa
from cachetools import LRUCache

from warpwatch.store.db.tables import branch_tips, projects, runs

Value = TypeVar("Value")

_MAX_ENTRIES = 256
_lock = threading.Lock()
_Caches = WeakKeyDictionary[sa.Engine, LRUCache[Hashable, "_Entry"]]
# Detection can read hundreds of runs, whose values must not push out those of the projects.
_of_projects, _of_runs = _Caches(), _Caches()

_PROJECT = sa.select(projects.c.id).where(projects.c.name == sa.bindparam("project")).scalar_subquery()
_SEEN = sa.select(sa.func.max(branch_tips.c.seen_at)).where(branch_tips.c.project_id == _PROJECT)
# Runs are never edited and ids are never reused, so any change to a project changes one of these three
# values.
_STATE = sa.select(sa.func.count(), sa.func.sum(runs.c.id), _SEEN.scalar_subquery()).where(
    runs.c.project_id == _PROJECT
)


@dataclass
class _Entry:
    # Held while the value is computed, so that concurrent callers wait and share one computation.
    lock: threading.Lock = field(default_factory=threading.Lock)
    state: object = None
    value: Any = None


def cached(
    connection: sa.Connection, project: str, what: Hashable, compute: Callable[[], Value], also: object = None
) -> Value:
    """Gives the value of ``compute``, which runs again only when the project's runs or ``also`` have changed.

    Writes by other processes are seen at once. Callers share the value, so they must not modify it.
    """
    state = *connection.execute(_STATE, {"project": project}).one(), also
    return _get_or_compute(_of_projects, connection, (project, what), state, compute)


def cached_for_run(
    connection: sa.Connection, run_id: UUID, what: Hashable, compute: Callable[[], Value]
) -> Value:
    """Caches a value that depends on one run. A run never changes, so the value never goes stale."""
    return _get_or_compute(_of_runs, connection, (run_id, what), run_id, compute)


def _get_or_compute(
    caches: _Caches, connection: sa.Connection, key: Hashable, state: object, compute: Callable[[], Value]
) -> Value:
    with _lock:
        entry = caches.setdefault(connection.engine, LRUCache(_MAX_ENTRIES)).setdefault(key, _Entry())
    with entry.lock:
        if entry.state != state:
            entry.value, entry.state = compute(), state
        return cast(Value, entry.value)

"""Gives a history to a failure that took a whole file, benchmark or case with it.

Such a failure is stored under the provider `all`, and a file's under the file's name. Its series has no
point while things work, so the results that vanished with it stand in for those points.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

import sqlalchemy as sa

from warpwatch.analysis.blame import EVERY_PROVIDER
from warpwatch.analysis.lines import Slot
from warpwatch.analysis.series_changes import Key, Mark
from warpwatch.jobs.states import Row
from warpwatch.schema.run import FAILURES
from warpwatch.schema.values import params_key
from warpwatch.store.marks import Past, load_entries
from warpwatch.store.tables import results, series

IS_BLACKOUT = (series.c.provider == EVERY_PROVIDER) & series.c.method.is_(None)

# The points that may lie between a failure and the nearest run that selected what it hit.
_REACH = 32

# By benchmark and params: a result of that case that worked, if any did.
Cases = dict[tuple[str, str], Key | None]


def is_blackout(row: Row) -> bool:
    return row.provider == EVERY_PROVIDER and row.method is None


class Blackouts:
    def __init__(self, connection: sa.Connection, past: Past) -> None:
        self._connection, self._past = connection, past
        self._cases = lru_cache(_REACH)(self._read_cases)

    def touched(self, series_ids: Sequence[int], moved_runs: Collection[int]) -> set[int]:
        """Those that failed near one of these runs, which may show that they work by not holding them."""
        slots = self._past.slots
        if any(run_id not in slots for run_id in moved_runs):
            return set(series_ids)
        ranks = {slots[each].rank + step for each in moved_runs for step in range(-_REACH, _REACH + 1)}
        return {
            series_id
            for series_id, entries in load_entries(self._connection, series_ids, 0).items()
            if any(each[0] in slots and slots[each[0]].rank in ranks for each in entries)
        }

    def completed(self, row: Row, marks: list[Mark]) -> list[Mark]:
        """With a working mark before and after each stretch of failures, where a run shows one."""
        if any(mark.works for mark in marks):
            return marks
        track = self._past.tracks.get((row.device, row.environment, row.source), [])
        failing = {mark.slot for mark in marks}
        found = {mark.slot: mark for mark in marks}
        for slot in failing:
            earlier = track[max(0, slot.rank - _REACH) : slot.rank][::-1]
            for others in (earlier, track[slot.rank + 1 : slot.rank + 1 + _REACH]):
                if mark := self._nearest(row, slot, others, failing):
                    found[mark.slot] = mark
        return sorted(found.values(), key=lambda mark: mark.slot.rank)

    def _nearest(self, row: Row, slot: Slot, others: Iterable[Slot], failing: set[Slot]) -> Mark | None:
        own = row.benchmark, params_key(row.params)
        for other in others:
            if other in failing:
                break
            left, there = self._cases(slot), self._cases(other)
            if row.params:
                witnesses = [there.get(own)]
            else:
                names = {name for name, _ in left}
                lost = sorted((c for c in there if c[0] not in names), key=lambda c: c[0] != row.benchmark)
                witnesses = [there[case] for case in lost]
            if key := next(filter(None, witnesses), None):
                return Mark(other, True, None, [key])
            if other.rank < slot.rank and left and left.keys() <= there.keys():
                # As full a run before it had nothing more: what fails is new, and never worked.
                break
        return None

    def _read_cases(self, slot: Slot) -> Cases:
        query = (
            sa.select(*series.c["benchmark", "params"], *results.c["run_id", "position", "status"])
            .join_from(results, series)
            .where(results.c.run_id.in_(slot.run_ids), ~IS_BLACKOUT)
            .order_by(results.c.run_id, results.c.position)
        )
        cases: Cases = {}
        for benchmark, params, run_id, position, status in self._connection.execute(query).all():
            works, case = status not in (*FAILURES, "skipped"), (benchmark, params_key(params))
            cases[case] = cases.get(case) or ((run_id, position) if works else None)
        return cases

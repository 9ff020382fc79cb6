"""Assigns the results of one provider on one case to its series, of which each timing method has one.

A result that fails before it is timed has no method, and so is stored in a series of its own. It counts as a
failure of the series that were being timed until then.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from operator import attrgetter

from warpwatch.schema.run import FAILURES
from warpwatch.store.db.tables import Row
from warpwatch.store.series.project_history import ProjectHistory
from warpwatch.store.series.result_rows import ResultRow


def assign_results(
    siblings: Sequence[Row], rows: Mapping[int, list[ResultRow]], history: ProjectHistory
) -> dict[int, list[ResultRow]]:
    """Returns each series' results, in order. A sibling's result that ends a failure is added untimed."""
    if len(siblings) == 1:
        return {siblings[0].id: history.in_order(rows[siblings[0].id])}
    unspecific = {each.id for each in siblings if not (each.method or each.cache or each.target)}
    ordered = history.in_order(chain.from_iterable(rows[each.id] for each in siblings))
    shared: dict[int, list[ResultRow]] = {each.id: [] for each in siblings}
    active, failing = list[int](), set[int]()
    for _, group in groupby(ordered, attrgetter("run")):
        here = {row.series_id: row for row in group}
        early = next(
            (row for each, row in here.items() if each in unspecific and row.status in FAILURES), None
        )
        if early and active and len(here) == 1:
            here = dict.fromkeys(active, early)
        active = list(here)
        if working := next((row for row in here.values() if row.status not in FAILURES), None):
            untimed = working._replace(
                status="profiled",
                time_ns=None,
                max_error=None,
                compile_ns=None,
                peak_memory_bytes=None,
                host_ns=None,
            )
            here |= dict.fromkeys(failing - here.keys(), untimed)
        for each, row in here.items():
            shared[each].append(row)
            (failing.add if row.status in FAILURES else failing.discard)(each)
    return shared

"""Builds readings straight from rows, because validating thousands of results as models would be slow."""

import json
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import repeat
from operator import attrgetter
from sys import intern
from typing import Any

import sqlalchemy as sa
from cachetools import LRUCache
from pydantic import TypeAdapter

from warpwatch.analysis.changepoints.observations import Key
from warpwatch.analysis.compare.measurement import Reading, SeriesKey
from warpwatch.analysis.compare.noise import sample_spreads
from warpwatch.schema.kernel import SourceLine
from warpwatch.schema.run import Run
from warpwatch.schema.values import params_key
from warpwatch.store.db.codecs import stack_samples, unpack_all_fields, unpack_fields, unpack_samples
from warpwatch.store.db.engine import batches, plain_rows
from warpwatch.store.db.tables import results, runs, series
from warpwatch.store.runs.documents import load_header
from warpwatch.store.runs.listings import load_code

# A scan asks for the results of a run roughly in order, so they are read in blocks.
_BLOCK, _KEPT_BYTES, _ROW_BYTES = 64, 2**23, 400
_KEPT_SOURCES = 256
_SOURCE = TypeAdapter(list[SourceLine])
_ROWS = sa.select(
    *results.c["position", "series_id", "status", "samples", "detail"],
    *results.c["time_ns", "value", "unit", "bytes", "flops"],
)
_OF_RUN = _ROWS.join_from(runs, results).where(runs.c.uuid == sa.bindparam("run"))
_KEYS = sa.select(
    sa.cast(series.c.params, sa.Text), *series.c["id", "benchmark", "provider", "method", "cache", "target"]
)
_KEYS_OF_RUN = _KEYS.select_from(runs.join(results).join(series)).where(runs.c.uuid == sa.bindparam("run"))
_OF_BLOCK = _ROWS.where(
    results.c.run_id == sa.bindparam("run"),
    results.c.position.between(sa.bindparam("first"), sa.bindparam("last")),
)


def _size_of(block: Mapping[int, Any]) -> int:
    return min(sum(len(row[3]) + len(row[4]) + _ROW_BYTES for row in block.values()), _KEPT_BYTES)


class Readings:
    """Indexing it with a run's row id and a position gives that result."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._headers: dict[int, Run] = {}
        self._series_keys: dict[int, SeriesKey] = {}
        self._blocks: LRUCache[Key, dict[int, Any]] = LRUCache(_KEPT_BYTES, _size_of)
        self._sources: LRUCache[str, list[SourceLine]] = LRUCache(_KEPT_SOURCES)

    def run(self, run_id: int) -> Run:
        if run_id not in self._headers:
            uuid = self._connection.execute(sa.select(runs.c.uuid).where(runs.c.id == run_id)).scalar_one()
            self._headers[run_id] = load_header(self._connection, uuid)
        return self._headers[run_id]

    def of_run(self, run: Run) -> list[Reading]:
        rows = plain_rows(self._connection, _OF_RUN, run=run.id)
        if not self._series_keys.keys() >= {row[1] for row in rows}:
            self._load_keys(_KEYS_OF_RUN, run=run.id)
        by_size: defaultdict[int, list[Any]] = defaultdict(list)
        for row in rows:
            by_size[len(row[3])].append(row)
        readings = [
            reading
            for alike in by_size.values()
            for block in batches(alike, _BLOCK)
            for reading in self._readings(run, block)
        ]
        return sorted(readings, key=attrgetter("position"))

    def _readings(self, run: Run, rows: Sequence[Any]) -> Iterator[Reading]:
        """Unpacks rows that have equally many samples, which is much faster together."""
        positions, series_ids, statuses, samples, details, *figures = zip(*rows, strict=True)
        matrix = stack_samples(samples)
        return map(
            Reading,
            repeat(run),
            positions,
            map(self._series_keys.__getitem__, series_ids),
            map(intern, statuses),
            [array("d", row.tobytes()) for row in matrix],
            unpack_all_fields(details),
            *figures,
            repeat(self._source),
            sample_spreads(matrix) if matrix.size else repeat(None),
        )

    def __getitem__(self, key: Key) -> Reading:
        run_id, position = key
        if (block := self._blocks.get((run_id, first := position - position % _BLOCK))) is None:
            rows = plain_rows(self._connection, _OF_BLOCK, run=run_id, first=first, last=first + _BLOCK - 1)
            self.keys_of([row[1] for row in rows])
            block = self._blocks[run_id, first] = {row[0]: row for row in rows}
        _, series_id, status, samples, detail, *figures = block[position]
        unpacked = unpack_samples(samples), unpack_fields(detail)
        reading = Reading(
            self.run(run_id), position, self._series_keys[series_id], status, *unpacked, *figures
        )
        reading.load_source = self._source
        return reading

    def _source(self, digest: str) -> list[SourceLine]:
        if (lines := self._sources.get(digest)) is None:
            listing = load_code(self._connection, [digest]).get(digest, "[]")
            lines = self._sources[digest] = _SOURCE.validate_json(listing)
        return lines

    def keys_of(self, series_ids: Collection[int]) -> Mapping[int, SeriesKey]:
        for batch in batches([each for each in series_ids if each not in self._series_keys]):
            self._load_keys(_KEYS.where(series.c.id.in_(batch)))
        return self._series_keys

    def _load_keys(self, query: sa.Select[Any], **values: object) -> None:
        rows = plain_rows(self._connection, query, **values)
        # Providers and benchmarks share their cases, so each is parsed once.
        cases = {text: json.loads(text) for text in {row[0] for row in rows}}
        keys = {text: params_key(params) for text, params in cases.items()}
        timings: dict[tuple[str | None, ...], tuple[str | None, ...]] = {}
        for row in rows:
            # Equal names become one object, which makes every pass over thousands of keys faster.
            text, timing = row[0], timings.setdefault(row[4:], row[4:])
            key = intern(row[2]), keys[text], intern(row[3])
            self._series_keys[row[1]] = SeriesKey(key, cases[text], timing)

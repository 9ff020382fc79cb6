"""Builds a page's share menu, with its link, its data as CSV and JSON, and its API calls."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from fastapi import Response
from pydantic_core import to_json

from warpwatch.analysis.compare.report.phrases import cause_label
from warpwatch.api.core.csv_export import csv_response
from warpwatch.schema.answers.comparison import Pair
from warpwatch.schema.api import PREFIX, Point, RunSummary
from warpwatch.schema.values import Scalar, params_label
from warpwatch.web.core import filters

Record = Mapping[str, object]

CHARTS = f"{PREFIX}/charts"


@dataclass(frozen=True)
class ShareMenu:
    """What a page offers to share.

    ``link`` pins the commit and all choices, so later runs do not change it.
    """

    about: str
    link: str
    calls: Sequence[str] = ()
    command: str | None = None
    has_csv: bool = True
    files: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of_chart(cls, about: str, link: str, command: str | None) -> Self:
        return cls(about, link, [CHARTS + link], command)

    @property
    def csv(self) -> str | None:
        return f"{self.link}{'&' if '?' in self.link else '?'}format=csv" if self.has_csv else None

    @property
    def file_name(self) -> str:
        """A name that is safe in an HTTP header and on any file system."""
        return "-".join(re.findall(r"[A-Za-z0-9_]+", self.about))[:80] or "warpwatch"

    def export(self, format: Literal["csv", "json"], records: Iterable[Record]) -> Response:
        if format == "csv":
            return self.as_csv(records)
        answer = {"about": self.about, "link": self.link, "items": list(records), "next": None}
        return Response(to_json(answer), media_type="application/json")

    def as_csv(self, records: Iterable[Record]) -> Response:
        rows = list(records)
        return csv_response(self.file_name, rows, list(dict.fromkeys(key for row in rows for key in row)))


def about(subject: str, run: RunSummary, *more: str | None) -> str:
    """Builds a view's title. It includes the run's labels, so that a picture of generated data says so."""
    return " · ".join(filter(None, [subject, run.device, *more, *run.labels]))


def release_and_commit(run: RunSummary) -> str:
    return " ".join(filter(None, [filters.release(run.software), (run.commit or "")[:7]]))


def case_record(params: Mapping[str, Scalar], **columns: object) -> Record:
    """Builds a CSV row for a case. An axis that has the name of a column gets the prefix ``params.``."""
    return {f"params.{axis}" if axis in columns else axis: value for axis, value in params.items()} | columns


def point_record(point: Point) -> dict[str, object]:
    columns = {"status", "time_ns", "gbps", "tflops", "value", "unit", "run_id", "precision", "max_error"}
    return point.model_dump(mode="json", include=columns)


def pair_record(pair: Pair) -> dict[str, object]:
    low, high = pair.interval or (None, None)
    return {
        "benchmark": pair.benchmark,
        "case": params_label(pair.params),
        "provider": pair.provider,
        "verdict": pair.verdict,
        "base_time_ns": pair.base and pair.base.time_ns,
        "head_time_ns": pair.head and pair.head.time_ns,
        "ratio": pair.ratio,
        "ratio_low": low,
        "ratio_high": high,
        "causes": "; ".join(map(cause_label, pair.causes)),
        "base_precision": pair.base and pair.base.precision,
        "head_precision": pair.head and pair.head.precision,
    }

"""What a reader has chosen to look at. A benchmark's tabs, menus, links and exports all derive from it."""

import hashlib
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel

from warpwatch.schema.values import Name, params_key
from warpwatch.web.core.links import link
from warpwatch.web.core.query_types import MaybeName, MaybeText
from warpwatch.web.models.measures.metrics import MetricName


class Choices(BaseModel):
    """A page that has no use for a choice still passes it on, so that it holds on the next tab."""

    project: Name
    benchmark: Name
    device: MaybeName = None
    branch: MaybeName = None
    environment: MaybeName = None
    commit: MaybeName = None  # A SHA, a prefix of one, or a run's id.
    software: MaybeName = None  # See ``software_key``.
    provider: MaybeText = None
    case: str | None = None
    metric: MetricName | None = None

    def link(self, path: str, **changes: object) -> str:
        return link(path, **self.model_dump(include=set(Choices.model_fields)) | changes)

    def only(self, *names: str) -> dict[str, object]:
        return self.model_dump(include=set(names))


class BenchmarkQuery(Choices):
    format: Literal["csv", "json"] | None = None


def software_key(software: Mapping[str, str]) -> str:
    """Returns a short name for a set of package versions, which tells one commit's snapshots apart."""
    return hashlib.sha256(params_key(software).encode()).hexdigest()[:8]

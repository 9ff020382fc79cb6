"""Parses the options of an import, as they are typed on the command line or in a query string."""

from collections.abc import Callable, Iterable
from typing import Annotated

from pydantic import BaseModel, Field

from warpwatch.formats.base.errors import quoted
from warpwatch.formats.base.options import DateOrder, DecimalMark, Options
from warpwatch.formats.values.dates import parse_date
from warpwatch.schema.config.file import Config, Project
from warpwatch.schema.errors import FieldError
from warpwatch.schema.run import Commit


class ImportOptions(BaseModel):
    project: str | None = None
    commit: Annotated[str | None, Field(description="A full SHA.")] = None
    branch: str | None = None
    device: str | None = None
    environment: str | None = None
    date: str | None = None
    software: Annotated[list[str] | None, Field(description="NAME=VERSION")] = None
    unit: Annotated[str | None, Field(description="For figures that the file gives without one.")] = None
    benchmark: str | None = None
    column: Annotated[list[str] | None, Field(description="ROLE=NAME, for a table.")] = None
    decimal: DecimalMark | None = None
    date_order: Annotated[DateOrder | None, Field(description="For dates such as 01/02/2026.")] = None
    launches: Annotated[bool, Field(description="A result for each launch of a timeline.")] = False
    dry_run: bool = False

    def options(
        self,
        config: Config,
        default_project: str | None,
        find_commit: Callable[[str, str], Commit | None] = lambda name, main_branch: None,
    ) -> Options:
        date = parse_date(self.date or "")
        if self.date is not None and date is None:
            raise FieldError("date", f"{quoted(self.date)} is not a date such as 2026-03-01T14:30+01:00")
        columns: dict[str, list[str]] = {}
        for role, names in _pairs("column", "ROLE=NAME", self.column or []):
            columns.setdefault(role.lower(), []).append(names)
        default_project = default_project or Options.default_project
        main_branch = config.projects.get(self.project or default_project, Project()).branch
        return Options(
            **self.model_dump(
                include=ImportOptions.model_fields.keys()
                - {"date", "software", "column", "launches", "dry_run"}
            ),
            date=date,
            software=dict(_pairs("software", "NAME=VERSION", self.software or [])),
            columns=columns,
            arguments=tuple(self._arguments()),
            pool=not self.launches,
            default_project=default_project,
            main_branch=main_branch,
            find_commit=lambda name: find_commit(name, main_branch),
        )

    def _arguments(self) -> Iterable[str]:
        """Spell the options as the command takes them."""
        fields = set(ImportOptions.model_fields)
        for name, value in self.model_dump(include=fields, exclude_defaults=True).items():
            flag = "--env" if name == "environment" else f"--{name.replace('_', '-')}"
            for each in value if isinstance(value, list) else [value]:
                yield from [flag] if each is True else [flag, each]


def _pairs(option: str, form: str, texts: list[str]) -> Iterable[tuple[str, str]]:
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value:
            raise FieldError(option, f"{quoted(text)} is not of the form {form}")
        yield name, value

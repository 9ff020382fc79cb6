"""The columns of a table with their roles, and the layouts with which known tools set those roles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from warpwatch.formats.base.errors import Interpretation, quoted
from warpwatch.formats.base.report import ColumnReport
from warpwatch.formats.tables.headings import Heading


@dataclass(frozen=True)
class Layout:
    """What is known of a table from the tool that wrote it. Columns are given by index."""

    tool: str = "csv"
    roles: Mapping[str, Sequence[int]] = field(default_factory=dict)
    # What a heading means, where its text does not say.
    headings: Mapping[int, Heading] = field(default_factory=dict)
    # The unit in which the tool writes times.
    unit: str | None = None
    benchmark: str | None = None
    # Whether each value column names a provider, even if there is only one.
    provider_columns: bool = False
    # Whether the tool writes an error message in place of a figure.
    messages_in_cells: bool = False


@dataclass(eq=False)
class Column:
    index: int
    text: str
    # How the option --column refers to it.
    name: str
    heading: Heading
    # The distinct cells, without the empty ones.
    cells: set[str]
    role: str = ""
    # Why it is ignored.
    reason: str = ""
    # Whether the role is only a guess. Rows that differ in such a column are not pooled without asking.
    guessed: bool = False
    # The param of an axis, the package of a version, or the provider of a value.
    label: str = ""
    unit: str | None = None
    # The value column that a spread, a rate, a count or a status describes. None means all of them.
    owner: "Column | None" = None

    def ignore(self, reason: str, guessed: bool = False) -> None:
        self.role, self.reason, self.guessed = "ignore", reason, guessed


def having(columns: Sequence[Column], *roles: str) -> list[Column]:
    return [column for column in columns if column.role in roles]


def role_choice(columns: Sequence[Column], column: Column, role: str) -> Interpretation:
    """Return the choice that gives a column this role. Naming one axis or value means naming them all."""
    meanings = {
        "axis": "tells cases apart",
        "value": "holds measurements",
        "ignore": "does not matter",
        "spread": "is a statistic of the samples",
        "count": "counts the samples",
        "commit": "names the commit",
    }
    named = [each for each in columns if each is column or (each.role == role and role in ("axis", "value"))]
    options = tuple(("column", f"{role}={each.name}") for each in named)
    return Interpretation(f"{quoted(column.name)} {meanings[role]}", options)


def describe_column(column: Column) -> ColumnReport:
    heading, of = column.heading, f" of {quoted(column.owner.text)}" if column.owner else ""
    measured = f"{heading.statistic} {heading.kind or 'figure'}".strip()
    details = {
        "ignore": column.reason,
        "axis": f"the param {column.label}" if column.label != column.text else "",
        "version": f"of {column.label}",
        "repeat": "rows that differ only here are pooled",
        "spread": f"the {heading.statistic or 'stddev'}{of}",
        "count": f"the number of samples{of}",
        "status": f"whether the case passed{of}",
        "rate": f"gives the {'FLOPs' if (column.unit or '').endswith('OPS') else 'bytes'}{of}",
        "value": ", ".join(
            filter(
                None,
                (
                    f"{measured} in {column.unit}" if column.unit else measured,
                    column.label and f"provider {column.label}",
                    heading.pass_name and f"{heading.pass_name} pass",
                ),
            )
        ),
    }
    detail = details.get(column.role, "")
    return ColumnReport(name=column.name, heading=column.text, role=column.role or "ignore", detail=detail)

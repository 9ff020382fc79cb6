"""Decides which of a benchmark's axes goes along x, and which axes split the cases into several charts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from warpwatch.schema.values import Scalar, params_key, params_label
from warpwatch.web.models.results_table import CaseRow


@dataclass(frozen=True)
class Panel:
    """The cases of one chart.

    ``axis`` is the numeric axis along x. If it is None, the cases are drawn as bars.
    """

    title: str
    axis: str | None
    rows: list[CaseRow]

    @property
    def axes(self) -> list[str]:
        return list(dict.fromkeys(axis for row in self.rows for axis in row.params))

    @property
    def subject(self) -> str:
        return shared_label([row.params for row in self.rows])

    def is_aside(self, axis: str) -> bool:
        """Whether a narrow table can omit this axis, since the title and the swept axis identify a row."""
        return self.axis not in (None, axis)

    @property
    def xs(self) -> list[float]:
        if self.axis is None:
            return list(range(len(self.rows)))
        return [magnitude(row.params, self.axis) for row in self.rows]


def shared_label(cases: Sequence[Mapping[str, Scalar]]) -> str:
    """Names the params that all of a chart's cases have in common, such as their dtype."""
    first, *others = cases or [{}]
    return params_label(
        {axis: value for axis, value in first.items() if all(each.get(axis) == value for each in others)}
    )


def sweep_axis(cases: Sequence[Mapping[str, Scalar]], declared: str | None) -> str | None:
    """Chooses the x axis.

    It is the declared axis if that is numeric. If none is declared, it is the numeric axis with the most
    values.
    """
    values = _values(cases)
    numeric = [axis for axis, seen in values.items() if all(type(value) in (int, float) for _, value in seen)]
    if declared in values:
        return declared if declared in numeric else None
    return max(numeric, key=lambda axis: len(values[axis]), default=None)


def magnitude(params: Mapping[str, Scalar], axis: str | None) -> float:
    value = params.get(axis or "")
    return value if isinstance(value, int | float) else 0


def panels_of(rows: Sequence[CaseRow], declared: str | None) -> list[Panel]:
    axis = sweep_axis([row.params for row in rows], declared)
    swept = [row for row in rows if axis in row.params]
    if axis is None:
        return [Panel("", None, list(rows))]
    groups = defaultdict(list)
    splits = splitting_axes([row.params for row in swept], axis)
    for row in swept:
        groups[params_key({name: row.params.get(name) for name in splits})].append(row)
    if 2 * len(groups) > len(swept):
        # The cases are unrelated shapes and most lines would have a single point, so draw bars.
        return [Panel("", None, list(rows))]
    panels = [
        Panel(
            params_label({name: value for name, value in group[0].params.items() if name in splits}),
            axis,
            sorted(group, key=lambda row: magnitude(row.params, axis)),
        )
        for group in groups.values()
    ]
    rest = [row for row in rows if axis not in row.params]
    return [*panels, Panel(f"Cases without {axis}", None, rest)] if rest else panels


def splitting_axes(cases: Sequence[Mapping[str, Scalar]], axis: str) -> list[str]:
    """Chooses the axes that split the cases into charts.

    An axis is left out if the others determine its value, and the axes with the most values are tried first.
    """
    values = _values(cases)
    splits = [name for name in values if name != axis]
    for name in sorted(splits, key=lambda name: (-len(values[name]), _is_named(values[name]))):
        kept = [axis, *(other for other in splits if other != name)]
        if len({params_key({each: case.get(each) for each in kept}) for case in cases}) == len(cases):
            splits.remove(name)
    return splits


def _is_named(values: set[tuple[type, Scalar]]) -> bool:
    """Says whether an axis has text values.

    Such an axis, a dtype for example, makes the better chart title.
    """
    return any(kind is str for kind, _ in values)


def _values(cases: Sequence[Mapping[str, Scalar]]) -> dict[str, set[tuple[type, Scalar]]]:
    # Keep each value's type, because True equals 1 in Python.
    values = defaultdict(set)
    for case in cases:
        for axis, value in case.items():
            values[axis].add((type(value), value))
    return dict(values)

"""Draws a history chart, with its lines, noise bands, failures, upgrades and detected changes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise
from statistics import median
from typing import Any

from warpwatch.analysis.changepoints.partition import CommitRuns, measured_in_order
from warpwatch.analysis.compare.noise import noise_from
from warpwatch.schema.alerts import WORSE, Change, upgrades_between
from warpwatch.schema.api import Point
from warpwatch.schema.levels import BY_KIND
from warpwatch.store.series.details import SLOW_MACHINE
from warpwatch.store.series.points import Flags
from warpwatch.units import formatting
from warpwatch.web.charts.base import (
    HOVER,
    Failure,
    Figure,
    PlotlyTrace,
    axis,
    describe,
    escape,
    figure,
    hover,
)
from warpwatch.web.core import filters
from warpwatch.web.core.links import point_link
from warpwatch.web.models.measures.kernel_metrics import KernelMetric
from warpwatch.web.models.measures.metrics import Metric
from warpwatch.web.models.palette import SYMBOLS
from warpwatch.web.models.timeline import ChartLine, CommitPosition

Shape = dict[str, Any]

_RELEASE_COLOURS = 6
_DEVIATIONS = 3
_MAX_LABELS, _MAX_UPGRADES, _MAX_MARKERS = 5, 30, 300


def history_figure(
    positions: Sequence[CommitPosition],
    lines: Sequence[ChartLine],
    metric: Metric,
    flags: Flags,
    changes: Iterable[Change] = (),
) -> Figure | None:
    """Builds the chart, or gives None if no point has this metric."""
    drawn = [(line, line.along(positions, metric)) for line in lines]
    known = [metric.of(point) or 0 for _, points in drawn for point in points if point]
    if not known:
        return None
    scale, unit = formatting.time_unit(min(known)) if metric.name == "time" else (1.0, "")
    # A failure shows on every chart. The other changes show only where their own figure does.
    own = [kind for kind, level in BY_KIND.items() if level.name == metric.name]
    shown = ("broke", "fixed", *(own or ("slower", "faster")))
    changes = [each for each in changes if each.kind in shown or isinstance(metric, KernelMetric)]
    is_speed = not isinstance(metric, KernelMetric) and not own
    spans, traces, shapes = _spans(positions, changes), list[PlotlyTrace](), list[Shape]()
    for line, points in drawn:
        if any(points):
            ys = [float(f"{(metric.of(point) or 0) / scale:.9g}") if point else None for point in points]
            xs = line.drawn_at(positions)
            trace = _trace(line, [positions[x] for x in xs], [points[x] for x in xs], metric, flags)
            traces.append(trace | {"y": [ys[x] for x in xs]} | ({"x": xs} if len(xs) < len(ys) else {}))
            if is_speed:
                shapes += _noise_bands(line, ys, [round(stop) for _, stop in spans])
    failures = [
        Failure(x, _hover(line, position, point, metric, flags), point_link(point))
        for line in lines
        for x, position in enumerate(positions)
        for point in line.points.get(position, ())
        if point.failures
    ]
    # Leave at least 5% above and below, so that noise does not look like a large change.
    low, high = min(known) / scale, max(known) / scale
    margin = max(abs(high) * 0.05, (high - low) * 0.2) or 1
    floor = max(0, low - margin)
    if not is_speed:
        # Leave room below zero, so that a marker there is not cut in half.
        floor = min(low, 0) - (abs(high) or 1) / 20
        margin = max(margin, abs(high) / 5)
    y_axis = axis(f"Time ({unit})" if unit else metric.label, range=[floor, high + margin])
    middle = (floor + high + margin) / 2
    if metric.name == "error":
        y_axis |= {"exponentformat": "e", "minexponent": 2}
        # Errors can lie decades apart, but a logarithmic axis has no place for an exact result.
        if high > 30 * low > 0:
            y_axis |= {"type": "log", "dtick": 1, "range": [math.log10(low) - 0.5, math.log10(high) + 0.8]}
            middle = math.sqrt(low) * math.sqrt(high)
    chart = figure(traces, commit_axis(positions), y_axis, failures=failures)
    low_at = {
        x
        for trace in traces
        for x, y in zip(trace.get("x", count()), trace["y"], strict=False)
        if y is not None and y < middle
    }
    upgrades, labels = _upgrade_lines(positions, lines, low_at)
    bands, words = _change_bands(spans, len(positions))
    shapes += _slow_machine_bands(drawn, flags)
    chart["layout"] |= {"shapes": [*shapes, *upgrades, *bands], "annotations": [*labels, *words]}
    return chart


def commit_axis(positions: Sequence[CommitPosition]) -> dict[str, Any]:
    ticks = range(len(positions) - 1, -1, -math.ceil(len(positions) / 8))
    return axis(
        "Commit, oldest first",
        tickvals=list(ticks),
        ticktext=[positions[tick].label for tick in ticks],
        range=[-0.5, len(positions) - 0.5],
        # The newest commit stands at the edge, where Plotly would hide its label.
        ticklabeloverflow="allow",
    )


def _colour(line: ChartLine) -> str:
    return f"var(--release-{line.style % _RELEASE_COLOURS})"


def _trace(
    line: ChartLine,
    positions: Sequence[CommitPosition],
    points: Sequence[Point | None],
    metric: Metric,
    flags: Flags,
) -> PlotlyTrace:
    symbol = SYMBOLS[line.style % len(SYMBOLS)]
    flagged = [bool(point and flags.get((point.run_id, point.result))) for point in points]
    # Thousands of markers hide the line and are slow to draw, but an isolated point is invisible without one.
    alone = any(
        b and not (a or c) for a, b, c in zip([None, *points], points, [*points[1:], None], strict=False)
    )
    return {
        "name": escape(line.label, 48),
        "mode": "lines+markers" if len(positions) <= _MAX_MARKERS or alone or any(flagged) else "lines",
        "text": [
            p and _hover(line, position, p, metric, flags)
            for position, p in zip(positions, points, strict=True)
        ],
        "customdata": [point and point_link(point) for point in points],
        "line": {
            "color": _colour(line),
            "width": 2 if len(positions) < 60 else 1.25,
            "shape": "hv" if isinstance(metric, KernelMetric) or metric.name == "error" else "linear",
        },
        "marker": {
            "symbol": [f"{symbol}-open" if each else symbol for each in flagged] if any(flagged) else symbol,
            # Older releases are drawn underneath with larger markers, so that they stay visible.
            "size": 8 + 2 * min(line.style, 3) if len(positions) < 60 else 4 + min(line.style, 3),
        },
        **HOVER,
    }


def _hover(line: ChartLine, position: CommitPosition, point: Point, metric: Metric, flags: Flags) -> str:
    release = filters.release(point.software)
    title = line.label if line.label.startswith(release) else f"{line.label}, {release}"
    cautions = ", ".join(flags.get((point.run_id, point.result), ()))
    return hover(title, position.title, describe(point, metric), cautions, filters.moment(point.started_at))


def _noise_bands(line: ChartLine, ys: Sequence[float | None], steps: Sequence[int]) -> Iterator[Shape]:
    """Yields a band around the median of each segment between changes. Its height shows the line's noise."""
    if (noise := noise_from([y for y in ys if y])) is None:
        return
    factor = math.exp(min(_DEVIATIONS * noise.deviation, 1))
    for start, stop in pairwise(sorted({0, *steps, len(ys)})):
        if len(segment := {x: y for x in range(start, stop) if (y := ys[x])}) > 1:
            centre = median(segment.values())
            box = {
                "x0": min(segment) - 0.3,
                "x1": max(segment) + 0.3,
                "y0": centre / factor,
                "y1": centre * factor,
            }
            yield _band("noise", _colour(line), 0.16) | box


def _slow_machine_bands(drawn: Sequence[tuple[ChartLine, list[Point | None]]], flags: Flags) -> list[Shape]:
    slow = {
        x
        for _, points in drawn
        for x, point in enumerate(points)
        if point and SLOW_MACHINE in flags.get((point.run_id, point.result), ())
    }
    look = _band("slow machine", "var(--muted)", 0.18) | {"yref": "paper", "y0": 0, "y1": 1}
    return [look | {"x0": x - 0.5, "x1": x + 0.5} for x in sorted(slow)]


def _band(name: str, colour: str, opacity: float) -> Shape:
    look = {"fillcolor": colour, "opacity": opacity, "line": {"width": 0}}
    return {"name": name, "type": "rect", "layer": "below", **look}


def _upgrade_lines(
    positions: Sequence[CommitPosition], lines: Sequence[ChartLine], low_at: set[int]
) -> tuple[list[Shape], list[Shape]]:
    """Draws a vertical line where an environment first uses a new version of a package.

    A backfill says nothing about when that was, whichever version it is measured with.
    """
    tracks = defaultdict[str, dict[CommitRuns, int]](dict)
    for x, position in enumerate(positions):
        here = [(line.environment, point) for line in lines for point in line.points.get(position, ())]
        for environment, point in sorted(here, key=lambda each: each[1].started_at):
            tracks[environment][CommitRuns(point.commit, point.software, point.started_at)] = x
    found: dict[int, str] = {}
    for track in tracks.values():
        in_order = measured_in_order(list(track))
        for before, after in pairwise(each for each in track if each in in_order):
            for name, (_, new) in upgrades_between(before.software, after.software).items():
                if track[after] not in found or name == "triton":
                    found[track[after]] = f"{name} {new}"
    look = {"name": "upgrade", "type": "line", "line": {"color": "var(--muted)", "width": 1, "dash": "dot"}}
    rules = [look | {"yref": "paper", "x0": x, "x1": x, "y0": 0, "y1": 1} for x in found]
    # Put each label at the top or the bottom, whichever is further from the data.
    ends = {True: {"y": 0.92, "yanchor": "top"}, False: {"y": 0, "yanchor": "bottom"}}
    upright = {"textangle": -90, "xanchor": "right", "yref": "y domain"}
    labels = [
        _label(escape(text, 24), x, "var(--muted)") | upright | ends[x in low_at] for x, text in found.items()
    ]
    return rules if len(found) <= _MAX_UPGRADES else [], labels if len(found) <= _MAX_LABELS else []


def _spans(
    positions: Sequence[CommitPosition], changes: Iterable[Change]
) -> dict[tuple[float, float], Change]:
    """Maps the range of x in which each change happened to that change.

    Of changes in one range, the first is kept.
    """
    first: dict[str | None, int] = {}
    for index, position in enumerate(positions):
        first.setdefault(position.commit, index)
    spans: dict[tuple[float, float], Change] = {}
    for change in changes:
        if change.commit in first:
            start, stop = first.get(change.previous_commit, -0.5), first[change.commit]
            spans.setdefault((start, stop) if start < stop else (stop - 0.2, stop + 0.2), change)
    return spans


def _change_bands(spans: dict[tuple[float, float], Change], width: int) -> tuple[list[Shape], list[Shape]]:
    """Shades each change's range, and labels it with the change's size unless another label is too close."""
    bands, labels = [], list[Shape]()
    for (start, stop), change in spans.items():
        colour, middle = "var(--bad)" if change.kind in WORSE else "var(--good)", (start + stop) / 2
        half = max((stop - start) / 2, width / 250)
        box = {"yref": "paper", "x0": middle - half, "x1": middle + half, "y0": 0, "y1": 1}
        bands.append(_band("change", colour, 0.12) | box)
        if all(abs(middle - other["x"]) > width / 4 for other in labels):
            words = f"{formatting.change(change.ratio)} time" if change.ratio else change.kind
            words = words.replace("_", " ")
            side = "left" if middle < 0.15 * width else "right" if middle > 0.85 * width else "center"
            labels.append(_label(words, middle, colour) | {"xanchor": side, "bgcolor": "var(--card)"})
    return bands, labels


def _label(text: str, x: float, colour: str) -> Shape:
    place = {"x": x, "y": 1, "yref": "paper", "yanchor": "top"}
    return {"text": text, "showarrow": False, "font": {"color": colour}, **place}

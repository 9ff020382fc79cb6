"""Draws the parts of a step's change as a waterfall, in which each bar starts where the one above it ends."""

from itertools import accumulate

from warpwatch.analysis.compare.report.phrases import largest_changes
from warpwatch.schema.answers.comparison import StepAccount
from warpwatch.units import formatting
from warpwatch.web.charts.base import HOVER, Figure, axis, escape, figure, hover

MOST_BARS = 12
_LABELS = {
    "idle": "GPU idle",
    "noise": "within noise",
    "overlap": "overlap",
    "rest": "variation",
    "smaller": "smaller changes",
}


def waterfall_figure(account: StepAccount) -> Figure:
    changes = largest_changes(account, MOST_BARS)
    whole_ns = account.head_ns - account.base_ns
    sizes_ns = [*(each.change_ns for each in changes), whole_ns]
    starts_ns = [*list(accumulate(sizes_ns, initial=0.0))[:-2], 0.0]
    scale, unit = formatting.time_unit(max(map(abs, sizes_ns)))
    labels = [*(each.kernel or _LABELS[each.kind] for each in changes), "whole change"]
    texts = [*(each.text for each in changes), account.step]
    tones = [
        "muted" if each.kind in ("noise", "rest") else "bad" if each.change_ns > 0 else "good"
        for each in changes
    ]
    # The browser resolves a colour only where it stands alone, so each colour has its own trace.
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "y": rows,
            # Plotly would otherwise make the bars as thick as the gap between this trace's own rows.
            "width": 0.8,
            "x": [sizes_ns[row] / scale for row in rows],
            "base": [starts_ns[row] / scale for row in rows],
            "text": [hover(formatting.duration_change(sizes_ns[row]), texts[row]) for row in rows],
            "textposition": "none",
            "marker": {"color": f"var(--{tone})"},
            **HOVER,
        }
        for tone in dict.fromkeys([*tones, "text"])
        if (rows := [row for row, each in enumerate([*tones, "text"]) if each == tone])
    ]
    y_axis = axis(
        tickvals=list(range(len(labels))),
        ticktext=[escape(label, 28) for label in labels],
        autorange="reversed",
        showgrid=False,
        fixedrange=True,
    )
    drawn = figure(
        traces, axis(f"Change of time ({unit})", zeroline=True, zerolinecolor="var(--muted)"), y_axis
    )
    drawn["layout"] |= {"showlegend": False, "barmode": "overlay"}
    return drawn

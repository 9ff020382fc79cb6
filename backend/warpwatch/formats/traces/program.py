"""Makes the results of one GPU's part of a traced program, and says how its steps were found."""

from collections.abc import Sequence
from typing import NamedTuple

from warpwatch.formats.base.builder import short_name
from warpwatch.formats.traces.names import stable_name
from warpwatch.formats.traces.periodic import without_rare_launches
from warpwatch.formats.traces.series import step_results, unrepeated_results
from warpwatch.formats.traces.steps import STEP, find_steps
from warpwatch.formats.traces.timeline import Activity, Range, Step
from warpwatch.schema.run import Result
from warpwatch.schema.values import storable_text
from warpwatch.units import formatting

WHOLE, OUTSIDE = "whole trace", "outside the steps"
# What a timing script does after its last call, such as checking results, can repeat a few times by chance.
_FEWEST_BESIDE_CASES = 5


class TracedProgram(NamedTuple):
    """``span_ns`` is when the work that the results describe began and ended."""

    results: list[Result]
    notes: list[str]
    span_ns: tuple[float, float]


def program_results(
    activities: Sequence[Activity],
    ranges: Sequence[Range],
    program: str | None,
    place: str,
    *,
    only_steps: bool = False,
    has_ended: bool = False,
) -> TracedProgram:
    """``place`` tells ranks and GPUs apart, and is empty if there is only one.

    ``has_ended`` says that the trace goes on to where the program ended by itself.
    """

    def label(name: str) -> str:
        named = (program or name) if name == STEP else f"{program or ''} {name}".strip()
        return short_name(storable_text(", ".join(filter(None, [named, place]))))

    ordered = sorted(activities, key=lambda each: (each.launched_ns, each.start_ns))
    steps = find_steps(ordered, ranges, has_ended=has_ended) if ordered else {}
    if only_steps and len(steps.get(STEP, ())) < _FEWEST_BESIDE_CASES:
        steps.pop(STEP, None)
    if not steps:
        if only_steps or not ordered:
            return TracedProgram([], [], (0, 0))
        note = "No repeating step was found, so the whole trace counts as one."
        whole = [Step(ordered, 0)]
        return TracedProgram(step_results(label(WHOLE), whole, whole, has_wall=False), [note], _span(ordered))
    results, inside = list[Result](), list[Activity]()
    for name, same in steps.items():
        counted = without_rare_launches(same)
        results += step_results(label(name), same, counted)
        inside += (each for step in counted for each in step.activities)
    names = {stable_name(each.name) for each in inside}
    # Other launches of a step's own kernels are its warm-up, or the part of a step where the trace was cut.
    others = [each for each in ordered if stable_name(each.name) not in names]
    whole_ns, kept_ns = (sum(each.time_ns for each in part) for part in (ordered, [*inside, *others]))
    notes = []
    if len(inside) + len(others) < len(ordered) and whole_ns:
        share = formatting.percent(1 - kept_ns / whole_ns, 1)
        notes.append(f"Warm-up and parts of steps are left out. They are {share} of the GPU's time.")
    results += [] if only_steps else unrepeated_results(label(OUTSIDE), others)
    return TracedProgram(results, notes, _span(inside))


def _span(activities: Sequence[Activity]) -> tuple[float, float]:
    return min(each.start_ns for each in activities), max(each.end_ns for each in activities)

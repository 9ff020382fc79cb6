"""Words the answers about results and comparisons. The first line holds the verdict and its place."""

from collections.abc import Iterable, Sequence

from warpwatch.analysis.compare.report import phrases
from warpwatch.analysis.compare.report.diagnosis import case_title
from warpwatch.analysis.findings.explain import explain
from warpwatch.analysis.findings.reason import reason_for
from warpwatch.cli.output import short_report as short
from warpwatch.schema.alerts import Change
from warpwatch.schema.answers.comparison import Comparison, Pair, Side
from warpwatch.schema.answers.diagnosis import TITLES, Diagnosis
from warpwatch.schema.run import FAILURES, Result, Run
from warpwatch.units import formatting

MOST_CAUSES = 2


def as_text(lines: Iterable[str]) -> str:
    """Keeps each line's indentation, and lets no name or message start a line of its own."""
    return "\n".join("  " * line.startswith(" ") + short.short_line(line) for line in lines)


def failure_lead(results: Sequence[Result], earlier: Sequence[Result] = ()) -> list[str]:
    """A wrong result names no line, so it is placed at its kernel in an ``earlier`` run, if there is one."""
    failed = sorted(
        (each for each in results if each.status in FAILURES), key=lambda each: FAILURES.index(each.status)
    )
    if not failed:
        return []
    first = failed[0]
    same = (each for each in earlier if each.series_key[:3] == first.series_key[:3])
    kernel = next(filter(None, map(short.definition, same)), None)
    place = short.failure_place(first) or (kernel and kernel.model_copy(update={"in_base": True}))
    verdict = "WRONG" if first.status == "wrong" else "FAILED"
    count = f"{len(failed):,} of {formatting.count(len(results), 'result')} failed"
    lead = f"{verdict}{f' at {place}' if place else ''}: {count}. What fails has no time, so fix it first."
    return [lead, *short.failure_lines(failed)]


def comparison_lines(comparison: Comparison, caveat: str | None = None) -> list[str]:
    """``caveat`` says why a result that passed its check may still be wrong."""
    notable = [pair for pair in comparison.items if phrases.is_notable(pair)]
    lead = f"{_verdict(comparison, caveat)}{place_of(notable)}: {_headline(comparison, caveat)}"
    lines = [lead]
    wrong = {
        (each.benchmark, each.provider)
        for each in comparison.items
        if each.head and each.head.status == "wrong"
    }
    for pair in notable[: short.MOST_LINES]:
        lines.append(_pair_line(pair, bool(caveat) or (pair.benchmark, pair.provider) in wrong))
        lines += [f"  {each}" for each in phrases.cause_words(pair, MOST_CAUSES)]
    if len(notable) > short.MOST_LINES:
        lines.append(f"and {len(notable) - short.MOST_LINES:,} more")
    if quiet := [pair for pair in comparison.items if not phrases.is_notable(pair)]:
        lines.append(f"No change was shown in {formatting.count(len(quiet), 'result')}.")
    return [*lines, _sides_line(comparison.base, comparison.head), *short.at_most(comparison.notes)]


def diagnosis_lines(diagnosis: Diagnosis) -> list[str]:
    """Gives the conclusions of the experiments that found something, and only the outcomes of the others."""
    pairs = [case.pair for case in diagnosis.cases]
    verdict = phrases.verdict_label(pairs[0]).upper() if pairs else "NO CHANGE SHOWN"
    lines = [f"{verdict}{place_of(pairs)}: {formatting.count(len(pairs), 'case')} diagnosed."]
    for case in diagnosis.cases:
        lines += [case_title(case), *(f"  {each}" for each in phrases.cause_words(case.pair, MOST_CAUSES))]
        found = [each for each in case.experiments if each.outcome == "found"]
        lines += [f"  {TITLES[each.name]}: {each.conclusion}" for each in found]
        if others := [
            f"{TITLES[each.name]} {each.outcome}" for each in case.experiments if each not in found
        ]:
            lines.append(f"  Other experiments: {', '.join(others)}.")
    source = (
        f"This is diagnosis {diagnosis.id} of {diagnosis.project}, from {diagnosis.finished_at:%Y-%m-%d}."
    )
    return [*lines, _sides_line(diagnosis.base, diagnosis.head), *short.at_most(diagnosis.notes), source]


def _sides_line(base: Side, head: Side) -> str:
    return f"Base: {phrases.side_words(base, head)}. Head: {phrases.side_words(head, base)}."


def _is_unproven(comparison: Comparison, caveat: str | None) -> bool:
    return bool(caveat) or any(map(short.is_unchecked_gain, comparison.items))


def _verdict(comparison: Comparison, caveat: str | None) -> str:
    statuses = {pair.head.status for pair in comparison.items if pair.head}
    # The CPU's times that stand beside a kernel that was only compiled say nothing about that kernel.
    compiled = {
        phrases.case_words(pair) for pair in comparison.items if pair.head and pair.head.status == "compiled"
    }
    gains = {phrases.case_words(pair) for pair in comparison.items if pair.verdict == "faster"}
    ranked = {
        "WRONG": "wrong" in statuses,
        "FAILED": bool(statuses & set(FAILURES)),
        "SLOWER": "slower" in comparison.counts,
        "WORSE RESOURCES": comparison.regressed,
        "UNCHECKED": _is_unproven(comparison, caveat),
        "NO ANSWER": comparison.inconclusive,
        "INCOMPLETE": "missing" in comparison.counts,
        "FASTER": bool(gains - compiled),
        "FIXED": "fixed" in comparison.counts,
        "NOT TIMED": "compiled" in statuses,
    }
    return next((verdict for verdict, holds in ranked.items() if holds), "NO CHANGE SHOWN")


def _headline(comparison: Comparison, caveat: str | None) -> str:
    if _is_unproven(comparison, caveat) and not comparison.regressed:
        return caveat or short.UNCHECKED_GAIN
    return f"{phrases.headline(comparison)}."


def place_of(ranked: Sequence[Pair | Change]) -> str:
    """Only the place of the first, which is the worst, belongs beside the verdict."""
    places = (cause.location for each in ranked[:1] for cause in each.causes if cause.explains)
    return f" at {place}" if (place := next(filter(None, places), None)) else ""


def _pair_line(pair: Pair, is_in_doubt: bool) -> str:
    change = short.change_words(pair, is_in_doubt)
    figures = f"{phrases.figure(pair.base)} {formatting.ARROW} {phrases.figure(pair.head)}"
    return f"{short.subject(pair)}: {change}; {figures}{short.cautions(pair.head.flags if pair.head else [])}"


def run_lines(run: Run, positions: Sequence[int]) -> list[str]:
    """Says of these results whether they are right, what they lose time to, and what bounds them."""
    results = [run.results[position] for position in positions]
    passed = [position for position in positions if run.results[position].status not in FAILURES]
    explanations = [each for each in explain(run) if each.result in set(passed)]
    entries = []
    for position in passed:
        result = run.results[position]
        reason = reason_for(result, run.ceilings, [each for each in explanations if each.result == position])
        figure = short.result_figure(result) + short.cautions(result.flags)
        entries.append(f"{short.subject(result)}: {figure}. {result.message or reason}")
    findings = short.finding_lines(explanations)
    unchecked = sum("unchecked" in each.flags for each in results)
    checked = sum(each.status in ("ok", "compiled") and each.max_error is not None for each in results)
    verdict = "RIGHT" if checked and not unchecked else "UNCHECKED"
    places = (each.location for found in explanations for each in found.findings if each.severity == "high")
    place = next(filter(None, places), None)
    lead = (
        f"{verdict}{f', but it loses time at {place}' if place else ''}: {checked:,} of "
        f"{formatting.count(len(results), 'result')} matched a reference, on {run.machine.device}."
    )
    return [*(failure_lead(results) or [lead]), *findings, *short.at_most(entries), *short.at_most(run.notes)]

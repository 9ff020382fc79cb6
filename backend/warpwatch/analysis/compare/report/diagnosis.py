"""Words a diagnosis for terminals and pages, and writes it as a report for an upstream issue."""

import re
from collections.abc import Iterator

from warpwatch.analysis.compare.report import phrases
from warpwatch.analysis.compare.report.markdown import plain
from warpwatch.schema.answers.diagnosis import TITLES, CaseDiagnosis, Diagnosis, Experiment, Trial
from warpwatch.units import formatting

MOST_CAUSES = 4
TRIAL_COLUMNS = ("Trial", "Time", "Won back", "Registers", "Spills", "Output")


def case_title(case: CaseDiagnosis) -> str:
    pair = case.pair
    name = f"{phrases.case_words(pair)}, {pair.provider}"
    if not pair.ratio:
        # A result that was only compiled is diagnosed for its instructions too, which its verdict ignores.
        return f"{name}: {'more instructions' if pair.verdict == 'same' else phrases.verdict_label(pair)}"
    times = f"{phrases.figure(pair.base)} {formatting.ARROW} {phrases.figure(pair.head)}"
    return f"{name}: {times} ({formatting.change(pair.ratio)}, {phrases.verdict_label(pair)})"


def trial_cells(trial: Trial) -> list[str]:
    """Returns a cell for each of ``TRIAL_COLUMNS``."""
    figures = [
        formatting.duration(trial.time_ns),
        formatting.percent(0 if trial.won_back == 0 else trial.won_back),
        formatting.UNKNOWN if trial.registers is None else str(trial.registers),
        formatting.UNKNOWN if trial.spill_bytes is None else f"{trial.spill_bytes:,} B",
    ]
    return [trial.label, *figures, trial.message or ("right" if trial.checked else "not checked")]


def as_markdown(diagnosis: Diagnosis) -> str:
    base, head = diagnosis.base, diagnosis.head
    sides = [
        f"- **{name}:** {plain(phrases.side_words(side, other))}. "
        + plain(", ".join(f"{package} {version}" for package, version in side.software.items()), 1000)
        for name, side, other in (("Base", base, head), ("Head", head, base))
    ]
    opening = "\n".join([*sides, *(f"- {plain(note)}" for note in diagnosis.notes)])
    cases = [block for case in diagnosis.cases for block in _case(case)] or ["No case got slower."]
    return "\n\n".join([f"# Diagnosis of {plain(diagnosis.project)}", opening, *cases]) + "\n"


def _case(case: CaseDiagnosis) -> Iterator[str]:
    yield f"## {plain(case_title(case))}"
    if causes := phrases.cause_words(case.pair, MOST_CAUSES):
        yield "\n".join(f"- {plain(each)}" for each in causes)
    places = [each.location for each in case.pair.causes[:MOST_CAUSES] if each.location and each.explains]
    if places:
        yield _fenced("\n".join(dict.fromkeys(f"{each.text}  # {each}" for each in places)))
    for experiment in case.experiments:
        yield from _experiment(experiment)
    if case.reproducer:
        yield _fenced(case.reproducer.rstrip())


def _experiment(experiment: Experiment) -> Iterator[str]:
    yield f"### {TITLES[experiment.name]}"
    yield plain(experiment.conclusion, 2000)
    if experiment.details:
        yield "\n".join(f"- {plain(each, 1000)}" for each in experiment.details)
    if experiment.trials:
        rows = [TRIAL_COLUMNS, *(map(plain, trial_cells(each)) for each in experiment.trials)]
        header, *body = (f"| {' | '.join(row)} |" for row in rows)
        yield "\n".join([header, "|---|--:|--:|--:|--:|---|", *body])


def _fenced(code: str) -> str:
    """The fence is longer than any run of backticks in the code, which therefore cannot end it."""
    fence = "`" * max([3, *(len(each) + 1 for each in re.findall("`+", code))])
    return f"{fence}python\n{code}\n{fence}"

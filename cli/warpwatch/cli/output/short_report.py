"""Puts results, verdicts and findings into single lines, for the watch, a notebook and a coding agent."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from warpwatch.analysis.compare.report import phrases
from warpwatch.cli.output.terminal import one_line
from warpwatch.schema.answers.comparison import Pair
from warpwatch.schema.answers.findings import Explanation
from warpwatch.schema.kernel import Location
from warpwatch.schema.run import FAILURES, Result, Run
from warpwatch.schema.values import params_label
from warpwatch.units import formatting

MOST_LINES = 8
LONGEST_LINE = 600
UNCHECKED_GAIN = "What took less time was not compared with a reference, so it may be wrong."
_FRAME = "\n  at "
_SYNTAX_ERROR = re.compile(r"(?:Syntax|Indentation|Tab)Error: .*\((.+), line (\d+)\)")


def short_line(text: str) -> str:
    return formatting.shortened(one_line(text), LONGEST_LINE)


def at_most(entries: Sequence[str]) -> list[str]:
    more = len(entries) - MOST_LINES
    return [*entries[:MOST_LINES], *[f"and {more:,} more"] * (more > 0)]


def subject(of: Result | Pair | Explanation) -> str:
    return f"{of.benchmark} {params_label(of.params)}".strip() + f", {of.provider}"


def definition(result: Result) -> Location | None:
    """Returns the line that defines its first Triton kernel."""
    lines = (line for kernel in result.kernels for line in kernel.source)
    return next((line.location() for line in lines if line.text.lstrip().startswith("def ")), None)


def failure_place(result: Result) -> str | None:
    """Returns a failure's file and line. Its message ends with its stack, whose last frame is the place."""
    cause, *frames = (result.message or "").split(_FRAME)
    if syntax := _SYNTAX_ERROR.match(cause):
        return f"{syntax[1]}:{syntax[2]}"
    return frames[-1].partition(": ")[0] if frames else None


def failure_lines(results: Iterable[Result], statuses: Sequence[str] = FAILURES) -> list[str]:
    """Gives one line to each provider that failed in one way, the wrong ones first."""
    groups: dict[tuple[int, str, str], list[Result]] = defaultdict(list)
    for result in results:
        if result.status in statuses:
            groups[statuses.index(result.status), result.benchmark, result.provider].append(result)
    lines = []
    for _, (first, *others) in sorted(groups.items(), key=lambda group: group[0][0]):
        where = f" at {place}" if (place := failure_place(first)) else ""
        also = f" (and {formatting.count(len(others), 'more case')})" if others else ""
        cause = " ".join((first.message or "").partition(_FRAME)[0].split())
        # A compiler's error quotes the source first, and gives the reason last.
        cause = cause if len(cause) <= 400 else f"{cause[:130]} ... {cause[-260:]}"
        lines.append(short_line(f"{first.status.replace('_', ' ')}{where}: {subject(first)}{also}: {cause}"))
    return at_most(lines)


def result_figure(result: Result) -> str:
    if result.status == "compiled":
        registers = max((kernel.registers or 0 for kernel in result.kernels), default=0)
        return f"compiled, {registers} registers"
    if result.status == "ok" and not result.time_ns:
        return f"{formatting.number(result.value)} {result.unit}"
    time = formatting.duration(result.time_ns) if result.time_ns else result.status.replace("_", " ")
    return formatting.with_precision(time, result.precision)


def cautions(flags: Sequence[str]) -> str:
    return f" ({', '.join(flags)})" if flags else ""


def is_unchecked_gain(pair: Pair) -> bool:
    return pair.verdict == "faster" and bool(pair.head and "unchecked" in pair.head.flags)


def change_words(pair: Pair, is_in_doubt: bool = False) -> str:
    """Gives the verdict with its size, as in "slower, +5.0% (+4.1% to +5.9%)".

    Less time is called faster only if a reference checked the result. The caller may know another reason for
    doubt, such as an edited task, or that the provider is wrong in another case.
    """
    size = f", {formatting.change(pair.ratio)} ({phrases.interval_words(pair)})" if pair.ratio else ""
    is_unproven = is_unchecked_gain(pair) or (is_in_doubt and pair.verdict == "faster")
    return ("not shown to be right" if is_unproven else phrases.verdict_label(pair)) + size


def first_cause(pair: Pair) -> str | None:
    return next(iter(phrases.cause_words(pair, 1)), None)


def result_notes(run: Run) -> list[str]:
    """Gives each distinct note once, such as why a result was not checked."""
    notes = (f"{each.provider}: {note}" for each in run.results for note in each.notes)
    return at_most([short_line(note) for note in dict.fromkeys(notes)])


def finding_lines(explanations: Iterable[Explanation]) -> list[str]:
    """Gives each provider's fault once, at the case where it costs most. High findings come first."""
    found = [(finding, each) for each in explanations for finding in each.findings]
    found.sort(key=lambda entry: (entry[0].severity != "high", -(entry[0].cost or 0)))
    lines: dict[tuple[str, ...], str] = {}
    for finding, each in found:
        where = f" at {finding.location}" if finding.location else ""
        cost = f", about {formatting.percent(finding.cost)} of the time" if finding.cost else ""
        lead = f"{finding.code} ({finding.severity}{cost}){where}: {subject(each)}"
        key = (each.benchmark, each.provider, finding.code, where)
        lines.setdefault(key, short_line(f"{lead}. {finding.evidence} Try: {finding.advice}"))
    return at_most(list(lines.values()))

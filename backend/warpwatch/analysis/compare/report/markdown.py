"""Writes a comparison as a short pull request comment, worst first, with users' names escaped."""

import re
from collections.abc import Iterator
from itertools import groupby

from warpwatch.analysis.compare.report import phrases
from warpwatch.schema.answers.comparison import REGRESSIONS, Comparison, Pair, StepAccount
from warpwatch.units import formatting

# GitHub refuses a comment past 65,536 characters. This leaves a caller room to add to it.
LONGEST_BYTES = 60_000
FEWEST_OPEN, MOST_OPEN, MOST_FOLDED, MOST_CAUSES = 10, 25, 100, 4
MOST_STEPS, MOST_STEP_CHANGES = 2, 8

_HEADER = "| Verdict | Case | Provider | Base | Head | Time | Causes |\n|---|---|---|--:|--:|--:|---|"
_ESCAPES = {ord(mark): f"\\{mark}" for mark in "\\`*[]|~$"} | {38: "&amp;", 60: "&lt;", 62: "&gt;"}
_LOOSE_UNDERSCORES = re.compile(r"(?<![^\W_])(?<!_)_+|_+(?![^\W_])(?!_)")
# GitHub finds mentions, references, emoji and addresses even when they are escaped.
_AUTOLINKED = re.compile(r"@|#(?=\d)|:(?=//|[\w+-]+:)|(?<=www)\.|(?<=GH)-(?=\d)", re.IGNORECASE)


def as_markdown(comparison: Comparison, url: str | None = None, longest_bytes: int = LONGEST_BYTES) -> str:
    """``url`` is the address of the whole comparison."""
    notes = [note for note in (comparison.baseline, *comparison.notes) if note]
    opening = [
        f"### Warpwatch: {phrases.headline(comparison)}",
        phrases.tally(comparison),
        "\n".join(
            [
                f"- **Base:** {plain(phrases.side_words(comparison.base, comparison.head))}",
                f"- **Head:** {plain(phrases.side_words(comparison.head, comparison.base))}",
                *(f"- {plain(note)}" for note in notes),
            ]
        ),
        *map(_step_table, phrases.notable_steps(comparison)[:MOST_STEPS]),
    ]
    closing = [f"[The whole comparison](<{url}>)"] if url else []
    room = longest_bytes - len("\n\n".join([*opening, *closing]).encode())
    return "\n\n".join([*opening, *_tables(comparison, room), *closing]) + "\n"


def plain(text: str, longest: int = 400) -> str:
    """Escapes text so that GitHub shows it literally, on one line."""
    text = formatting.shortened(re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text), longest)
    text = _LOOSE_UNDERSCORES.sub(lambda match: "\\_" * len(match[0]), text.translate(_ESCAPES))
    return _AUTOLINKED.sub("\\g<0>\N{WORD JOINER}", text)


def _step_table(account: StepAccount) -> str:
    rows = [
        f"| {formatting.duration_change(each.change_ns)} | {plain(each.text, 240)} |"
        for each in phrases.largest_changes(account, MOST_STEP_CHANGES)
    ]
    return "\n".join([f"| Change | {plain(phrases.step_words(account))} |", "|--:|---|", *rows])


def _tables(comparison: Comparison, room: int) -> Iterator[str]:
    notable = list(filter(phrases.is_notable, comparison.items))
    urgent = sum(pair.verdict in REGRESSIONS for pair in notable)
    shown = min(max(urgent, FEWEST_OPEN), MOST_OPEN)
    room -= 4 * len(_HEADER) + 300
    rows = []
    for pair in notable[: shown + MOST_FOLDED]:
        row = _row(pair)
        if (room := room - len(row.encode()) - 1) < 0:
            break
        rows.append(row)
    if rows[:shown]:
        yield "\n".join([_HEADER, *rows[:shown]])
    if folded := rows[shown:]:
        verdicts = groupby(pair.verdict for pair in notable[shown : len(rows)])
        summary = ", ".join(
            f"{len(list(same))} {phrases.verdict_words(verdict)}" for verdict, same in verdicts
        )
        table = "\n".join([_HEADER, *folded])
        yield f"<details><summary>Also {summary}</summary>\n\n{table}\n\n</details>"
    if left_out := len(notable) - len(rows):
        yield f"{left_out:,} more changed, and are left out for length."


def _row(pair: Pair) -> str:
    verdict = phrases.verdict_label(pair)
    time = formatting.change(pair.ratio) + (
        f" <sub>{phrases.interval_words(pair)}</sub>" if pair.interval else ""
    )
    cells = [
        (f"**{verdict}**" if pair.verdict in REGRESSIONS else verdict)
        + "".join(f", {phrases.cost_label(each)}" for each in pair.costs),
        plain(phrases.case_words(pair), 160),
        plain(pair.provider, 60),
        plain(phrases.figure(pair.base), 40),
        plain(phrases.figure(pair.head), 40),
        time,
        "<br>".join(plain(text, 240) for text in phrases.cause_words(pair, MOST_CAUSES)),
    ]
    return f"| {' | '.join(cells)} |"

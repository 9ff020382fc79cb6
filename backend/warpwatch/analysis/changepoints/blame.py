"""Describes changes and alerts in plain text, for terminals, pages and messages alike."""

from collections.abc import Mapping
from typing import Protocol

from warpwatch.analysis.series.commit_order import commits_between
from warpwatch.schema.alerts import WORSE, Blame, Change, ChangeKind
from warpwatch.schema.api import SeriesName
from warpwatch.schema.levels import BY_KIND
from warpwatch.schema.run import EVERY_PROVIDER
from warpwatch.schema.values import params_label
from warpwatch.units import formatting
from warpwatch.units.formatting import ARROW

EFFECTS: dict[ChangeKind, str] = {
    "broke": "broke",
    "slower": "got slower",
    "less_accurate": "got less accurate",
    "more_memory": "took more memory",
    "slower_to_compile": "got slower to compile",
    "slower_to_launch": "got slower to launch",
    "faster": "got faster",
    "more_accurate": "got more accurate",
    "less_memory": "took less memory",
    "faster_to_compile": "got faster to compile",
    "faster_to_launch": "got faster to launch",
    "fixed": "started to work",
}


class Measured(Protocol):
    @property
    def commit(self) -> str | None: ...

    @property
    def software(self) -> dict[str, str]: ...


def blame_between(before: Measured, after: Measured, parents: Mapping[str, str]) -> Blame:
    return Blame(
        commit=after.commit,
        previous_commit=before.commit,
        commits=commits_between(before.commit, after.commit, parents),
        subject=None,
        software=after.software,
        previous_software=before.software,
    )


def place_words(blame: Blame) -> str:
    """Says where a change lies: "at 1a2b3c4", "in the 16 commits 1a2b3c4..5d6e7f8" or "with triton ..."."""
    upgrade = ", ".join(f"{name} {old} {ARROW} {new}" for name, (old, new) in blame.upgrades.items())
    if not upgrade and blame.software == blame.previous_software:
        if not blame.commit or not blame.previous_commit:
            return "between two runs"
        if blame.commit == blame.previous_commit:
            return f"between two runs of {blame.commit[:7]}"
    if not blame.commit or not blame.previous_commit or blame.commit == blame.previous_commit:
        return f"with {upgrade or 'other software'}"
    if blame.commits == 1:
        commits = f"at {blame.commit[:7]}"
    else:
        count = f"{blame.commits:,} " if blame.commits else ""
        commits = f"in the {count}commits {blame.previous_commit[:7]}..{blame.commit[:7]}"
    return f"with {upgrade}, or {commits}" if upgrade else commits


def series_words(series: SeriesName) -> str:
    provider = None if series.provider == EVERY_PROVIDER else series.provider
    return " ".join(filter(None, [series.benchmark, params_label(series.params), provider]))


def level_words(change: Change) -> str:
    return BY_KIND[change.kind].words(*change.levels) if change.levels else ""


def effect_words(change: Change) -> str:
    if change.levels:
        return f"{EFFECTS[change.kind]} ({level_words(change)})"
    if change.ratio is None:
        return "broke" if change.kind == "broke" else "works again"
    return f"{'drifted' if change.drift else 'got'} {change.kind} ({formatting.change(change.ratio)})"


def change_words(change: Change) -> str:
    return f"{series_words(change)} {effect_words(change)} {place_words(change)}"


def title_words(lead: Change, counts: Mapping[ChangeKind, int]) -> str:
    """Describes an alert's worst change, and counts the other changes in the same direction."""
    words = change_words(lead)
    if (alike := counts[lead.kind] - 1) > 0:
        words += f", as did {alike:,} more"
    for kind, count in counts.items():
        if kind != lead.kind and (kind in WORSE) == (lead.kind in WORSE):
            words += f", and {count:,} series {EFFECTS[kind]}"
    return words


def change_line(change: Change, most_causes: int = 3) -> str:
    causes = "; ".join(cause.text for cause in change.causes[:most_causes] if cause.explains)
    where = f"{change.environment} on {change.device}"
    return f"{series_words(change)} ({where}) {effect_words(change)}" + (f": {causes}" if causes else "")

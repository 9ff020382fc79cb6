"""Changes and alerts in words, the same in a terminal, on a page and in a message. All is plain text."""

from collections.abc import Mapping

from warpwatch.analysis import phrases
from warpwatch.analysis.kernel_changes import ARROW
from warpwatch.schema.changes import WORSE, Blame, Change, ChangeKind
from warpwatch.schema.values import params_label

# The provider of a failure that came before any was named.
EVERY_PROVIDER = "all"


def place_words(blame: Blame) -> str:
    """Such as "at 1a2b3c4", "in the 16 commits 1a2b3c4..5d6e7f8" or "with triton 3.6.0 to 3.9.0"."""
    upgrade = ", ".join(f"{name} {old} {ARROW} {new}" for name, (old, new) in blame.upgrades.items())
    if not blame.commit or not blame.previous_commit or blame.commit == blame.previous_commit:
        return f"with {upgrade or 'other software'}"
    if blame.commits == 1:
        commits = f"at {blame.commit[:7]}"
    else:
        count = f"{blame.commits:,} " if blame.commits else ""
        commits = f"in the {count}commits {blame.previous_commit[:7]}..{blame.commit[:7]}"
    return f"with {upgrade}, or {commits}" if upgrade else commits


def series_words(change: Change) -> str:
    provider = None if change.provider == EVERY_PROVIDER else change.provider
    return " ".join(filter(None, [change.benchmark, params_label(change.params), provider]))


def effect_words(change: Change) -> str:
    if change.ratio is None:
        return "broke" if change.kind == "broke" else "works again"
    return f"{'drifted' if change.drift else 'got'} {change.kind} ({phrases.change(change.ratio)})"


def title_words(lead: Change, counts: Mapping[ChangeKind, int]) -> str:
    alike = sum(count for kind, count in counts.items() if (kind in WORSE) == (lead.kind in WORSE))
    others = f", as did {alike - 1:,} more" if alike > 1 else ""
    return f"{series_words(lead)} {effect_words(lead)} {place_words(lead)}{others}"


def change_line(change: Change, most_causes: int = 3) -> str:
    causes = "; ".join(cause.text for cause in change.causes[:most_causes])
    where = f"{change.environment} on {change.device}"
    return f"{series_words(change)} ({where}) {effect_words(change)}" + (f": {causes}" if causes else "")

"""Describes a comparison in plain text, for terminals, pages and Markdown alike."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import get_args

from warpwatch.analysis.compare.host_bound import call_ratio
from warpwatch.schema.answers.comparison import (
    REGRESSIONS,
    Cause,
    Comparison,
    CostChange,
    Outcome,
    Pair,
    Side,
    StepAccount,
    StepChange,
    Verdict,
)
from warpwatch.schema.levels import Cost
from warpwatch.schema.values import params_label
from warpwatch.units import formatting

UNEXPLAINED = "nothing that was recorded explains it"


def verdict_words(verdict: Verdict) -> str:
    return "with worse resources" if verdict == "worse_resources" else verdict


def verdict_label(pair: Pair) -> str:
    return "no answer" if pair.inconclusive else pair.verdict.replace("_", " ")


def headline(comparison: Comparison) -> str:
    counts = comparison.counts
    if comparison.regressed:
        return ", ".join(f"{counts[each]:,} {verdict_words(each)}" for each in REGRESSIONS if each in counts)
    if unanswered := sum(pair.inconclusive for pair in comparison.items):
        return f"No answer: a large slowdown cannot be ruled out in {formatting.count(unanswered, 'pair')}"
    if not is_judged(counts):
        return "No regression shown, but no pair could be judged"
    faster = f", {counts['faster']:,} faster" if "faster" in counts else ""
    grown = grown_costs(comparison.items)
    if lacking := gaps(comparison):
        return f"No regression shown{faster}, but {formatting.listed(lacking + grown)}"
    if grown:
        return f"No slowdown{faster}, but {formatting.listed(grown)}"
    return f"No regression{faster}"


def grown_costs(pairs: Iterable[Pair]) -> list[str]:
    counts = Counter(each.cost for pair in pairs if pair.costs for each in pair.grown_costs)
    return [f"{cost.replace('_', ' ')} grew in {count:,}" for cost, count in sorted(counts.items())]


def cost_label(change: CostChange) -> str:
    return f"{change.verdict} {'memory' if change.cost == 'peak_memory' else change.cost.replace('_', ' ')}"


def is_judged(counts: Mapping[Verdict, int]) -> bool:
    return any(counts.get(each) for each in ("same", "faster", "fixed"))


def gaps(comparison: Comparison, counts: Mapping[Verdict, int] | None = None) -> list[str]:
    """Lists what went unjudged in a comparison. ``counts`` may cover only some of its pairs."""
    counts = comparison.counts if counts is None else counts
    amounts = [
        (sum(pair.inconclusive for pair in comparison.items), "had no answer"),
        (counts.get("missing"), "no longer ran"),
        (counts.get("failing"), "failed on both sides"),
        (comparison.unselected.get("head"), "went unmeasured in the head"),
        (comparison.unselected.get("base"), "went unmeasured in the base"),
    ]
    found = [f"{amount:,} {words}" for amount, words in amounts if amount]
    return found + ["the head's run was interrupted"] * comparison.head.interrupted


def tally(comparison: Comparison) -> str:
    text = (
        ", ".join(f"{count:,} {verdict_words(verdict)}" for verdict, count in comparison.counts.items()) + "."
    )
    text += "".join(f" {words.capitalize()}." for words in grown_costs(comparison.items))
    return f"{text} {mean_words(comparison)}".strip()


def mean_words(comparison: Comparison) -> str:
    """A mean says nothing about a program, whose kernels differ in length a thousandfold."""
    if comparison.geometric_mean is None or comparison.steps:
        return ""
    pairs = formatting.count(comparison.common, "pair")
    mean = formatting.change(comparison.geometric_mean)
    return f"Time {mean}, as the geometric mean of the {pairs} timed on both sides."


def side_words(side: Side, other: Side) -> str:
    """Describes a side, with its Triton and the packages whose versions differ on the other side."""
    tree = (side.commit[:7] if side.commit else "no commit") + " with uncommitted changes" * side.dirty
    differing = [
        name for name, version in side.software.items() if other.software.get(name, version) != version
    ]
    release = release_words(side.software, ["triton", *differing])
    release = f" ({release})" if release else ""
    pooled = [f"{len(side.run_ids)} runs"] if len(side.run_ids) > 1 else []
    return ", ".join([tree, side.environment + release, side.device, *pooled, *side.labels])


def release_words(software: Mapping[str, str], packages: Iterable[str]) -> str:
    """Names the versions of the first three of these packages, as in "Triton 3.6.0, torch 2.9.0"."""
    present = [name for name in dict.fromkeys(packages) if name in software][:3]
    return ", ".join(f"{'Triton' if name == 'triton' else name} {software[name]}" for name in present)


def case_words(pair: Pair) -> str:
    return f"{pair.benchmark} {params_label(pair.params)}".strip()


def interval_words(pair: Pair) -> str:
    if not pair.interval or not pair.ratio:
        return ""
    return formatting.change_interval(pair.ratio, *pair.interval)


def figure(outcome: Outcome | None) -> str:
    if outcome is None:
        return formatting.UNKNOWN
    if not outcome.time_ns and not outcome.value:
        return outcome.status.replace("_", " ")
    rate = f"{formatting.number(outcome.value)} {outcome.unit}"
    return formatting.with_precision(
        formatting.duration(outcome.time_ns) if outcome.time_ns else rate, outcome.precision
    )


def is_unexplained(causes: Sequence[Cause]) -> bool:
    """A compile time or a peak memory is listed with the causes, but explains no change in time."""
    return not any(each.explains and each.kind not in get_args(Cost) for each in causes)


def lacks_explanation(pair: Pair) -> bool:
    """An imported table describes no kernels, so it would be idle to say this of each of its rows."""
    described = bool(pair.base and pair.base.kernels and pair.head and pair.head.kernels)
    return pair.verdict in ("slower", "faster") and described and is_unexplained(pair.causes)


def cause_label(cause: Cause) -> str:
    return cause.text if cause.explains else f"not a cause: {cause.text}"


def cause_words(pair: Pair, most: int | None) -> list[str]:
    """Returns the first few causes, and always a Triton upgrade, so that its effects cannot crowd it out.

    With no limit, it also returns the differences that explain nothing.
    """
    lead = [UNEXPLAINED] * lacks_explanation(pair)
    if most is None:
        return [*lead, *map(cause_label, pair.causes)]
    causes = [each for each in pair.causes if each.explains]
    shown = [each.text for index, each in enumerate(causes) if index < most or each.name == "triton"]
    hidden = len(causes) - len(shown)
    return [*lead, *shown, *[f"and {hidden} more"] * bool(hidden)]


def step_words(account: StepAccount) -> str:
    times = f" {formatting.ARROW} ".join(map(formatting.duration, (account.base_ns, account.head_ns)))
    change = formatting.change(account.head_ns / account.base_ns)
    on_gpu = f"; GPU time {formatting.change(account.gpu_ratio)}, {account.gpu_verdict}"
    return f"{account.step}: {times} ({change}, {account.verdict}{on_gpu if account.gpu_verdict else ''})"


def largest_changes(account: StepAccount, most: int) -> list[StepChange]:
    """Returns up to ``most`` changes that add up to the whole, since the last holds all smaller ones."""
    if len(account.changes) <= most:
        return account.changes
    shown, rest = account.changes[: most - 1], account.changes[most - 1 :]
    text = formatting.count(len(rest), "smaller change")
    return [*shown, StepChange(kind="smaller", change_ns=sum(each.change_ns for each in rest), text=text)]


def notable_steps(comparison: Comparison) -> list[StepAccount]:
    """Returns the steps in which more changed than noise explains, the one that lost most time first."""
    return sorted(
        (
            account
            for account in comparison.steps
            if {account.verdict, account.gpu_verdict} - {"same", None}
            or any(each.kernel for each in account.changes)
        ),
        key=lambda account: account.base_ns - account.head_ns,
    )


def is_notable(pair: Pair) -> bool:
    """Whether a short report lists it: it changed, or seems to have."""
    if pair.inconclusive or pair.verdict not in ("same", "unsure") or pair.costs:
        return True
    if any(cause.kind == "precision" for cause in pair.causes):
        return True
    if pair.ratio is None or pair.interval is None:
        return any(cause.kind != "binary" for cause in pair.causes)
    if (call_ratio(pair) or 1) >= pair.large_ratio:
        return True
    half_way = abs(math.log(pair.ratio)) >= math.log(pair.interval[1] / pair.ratio) / 2
    return pair.verdict == "unsure" and half_way and 100 * abs(pair.ratio - 1) >= pair.threshold_percent

"""Parses a column's heading, such as ``torch_bwd_median_ms``, into what was measured and in which unit."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from warpwatch.units import table as units

Quantity = Literal["time", "rate", "size", "ratio", "cycles"]


def _vocabulary(**spellings: str) -> dict[str, str]:
    return {word: meaning for meaning, words in spellings.items() for word in words.split()}


_STATISTICS = _vocabulary(
    median="median med p50 q50 50%",
    mean="mean avg average",
    total="total sum",
    min="min minimum best fastest low lower lo",
    max="max maximum worst slowest high upper hi",
    stddev="std stddev stdev sd sigma ±",
    stderr="stderr sem",
    variance="var variance",
    cv="cv noise rsd",
    iqr="iqr",
    mad="mad",
    interval="ci ci95 ci99",
)
_KINDS: dict[str, Quantity] = {
    **dict.fromkeys(("time", "times", "latency", "lat", "duration", "runtime", "elapsed"), "time"),
    **dict.fromkeys(("throughput", "bandwidth", "bw", "tput"), "rate"),
    "speedup": "ratio",
    "slowdown": "ratio",
}
_PASSES = _vocabulary(forward="fwd forward fw", backward="bwd backward", both="fwdbwd")
# These words add nothing to the unit beside them.
_FILLERS = {"achieved", "effective", "measured", "perf", "performance", "rate", "speed", "percentile"}
PERCENT_WORDS = {"%", "pct", "percent", "percentage"}
MEMORY_WORDS = {
    "memory",
    "mem",
    "peak",
    "alloc",
    "allocated",
    "reserved",
    "vram",
    "rss",
    "usage",
    "footprint",
}

# "gb_s" is gigabytes a second, and not a time in seconds.
_COUNTED = "[kmgt]i?b|[gt]flops?|toks?|tokens|samples|imgs?|images|items|elems|elements|ops|req"
_REWRITES = [
    (re.compile(pattern, flags), replacement)
    for pattern, replacement, flags in (
        (r"(?<=[a-z])(Ns|Us|Ms)$", r" \1", 0),
        (r"(?<=[a-z])(?=Time|Latency|Duration)|(?<=Time)(?=[A-Z])|(?<=Latency)(?=[A-Z])", " ", 0),
        (r"[ _]per[ _]", "/", re.I),
        (rf"(?<![a-z])({_COUNTED})[ _](s|sec)(?![a-z])", r"\1/s", re.I),
        (r"/(iter|iteration|op|call|launch|step|run)(?![a-z])", "", re.I),
        (r"(time|latency|duration)/", r"\1 ", re.I),
        (r"(std|standard)[ _.]+dev(iation)?", "stddev", re.I),
        (r"(std|standard)[ _.]+err(or)?", "stderr", re.I),
        (r"(fwd|forward)[ _+&-]+(and[ _])?(bwd|backward)", "fwdbwd", re.I),
        (r"speed[ _-]up", "speedup", re.I),
        (r"(?<!\d)(\d\d)th(?![a-z])", r"p\1", re.I),
    )
]


@dataclass(frozen=True)
class Heading:
    """``label`` is what is left once the other parts are taken out. It usually names a provider."""

    label: str = ""
    unit: str | None = None
    kind: Quantity | None = None
    statistic: str = ""
    pass_name: str = ""
    percent: bool = False
    words: frozenset[str] = frozenset()


def kind_of(unit: str) -> Quantity:
    if units.nanoseconds(unit):
        return "time"
    if units.size_bytes(unit):
        return "size"
    return "ratio" if unit == "x" else "cycles" if unit == "cycles" else "rate"


@lru_cache(maxsize=1024)
def parse_heading(heading: str) -> Heading:
    tokens = _tokens(heading[:300])
    words = [token.casefold() for token in tokens]
    # The last unit counts, since a provider's name can hold one by chance.
    unit_at = next((at for at in reversed(range(len(words))) if _unit(tokens, at)), None)
    unit = None if unit_at is None else _unit(tokens, unit_at)
    kind = kind_of(unit) if unit else next((_KINDS[word] for word in words if word in _KINDS), None)
    if "speedup" in words or words == ["ratio"]:
        unit, kind = "x", "ratio"
    fillers = _FILLERS | (MEMORY_WORDS if kind == "size" else {"memory", "mem"}) if kind else set()
    statistics = [name for word in words if (name := _statistic(word))]
    passes = [_PASSES[word] for word in words if word in _PASSES]
    percent = bool(PERCENT_WORDS & set(words))
    label = " ".join(
        token
        for at, (token, word) in enumerate(zip(tokens, words, strict=True))
        if at != unit_at
        and not (word in _KINDS or word in _PASSES or word in fillers or word == "%" or _statistic(word))
    )
    plain_label, plain_unit = units.in_label(heading)
    if plain_unit and _tokens(plain_label) == label.split():
        # Only the unit was taken out, so the name keeps its own punctuation: "Torch (native)".
        label = plain_label
    pass_name = "forward+backward" if "both" in passes else passes[0] if passes else ""
    # In "median_time_std" the last statistic is the column's own.
    return Heading(
        label, unit, kind, statistics[-1] if statistics else "", pass_name, percent, frozenset(words)
    )


def _tokens(heading: str) -> list[str]:
    for pattern, replacement in _REWRITES:
        heading = pattern.sub(replacement, heading)
    tokens: list[str] = []
    for token in re.findall(r"[^\s_,:()\[\]]+", heading):
        # A hyphen or a dot belongs to a name, as in "torch.compile", unless a known word follows it.
        suffixes: list[str] = []
        while (parts := re.fullmatch(r"(.+)[-.]([^-.]+)", token)) and _is_known(parts[2]):
            token, suffixes = parts[1], [parts[2], *suffixes]
        tokens += [token, *suffixes]
    return tokens


def _is_known(token: str) -> bool:
    word = token.casefold()
    return word in _KINDS or word in _PASSES or bool(_statistic(word) or _unit(["", token], 1))


def _statistic(word: str) -> str | None:
    quantile = re.fullmatch(r"[pq](\d\d(?:\.\d)?)|(\d\d)%", word)
    percent = float(quantile[1] or quantile[2]) if quantile else 0
    return _STATISTICS.get(word) or (f"p{percent:g}" if percent else None)


def _unit(tokens: list[str], at: int) -> str | None:
    word, is_last = tokens[at].casefold(), at == len(tokens) - 1
    if word == "cycles":
        return word
    # A single letter is more often the name of a size than a unit, and so is "ps", for a page size.
    if word in ("ps", "ratio", "speedup") or (len(word) == 1 and word != "s"):
        return None
    if word in ("s", "second") and not (is_last and (at or word != "s")):
        return "s" if at and tokens[at - 1].casefold() in _KINDS else None
    return units.known(tokens[at])

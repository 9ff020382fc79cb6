"""Prints figures for a terminal or a page. An unknown figure is printed as a dash, never as 0."""

import math
import re
from collections.abc import Sequence

UNKNOWN = "\N{EN DASH}"
TIMES = "\N{MULTIPLICATION SIGN}"
ARROW = "\N{RIGHTWARDS ARROW}"
_LARGE_RATIO = 3


def number(value: float | None) -> str:
    """Prints four significant digits, or more where the whole part is longer."""
    if value is None:
        return UNKNOWN
    if isinstance(value, int) or value == 0:
        return f"{int(value):,}"
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 3 - math.floor(math.log10(abs(value))))}f}"


def compact(value: float) -> str:
    """Prints a large count with a prefix, as in 12.58M."""
    for scale, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= scale:
            return f"{value / scale:.4g}{prefix}"
    return f"{value:.4g}"


def duration(time_ns: float | None) -> str:
    if time_ns is None:
        return UNKNOWN
    scale, unit = time_unit(time_ns)
    return f"{number(time_ns / scale)} {unit}"


def duration_change(change_ns: float) -> str:
    return ("-" if change_ns < 0 else "+") + duration(abs(change_ns))


def time_unit(time_ns: float) -> tuple[float, str]:
    """Returns the nanoseconds in the unit that suits this time, and the unit's name."""
    units = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"))
    return next(((scale, unit) for scale, unit in units if time_ns >= scale), (1.0, "ns"))


def size(size_bytes: float | None) -> str:
    """Prints an amount of traffic in powers of ten, so that it agrees with GB/s."""
    if size_bytes is None:
        return UNKNOWN
    for scale, unit in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if size_bytes >= scale:
            return f"{number(size_bytes / scale)} {unit}"
    return f"{size_bytes:.0f} B"


def capacity(size_bytes: int) -> str:
    """Prints an amount of memory in powers of two, as a GPU's memories are sized."""
    for scale, unit in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB")):
        if size_bytes >= scale:
            return f"{size_bytes / scale:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{size_bytes} B"


def percent(share: float | None, decimals: int = 0) -> str:
    return UNKNOWN if share is None else f"{share:,.{decimals}%}"


def ratio(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:,.2f}{TIMES}" if value >= 0.1 else f"{value:.2g}{TIMES}"


def precision(name: str | None) -> str:
    """Prints a result's precision as it is usually written, or nothing if the result has none."""
    return "TF32" if name == "tf32" else name or ""


def with_precision(figure: str, name: str | None) -> str:
    return f"{figure} ({precision(name)})" if name else figure


def error(value: float | None) -> str:
    """Prints an error against a reference. Only its magnitude matters, so it gets two digits."""
    return UNKNOWN if value is None else f"{value:.1e}".replace("e-0", "e-") if value else "0"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}\N{HORIZONTAL ELLIPSIS}"


def kernel_name(name: str, longest: int) -> str:
    """Leaves out a C++ kernel's namespaces, so that what it computes is not the part that is cut off."""
    return shortened(without_namespaces(name), longest)


def without_namespaces(name: str) -> str:
    """The return type goes too. The names of a traced program's series depend on this."""
    return re.sub(r"^void |^std::enable_if<.*?>::type |(\b\w+|<unnamed>|\(anonymous namespace\))::", "", name)


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def change(ratio: float | None) -> str:
    """Prints a ratio of times as a percentage, or as a factor if it is large. More is always worse."""
    if ratio is None:
        return UNKNOWN
    return _factor(ratio) if ratio >= _LARGE_RATIO else _percent(ratio)


def _factor(ratio: float) -> str:
    return f"{ratio:.3g}{TIMES}"


def _percent(ratio: float) -> str:
    return f"{ratio - 1:+.1%}".replace("-0.0%", "+0.0%")


def change_interval(ratio: float, low: float, high: float) -> str:
    """Prints both ends of an interval in the form that ``change`` uses for the ratio."""
    return " to ".join(map(_factor if ratio >= _LARGE_RATIO else _percent, (low, high)))

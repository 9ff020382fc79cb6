"""Tells which end of a range a commit or a release in between is like, for a bisection."""

import math

from warpwatch.analysis.compare.host_bound import call_ratio, is_by_kernels
from warpwatch.schema.answers.comparison import Pair


def has_change(between: Pair | None, head: Pair) -> bool | None:
    """Both pairs are judged against the base. It is None if the one in between cannot tell."""
    if between is None or between.verdict == "missing":
        return None
    if head.ratio is None:
        return between.verdict == "broke"
    # A change of the host's work would never show in the ratio of the kernels.
    ratio = between.ratio if is_by_kernels(head.causes) else call_ratio(between)
    return None if ratio is None else ratio > math.sqrt(head.ratio)

"""Tells which end of a range a commit or a release in between is like, for a bisection."""

import math

from warpwatch.schema.answers.comparison import Pair


def has_change(between: Pair | None, head: Pair) -> bool | None:
    """Both pairs are judged against the base. It is None if the one in between cannot tell."""
    if between is None or between.verdict == "missing":
        return None
    if head.ratio is None:
        return between.verdict == "broke"
    return None if between.ratio is None else between.ratio > math.sqrt(head.ratio)

"""Finds the time that a call spends outside its kernels, such as in a wait for the host."""

from collections.abc import Iterator

from warpwatch.analysis.compare.causes.kernel_diff import all_alike
from warpwatch.analysis.compare.causes.ranking import share_of
from warpwatch.analysis.compare.causes.shares import kernels_ns
from warpwatch.analysis.compare.measurement import Reading
from warpwatch.schema.answers.comparison import Cause
from warpwatch.schema.kernel import SourceLine
from warpwatch.units.formatting import ARROW, duration

# Profiled durations are rough, so time counts as outside the kernels only from this share of the call.
_LEAST_OUTSIDE = 0.25


def host_causes(base: Reading, head: Reading) -> Iterator[Cause]:
    before, after = _outside_ns(base), _outside_ns(head)
    change_ns, share = (head.time_ns or 0) - (base.time_ns or 0), None
    if change_ns and before is not None and after is not None:
        share = share_of(after - before, change_ns)
    waits = [side.detail.get("host_wait") for side in (base, head)]
    if bool(waits[0]) != bool(waits[1]):
        location = SourceLine.model_validate(waits[0] or waits[1]).location(in_base=not waits[1])
        if (
            share is None
            and change_ns
            and all_alike(base.kernels, head.kernels)
            and bool(waits[1]) == (change_ns > 0)
        ):
            share = 1
        text = f"the host {'now' if waits[1] else 'no longer'} waits for the GPU"
        yield Cause(
            kind="host",
            text=text,
            before=bool(waits[0]),
            after=bool(waits[1]),
            share=share,
            location=location,
        )
    elif share and share >= 0.5 and before is not None and after is not None:
        # A GPU that is throttled or shared also runs its kernels slower than the profiler saw.
        disturbed = any(flag in side.flags for side in (base, head) for flag in ("throttled", "contended"))
        if not disturbed and abs(after - before) >= _LEAST_OUTSIDE * max(
            base.time_ns or 0, head.time_ns or 0
        ):
            figures = f"{duration(before)} {ARROW} {duration(after)}"
            text = f"time outside its kernels, as in copies or on the host, {figures}"
            yield Cause(kind="host", text=text, before=before, after=after, share=share)


def _outside_ns(side: Reading) -> float | None:
    inside_ns = kernels_ns(side) or side.traced_ns
    return max(side.time_ns - inside_ns, 0) if side.time_ns and inside_ns else None

"""What the plain softmax kernels and the one for clusters both use."""

import triton
import triton.language as tl

# A part that holds only minus infinity uses this as its maximum, so that no subtraction gives NaN.
LOWEST = tl.constexpr(-3.4028234e38)
LOG2_E = tl.constexpr(1.4426950408889634)
BULK_PREFETCH = tl.constexpr("""{
    .reg .pred chosen;
    .reg .b32 thread;
    mov.u32 thread, %tid.x;
    setp.eq.u32 chosen, thread, 0;
    setp.ne.and.u32 chosen, $2, 0, chosen;
    @chosen cp.async.bulk.prefetch.L2.global [$1], $2;
    mov.u32 $0, 0;
}""")


@triton.jit
def prefetch(source: tl.tensor, first: tl.tensor, count: tl.tensor, size: tl.tensor) -> None:
    """Has one thread ask L2 for ``count`` elements from ``first``, as far as they are among ``size``.

    A later program finds its part there, so the bytes in flight are no longer limited by the registers.
    """
    # The address and the length must be multiples of 16 bytes.
    start, end = (source + first).to(tl.int64) & -16, (source + tl.minimum(first + count, size)).to(tl.int64)
    length = tl.maximum(end - start, 0).to(tl.int32) & -16
    tl.inline_asm_elementwise(BULK_PREFETCH, "=r,l,r", [start, length], tl.int32, False, 1)

"""Places results under their device's measured peaks, by their declared and their counted traffic."""

from collections.abc import Iterable

from warpwatch.analysis.series.rates import tflops
from warpwatch.schema.answers.findings import Roofline, RooflinePoint
from warpwatch.schema.run import Ceilings, Precision, Result, Run

DRAM = ("dram__bytes_read.sum", "dram__bytes_write.sum")
# The matmul peak is measured in bf16. Tensor cores multiply TF32 at half of that rate, and fp8 at twice it.
_RATES: dict[Precision, float] = {"tf32": 0.5, "fp8": 2.0}


def ceilings_for(ceilings: Ceilings | None, precision: Precision | None) -> Ceilings:
    """Returns the peaks that a result of this precision is held against."""
    if not (ceilings and ceilings.matmul_tflops and precision):
        return ceilings or Ceilings()
    return ceilings.model_copy(update={"matmul_tflops": ceilings.matmul_tflops * _RATES[precision]})


def ridge_of(ceilings: Ceilings) -> float | None:
    """Returns the intensity at which the two peaks meet."""
    copy, matmul = ceilings.copy_gbps, ceilings.matmul_tflops
    return 1000 * matmul / copy if copy and matmul else None


def dram_bytes(result: Result) -> float | None:
    """Returns the DRAM traffic of all of a call's kernels, or None unless every one was counted."""
    counted = [kernel.counters.get(name, -1) for kernel in result.kernels for name in DRAM]
    return sum(counted) if counted and all(0 <= each < 1e24 for each in counted) else None


def roof_tflops(ceilings: Ceilings, intensity: float) -> float | None:
    """Returns the roof at this intensity. It needs the copy's peak. With no matmul peak, it is a slope."""
    if ceilings.copy_gbps is None:
        return None
    slope = ceilings.copy_gbps * intensity / 1000
    return min(slope, ceilings.matmul_tflops or slope)


def roofline(run: Run, results: Iterable[tuple[int, Result]]) -> Roofline:
    """Builds the roofline from results and their indices. A result needs a time, bytes and FLOPs."""
    ceilings = run.ceilings or Ceilings()
    points = []
    for position, result in results:
        if not (result.bytes and result.flops and (rate := tflops(result.flops, result.time_ns))):
            continue
        counted, intensity = dram_bytes(result), result.flops / result.bytes
        roof = roof_tflops(ceilings_for(ceilings, result.precision), intensity)
        points.append(
            RooflinePoint(
                result=position,
                **result.model_dump(include={"benchmark", "params", "provider", "precision"}),
                tflops=rate,
                modelled_bytes=result.bytes,
                counted_bytes=counted,
                modelled_intensity=intensity,
                counted_intensity=result.flops / counted if counted and counted >= 1 else None,
                share_of_roof=rate / roof if roof else None,
            )
        )
    return Roofline(device=run.machine.device, ceilings=ceilings, ridge=ridge_of(ceilings), points=points)

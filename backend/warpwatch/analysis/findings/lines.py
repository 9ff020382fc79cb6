"""Finds the source line of a finding, and the findings that the counters of lines show by themselves."""

from collections.abc import Iterator, Sequence

from warpwatch.analysis.findings.cost import Fault
from warpwatch.analysis.findings.global_memory import COALESCE
from warpwatch.analysis.findings.resources import HOLD_LESS, SPREAD_OVER_BANKS
from warpwatch.analysis.kernels.source import SPILL_SHARE, Amount, as_run, executed, in_binary, line_with
from warpwatch.schema.answers.findings import Code
from warpwatch.schema.kernel import InstructionKind, Location, SourceLine
from warpwatch.units.formatting import compact

# The instructions behind a fault, and the share of them in the binary that one line must hold to be named.
# Without counters for each line, a bad access pattern has a line only if that holds all of them.
_INSTRUCTIONS: dict[Code, tuple[float, tuple[InstructionKind, ...]]] = {
    "uncoalesced_loads": (1, ("global_loads", "async_copies")),
    "uncoalesced_stores": (1, ("global_stores",)),
    "bank_conflicts": (1, ("shared_loads", "shared_stores")),
    "atomic_contention": (1, ("atomics",)),
    "narrow_loads": (0.6, ("global_loads",)),
    "local_memory": (SPILL_SHARE, ("local_accesses",)),
}
_MOST = 0.45
# The waste of one access, on average, from which it is a fault: a warp's whole load, or a second wavefront.
_LEAST_WASTE: dict[Code, int] = {"uncoalesced_loads": 4, "uncoalesced_stores": 4, "bank_conflicts": 1}


def location_of(code: Code, source: Sequence[SourceLine]) -> Location | None:
    if code not in _INSTRUCTIONS:
        return None
    share, kinds = _INSTRUCTIONS[code]
    line = line_with(source, SPILL_SHARE if code == "local_memory" else _MOST, _waste(code))
    line = line or line_with(source, share, in_binary(*kinds))
    return line.location() if line else None


def _waste(code: Code) -> Amount:
    accesses = as_run(*_INSTRUCTIONS[code][1])

    def amount(line: SourceLine) -> float:
        if not line.counters or not accesses(line) or code not in _LEAST_WASTE:
            return accesses(line)
        return line.counters.bank_conflicts if code == "bank_conflicts" else line.counters.excess_sectors

    return amount


def line_faults(source: Sequence[SourceLine]) -> Iterator[Fault]:
    """A source page has no times, so these have no cost."""
    advice = dict(zip(_LEAST_WASTE, (COALESCE["ld"], COALESCE["st"], SPREAD_OVER_BANKS), strict=True))
    for code, least in _LEAST_WASTE.items():
        waste, accesses = (sum(map(each, source)) for each in (_waste(code), as_run(*_INSTRUCTIONS[code][1])))
        if waste >= least * accesses > 0:
            unit = "wavefronts" if code == "bank_conflicts" else "sectors"
            evidence = (
                f"{compact(accesses)} accesses take {compact(waste)} {unit} more than their bytes need."
            )
            yield Fault(code, None, evidence, advice[code])
    if spills := executed(source)["local_accesses"]:
        yield Fault("local_memory", None, f"It executes {compact(spills)} local-memory accesses.", HOLD_LESS)

"""How a benchmark is written down: its axes, its cases and their providers."""

from __future__ import annotations

import importlib
import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

LONGEST_NAME = 256
UPSTREAM = "grad"


class Skip(Exception):
    """Raised with a reason by a benchmark, or by one provider, that this GPU or release cannot run."""


def require(module: str) -> Any:
    """Import a module, or skip where its package is not installed. One that is broken is still an error."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise Skip(f"{error.name} is not installed") from None


@dataclass(frozen=True)
class Provider:
    """A provider that needs more than a plain function of the inputs.

    Give either ``run``, which is timed, or ``setup``, which takes the inputs, is not timed, and returns
    the function of no arguments that is. ``graph=False`` times it with events instead of a CUDA graph.
    """

    run: Callable[..., Any] | None = None
    setup: Callable[..., Callable[[], Any]] | None = None
    graph: bool = True

    def __post_init__(self) -> None:
        given = [function for function in (self.run, self.setup) if function is not None]
        if len(given) != 1 or not callable(given[0]):
            raise TypeError("a provider is a function, Provider(run=function) or Provider(setup=function)")


@dataclass(frozen=True, kw_only=True)
class Case:
    """A benchmark at one value of each axis.

    inputs: makes a fresh tuple of arguments. It is called once for each buffer in the rotation.
    providers: the implementations to compare, each called with those arguments.
    reference: the right answer, best in float64. Without one, results are labelled unchecked.
    tolerance: the largest ``|got - right| / (|right| + rms(right))``; by default set by the dtype.
    bytes, flops: the useful work of one call, the same for every provider.
    mode: what is timed: the call, its backward pass, or both (``full``).
    overwrites: the positions of inputs that providers may change, and "grad" for the upstream gradient.
    cache: ``warm`` times one buffer over and over, and labels the results so.
    """

    inputs: Callable[[], Any]
    providers: Mapping[str, Callable[..., Any] | Provider]
    reference: Callable[..., Any] | None = None
    tolerance: float | None = None
    bytes: float | None = None
    flops: float | None = None
    mode: Literal["forward", "backward", "full"] = "forward"
    overwrites: Sequence[int | Literal["grad"]] = ()
    cache: Literal["cold", "warm"] = "cold"

    def __post_init__(self) -> None:
        if not callable(self.inputs):
            raise TypeError("inputs must be a function that makes them, such as lambda: (torch.randn(n),)")
        if self.reference is not None and not callable(self.reference):
            raise TypeError("reference must be a function of the inputs")
        if not isinstance(self.providers, Mapping) or not self.providers:
            raise TypeError("providers must be a dict with at least one name and function")
        for name in self.providers:
            check_name("a provider's name", name)
            self.provider(name)
        for field in ("tolerance", "bytes", "flops"):
            _check_amount(field, getattr(self, field))
        if self.mode not in ("forward", "backward", "full"):
            raise ValueError(f"mode is forward, backward or full, not {self.mode!r}")
        if self.cache not in ("cold", "warm"):
            raise ValueError(f"cache is cold or warm, not {self.cache!r}")
        if not isinstance(self.overwrites, (list, tuple)) or not all(
            entry == UPSTREAM or (isinstance(entry, int) and entry >= 0) for entry in self.overwrites
        ):
            raise ValueError(f"overwrites lists positions of inputs, such as [0], not {self.overwrites!r}")

    def provider(self, name: str) -> Provider:
        provider = self.providers[name]
        return provider if isinstance(provider, Provider) else Provider(run=provider)


Rows = Iterable[Mapping[str, Any]]


@dataclass(frozen=True, eq=False)
class Benchmark:
    function: Callable[..., Case]
    name: str
    axes: Mapping[str, Sequence[Any]]
    cases: Rows | Callable[[Any], Rows] | None
    quick: Mapping[str, Sequence[Any]] | None
    sweep: str | None
    tags: Sequence[str]

    def __call__(self, *args: Any, **kwargs: Any) -> Case:
        return self.function(*args, **kwargs)

    def build(self, values: Mapping[str, Any], device: object) -> Case:
        wants_device = "device" in inspect.signature(self.function).parameters
        case = self.function(**values, **({"device": device} if wants_device else {}))
        if not isinstance(case, Case):
            raise TypeError(f"{self.name} must return a Case, not {type(case).__name__}")
        return case


declared: list[Benchmark] = []


def benchmark(
    function: Callable[..., Case] | None = None,
    /,
    *,
    name: str | None = None,
    cases: Rows | Callable[[Any], Rows] | None = None,
    quick: Mapping[str, Sequence[Any]] | None = None,
    sweep: str | None = None,
    tags: Sequence[str] = (),
    **axes: Iterable[Any],
) -> Callable[..., Any]:
    """Declare a benchmark: a function from one value of each axis (and ``device``) to a Case.

    axes: each further keyword is an axis with its values. Every combination is a case.
    cases: explicit combinations, as dicts, or a function from the device to them. Axes multiply these.
    quick: the values that ``--quick`` keeps, by axis. By default the first, middle and last case.
    sweep: the axis that charts put along x.
    """
    listed = {axis: _values(f"axis {axis}", values) for axis, values in axes.items()}
    kept = None if quick is None else {axis: _values(f"quick[{axis!r}]", quick[axis]) for axis in quick}
    rows = cases if cases is None or callable(cases) else _values("cases", cases)
    words = [tags] if isinstance(tags, str) else list(tags)

    def declare(function: Callable[..., Case]) -> Benchmark:
        found = Benchmark(function, name or function.__name__, listed, rows, kept, sweep, words)
        check_name("a benchmark's name", found.name)
        declared.append(found)
        return found

    return declare if function is None else declare(function)


def _values(what: str, values: object) -> list[Any]:
    if isinstance(values, (str, bytes, Mapping)) or not isinstance(values, Iterable):
        raise TypeError(f"{what} needs a list of values, such as [{values!r}]")
    if not (listed := list(values)):
        raise ValueError(f"{what} has no values")
    return listed


def check_name(what: str, name: object) -> None:
    if not isinstance(name, str) or not name.isprintable() or not 0 < len(name) <= LONGEST_NAME:
        raise ValueError(f"{what} must be printable text of 1 to {LONGEST_NAME} characters, not {name!r}")


def _check_amount(field: str, value: object) -> None:
    if value is None:
        return
    if not isinstance(value, numbers.Real) or not math.isfinite(value) or not 0 <= float(value) < 2**63:
        raise ValueError(f"{field} must be a number from 0 to 2^63, not {value!r}")

"""`measure`: checks and times functions in this process, for a script or a notebook."""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import torch

from warpwatch.bench.api import LONGEST_NAME, Benchmark, Case, Provider, check_name
from warpwatch.bench.collect.cases import as_param
from warpwatch.bench.invoke.given_inputs import GivenInputs
from warpwatch.bench.invoke.tensors import leaves, tensors_in

if TYPE_CHECKING:
    from warpwatch.cli.notebook.measured_run import MeasuredRun


def measure(
    what: Mapping[str, Callable[..., Any] | Provider] | Benchmark,
    /,
    *,
    name: str | None = None,
    select: str | None = None,
    quick: bool = False,
    **case: Any,
) -> MeasuredRun:
    """Check and time providers, as `warpwatch run` does, and return the results.

    what: a dict from names to functions, or a ``@benchmark`` function, whose cases are all measured.
    name: the benchmark's name in the results.
    select, quick: which cases to measure, as with ``-k`` and ``--quick``.
    case: with a dict, any other argument of ``Case``, such as ``inputs``, ``reference`` or ``bytes``.
        ``inputs`` may also be the arguments themselves. Providers then get copies of them.
    """
    # A benchmark file may import this function in an environment that has only `warpwatch.bench`.
    from warpwatch.bench.runtime.in_process import keeping_random_state, this_process

    process = this_process()
    if isinstance(what, Benchmark):
        if case:
            raise TypeError(f"{what.name} makes its own cases, so measure takes no {' or '.join(case)}")
        benchmark = what
    elif isinstance(what, Mapping):
        with keeping_random_state(process.machine):
            benchmark = _of_one_case(what, case, process.machine.device)
    else:
        raise TypeError(f'measure takes a dict such as {{"mine": f}} or a @benchmark function, not {what!r}')
    if name is not None:
        check_name("a benchmark's name", name)
        benchmark = dataclasses.replace(benchmark, name=name)

    from warpwatch.cli.notebook.in_process import measure_in_process

    run_pass = functools.partial(process.run, benchmark)
    return measure_in_process(run_pass, process.gpu_uuid, benchmark.name, select, quick)


def _of_one_case(providers: Mapping[str, Any], fields: dict[str, Any], device: torch.device) -> Benchmark:
    if unknown := fields.keys() - ({field.name for field in dataclasses.fields(Case)} - {"providers"}):
        raise TypeError(f"measure has no argument {min(unknown)!r}")
    inputs = fields.pop("inputs", ())
    is_function = callable(inputs) and not isinstance(inputs, torch.nn.Module)
    made = inputs() if is_function else inputs
    args = tuple(made) if isinstance(made, (tuple, list)) else (made,)
    places = {each.device for each in tensors_in(args)}
    if places and (device not in places or places - {device, torch.device("cpu")}):
        found = " and ".join(sorted(map(str, places)))
        raise ValueError(f"the inputs are on {found}, but the time would be that of {device}")
    one = Case(inputs=inputs if is_function else GivenInputs(args), providers=providers, **fields)
    # Results are compared by their params, so those of other shapes are never taken for a change in speed.
    params = {"inputs": _described(args)} if args else {}
    params |= {"mode": one.mode} if one.mode != "forward" else {}
    return Benchmark(lambda **_: one, "measure", {}, [params], None, None, ())


def _described(args: tuple[Any, ...]) -> str:
    text = ",".join(map(_description, leaves(args)))
    return text if len(text) <= LONGEST_NAME else f"{text[:64]}...{zlib.crc32(text.encode()):08x}"


def _description(value: object) -> str:
    if isinstance(value, torch.Tensor):
        strided = value.layout == torch.strided and not value.is_contiguous()
        strides = f":{as_param(value.stride())}" if strided else ""
        return f"{as_param(value.dtype)}[{as_param(tuple(value.shape))}{strides}]"
    if isinstance(value, (int, float, str, torch.dtype)):
        return str(as_param(value))
    # An array of another library, such as NumPy, has a shape too.
    shape = getattr(value, "shape", None)
    return type(value).__name__ + (f"[{as_param(shape)}]" if isinstance(shape, tuple) and shape else "")

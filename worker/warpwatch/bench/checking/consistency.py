"""Checks that a provider which was right once is right every time, and for other inputs."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Collection, Iterator, Sequence

import torch

from warpwatch.bench.api import Case, Provider
from warpwatch.bench.checking.answer import Answer, compare_outputs
from warpwatch.bench.checking.dispatch import floats_in
from warpwatch.bench.checking.errors import Wrong
from warpwatch.bench.checking.low_precision import Precision
from warpwatch.bench.invoke.calls import Call, Inputs
from warpwatch.bench.invoke.given_inputs import GivenInputs
from warpwatch.bench.invoke.tensors import is_plain, leaves, poison, same_bits

# A call is repeated as often as fits this much of the device's time. Checking a repeat takes about two more.
FEWEST_REPEATS, MOST_REPEATS, REPEATS_NS = 2, 256, 7e6
# A provider that is slow on the host, or whose every output differs, is cut short.
DEADLINE_S = 0.25


@contextlib.contextmanager
def blaming(circumstance: str) -> Iterator[None]:
    """Puts the circumstance before the message of a failure in the block."""
    try:
        yield
    except Wrong as error:
        raise Wrong(f"{circumstance}: {error}", **error.fields) from None


def check_repeats(
    call: Call,
    call_ns: float,
    answer: Answer,
    accepted: Sequence[torch.Tensor],
    tensor_cores: Collection[Precision],
) -> None:
    """Finds races, and state that one call leaves for the next."""
    deadline = time.monotonic() + DEADLINE_S
    for number in range(1, max(FEWEST_REPEATS, min(int(REPEATS_NS / call_ns), MOST_REPEATS)) + 1):
        with blaming(f"it was right at first, but not in repeat {number} on the same inputs"):
            _check_call(call, answer, accepted, tensor_cores)
        if number >= FEWEST_REPEATS and time.monotonic() > deadline:
            break


def check_other_inputs(
    provider: Provider,
    usual: Answer,
    accepted: Sequence[torch.Tensor],
    other: Answer,
    tensor_cores: Collection[Precision],
) -> None:
    """Finds answers that are hard-coded, or cached by the inputs' shapes or addresses."""
    other.inputs.clean()
    if isinstance(other.inputs.case.inputs, GivenInputs):
        _check_reads_its_inputs(provider, accepted, tensor_cores, other.inputs.case)
    with blaming("it is right for the usual inputs, but not for those of another seed"):
        _check_call(Call(provider, other.inputs), other, (), tensor_cores)
    usual.inputs.clean()
    other.inputs.clean()
    if _copy_values(usual.inputs, other.inputs):
        with blaming("it is wrong when new values arrive at addresses that it has seen before"):
            _check_call(Call(provider, other.inputs.until_restored()), usual, accepted, tensor_cores)


def _check_reads_its_inputs(
    provider: Provider, accepted: Sequence[torch.Tensor], tensor_cores: Collection[Precision], case: Case
) -> None:
    """Given tensors have no other seed, so each is halved in turn, and the output must follow.

    Halved values may break what a right kernel assumes of them. Only an output that stays the same to the bit
    counts against it.
    """
    for position in range(len(case.inputs())):
        try:
            if inputs := _halved(case, position):
                call = Call(provider, inputs)
                if same_bits(call.outputs(call.run()), accepted):
                    Answer(inputs).compare(accepted, tensor_cores)
        except Wrong:
            raise Wrong(
                f"its output stays the same when input {position} changes, so it may use a global tensor in "
                "place of its argument"
            ) from None
        except (RuntimeError, ValueError, AssertionError):
            # The halved values were refused, or a further set of them does not fit in memory.
            continue


def _halved(case: Case, position: int) -> Inputs | None:
    """Returns a new set of inputs with one argument halved, or None if that holds no floats."""
    inputs = Inputs(case)
    floats = [each for each in floats_in(inputs.args[position]) if is_plain(each) and all(each.stride())]
    for each in floats:
        each.data.copy_(each.data.float() / 2)
    return inputs.until_restored() if floats else None


def _check_call(
    call: Call, answer: Answer, accepted: Sequence[torch.Tensor], tensor_cores: Collection[Precision]
) -> None:
    call.reset()
    returned = call.run()
    outputs = call.outputs(returned)
    # Most kernels are deterministic, and comparing bits is much quicker than measuring errors.
    if not (accepted and same_bits(outputs, accepted)):
        compare_outputs(answer, [each.clone() for each in outputs], tensor_cores)
    poison(call.allocated(returned))


def _copy_values(source: Inputs, target: Inputs) -> bool:
    """Gives the target the source's values, if they differ in nothing else.

    Differing wide integers rule it out: they may be addresses, or lengths from which a library rightly
    caches its indices.
    """
    old, new = list(leaves(target.args)), list(leaves(source.args))
    if len(old) != len(new) or source.memory.keys() & target.memory.keys():
        return False
    for mine, theirs in zip(old, new, strict=True):
        if not isinstance(mine, torch.Tensor) or not isinstance(theirs, torch.Tensor):
            if not isinstance(mine, (bool, int, float, str, torch.dtype)) or mine != theirs:
                return False
        elif (
            not is_plain(mine)
            or not is_plain(theirs)
            or _layout(mine) != _layout(theirs)
            or (mine.dtype in (torch.int32, torch.int64, torch.uint64) and not torch.equal(mine, theirs))
        ):
            return False
    for mine, theirs in zip(old, new, strict=True):
        if isinstance(mine, torch.Tensor) and isinstance(theirs, torch.Tensor):
            mine.untyped_storage().copy_(theirs.untyped_storage())
            torch.autograd.graph.increment_version(mine)
    return True


def _layout(tensor: torch.Tensor) -> tuple[object, ...]:
    return (
        tensor.dtype,
        tensor.shape,
        tensor.stride(),
        tensor.storage_offset(),
        tensor.untyped_storage().nbytes(),
    )

"""Binds a provider to one set of inputs, so that what is timed is a call with no arguments."""

from __future__ import annotations

import copy
import functools
import numbers
import zlib
from collections.abc import Callable
from typing import Any

import torch

from warpwatch.bench.api import UPSTREAM, Case, Provider
from warpwatch.bench.checking.errors import Wrong
from warpwatch.bench.invoke.tensors import Saved, is_plain, leaves, memory_of, tensors_in

_ARRAY_LIBRARIES = ("builtins", "torch", "torchao", "numpy", "cupy", "jax", "jaxlib")


class Inputs:
    """One set of a case's arguments. A watched set also notices changes that were not declared."""

    def __init__(self, case: Case, watched: bool = False) -> None:
        made = case.inputs()
        self.case = case
        self.args = tuple(made) if isinstance(made, (tuple, list)) else (made,)
        positions = [position for position in case.overwrites if isinstance(position, int)]
        if any(position >= len(self.args) for position in positions):
            raise ValueError(f"overwrites names input {max(positions)}, but the last is {len(self.args) - 1}")
        self.overwritten = [self.args[position] for position in positions]
        self.memory = memory_of(self.args)
        self.declared = memory_of(self.overwritten)
        self._watched = watched
        self._originals = [Saved(self.declared.values())]
        self._untouchable: dict[str, Saved] = {}
        self._upstream: dict[tuple[object, ...], torch.Tensor] = {}
        for position, argument in enumerate(self.args):
            self._watch(f"input {position}", argument)

    @property
    def size_bytes(self) -> int:
        return sum(block.numel() for block in self.memory.values())

    def shares_memory_with(self, other: Inputs) -> bool:
        """Whether the case hands out tensors that it made once, which cannot rotate."""
        shared = self.memory.keys() & other.memory.keys()
        shared_bytes = sum(self.memory[address].numel() for address in shared)
        return 2 * shared_bytes >= self.size_bytes or bool(shared & self.declared.keys())

    def _watch(self, name: str, value: object) -> None:
        if self._watched:
            blocks = [block for address, block in memory_of(value).items() if address not in self.declared]
            self._untouchable[name] = Saved(blocks)

    def upstream(self, index: int, output: torch.Tensor) -> torch.Tensor:
        """The gradient that flows into an output: the same values in any dtype, as bf16 holds them all."""
        key = (index, output.shape, output.dtype)
        if key not in self._upstream:
            generator = torch.Generator(output.device).manual_seed(index)
            noise = torch.randn(output.shape, device=output.device, generator=generator)
            # A loss gets 1, as in training, where kernels count on it.
            gradient = noise.bfloat16().to(output.dtype) if output.dim() else torch.ones_like(output)
            self._upstream[key] = gradient
            self.memory.update(memory := memory_of(gradient))
            if UPSTREAM in self.case.overwrites:
                self.declared.update(memory)
                self._originals.append(Saved(memory.values()))
            self._watch(f"the upstream gradient of output {index} ({output.dtype})", gradient)
        return self._upstream[key]

    def restore_declared(self) -> None:
        for saved in self._originals:
            saved.restore()

    def until_restored(self) -> Inputs:
        """The same tensors, whose present values count as their original ones until ``clean`` is called."""
        twin = copy.copy(self)
        twin._originals = [Saved(self.declared.values())]
        return twin

    def clean(self) -> list[str]:
        """Restore everything, and name what had changed although the case does not declare it."""
        self.restore_declared()
        changed = [name for name, saved in self._untouchable.items() if saved.changed()]
        for name in changed:
            self._untouchable[name].restore()
        return changed


def seeded_inputs(key: str, case: Case, *, watched: bool, draw: int = 0) -> Inputs:
    """The same data in every run and pass. Each case and draw has its own, so none inherits an answer."""
    torch.manual_seed(zlib.crc32(key.encode(), draw))
    return Inputs(case, watched)


class Call:
    """``run`` is the timed part. ``reset``, outside the timing, puts back what it overwrote."""

    def __init__(self, provider: Provider, inputs: Inputs) -> None:
        self.inputs = inputs
        self.reset: Callable[[], None] = inputs.restore_declared
        self.reset()
        forward = _bind(provider, inputs.args)
        self.run: Callable[[], Any] = forward
        # The dtype of the gradient that flows into the first output, where there is a backward pass.
        self.gradient_dtype: torch.dtype | None = None
        if inputs.case.mode != "forward":
            self.run = self._with_gradients(forward)

    def _with_gradients(self, forward: Callable[[], Any]) -> Callable[[], Any]:
        # Gradients are returned, never added to .grad, so each call starts from none.
        outputs = _differentiable(forward())
        if not outputs:
            raise ValueError("no output requires a gradient; make an input with requires_grad=True")
        upstream = [self.inputs.upstream(index, output) for index, output in enumerate(outputs)]
        self.gradient_dtype = upstream[0].dtype
        checked = _differentiable(self.inputs.args)
        # A module's own weights get gradients too: a fused kernel computes those, so its peer must.
        wanted = list({id(leaf): leaf for leaf in [*checked, *_graph_leaves(outputs)]}.values())

        def backward(results: list[torch.Tensor], keep: bool) -> list[torch.Tensor | None]:
            gradients = torch.autograd.grad(results, wanted, upstream, retain_graph=keep, allow_unused=True)
            return list(gradients[: len(checked)])

        if self.inputs.case.mode == "backward":
            # The forward pass may have left state in the inputs, which each backward pass needs.
            self.reset = Saved(self.inputs.declared.values()).restore
            return lambda: backward(outputs, keep=True)

        def both() -> list[torch.Tensor | None]:
            results = _differentiable(forward())
            return [*(result.detach() for result in results), *backward(results, keep=False)]

        return both

    def outputs(self, returned: object) -> list[torch.Tensor]:
        """What to check: the return value, or the overwritten inputs where there is none."""
        values = leaves(self.inputs.overwritten if returned is None else returned)
        given = {type(tensor) for tensor in tensors_in(self.inputs.args)}
        return [_as_tensor(value, given) for value in values if _is_numeric(value)]

    def allocated(self, returned: object) -> list[torch.Tensor]:
        """The returned tensors that are no views of the inputs."""
        return [
            each
            for each in tensors_in(returned)
            if not is_plain(each) or each.untyped_storage().data_ptr() not in self.inputs.memory
        ]


def refuse_changed_inputs(inputs: Inputs) -> None:
    if changed := inputs.clean():
        raise Wrong(f"it changed {' and '.join(changed)}, which the case does not list in overwrites")


def _bind(provider: Provider, args: tuple[Any, ...]) -> Callable[[], Any]:
    if provider.run is not None:
        return functools.partial(provider.run, *args)
    assert provider.setup is not None
    if not callable(timed := provider.setup(*args)):
        raise TypeError(f"setup must return the function to time, not {type(timed).__name__}")
    return timed


def _is_numeric(value: object) -> bool:
    return isinstance(value, (torch.Tensor, numbers.Number)) or hasattr(value, "__array__")


def _as_tensor(value: Any, input_types: set[type]) -> torch.Tensor:
    """Refuses a type that could compute its values only when they are read, which no timer would see."""
    kind = type(value)
    if kind not in input_types and kind.__module__.partition(".")[0] not in _ARRAY_LIBRARIES:
        raise Wrong(f"it returns a {kind.__name__}, which may do its work lazily; return a plain tensor")
    return value.detach() if isinstance(value, torch.Tensor) else torch.as_tensor(value)


def _differentiable(value: object) -> list[torch.Tensor]:
    return [tensor for tensor in tensors_in(value) if tensor.requires_grad]


def _graph_leaves(outputs: list[torch.Tensor]) -> list[torch.Tensor]:
    found, seen = [], set()
    nodes: list[Any] = [output.grad_fn for output in outputs]
    while nodes:
        node = nodes.pop()
        if node is not None and node not in seen:
            seen.add(node)
            if hasattr(node, "variable"):
                found.append(node.variable)
            nodes.extend(following for following, _ in node.next_functions)
    return found

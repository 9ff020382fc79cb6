"""The checks that a provider must pass before it is timed."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from warpwatch.bench.api import Case, Provider
from warpwatch.bench.checking.answer import Answer, compare_outputs
from warpwatch.bench.checking.bound import working_dtype
from warpwatch.bench.checking.consistency import check_other_inputs, check_repeats
from warpwatch.bench.checking.errors import Wrong
from warpwatch.bench.checking.guards import Guards
from warpwatch.bench.checking.inspection import Inspection, Trace, tensor_core_formats
from warpwatch.bench.checking.low_precision import Precision
from warpwatch.bench.device.accelerator import recording_waits, runtime
from warpwatch.bench.device.kernel_source import source_line
from warpwatch.bench.invoke.calls import Call, Inputs, refuse_changed_inputs, seeded_inputs
from warpwatch.bench.invoke.tensors import poison, poisoned_heap, tensors_in
from warpwatch.bench.passes.context import PassContext, classify, out_of_memory
from warpwatch.bench.passes.protocol import Fields
from warpwatch.bench.timing.buffer_rotation import SAMPLE_NS
from warpwatch.bench.timing.timers import device_time_ns, wall_time_ns

# Three TF32 products can stand in for one in float32. Their error is below this, and plain TF32's far above.
SMALLEST_TF32_ERROR = 2e-5
SHORT_CALL_TRIES = 3
OUT_OF_BOUNDS = (
    "It reads past the end of an input, which faults where that is the end of an allocation. "
    "`--sanitize` names the line. Its later cases were not tested for this."
)


@dataclass
class ProviderUnderTest:
    """A provider's result so far, and what the checks learned that timing needs to know."""

    fields: Fields = field(default_factory=lambda: {"flags": [], "notes": []})
    call_ns: float = 1.0
    host_ns: float = 0.0
    synchronizes: bool = False
    # The narrow formats that it may have multiplied in.
    tensor_cores: set[Precision] = field(default_factory=set)
    output_dtypes: tuple[torch.dtype, ...] = ()

    def flag(self, flag: str, note: str) -> None:
        self.fields["flags"].append(flag)
        self.fields["notes"].append(note)


class Validation:
    """One case's inputs and right answer, with a set of another seed and a set in guarded memory."""

    def __init__(self, context: PassContext, key: str, case: Case) -> None:
        self._context, self._key, self._case = context, key, case
        self.inputs = seeded_inputs(key, case, watched=True)
        self._answer = self._answer_for(self.inputs)
        self._inspections: dict[bool, Inspection] = {}

    def _answer_for(self, inputs: Inputs) -> Answer | None:
        if self._case.reference is None or self._key in self._context.plan["no_reference"]:
            return None
        self._context.step(self._key, None, "computing the reference")
        try:
            return Answer(inputs)
        except Exception as error:
            if not out_of_memory(error):
                raise
        inputs.clean()
        self._context.machine.release_memory()
        return None

    @functools.cached_property
    def _other_answer(self) -> Answer | None:
        """The answer for another seed, if there is room for it."""
        machine = self._context.machine
        # Running out of the host's memory would end the process, and raise nothing.
        if not machine.has_gpu and machine.free_bytes() < 8 * self.inputs.size_bytes:
            return None
        try:
            return Answer(seeded_inputs(self._key, self._case, watched=True, draw=1))
        except Exception as error:
            if not out_of_memory(error):
                raise
        return None

    def finish(self) -> None:
        """Frees the further sets of inputs, so that timing has their memory."""
        self._inspections.clear()
        vars(self).pop("_other_answer", None)

    def judge(self, call: Call, returned: object, tested: ProviderUnderTest) -> None:
        """Raises Wrong unless a call on the case's usual inputs gave the right answer."""
        # Deriving a bound runs the reference, which restores the inputs that the outputs may be.
        compare_outputs(self._answer, [each.clone() for each in call.outputs(returned)], tested.tensor_cores)

    def check(self, name: str) -> ProviderUnderTest:
        """Compiles a provider, records what it launches, and checks it. Raises if it may not be timed."""
        context, tested, provider = self._context, ProviderUnderTest(), self._case.provider(name)
        self.inputs.clean()
        call = Call(provider, self.inputs)
        call.reset()
        # The first call compiles and tunes. The allocator hands its outputs' memory to the second, so a
        # kernel that leaves any of it unwritten returns the poison, and not another provider's right answer.
        poison(call.allocated(call.run()))
        call.reset()
        with context.launches.recording() as kernels, observed(context, tested):
            returned = call.run()
        context.machine.synchronize()
        tested.fields["kernels"] = kernels
        if kernels and context.offline:
            return tested
        # The copies outlast later calls, which may write to the same buffers.
        outputs = [each.clone() for each in call.outputs(returned)]
        poison(call.allocated(returned))
        del returned
        # A changed input explains a wrong output better than the output does.
        refuse_changed_inputs(self.inputs)
        self._check_outputs(name, outputs, tested)
        if context.plan["pass"] == "measure":
            self._estimate_time(call, tested)
            if self._answer:
                self._check_consistency(provider, call, outputs, tested)
        return tested

    def _check_outputs(self, name: str, outputs: list[torch.Tensor], tested: ProviderUnderTest) -> None:
        tested.output_dtypes = tuple(each.dtype for each in outputs)
        trace = self._inspect(name, tested) if self._context.inspect else None
        seen = tensor_core_formats(tested.fields["kernels"]) | (trace.formats if trace else set())
        inputs = tensors_in(self.inputs.args)
        tested.tensor_cores = set(seen)
        if self._context.machine.nvidia and not tested.fields["kernels"] and not (trace and trace.has_matmul):
            # A CUDA extension cannot be looked into, so only its error can tell what it multiplies in.
            has_fp8 = any(each.is_floating_point() and each.element_size() == 1 for each in inputs)
            tested.tensor_cores.add("fp8" if has_fp8 else "tf32")
        agreement = compare_outputs(self._answer, outputs, tested.tensor_cores)
        precision = agreement and agreement.precision
        if "fp8" in seen and all(each.element_size() > 1 for each in inputs):
            precision = "fp8"
        elif "tf32" in seen and working_dtype(inputs) == torch.float32 and not precision:
            precision = None if agreement and agreement.max_error < SMALLEST_TF32_ERROR else "tf32"
        tested.fields |= {"max_error": agreement and agreement.max_error, "precision": precision}
        if agreement is None:
            why = (
                "the reference does not fit in memory"
                if self._case.reference
                else "the case has no reference"
            )
            tested.flag("unchecked", f"Not checked: {why}.")

    def _inspect(self, name: str, tested: ProviderUnderTest) -> Trace | None:
        """A fault on a guard page ends the process. The next one inspects that provider without them."""
        context = self._context
        faults = context.plan["guard_faults"].get(context.benchmark, {})
        pages = context.machine.nvidia and name not in faults
        if faults.get(name) == self._key:
            tested.flag("out_of_bounds", OUT_OF_BOUNDS)
        try:
            if pages not in self._inspections:
                with (guards := Guards(inputs=True, pages=pages)):
                    inputs = seeded_inputs(self._key, self._case, watched=False, draw=2)
                self._inspections[pages] = Inspection(
                    inputs, guards, context.launches, context.machine.has_gpu
                )
            return self._inspections[pages].inspect(
                self._case.provider(name), once=context.plan["pass"] != "measure"
            )
        except Wrong:
            raise
        except Exception as error:
            if (fault := context.machine.fault()) is None:
                cause = classify(error)[1].partition("\n")[0]
                tested.fields["notes"].append(f"Its bounds and streams could not be checked: {cause}")
                return None
            if not pages:
                raise
            beyond = "illegal memory access" in fault
            context.channel.leave(
                {"event": "guard_fault", "case": self._key, "provider": name, "out_of_bounds": beyond}
            )

    def _check_consistency(
        self, provider: Provider, call: Call, outputs: list[torch.Tensor], tested: ProviderUnderTest
    ) -> None:
        assert self._answer is not None
        with contextlib.nullcontext() if self._context.machine.has_gpu else poisoned_heap():
            check_repeats(call, tested.call_ns, self._answer, outputs, tested.tensor_cores)
            refuse_changed_inputs(self.inputs)
            if self._other_answer is None:
                tested.fields["notes"].append("It was checked on one set of inputs: a second does not fit.")
            else:
                check_other_inputs(provider, self._answer, outputs, self._other_answer, tested.tensor_cores)

    def _estimate_time(self, call: Call, tested: ProviderUnderTest) -> None:
        call.reset()
        self._context.machine.synchronize()
        tested.call_ns = wall_time_ns(call.run)
        if self._context.machine.has_gpu:
            tested.host_ns = 0.0 if tested.synchronizes else tested.call_ns
            # A pause of the host lengthens a try. Samples would then get too few calls, and read slow.
            times_ns = []
            for _ in range(SHORT_CALL_TRIES):
                call.reset()
                times_ns.append(device_time_ns(call.run, tested.host_ns))
                if times_ns[-1] > SAMPLE_NS:
                    break
            tested.call_ns = min(times_ns)
        self.inputs.restore_declared()


@contextlib.contextmanager
def observed(context: PassContext, tested: ProviderUnderTest) -> Iterator[None]:
    """Notes a call's peak memory, and whether it waits for the GPU, which rules out a CUDA graph."""
    if not context.machine.has_gpu:
        with poisoned_heap():
            yield
        return
    runtime().synchronize()
    runtime().reset_peak_memory_stats()
    before = runtime().memory_allocated()
    with recording_waits() as waits:
        yield
    tested.synchronizes = bool(waits)
    if waits:
        tested.fields["host_wait"] = source_line(waits[0].filename, waits[0].lineno)
    tested.fields["peak_memory_bytes"] = runtime().max_memory_allocated() - before

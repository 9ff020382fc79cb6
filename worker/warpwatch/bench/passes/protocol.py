"""The messages between the worker and the measuring process: a plan goes in, and events come back.

The plan is a JSON file, and each event is one line of JSON on a named pipe. Both sides use these types, so
this module imports the standard library alone. Python 3.10 lacks ``NotRequired``, so optional keys stand in
base classes with ``total=False``.

A ``case`` is the key of a case, or of a file or benchmark that can fail before it has any cases.
"""

from typing import Any, Literal, TypedDict

Scalar = bool | int | float | str | None
Params = dict[str, Scalar]
# Fields of a result or a kernel, named as in the run document. The worker validates them.
Fields = dict[str, Any]
PassName = Literal["measure", "profile", "sanitize", "interpret"]


class CallOrigin(TypedDict):
    """Where a perf_report result came from: a line of the report, and which of its ``do_bench`` calls."""

    line: str
    # None if the function did its own timing.
    call: int | None


class Rerun(TypedDict):
    """How an extra pass runs a provider again, so that it launches the kernels that were measured."""

    # The configurations that autotuners chose, by kernel name.
    autotune: dict[str, list[Fields]]
    # The NVTX range that identifies the result in Nsight Compute's report.
    range: str
    origin: CallOrigin | None


class Variant(TypedDict):
    """A provider with other settings for its kernels. Both fields are by kernel name."""

    # The configurations that autotuners are held to.
    autotune: dict[str, list[Fields]]
    # Launch options, such as num_warps, that replace those of the call.
    options: dict[str, Fields]


class ExperimentPlan(TypedDict):
    """What a diagnosis changes. The variants replace each case's providers, under their own names."""

    provider: str
    variants: dict[str, Variant]
    # The ptxas to use in place of Triton's own.
    ptxas: str | None
    # The file for the ``Capture`` of the first variant.
    capture: str


class CapturedKernel(TypedDict):
    """What a diagnosis needs to know of a compiled kernel, beyond what a run stores."""

    name: str
    # The listings that a run leaves out, by language.
    code: dict[str, str]
    # What the compiler was told about each argument, in words.
    specialization: dict[str, str]
    # The configurations that its autotuner chooses among.
    configs: list[Fields]
    # Whether a variant can change its options. torch.compile launches its kernels past that hook.
    takes_options: bool


class Capture(TypedDict):
    kernels: list[CapturedKernel]
    # The path and the version of the ptxas that Triton used.
    ptxas: tuple[str, str] | None
    # Two pieces of Python, for the kernels and for a function ``launch``, or else why there are none.
    script: tuple[str, str] | None
    no_script: str | None


_PassKey = TypedDict("_PassKey", {"pass": PassName})


class _OptionalPlanKeys(TypedDict, total=False):
    # Profile with torch's profiler, which gives the kernels' times, and not with Nsight Compute.
    traced: bool
    # The NVTX ranges of the calls that must find L2 empty, where the profiler does not empty it.
    cold_ranges: list[str]
    experiment: ExperimentPlan | None


class Plan(_PassKey, _OptionalPlanKeys):
    """What one pass over a suite is to do. An empty list of benchmarks, cases or providers means all."""

    paths: list[str]
    import_roots: list[str]
    # A working tree, and the copy from which its modules are to be imported instead.
    copy_of: list[str] | None
    packages: list[str]
    benchmarks: list[str]
    # Pairs of a benchmark's name and a case's params.
    cases: list[tuple[str, Params]]
    expression: str | None
    providers: list[str]
    quick: bool
    # What an extra pass runs, by case and provider. None in the timing pass.
    only: dict[str, dict[str, Rerun]] | None
    ceilings: bool
    budget_s: float
    device: Literal["auto", "gpu", "cpu"]
    # The architecture to compile for when there is no GPU, and its shared memory per block.
    target: str
    target_shared_bytes: int


class Checkpoint(TypedDict):
    """What earlier processes of this pass got done, so that a new one resumes after a crash."""

    finished: list[str]
    # The providers that have a result, by case.
    reported: dict[str, list[str]]
    # Why a CUDA graph could not be captured, by benchmark and provider.
    uncapturable: dict[str, dict[str, str]]
    # The providers that faulted on guarded memory, by benchmark: each with the case where it read out of
    # bounds, or None if the fault was of another kind.
    guard_faults: dict[str, dict[str, str | None]]
    # The cases whose reference ran out of memory.
    no_reference: list[str]


class ProcessPlan(Plan, Checkpoint):
    """The whole plan file that one measuring process reads."""

    fifo: str


class HelloEvent(TypedDict):
    """The first event, which describes the machine."""

    event: Literal["hello"]
    machine: Fields
    software: dict[str, str]
    notes: list[str]
    gpu: bool
    # Whether the GPU is from another vendor than NVIDIA.
    foreign: bool


class NoteEvent(TypedDict):
    """A note for the run as a whole."""

    event: Literal["note"]
    note: str


class SourceEvent(TypedDict):
    """A file is about to be imported, or a benchmark's cases are about to be listed."""

    event: Literal["source"]
    case: str
    benchmark: str


class BenchmarkEvent(TypedDict):
    """A benchmark was found, whether or not it is selected."""

    event: Literal["benchmark"]
    benchmark: str
    description: str | None
    sweep: str | None


class _OptionalCaseKeys(TypedDict, total=False):
    # The field of the run's ``ceilings`` that this case measures.
    ceiling: str
    # Whether it is one of the cases that --quick measures.
    quick: bool


class CaseEvent(_OptionalCaseKeys):
    """A case was selected."""

    event: Literal["case"]
    case: str
    benchmark: str
    params: Params


class ProvidersEvent(TypedDict):
    """A case's providers, each with the fields that its result has even if it fails."""

    event: Literal["providers"]
    case: str
    fields: dict[str, Fields]


class StepEvent(TypedDict):
    """What to blame if the process now dies or hangs. No provider means the whole case."""

    event: Literal["step"]
    case: str
    provider: str | None
    doing: str


class ResultEvent(TypedDict):
    """One provider's result, or with no provider the failure of the whole case."""

    event: Literal["result"]
    case: str
    provider: str | None
    fields: Fields


class FinishedEvent(TypedDict):
    """This pass is done with a case."""

    event: Literal["finished"]
    case: str


class DoneEvent(TypedDict):
    """The pass is complete."""

    event: Literal["done"]


class RestartEvent(TypedDict):
    """The CUDA context is broken, so a new process must continue."""

    event: Literal["restart"]


class UncapturableEvent(TypedDict):
    """A graph capture failed, so a new process must continue and time this provider with events."""

    event: Literal["uncapturable"]
    case: str
    provider: str
    reason: str


class GuardFaultEvent(TypedDict):
    """A provider faulted on guarded memory, so a new process must check it without guard pages."""

    event: Literal["guard_fault"]
    case: str
    provider: str
    out_of_bounds: bool


class FatalEvent(TypedDict):
    """The pass cannot go on, and a new process would fail in the same way."""

    event: Literal["fatal"]
    message: str


ProgressEvent = (
    HelloEvent
    | NoteEvent
    | SourceEvent
    | BenchmarkEvent
    | CaseEvent
    | ProvidersEvent
    | StepEvent
    | ResultEvent
    | FinishedEvent
)
# The process exits after it has sent one of these.
FinalEvent = DoneEvent | RestartEvent | UncapturableEvent | GuardFaultEvent | FatalEvent
Event = ProgressEvent | FinalEvent

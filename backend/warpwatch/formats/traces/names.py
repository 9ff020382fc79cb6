"""Gives a kernel a name that survives recompiling, retuning and a library's choice of variant."""

import re
from collections.abc import Mapping
from functools import lru_cache

from warpwatch.formats.base.builder import short_name
from warpwatch.schema.values import Scalar, storable_text
from warpwatch.units.formatting import without_namespaces

# Inductor numbers its kernels in the order that it generates them.
_INDUCTOR_NUMBER = re.compile(r"^(triton_[a-z]{3}_\w*?)_\d+$")
# A library picks one of many kernels for the same job, by the shapes, the GPU and its own version.
_VARIANTS = {
    r"cudnn\w*_sdpa_\w*_fprop": "cuDNN attention forward",
    r"cudnn\w*_sdpa_\w*_bprop": "cuDNN attention backward",
    r"sm\d+_xmma_fprop": "cuDNN convolution forward",
    r"sm\d+_xmma_dgrad": "cuDNN convolution data gradient",
    r"sm\d+_xmma_wgrad": "cuDNN convolution weight gradient",
    r"nvjet_|sm\d+_xmma_gemm|(volta|turing|ampere)_\w*gemm": "cuBLAS matmul",
    r"gemv[2NSx]\w*kernel|kernel<.*cublasGemv|gemmk1_kernel|Kernel2?<cutlass_\d+_\w*gemm": "cuBLAS matmul",
    r"Cijk_A": "rocBLAS matmul",
}
# What a templated kernel of PyTorch computes is in the name of a functor, or of the function that made it.
_OPERATION = re.compile(r"\b\w*(?:Functor|_functor|_kernel_cuda|_kernel_impl|Ops)\w*")
# In a mangled name, each identifier follows its length. Other numbers follow S, T, or L and a type.
_MANGLED_LENGTH = re.compile(r"(?<![ST\d])(?<!L[a-z])[1-9]\d{0,2}")
_WRAPPER = re.compile(r"gpu_kernel_impl\w*|[AB]?(Unary|Binary)Functor")


def given_params(params: Mapping[str, str]) -> dict[str, Scalar]:
    """Leaves out the empty params, and shortens the others to a name's length."""
    return {axis: short_name(storable_text(value)) for axis, value in params.items() if value}


def without_number(name: str) -> str:
    return _INDUCTOR_NUMBER.sub(r"\1", name)


def readable(name: str) -> str:
    """Proton leaves C++ names mangled. This writes such a name as its function, and the other names in it."""
    if not name.startswith("_Z"):
        return name
    names, in_function, at = list[str](), 0, len(name) - len(name[2:].lstrip("NL"))
    while length := _MANGLED_LENGTH.search(name[at:]):
        # The function's name is the last of those that follow each other at the start.
        in_function += length.start() == 0 and in_function == len(names)
        start = at + length.end()
        names.append(name[start : (at := start + int(length[0]))])
    if not in_function or not names[in_function - 1]:
        return name
    function, others = names[in_function - 1], names[in_function:]
    return f"{function}<{', '.join(others)}>" if others else function


def function_name(name: str) -> str:
    """Leaves out a C++ kernel's namespaces, template arguments and parameters."""
    plain = without_namespaces(without_number(name))
    return re.split(r"[<(]", plain, maxsplit=1)[0].strip() or name


@lru_cache(maxsize=4096)
def stable_name(name: str) -> str:
    """Kernels that differ can get the same name. Their inputs or their places in the step tell them apart."""
    if name.startswith(("Memcpy", "Memset")):
        return short_name(storable_text(name))
    plain = without_namespaces(without_number(name))
    if library := next((words for pattern, words in _VARIANTS.items() if re.match(pattern, plain)), None):
        return library
    function = function_name(name)
    # PyTorch chooses among these three by the alignment and the strides of the tensors.
    function = re.sub(r"^(vectorized|unrolled)_(?=elementwise_kernel$)", "", function)
    arguments = plain.partition("<")[2]
    operation = next((each for each in _OPERATION.findall(arguments) if not _WRAPPER.fullmatch(each)), None)
    if function == "elementwise_kernel" and not operation:
        operation = next(iter(re.findall(r"\b\w+_kernel\b", arguments)), None)
    return short_name(storable_text(f"{function}<{operation}>" if operation else function))

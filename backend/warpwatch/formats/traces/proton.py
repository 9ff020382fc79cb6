"""Reads the ``.hatchet`` file of Triton's profiler, Proton: a tree of scopes, with kernels as its leaves.

It holds each kernel's total time and its number of launches, so a result's time is the mean launch.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, Field

from warpwatch.formats.base.builder import RunBuilder
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.text import Source
from warpwatch.formats.traces.names import given_params, readable, stable_name, without_number
from warpwatch.schema.kernel import Kernel
from warpwatch.schema.profiles import CALLS, TOTAL_TIME
from warpwatch.schema.run import Result
from warpwatch.schema.values import Scalar, storable_text

TOOL = "proton"

# The kernels under this scope only compute what Proton's hook reports about another launch.
_METADATA = "__proton_launch_metadata"
# A Python frame is named file:function@line or file:line@function. Its folder and its line are not stable.
_FRAME = re.compile(r"(?:.*/)?([^/]+\.py):(?:\d+@(.+)|(.+)@\d+)")


class _Frame(BaseModel):
    name: Annotated[str, Field(min_length=1)]


class _Metrics(BaseModel):
    time_ns: Annotated[float, Field(alias="time (ns)", ge=0, le=1e24)] = 0
    count: Annotated[int, Field(ge=0, le=2**63)] = 0
    device_type: str = ""
    device_id: str | int = "0"


class _Node(BaseModel):
    frame: _Frame
    metrics: _Metrics = _Metrics()
    children: list["_Node"] = []


class _ProtonDevice(BaseModel):
    arch: str | int | None = None
    num_sms: int | None = None


class _Devices(BaseModel):
    CUDA: dict[str, _ProtonDevice] = {}


def accepts(document: dict[str, Any]) -> bool:
    return {"frame", "metrics", "children"} <= document.keys()


def read_json(source: Source, document: dict[str, Any], options: Options) -> list[RunBuilder]:
    leaves = [each for child in _Node.model_validate(document).children for each in _kernels(child, ())]
    if not leaves:
        raise source.error(None, "the profile holds no kernel with a `time (ns)` and a `count`")
    gpus = sorted({str(node.metrics.device_id) for _, node in leaves})
    groups = defaultdict(list)
    for scopes, node in leaves:
        groups[stable_name(readable(node.frame.name)), "/".join(scopes), str(node.metrics.device_id)].append(
            node
        )
    results = []
    for (name, scope, gpu), nodes in groups.items():
        for index, node in enumerate(nodes, 1):
            place = f"{index} of {len(nodes)}" * (len(nodes) > 1)
            params = {"scope": scope, "gpu": gpu * (len(gpus) > 1), "launch": place}
            results.append(_result(name, given_params(params), node))
    # The devices are the file's second value. They have no names.
    described = (_Devices.model_validate(each).CUDA for each in source.documents() if "CUDA" in each)
    device = next(described, {}).get(gpus[0], _ProtonDevice())
    machine = {"arch": f"sm_{device.arch}" if device.arch else None, "sm_count": device.num_sms}
    return [RunBuilder(TOOL, results, machine=machine)]


def _kernels(node: _Node, scopes: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], _Node]]:
    if node.frame.name.startswith(_METADATA):
        return
    if node.metrics.time_ns and node.metrics.count:
        yield scopes, node
    frame = _FRAME.fullmatch(node.frame.name)
    scope = f"{frame[1]}:{frame[2] or frame[3]}" if frame else node.frame.name
    for child in node.children:
        yield from _kernels(child, (*scopes, scope))


def _result(name: str, params: dict[str, Scalar], node: _Node) -> Result:
    counters = {CALLS: float(node.metrics.count), TOTAL_TIME: node.metrics.time_ns}
    kernel = Kernel(name=storable_text(without_number(node.frame.name)), launches=1, counters=counters)
    mean_ns = node.metrics.time_ns / node.metrics.count
    return Result(benchmark=name, params=params, samples_ns=[mean_ns], kernels=[kernel])

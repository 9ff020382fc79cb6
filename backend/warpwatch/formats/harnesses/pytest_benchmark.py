"""Reads pytest-benchmark's JSON. The samples are the rounds if they were saved, or else the median."""

import re
from typing import Any

from pydantic import BaseModel

from warpwatch.formats.base.builder import RunBuilder, errors_at, scalar, short_name
from warpwatch.formats.base.errors import quoted
from warpwatch.formats.base.options import Options
from warpwatch.formats.base.text import Source
from warpwatch.formats.values.dates import parse_date, unusable_date_notes
from warpwatch.formats.values.uncertainty import relative_spread, uncertainty
from warpwatch.schema.run import Commit, Result
from warpwatch.schema.values import FULL_SHA, Scalar, params_key

TOOL = "pytest-benchmark"
SIGNATURE_KEYS = {"machine_info", "benchmarks.stats"}

_MOST_SAMPLES = 1_000_000


class _Stats(BaseModel):
    data: list[float] | None = None
    median: float | None = None
    mean: float | None = None
    stddev: float | None = None
    iqr: float | None = None
    rounds: int | None = None


class _Test(BaseModel):
    name: str
    fullname: str | None = None
    params: dict[str, Any] | None = None
    stats: _Stats

    @property
    def function(self) -> str:
        return self.name.partition("[")[0]

    @property
    def path(self) -> str:
        return (self.fullname or self.name).partition("[")[0]


class _Cpu(BaseModel):
    brand_raw: str | None = None
    brand: str | None = None


class _Machine(BaseModel):
    node: str | None = None
    python_version: str | None = None
    cpu: _Cpu | str | None = None


class _Commit(BaseModel):
    id: str | None = None
    branch: str | None = None
    time: str | None = None
    dirty: bool | None = None


class _PytestBenchmarkFile(BaseModel):
    machine_info: _Machine | None = None
    commit_info: _Commit | None = None
    datetime: str | None = None
    benchmarks: list[_Test]


def read_json(source: Source, document: dict[str, Any], options: Options) -> list[RunBuilder]:
    file = _PytestBenchmarkFile.model_validate(document)
    paths: dict[str, set[str]] = {}
    for test in file.benchmarks:
        paths.setdefault(test.function, set()).add(test.path)
    results: dict[tuple[str, str], Result] = {}
    for test in file.benchmarks:
        benchmark = short_name(test.function if len(paths[test.function]) == 1 else test.path)
        with errors_at(source, None, quoted(test.name)):
            result = _result(benchmark, _params(test), test.stats)
        while (benchmark, params_key(result.params)) in results:
            result.params["id"] = short_name(
                f"{result.params['id']}'" if "id" in result.params else _id(test)
            )
        results[benchmark, params_key(result.params)] = result
    machine = file.machine_info or _Machine()
    cpu = machine.cpu if isinstance(machine.cpu, _Cpu) else _Cpu()
    builder = RunBuilder(
        TOOL, list(results.values()), cpu.brand_raw or cpu.brand, {"name": machine.node or None}
    )
    builder.started_at = parse_date(file.datetime or "")
    builder.notes = [] if options.date else unusable_date_notes(file.datetime)
    builder.commit = _commit(file.commit_info or _Commit(), options)
    builder.software = {"python": machine.python_version} if machine.python_version else {}
    return [builder]


def _id(test: _Test) -> str:
    return test.name.partition("[")[2].removesuffix("]")


def _params(test: _Test) -> dict[str, Scalar]:
    """Use the test's id in place of an object's repr, which holds an address that changes on each run."""
    params = {short_name(name): scalar(value) for name, value in (test.params or {}).items()}
    stable = {
        name: value for name, value in params.items() if not re.search("UNSERIALIZABLE| at 0x", str(value))
    }
    if _id(test) and (not params or stable != params):
        stable["id"] = short_name(_id(test))
    return stable


def _result(benchmark: str, params: dict[str, Scalar], stats: _Stats) -> Result:
    rounds = stats.data or []
    # A round that the clock could not resolve is 0, and dropping those would raise the median.
    usable = rounds if rounds and min(rounds) > 0 and len(rounds) <= _MOST_SAMPLES else []
    seconds = usable or [each for each in [stats.median or stats.mean] if each]
    if not seconds:
        return Result(
            benchmark=benchmark, params=params, status="skipped", message="the file gives it no time"
        )
    result = Result(benchmark=benchmark, params=params, samples_ns=[each * 1e9 for each in seconds])
    if not usable:
        # A few slow rounds inflate the standard deviation, and leave the quartiles alone.
        stated = {"iqr": stats.iqr} if stats.iqr else {"stddev": stats.stddev or 0}
        result.uncertainty = uncertainty(0, relative_spread(seconds[0], stated, stats.rounds), stats.rounds)
    return result


def _commit(info: _Commit, options: Options) -> Commit | None:
    if not re.fullmatch(FULL_SHA, info.id or ""):
        return None
    # For a detached head, the file has a remark in brackets in place of the branch.
    branch = info.branch if info.branch and not info.branch.startswith("(") else None
    commit = options.resolve(info.id or "", branch)
    return commit and commit.model_copy(
        update={"dirty": bool(info.dirty), "time": commit.time or parse_date(info.time or "")}
    )

"""The child process: loads a suite, and takes the parent's plan through its cases.

It is started again after each crash, with a plan that lists what is finished.
"""

from __future__ import annotations

import faulthandler
import gc
import inspect
import json
import sys
import threading
from collections.abc import Iterable
from dataclasses import replace
from io import TextIOWrapper
from pathlib import Path
from typing import Any, cast

from warpwatch.bench.api import Benchmark, Case
from warpwatch.bench.collect import keyword_filter
from warpwatch.bench.collect.cases import CaseSpec, expand, quick_cases
from warpwatch.bench.collect.discover import benchmark_files, has_reports, load
from warpwatch.bench.collect.import_redirect import Redirect
from warpwatch.bench.device.compile_only import CompileOnlyDriver
from warpwatch.bench.device.machine import Device, NoGpu
from warpwatch.bench.device.packages import package_versions
from warpwatch.bench.device.triton_hooks import Launches
from warpwatch.bench.passes.canary import finish_with_canary
from warpwatch.bench.passes.context import PassContext
from warpwatch.bench.passes.ipc import Channel
from warpwatch.bench.passes.profile_pass import interpret, profile, sanitize
from warpwatch.bench.passes.protocol import ProcessPlan
from warpwatch.bench.passes.timing_pass import measure
from warpwatch.bench.perf_report.hooks import Hooks
from warpwatch.bench.perf_report.reports import PerfReportBenchmark
from warpwatch.bench.perf_report.run_case import visit
from warpwatch.bench.perf_report.scripts import load_script
from warpwatch.bench.runtime.peak_benchmarks import CEILINGS
from warpwatch.bench.runtime.warm_up import is_outdated, warm_up

PASSES = {"measure": measure, "profile": profile, "sanitize": sanitize, "interpret": interpret}
# It is set while this process measures. A second measurement would wait for the first one's lock forever.
measuring = threading.Event()


def main() -> None:
    faulthandler.enable()
    # The worker writes to the same log, and would split a line that was written in pieces.
    for stream in (sys.stdout, sys.stderr):
        cast(TextIOWrapper, stream).reconfigure(line_buffering=True, write_through=False)
    measuring.set()
    # A process that is started ahead is told its device, and its plan is a named pipe on which it will wait.
    imported = warm_up(device=sys.argv[2]) if len(sys.argv) > 2 else {}
    plan: ProcessPlan = json.loads(Path(sys.argv[1]).read_text())
    channel = Channel(plan["fifo"])
    if is_outdated(imported):
        channel.leave({"event": "restart"})
    try:
        matches = keyword_filter.parse(plan["expression"]) if plan["expression"] else None
        machine = Device(plan["device"])
    except (keyword_filter.BadExpression, NoGpu) as error:
        channel.leave({"event": "fatal", "message": str(error)})
    offline = None if machine.has_gpu else CompileOnlyDriver(plan["target"], plan["target_shared_bytes"])
    if offline:
        offline.install()
    context = PassContext(plan, channel, machine, Launches(), offline)
    if plan["copy_of"]:
        Redirect(*map(Path, plan["copy_of"])).install()
    sys.path[1:1] = plan["import_roots"]
    say_hello(context)

    files = {file: has_reports(file) for file in benchmark_files(plan["paths"])}
    if plan["pass"] == "interpret":
        # Reports have nothing to check there, and a script's own tests could take the interpreter hours.
        files = {
            file: False
            for file, script in files.items()
            if not script or b"warpwatch.bench" in file.read_bytes()
        }
    hooks = Hooks(machine.has_gpu) if any(files.values()) else None
    visit_cases(context, select_cases(context, _load(context, files, hooks), matches), hooks)
    if plan["pass"] == "sanitize":
        finish_with_canary(context)
    channel.leave({"event": "done"})


def say_hello(context: PassContext) -> None:
    plan, channel, machine = context.plan, context.channel, context.machine
    notes = [machine.sensors.absent] if machine.sensors.absent else []
    software = package_versions(plan["packages"]) | machine.software()
    channel.send(
        {
            "event": "hello",
            "machine": machine.document,
            "software": software,
            "notes": notes,
            "gpu": machine.has_gpu,
            "foreign": machine.has_gpu and not machine.nvidia,
        }
    )


def visit_cases(context: PassContext, specs: list[CaseSpec], hooks: Hooks | None = None) -> None:
    plan, channel, machine = context.plan, context.channel, context.machine
    ceilings = CEILINGS if specs and plan["ceilings"] else {}
    for field, spec in ceilings.items():
        channel.send(
            {
                "event": "case",
                "case": spec.key,
                "benchmark": spec.benchmark.name,
                "params": {},
                "ceiling": field,
            }
        )
    # What is alive now stays, so that the collections between cases take no time.
    gc.freeze()
    # A report's figures are its file's own only on a GPU that the ceilings have not heated.
    reports = any(isinstance(spec.benchmark, PerfReportBenchmark) for spec in specs)
    for spec in [*specs, *ceilings.values()] if reports else [*ceilings.values(), *specs]:
        if spec.key not in plan["finished"] and (plan["only"] is None or spec.key in plan["only"]):
            current = replace(context, benchmark=spec.benchmark.name, inspect=spec not in CEILINGS.values())
            if hooks and isinstance(spec.benchmark, PerfReportBenchmark):
                visit(current, hooks, spec)
            else:
                _visit(current, spec)
            gc.collect()
            gc.freeze()
            machine.release_memory()


def _load(context: PassContext, files: dict[Path, bool], hooks: Hooks | None) -> list[Benchmark]:
    """A file that fails to load is one failed result, and the rest go on."""
    plan, channel = context.plan, context.channel
    benchmarks: dict[str, tuple[Benchmark, Path]] = {}
    for file, is_script in files.items():
        found: list[Benchmark] = []
        if (key := f"file {file}") not in plan["finished"]:
            channel.send({"event": "source", "case": key, "benchmark": file.stem})
            with context.attempt(key, None, "importing"):
                if hooks and is_script:
                    load_script(context, hooks, key, file, found)
                else:
                    found = load(file)
        for each in found:
            # Their authors never had to keep these names apart.
            if isinstance(each, PerfReportBenchmark) and each.name in benchmarks:
                each = replace(each, name=f"{file.parent.name}/{each.name}")
            other, other_file = benchmarks.setdefault(each.name, (each, file))
            if other is not each:
                channel.leave(
                    {
                        "event": "fatal",
                        "message": f"two benchmarks are named {each.name}: in {other_file} and {file}",
                    }
                )
    return [each for each, _ in benchmarks.values()]


def select_cases(
    context: PassContext, benchmarks: Iterable[Benchmark], matches: keyword_filter.Matcher | None
) -> list[CaseSpec]:
    """A benchmark that fails to list its cases is one failed result, and the rest go on."""
    plan, channel = context.plan, context.channel
    specs: list[CaseSpec] = []
    quick: set[str] = set()
    for each in benchmarks:
        name = each.name
        if plan["benchmarks"] and not {name, *each.tags} & set(plan["benchmarks"]):
            channel.send({"event": "benchmark", "benchmark": name, "description": None, "sweep": None})
        elif (key := f"benchmark {name}") not in plan["finished"]:
            channel.send({"event": "source", "case": key, "benchmark": name})
            with context.attempt(key, None, "listing its cases"):
                listed = expand(each, context.machine.device)
                quick |= {spec.key for spec in quick_cases(each, listed)}
                chosen = [spec for spec in listed if not matches or matches([name, *each.tags], spec.params)]
                chosen = [
                    spec
                    for spec in chosen
                    if not plan["cases"] or (name, spec.params) in map(tuple, plan["cases"])
                ]
                specs += quick_cases(each, chosen) if plan["quick"] else chosen
                description = inspect.cleandoc(each.function.__doc__ or "") or None
                channel.send(
                    {"event": "benchmark", "benchmark": name, "description": description, "sweep": each.sweep}
                )
    for spec in specs:
        channel.send(
            {
                "event": "case",
                "case": spec.key,
                "benchmark": spec.benchmark.name,
                "params": spec.params,
                "quick": spec.key in quick,
            }
        )
    return specs


def _visit(context: PassContext, spec: CaseSpec) -> None:
    plan, key = context.plan, spec.key
    with context.attempt(key, None, "building the case"):
        case = spec.benchmark.build(spec.values, context.machine.device)
        case = replace(case, providers=context.varied(case.providers))
        wanted = list(plan["only"][key]) if plan["only"] else plan["providers"]
        names = [name for name in case.providers if not wanted or name in wanted or spec in CEILINGS.values()]
        context.channel.send(
            {
                "event": "providers",
                "case": key,
                "fields": {name: _fields(context, case, name) for name in names},
            }
        )
        if pending := [name for name in names if name not in plan["reported"].get(key, ())]:
            context.step(key, None, "making the inputs")
            PASSES[plan["pass"]](context, key, case, pending)
    context.channel.send({"event": "finished", "case": key})


def _fields(context: PassContext, case: Case, name: str) -> dict[str, Any]:
    """What even a failed result carries, so that it falls in the series that it interrupts."""
    on_gpu = "graph" if case.provider(name).graph and context.machine.nvidia else "events"
    return {
        "bytes": None if case.bytes is None else round(case.bytes),
        "flops": None if case.flops is None else round(case.flops),
        "method": on_gpu if context.machine.has_gpu else "wall",
        "cache": case.cache,
    }

"""Names a timing call by what surrounds it, so that it has the same name in the next run and commit.

The name is made of pytest's id of the test, the arguments and loop variables of the program's own functions
that led to the call, and the shapes of the tensors that the timed function uses. Constants and default
arguments are no part of it, since changing one is just what a history should show.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import dataclasses
import dis
import enum
import functools
import inspect
import linecache
import numbers
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, FrameType
from typing import Any, NamedTuple

from warpwatch.bench.collect.timing_calls import callers
from warpwatch.recorder.journal import CaseName, Scalar

MOST_PARAMS, MOST_SHAPES, LONGEST_VALUE = 24, 12, 80
_PROVIDER = re.compile(r"(\w+_)?(provider|impl|implementation|backend)(_name)?|(fn|func|function|bm)_name")
# These say how to time or where to write, and not what is timed.
_NOT_THE_WORK = re.compile(
    r"_.*|self|cls|request|device|seed|quantiles|return_mode|x_label|overwrite|verbose|(\w+_)?(warm_?up|rep|repeat)s?(_\w+)?"
    r"|(n|num)_?(iter|iteration|run|trial)s?|iters|iterations|min_run_time|sleep|(is_)?baseline|metric_(name|unit)"
    r"|x_name|(save|show|print|plot)(_\w+)?|(\w+_)?(path|dir|file|folder)"
)
_LIBRARIES = re.compile(r"[/\\](site|dist)-packages[/\\]|[/\\]warpwatch[/\\](recorder|bench)[/\\]|^<frozen")
_DTYPES = {"bfloat16": "bf16", "float16": "fp16", "float32": "fp32", "float64": "fp64"}


def of_function(function: Callable[[], object]) -> CaseName:
    given: list[object] = []
    while isinstance(function, functools.partial):
        given += [*function.args, *function.keywords.values()]
        function = function.func
    given += [getattr(function, "__self__", None)]
    return _name(function, _called_name(function), [function, *given], getattr(function, "__qualname__", ""))


def of_statement(task: Any, variables: Mapping[str, object]) -> CaseName:
    """Names a ``torch.utils.benchmark.Timer`` by its labels, as its own table does."""
    words = re.findall(r"[A-Za-z_]\w*", task.stmt)
    call = re.match(r"\s*([\w.]+)\(", task.stmt)
    function = call and variables.get(call[1])
    called = (_own_name(function) or call[1]) if call else task.stmt.strip()
    name = _name(function, called, [variables[each] for each in words if each in variables], "")
    # Many harnesses ask for all of the threads, whose number is the machine's.
    threads = task.num_threads not in (1, sys.modules["torch"].get_num_threads()) and task.num_threads
    labels = {"sub_label": task.sub_label, "env": task.env, "threads": threads}
    name["params"] |= {axis: value for axis, value in labels.items() if value}
    name["function"], name["provider"] = task.label or name["function"], task.description or name["provider"]
    return name


def own_files() -> Iterator[str]:
    return (frame.f_code.co_filename for frame in _own_frames())


def _name(timed: object, called: str, used: Iterable[object], qualified: str) -> CaseName:
    test, _, test_id = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0].partition("[")
    frames, params, provider = list(_own_frames()), dict[str, Scalar](), None
    passed: set[str] = set()
    for frame in frames:
        own: dict[str, Scalar] = {}
        for axis, value in _variables(frame):
            if isinstance(value, str) and value and _PROVIDER.fullmatch(axis):
                provider = provider or value
            elif axis not in params:
                own[axis] = value
        # An outer function passes its values on under other names. A number can also be equal by chance.
        known, words = [*map(repr, [provider, *params.values()])], _around(frame).words
        passed |= {
            axis
            for axis, value in own.items()
            if repr(value) in known and (axis in words or type(value) is str)
        }
        params |= {axis: value for axis, value in own.items() if axis not in passed}
    params = dict(list(params.items())[:MOST_PARAMS]) | {"test_id": test_id.removesuffix("]")}
    params = _without_repeats(params, provider)
    if shapes := list(dict.fromkeys(_shapes(used, set(), 4)))[:MOST_SHAPES]:
        params["inputs"] = ", ".join(shapes)
    around = [frame.f_code.co_name for frame in frames if frame.f_code.co_name.isidentifier()]
    function, (maker, is_closure, _) = next(iter(around), None), qualified.partition(".<locals>")
    if is_closure and maker.rpartition(".")[2] in around:
        # The caller that made the closure says more than a shared harness does.
        function = maker
    elif is_closure:
        # A function that only returned the closure makes one provider, and others share its cases.
        called = f"{maker}.{called}"
    called = " ".join([*(each for each in _wrapped_by(timed, frames) if each != called), called])
    return {"test": test or None, "function": function, "params": params, "provider": provider or called}


def _wrapped_by(timed: object, frames: Iterable[FrameType]) -> Iterator[str]:
    """A harness that is given a function often times a closure around it, whose own name never changes."""
    code = getattr(timed, "__code__", None)
    for frame in [each for each in frames if code and any(code is made for made in each.f_code.co_consts)][
        :1
    ]:
        loops = (name for targets in _around(frame).loops for name in targets)
        for name in dict.fromkeys([*inspect.getargs(frame.f_code).args, *loops]):
            given = frame.f_locals.get(name)
            if (
                callable(given)
                and given is not timed
                and not _NOT_THE_WORK.fullmatch(name)
                and not isinstance(given, type)
            ):
                yield _called_name(given)


def _without_repeats(params: dict[str, Scalar], provider: str | None) -> dict[str, Scalar]:
    """A title or a test's id often repeats other values. With the provider in it, no case would have two."""
    kept = dict(params)
    for axis in [axis for axis in params if re.fullmatch(r"test_id|title|label|desc(ription)?", axis)]:
        others = {name: value for name, value in kept.items() if name != axis}
        # For a value that it cannot print, pytest writes the argument's name and a position.
        words = [*(re.escape(str(each)) for each in (provider, *others.values()) if each is not None)]
        words += [rf"{re.escape(name)}\d+" for name in others]
        repeated = rf"(?<![^-\s,])({'|'.join(words) or '$^'})(?![^-\s,])[-\s,]*"
        kept[axis] = re.sub(repeated, "", str(params[axis])).strip("- ,")
    return {axis: value for axis, value in kept.items() if value != ""}


def _own_frames() -> Iterator[FrameType]:
    return (
        frame for frame in callers() if _is_own(frame.f_code) or frame.f_globals.get("__name__") == "__main__"
    )


def _is_own(code: CodeType) -> bool:
    return not _LIBRARIES.search(code.co_filename) and not code.co_filename.startswith(
        sysconfig.get_path("stdlib")
    )


def _variables(frame: FrameType) -> Iterator[tuple[str, Scalar]]:
    """Yields a frame's arguments, and the variables of the loops that it is in."""
    code, values = frame.f_code, frame.f_locals
    defaults, loops, filled, switches, _ = _around(frame)
    arguments = inspect.getargs(code)
    for name in filter(None, [*arguments.args, arguments.varkw]):
        if (
            name in values
            and name not in filled
            and not (name in defaults and repr(_scalar(values[name])) == repr(_scalar(defaults[name])))
        ):
            yield from _flattened(name, values[name], 3)
    for targets in loops:
        bound = {name: values[name] for name in targets if name in values}
        # In `for name, function in providers.items()`, the name is the provider's.
        names_a_function = len(bound) == 2 and any(callable(each) for each in bound.values())
        for name, value in bound.items():
            yield from _flattened(
                "provider" if names_a_function and isinstance(value, str) else name, value, 3
            )
    yield from (("provider", name) for name in switches)


class _Surroundings(NamedTuple):
    """What the source says about one line of a function."""

    defaults: dict[str, object]
    # The targets of each loop around the line.
    loops: list[list[str]]
    # The containers that get an item on the line or after it, which is how results are collected.
    filled: set[str]
    # Within `with use_gems():`, the same call runs another library's kernels.
    switches: list[str]
    # The words of the line's statement.
    words: set[str]


def _around(frame: FrameType) -> _Surroundings:
    return _surroundings(frame.f_code.co_filename, frame.f_lineno)


@functools.cache
def _surroundings(file: str, line: int) -> _Surroundings:
    found = _Surroundings({}, [], set(), [], set())
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return found
    for node in ast.walk(tree):
        if not getattr(node, "lineno", line + 1) <= line <= (getattr(node, "end_lineno", None) or 0):
            continue
        if isinstance(node, ast.FunctionDef):
            positional = [*node.args.posonlyargs, *node.args.args]
            pairs = [*zip(positional[::-1], node.args.defaults[::-1], strict=False)]
            found = _Surroundings({}, [], set(_filled_from(line, node)), [], set())
            for argument, default in [*pairs, *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)]:
                with contextlib.suppress(ValueError):
                    found.defaults[argument.arg] = ast.literal_eval(default)  # type: ignore[arg-type]
        if isinstance(node, ast.stmt):
            # The walk reaches the innermost statement last.
            found = found._replace(words=set(re.findall(r"\w+", ast.unparse(node))))
        for loop in [node] if isinstance(node, ast.For) else getattr(node, "generators", []):
            names = [each.id for each in ast.walk(loop.target) if isinstance(each, ast.Name)]
            # A position in a list changes whenever the list does.
            found.loops.append(names[ast.unparse(loop.iter).startswith("enumerate(") :])
        for item in node.items if isinstance(node, ast.With) else []:
            found.switches.extend(re.findall(r"^(?:\w+\.)*use_(\w+)\(", ast.unparse(item.context_expr)))
    return found


def _filled_from(line: int, function: ast.FunctionDef) -> Iterator[str]:
    for node in ast.walk(function):
        if isinstance(node, ast.Assign) and (node.end_lineno or 0) >= line:
            items = (each for each in node.targets if isinstance(each, ast.Subscript))
            yield from (ast.unparse(each).partition("[")[0] for each in items)


def _flattened(name: str, value: object, depth: int) -> Iterator[tuple[str, Scalar]]:
    # The command line is in the program's name already. Its parsed form holds every default too.
    if _NOT_THE_WORK.fullmatch(name) or isinstance(value, argparse.Namespace):
        return
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = dataclasses.fields(value)
        given = {each: getattr(value, each.name, None) for each in fields}
        value = {each.name: held for each, held in given.items() if held is not each.default}
    # A dictionary of other things than a case's settings, such as of results, grows from call to call.
    if isinstance(value, dict) and depth and not re.search("result|timing|times|record|row|stat|cache", name):
        for key, inner in list(value.items()):
            if isinstance(key, str) and key.isidentifier():
                yield from _flattened(key, inner, depth - 1)
    elif (scalar := _scalar(value)) is not None:
        yield name, scalar


def _scalar(value: object) -> Scalar:
    """Returns None for what may differ between runs, such as a path, a measured time or a growing list."""
    torch = sys.modules.get("torch")
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, type):
        return value.__name__
    if torch and isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    if isinstance(value, str):
        return value if len(value) <= LONGEST_VALUE and not value.startswith(("/", "./")) else None
    if isinstance(value, numbers.Integral):
        return value if isinstance(value, bool) else int(value) if abs(int(value)) < 2**63 else None
    if isinstance(value, float):
        return value if abs(value) < 1e18 and float(f"{value:.4g}") == value else None
    if isinstance(value, tuple) and 0 < len(value) <= 8 and None not in (parts := list(map(_scalar, value))):
        return ("x" if all(type(part) is int for part in parts) else ",").join(map(str, parts))
    return None


def _used_by(function: Any) -> dict[str, object]:
    """Returns the outer variables that a function reads, and their attributes, as in ``self.x``."""
    code, values = function.__code__, dict(function.__globals__)
    if inspect.ismethod(function):
        values |= dict.fromkeys(code.co_varnames[:1], function.__self__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            values[name] = cell.cell_contents
    defaults = dict(
        zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
    )
    used, path, local = dict[str, object](), "", code.co_varnames[: inspect.ismethod(function)]
    for each in dis.get_instructions(code):
        if each.opname in ("LOAD_GLOBAL", "LOAD_DEREF") or (
            each.opname.startswith("LOAD_FAST") and each.argval in local
        ):
            path, held = each.argval, values.get(each.argval)
        elif each.opname in ("LOAD_ATTR", "LOAD_METHOD") and path and not inspect.ismodule(held):
            # A property would run the program's code.
            path, held = f"{path}.{each.argval}", inspect.getattr_static(held, each.argval, None)
        else:
            path = ""
            continue
        used[path] = held
    return used | dict(reversed(defaults.items()))


def _shapes(values: Iterable[object], seen: set[int], depth: int) -> Iterator[str]:
    torch = sys.modules.get("torch")
    for value in values if depth and torch else ():
        assert torch is not None
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, torch.Tensor) and not (value.is_nested or torch.nn.parameter.is_lazy(value)):
            dtype = str(value.dtype).removeprefix("torch.")
            yield f"{_DTYPES.get(dtype, dtype)}[{','.join(map(str, value.shape))}]"
        elif isinstance(value, (list, tuple, dict)):
            yield from _shapes(
                list(value.values() if isinstance(value, dict) else value)[:16], seen, depth - 1
            )
        # A library's function may keep a workspace, whose size is its own affair.
        elif (
            (inspect.isfunction(value) or inspect.ismethod(value))
            and hasattr(inner := inspect.unwrap(value), "__code__")
            and (depth == 4 or "<" in inner.__qualname__)
            and _is_own(inner.__code__)
        ):
            yield from _shapes(_used_by(inner).values(), seen, depth - 1)


def _called_name(function: object) -> str:
    """A lambda is named after the first thing that it reads, which is nearly always what it calls."""
    if inspect.isfunction(function) and hasattr(function, "_torchdynamo_orig_callable"):
        return f"compiled {_called_name(inspect.unwrap(function))}"
    while isinstance(function, functools.partial):
        function = function.func
    if (name := _own_name(function)) or not inspect.isfunction(function):
        return name or type(function).__name__
    if (inner := inspect.unwrap(function)) is not function:
        return _called_name(inner)
    parts: list[str] = []
    for each in dis.get_instructions(function):
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD") and parts:
            parts.append(each.argval)
        elif each.opname != "PUSH_NULL" and parts:
            break
        elif each.opname.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")):
            parts.append(each.argval if isinstance(each.argval, str) else each.argval[0])
    held = _used_by(function).get(parts[0]) if len(parts) == 1 else None
    if (inspect.isfunction(held) or isinstance(held, functools.partial)) and held is not function:
        return _called_name(held)
    return _own_name(held) or ".".join(parts) or "default"


def _own_name(function: object) -> str | None:
    name = getattr(function, "__name__", None) if callable(function) else None
    return name if isinstance(name, str) and name.isidentifier() else None

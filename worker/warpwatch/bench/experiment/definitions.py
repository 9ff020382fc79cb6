"""Writes Triton kernels, with the functions and constants that they name, as the source of one module."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from types import ModuleType
from typing import Any

import torch
import triton
import triton.language as tl
from triton.runtime import JITFunction

_LIBRARIES = ("triton", "torch", *sys.stdlib_module_names)
# The names that the rest of the file has.
_TAKEN: dict[str, object] = {"sys": sys, "torch": torch, "triton": triton, "tl": tl}
_TAKEN |= dict.fromkeys(("DEVICE", "launch", "random", "time_ms"), object())


class NotReproducible(Exception):
    """The call holds something that a file with only torch and Triton cannot express."""


class Definitions:
    def __init__(self) -> None:
        self._values = dict(_TAKEN)
        self._imports: list[str] = []
        self._constants: list[str] = []
        self._functions: list[str] = []

    def source(self) -> str:
        groups = ("\n".join(self._imports), "\n".join(self._constants), *self._functions)
        return "\n\n\n".join(filter(None, groups))

    def expression(self, value: Any, buffer_of: Callable[[torch.Tensor], str] | None = None) -> str:
        """Returns Python that gives a constant, a function or an argument, and defines what that needs."""
        inner = partial(self.expression, buffer_of=buffer_of)
        if isinstance(value, torch.Tensor) and buffer_of:
            return buffer_of(value)
        if isinstance(value, tl.constexpr):
            return f"tl.constexpr({inner(value.value)})"
        if isinstance(value, JITFunction):
            return self._define(value.__name__, value)
        if type(value) in (tuple, torch.Size):
            return f"({''.join(f'{inner(each)}, ' for each in value)})"
        if type(value) is list:
            return f"[{', '.join(map(inner, value))}]"
        if is_dataclass(value) and _is_library(type(value).__module__):
            # A tensor descriptor or a layout. Defaults are left out, since another release may lack them.
            given = [each.name for each in fields(value) if getattr(value, each.name) is not each.default]
            arguments = ", ".join(f"{name}={inner(getattr(value, name))}" for name in given)
            return f"{self._define(type(value).__name__, type(value))}({arguments})"
        if isinstance(value, float):
            return f'float("{value}")' if str(value) in ("inf", "-inf", "nan") else str(value)
        if value is None or type(value) in (bool, int, str, tl.dtype):
            return repr(value)
        raise NotReproducible(f"a kernel uses a {type(value).__name__}, which cannot be written to a file")

    def _define(self, name: str, value: Any, variables: Collection[str] = ()) -> str:
        """Returns the value's name here. Several modules become one, so its own may be taken."""
        while name in variables or not _is_same(self._values.get(name, value), value):
            name += "_"
        if name in self._values:
            return name
        self._values[name] = value
        if isinstance(value, ModuleType) and _is_library(value.__name__):
            self._imports.append(f"import {value.__name__} as {name}")
        elif callable(value) and hasattr(value, "__name__") and _is_library(value.__module__):
            self._imports.append(f"from {value.__module__} import {value.__name__} as {name}")
        elif isinstance(value, JITFunction) or type(value).__name__ == "ConstexprFunction":
            self._define_function(name, value)
        else:
            self._constants.append(f"{name} = {self.expression(value)}")
        return name

    def _define_function(self, name: str, function: Any) -> None:
        tree: Any = ast.parse(function.src).body[0]
        outer = function.fn.__globals__ | dict(inspect.getclosurevars(function.fn).nonlocals)
        variables = function.fn.__code__.co_varnames
        inner = {key: value for key, value in outer.items() if key not in variables}
        edits = [
            (node, self._define(key, value, variables))
            for part in (tree.args, *filter(None, [tree.returns]), *tree.body)
            for node, key, value in _references(part, outer if part is tree.args else inner)
        ]
        # A node's columns count bytes.
        lines = function.src.encode().splitlines(keepends=True)
        for node, new in sorted(edits, key=lambda each: (each[0].lineno, each[0].col_offset), reverse=True):
            before, after = lines[node.lineno - 1], lines[node.end_lineno - 1]
            lines[node.lineno - 1 : node.end_lineno] = [
                before[: node.col_offset] + new.encode() + after[node.end_col_offset :]
            ]
        decorator = "triton.jit" if isinstance(function, JITFunction) else "triton.constexpr_function"
        if type(function).__name__.startswith("Gluon"):
            decorator = f"{self._define('gluon', sys.modules['triton.experimental.gluon'])}.jit"
        names = ("do_not_specialize", "do_not_specialize_on_alignment", "noinline")
        options = ", ".join(f"{key}={value!r}" for key in names if (value := getattr(function, key, None)))
        rest = b"".join(lines).decode().partition("(")[2].rstrip()
        self._functions.append(f"@{decorator}{f'({options})' if options else ''}\ndef {name}({rest}")


def _references(node: ast.AST, scope: Mapping[str, Any]) -> Iterator[tuple[Any, str, Any]]:
    """Yields each node that names something outside the function, with that name and its value."""
    if named := _resolved(node, scope):
        yield node, *named
    else:
        for child in ast.iter_child_nodes(node):
            yield from _references(child, scope)


def _resolved(node: ast.AST, scope: Mapping[str, Any]) -> tuple[str, Any] | None:
    """Follows a dotted name through the team's own modules, which the file cannot import."""
    if isinstance(node, ast.Name) and node.id in scope:
        return node.id, scope[node.id]
    if isinstance(node, ast.Attribute) and (owner := _resolved(node.value, scope)):
        module = owner[1]
        if isinstance(module, ModuleType) and not _is_library(module.__name__):
            return node.attr, getattr(module, node.attr, None)
    return None


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _is_same(one: object, other: object) -> bool:
    return one is other or (isinstance(one, (tl.constexpr, int, float, str)) and repr(one) == repr(other))

"""Writes Triton kernels, with the functions and constants that they name, as the source of one module."""

from __future__ import annotations

import ast
import inspect
import sys
from types import ModuleType
from typing import Any

import triton.language as tl
from triton.runtime import JITFunction

_LIBRARIES = ("triton", "torch", *sys.stdlib_module_names)


class NotReproducible(Exception):
    """The call holds something that a file with only torch and Triton cannot express."""


class Definitions:
    def __init__(self) -> None:
        self._values: dict[str, object] = {}
        self._imports: list[str] = []
        self._constants: list[str] = []
        self._functions: list[str] = []
        self._aliases: list[str] = []

    def source(self) -> str:
        groups = ("\n".join(self._imports), "\n".join(self._constants), *self._functions, *self._aliases)
        return "\n\n\n".join(filter(None, groups))

    def expression(self, value: Any) -> str:
        """Returns Python that gives a constant or a function, and defines what that needs."""
        if isinstance(value, tl.constexpr):
            return f"tl.constexpr({self.expression(value.value)})"
        if isinstance(value, JITFunction):
            self._define(value.__name__, value)
            return str(value.__name__)
        if type(value) is tuple:
            return f"({''.join(f'{self.expression(each)}, ' for each in value)})"
        if isinstance(value, float):
            return f'float("{value}")' if str(value) in ("inf", "-inf", "nan") else str(value)
        if value is None or type(value) in (bool, int, str, tl.dtype):
            return repr(value)
        raise NotReproducible(f"a kernel uses a {type(value).__name__}, which cannot be written to a file")

    def _define(self, name: str, value: Any) -> None:
        if name in self._values:
            if self._values[name] is not value and not _is_same_constant(self._values[name], value):
                raise NotReproducible(f"its kernels use the name {name} for two different things")
            return
        self._values[name] = value
        if isinstance(value, ModuleType):
            if not _is_library(value.__name__):
                # What the kernels take from the team's own modules is defined in this one.
                self._constants.append(f"{name} = sys.modules[__name__]")
            elif (name, value.__name__) not in (("tl", "triton.language"), ("triton", "triton")):
                self._imports.append(f"import {value.__name__} as {name}")
        elif callable(value) and hasattr(value, "__name__") and _is_library(value.__module__):
            self._imports.append(f"from {value.__module__} import {value.__name__} as {name}")
        elif not isinstance(value, JITFunction):
            self._constants.append(f"{name} = {self.expression(value)}")
        elif name == value.__name__:
            self._define_function(value)
        else:
            self._aliases.append(f"{name} = {self.expression(value)}")

    def _define_function(self, function: Any) -> None:
        scope = function.fn.__globals__ | dict(inspect.getclosurevars(function.fn).nonlocals)
        scope = {name: value for name, value in scope.items() if name not in function.fn.__code__.co_varnames}
        for node in ast.walk(ast.parse(function.src)):
            if isinstance(node, ast.Name) and node.id in scope:
                self._define(node.id, scope[node.id])
            elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                module = scope.get(node.value.id)
                if isinstance(module, ModuleType) and not _is_library(module.__name__):
                    self._define(node.attr, getattr(module, node.attr, None))
        decorator = "triton.jit"
        if type(function).__name__.startswith("Gluon"):
            self._define("gluon", sys.modules["triton.experimental.gluon"])
            decorator = "gluon.jit"
        names = ("do_not_specialize", "do_not_specialize_on_alignment", "noinline")
        options = ", ".join(f"{name}={value!r}" for name in names if (value := getattr(function, name, None)))
        self._functions.append(f"@{decorator}{f'({options})' if options else ''}\n{function.src.rstrip()}")


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _is_same_constant(one: object, other: object) -> bool:
    return isinstance(one, (tl.constexpr, int, float, str)) and repr(one) == repr(other)

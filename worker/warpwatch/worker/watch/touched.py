"""Finds the benchmarks that an edit can affect. In case of doubt, they count as affected."""

import ast
from dataclasses import dataclass, field

from warpwatch.worker.watch.sources import Sources

# Any other decorator may register its function somewhere, from where every benchmark could call it.
_PLAIN_DECORATORS = ("benchmark", "jit", "autotune", "heuristics", "compile")
# Code that uses one of these can reach a function without naming it.
_REFLECTION = {"globals", "vars", "eval", "exec", "modules"}


@dataclass(frozen=True)
class Touched:
    """The files to measure. If ``benchmarks`` names any, only those in the files are measured."""

    files: list[str]
    benchmarks: list[str] = field(default_factory=list)
    is_everything: bool = False


def touched_by(before: Sources | None, after: Sources) -> Touched:
    everything = Touched(list(after.closures), is_everything=True)
    if before is None or before.closures.keys() != after.closures.keys():
        return everything
    changed = {name for name in after.changed_since(before) if _runs_otherwise(name, before, after)}
    files = [name for name, closure in after.closures.items() if changed & (closure | before.closures[name])]
    if not changed & after.closures.keys():
        return Touched(files)
    if len(changed) > 1 or len(files) > 1:
        return everything
    old, new = (_parsed(each.contents.get(files[0])) for each in (before, after))
    if not old or not new or _benchmarks(old).keys() != _benchmarks(new).keys():
        return everything
    return Touched(files, _touched_benchmarks(old, new))


def _parsed(source: bytes | None) -> ast.Module | None:
    try:
        return None if source is None else ast.parse(source)
    except (SyntaxError, ValueError):
        return None


def _runs_otherwise(name: str, before: Sources, after: Sources) -> bool:
    """Comments and layout do not count."""
    if not name.endswith(".py"):
        return True
    old, new = (_parsed(each.contents.get(name)) for each in (before, after))
    return not old or not new or ast.dump(old) != ast.dump(new)


def _touched_benchmarks(old: ast.Module, new: ast.Module) -> list[str]:
    """Returns none if the edit may affect them all."""
    (old_functions, old_rest), (functions, rest) = _split(old), _split(new)
    changed = {
        name
        for name in {*old_functions, *functions}
        if _dumps(old_functions.get(name, [])) != _dumps(functions.get(name, []))
    }
    shared = _reached(rest, functions)
    if _dumps(old_rest) != _dumps(rest) or changed & shared or _REFLECTION & _names([new]):
        return []
    reach = {name: {each.name} | _reached([each], functions) for name, each in _benchmarks(new).items()}
    if None in reach or changed - set().union(*reach.values()):
        return []
    return [name for name, reached in reach.items() if name and changed & reached]


def _split(module: ast.Module) -> tuple[dict[str, list[ast.stmt]], list[ast.stmt]]:
    """Returns the functions that do nothing until they are called, by name, and all other statements."""
    functions: dict[str, list[ast.stmt]] = {}
    rest = []
    for node in module.body:
        if isinstance(node, ast.FunctionDef) and all(
            _last_name(each) in _PLAIN_DECORATORS for each in node.decorator_list
        ):
            functions.setdefault(node.name, []).append(node)
        else:
            rest.append(node)
    return functions, rest


def _benchmarks(module: ast.Module) -> dict[str | None, ast.FunctionDef]:
    """Returns the benchmark functions by the names that their results have. None is a computed name."""
    found: dict[str | None, ast.FunctionDef] = {}
    for node in module.body:
        if isinstance(node, ast.FunctionDef):
            for decorator in (each for each in node.decorator_list if _last_name(each) == "benchmark"):
                name: str | None = node.name
                for keyword in decorator.keywords if isinstance(decorator, ast.Call) else []:
                    if keyword.arg in ("name", None):
                        name = str(keyword.value.value) if isinstance(keyword.value, ast.Constant) else None
                found[name] = node
    return found


def _reached(start: list[ast.stmt], functions: dict[str, list[ast.stmt]]) -> set[str]:
    reached: set[str] = set()
    while fresh := (_names(start) & functions.keys()) - reached:
        reached |= fresh
        start = [node for name in fresh for node in functions[name]]
    return reached


def _names(nodes: list[ast.stmt] | list[ast.Module]) -> set[str]:
    inner = (each for node in nodes for each in ast.walk(node))
    return {_last_name(each) for each in inner if isinstance(each, ast.Name | ast.Attribute)}


def _last_name(node: ast.expr) -> str:
    node = node.func if isinstance(node, ast.Call) else node
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _dumps(nodes: list[ast.stmt]) -> list[str]:
    return list(map(ast.dump, nodes))

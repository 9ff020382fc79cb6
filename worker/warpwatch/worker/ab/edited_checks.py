"""Finds the cases whose inputs, reference or tolerance differ from a commit's, by reading their source.

Editing one of those is the quickest way to make a wrong kernel pass, or to make a right one look fast.
"""

import ast
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from warpwatch.worker.ab.affected import ImportGraph, absolute_module, may_hold_benchmarks
from warpwatch.worker.git import command as git
from warpwatch.worker.git import export

# These arguments of ``Case`` say what is measured, and not what work is asked for or what counts as right.
_FREE_TO_CHANGE = ("providers", "bytes", "flops")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)

# The module and the functions around a piece of code, outermost first.
Scopes = tuple[ast.AST, ...]


def files_with_edited_checks(root: Path, sha: str, paths: Sequence[Path], home: Path) -> list[str]:
    """Returns the files whose cases, as the commit has them, are no longer in the working tree."""
    changed = git.entries(root, "diff", "--name-only", "--no-renames", "-z", sha, "--", "*.py")
    files = {*export.tracked_files(root), *export.untracked_files(root, home), *changed}
    imports, folders = ImportGraph(root, files), [path.resolve() for path in paths]
    used = {
        each
        for name in files
        if any(map((root / name).is_relative_to, folders))
        and (name in changed or may_hold_benchmarks(root / name))
        for each in imports.closure(name)
    }

    def read_head(name: str) -> bytes:
        return (root / name).read_bytes() if (root / name).is_file() else b""

    def read_base(name: str) -> bytes:
        return git.output(root, "show", f"{sha}:{name}").encode() if name in changed else read_head(name)

    base, head = CaseReader(read_base, imports), CaseReader(read_head, imports)
    remaining = Counter(check for name in used for check in head.checks(name))
    edited = []
    for name in sorted(used):
        checks = Counter(base.checks(name))
        edited += [name] * bool(checks - remaining)
        remaining -= checks
    return edited


class CaseReader:
    """Reads the cases in one version of some Python files, without running them."""

    def __init__(self, read: Callable[[str], bytes], imports: ImportGraph) -> None:
        self._imports = imports
        self._module = cache(lambda file: _parsed(read(file)))

    def checks(self, file: str) -> Iterator[frozenset[str]]:
        """Yields, for each ``Case`` in a file, its arguments with all the code that they use."""
        for call, scopes in _cases(self._module(file), ()):
            code = set()
            for argument in (each for each in call.keywords if each.arg not in _FREE_TO_CHANGE):
                # An input may be a module of the model, whose class is the very thing being made faster.
                skipped = ast.ClassDef if argument.arg == "inputs" else ()
                code |= set(map(ast.dump, self._reached(file, argument, scopes, skipped)))
            yield frozenset(code)

    def _reached(self, file: str, start: ast.AST, scopes: Scopes, skipped: type | tuple[()]) -> set[ast.AST]:
        found, looked_up = {start}, set()
        waiting = [(file, scopes, name) for name in _free_names(start)]
        while waiting:
            if (wanted := waiting.pop()) in looked_up:
                continue
            looked_up.add(wanted)
            file, scopes, (first, *rest) = wanted
            while len(scopes) > 1 and not any(_bindings(scopes[-1], first)):
                scopes = scopes[:-1]
            for node in _bindings(scopes[-1], first):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    for dotted in _imported(file, node, first, rest):
                        waiting += self._in_other_files(dotted)
                elif not isinstance(node, skipped):
                    found.add(node)
                    waiting += [(file, scopes, name) for name in _free_names(node)]
        return found

    def _in_other_files(self, dotted: tuple[str, ...]) -> Iterator[tuple[str, Scopes, tuple[str, ...]]]:
        """Splits a dotted name into a module and a name in it, in each way that the files allow."""
        for end in range(1, len(dotted)):
            for file in self._imports.files_of(dotted[:end]):
                # Two more parts are enough for `package.module.name`, and keep a cycle of imports finite.
                yield file, (self._module(file),), dotted[end : end + 3]


def _parsed(source: bytes) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.parse("")


def _cases(node: ast.AST, scopes: Scopes) -> Iterator[tuple[ast.Call, Scopes]]:
    if isinstance(node, ast.Call) and _dotted(node.func)[-1:] == ("Case",):
        yield node, scopes
    inner = (*scopes, node) if isinstance(node, ast.Module | ast.FunctionDef) else scopes
    for child in ast.iter_child_nodes(node):
        yield from _cases(child, inner)


def _bindings(scope: ast.AST, name: str) -> Iterator[ast.AST]:
    """Yields the statements of one scope that give the name its value, or may do so."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, _DEFINITIONS):
            yield from [node] * (node.name == name)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            bound = {each.asname or each.name.partition(".")[0] for each in node.names}
            yield from [node] * bool(bound & {name, "*"})
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from [node] * any(_dotted(each) == (name,) for part in targets for each in ast.walk(part))
        else:
            yield from _bindings(node, name)


def _imported(
    file: str, node: ast.Import | ast.ImportFrom, name: str, attributes: Iterable[str]
) -> Iterator[tuple[str, ...]]:
    """Yields the full dotted names that an imported name and its attributes stand for."""
    module = absolute_module(file, node) if isinstance(node, ast.ImportFrom) else ()
    for each in node.names:
        if each.asname == name:
            yield *module, *each.name.split("."), *attributes
        elif not each.asname and each.name.partition(".")[0] in (name, "*"):
            yield *module, name, *attributes


def _free_names(node: ast.AST) -> set[tuple[str, ...]]:
    """Returns the dotted names that some code uses, without a function's own arguments and variables."""
    if dotted := _dotted(node):
        return {dotted}
    names = {name for child in ast.iter_child_nodes(node) for name in _free_names(child)}
    if not isinstance(node, ast.FunctionDef | ast.Lambda):
        return names
    own = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)} | {
        each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)
    }
    # A default such as `eps=eps` is read outside the function.
    return {name for name in names if name[0] not in own} | _free_names(node.args)


def _dotted(node: ast.AST) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute) and (start := _dotted(node.value)):
        return *start, node.attr
    return (node.id,) if isinstance(node, ast.Name) else ()

"""Finds the benchmark files that a change can affect, by following their imports without running them.

In case of doubt a file counts as affected, because a gate should rather measure too much than too little.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

# Changes to these files cannot affect a measurement.
_IRRELEVANT = re.compile(
    r"\.(md|rst|png|jpe?g|gif|svg|pdf|html|ipynb)$|(^|/)(LICEN[CS]E|NOTICE|CODEOWNERS|\.git)[^/]*(/|$)"
    r"|^docs?/(?!.*\.py$)"
)
_BUILD_SCRIPTS = ("setup.py",)
_DYNAMIC_IMPORT = re.compile(rb"\b(import_module|__import__|spec_from_file_location|run_path|run_module)\(")
_MENTIONS_A_BENCHMARK = re.compile(rb"^[^#\n]*\b(perf_report|print_data|warpwatch)\b", re.MULTILINE)

# A file, and the name that is imported from it. None means the whole file with all that it imports, and ""
# means the file without its imports.
Dependency = tuple[str, str | None]


def may_hold_benchmarks(file: Path) -> bool:
    return file.suffix == ".py" and file.is_file() and bool(_MENTIONS_A_BENCHMARK.search(file.read_bytes()))


def affected_files(
    root: Path, files: Iterable[str], benchmarks: Sequence[str], changed: Iterable[str]
) -> list[str]:
    """Paths are relative to ``root``. ``files`` lists both sides, so that a deleted module is found too."""
    relevant = {name for name in changed if not _IRRELEVANT.search(name)}
    if any(not name.endswith(".py") or PurePosixPath(name).name in _BUILD_SCRIPTS for name in relevant):
        return list(benchmarks)
    imports = ImportGraph(root, files)
    return [name for name in benchmarks if imports.closure(name) & relevant]


class ImportGraph:
    """Knows which of ``files`` each of them imports."""

    def __init__(self, root: Path, files: Iterable[str]) -> None:
        self._root, self._files = root, {name for name in files if name.endswith(".py")}
        # Scripts can put any folder on sys.path, so a module name matches every path that ends with it.
        self._modules: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in self._files:
            parts = _parts(name)
            for start in range(len(parts)):
                self._modules[parts[start:]].append(name)
        self._dependencies = cache(self._find_dependencies)

    def closure(self, file: str) -> set[str]:
        seen: set[Dependency] = set()
        waiting: list[Dependency] = [(file, None)]
        while waiting:
            if (dependency := waiting.pop()) not in seen:
                seen.add(dependency)
                waiting += self._dependencies(*dependency)
        return {name for name, _ in seen}

    def files_of(self, module: tuple[str, ...]) -> list[str]:
        return self._modules.get(module, [])

    def _find_dependencies(self, file: str, wanted: str | None) -> list[Dependency]:
        if wanted == "":
            return []
        try:
            source = (self._root / file).read_bytes()
            tree = ast.parse(source)
        except (OSError, SyntaxError, ValueError):
            return []
        if wanted and file.endswith("__init__.py"):
            reexported = self._reexported(file, tree, wanted)
            if reexported or (*_parts(file), wanted) in self._modules:
                return reexported
        if _DYNAMIC_IMPORT.search(source):
            return [(name, "") for name in self._files]
        return [dependency for node in ast.walk(tree) for dependency in self._of_node(file, node)]

    def _reexported(self, file: str, tree: ast.Module, wanted: str) -> list[Dependency]:
        """Follows only the wanted name. Otherwise, a package that exports all kernels links them all."""
        return [
            dependency
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
            if (alias.asname or alias.name) == wanted
            and not any(isinstance(each, ast.Name) and each.id == wanted for each in ast.walk(tree))
            for dependency in self._from(absolute_module(file, node), alias.name)
        ]

    def _of_node(self, file: str, node: ast.AST) -> Iterator[Dependency]:
        if isinstance(node, ast.Import):
            for alias in node.names:
                parts = tuple(alias.name.split("."))
                # `import a.b` binds the name a, which gives access to everything in a.
                for end in range(1, len(parts) + 1):
                    whole = end == len(parts) or not alias.asname
                    yield from self._module(parts[:end], None if whole else "")
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield from self._from(absolute_module(file, node), alias.name)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("require") and node.args:
            yield from self._module(tuple(ast.unparse(node.args[0]).strip("'").split(".")), None)

    def _from(self, module: tuple[str, ...], name: str) -> Iterator[Dependency]:
        """The parent packages are run and so they count, but their other imports do not."""
        for end in range(1, len(module)):
            yield from self._module(module[:end], "")
        yield from self._module((*module, name), None)
        yield from self._module(module, None if name == "*" else name)

    def _module(self, parts: tuple[str, ...], wanted: str | None) -> list[Dependency]:
        return [(file, wanted) for file in self.files_of(parts)]


def _parts(file: str) -> tuple[str, ...]:
    parts = PurePosixPath(file).with_suffix("").parts
    return parts[:-1] if parts[-1] == "__init__" else parts


def absolute_module(file: str, node: ast.ImportFrom) -> tuple[str, ...]:
    package = PurePosixPath(file).parts[: -node.level] if node.level else ()
    return (*package, *(node.module.split(".") if node.module else ()))

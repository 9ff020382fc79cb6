"""Finds the source files that some benchmarks depend on, and notices when one of them is saved."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from warpwatch.worker.ab.affected import ImportGraph, may_hold_benchmarks
from warpwatch.worker.ab.edited_checks import CaseReader
from warpwatch.worker.git import export
from warpwatch.worker.git.checkout import Checkout

# Such a file counts if the Python source names it, as a call of `torch.utils.cpp_extension.load` does.
_NATIVE = (".cu", ".cuh", ".c", ".cc", ".cpp", ".h", ".hpp", ".ptx")
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE)
# These are not the user's kernels, even if they are installed from a checkout.
_LIBRARIES = {"torch", "triton", "warpwatch", "__main__", *sys.stdlib_module_names}
_INSTALLED = {"site-packages", "dist-packages"}

# What differs after a save, even if an editor replaces the file or keeps its time. None: it does not exist.
Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class Sources:
    """The files at one moment. Names are relative to ``root``, and may lead out of it."""

    root: Path
    # The files that each benchmark file depends on, itself among them.
    closures: dict[str, set[str]]
    contents: dict[str, bytes]
    stamps: dict[Path, Stamp]
    folder_stamps: dict[Path, Stamp]

    @cached_property
    def tasks(self) -> Counter[frozenset[str]]:
        """For each ``Case``, the code of its inputs, its reference and its tolerance."""
        reader = CaseReader(self.contents.__getitem__, ImportGraph(self.root, self.contents))
        names = (name for name, text in self.contents.items() if name.endswith(".py") and b"Case" in text)
        return Counter(each for name in names for each in reader.checks(name))

    def as_in(self, copy: Path) -> "Sources":
        """Returns the same files as another version of the root has them."""
        outside = {name: text for name, text in self.contents.items() if name.startswith("../")}
        inside = [name for name in self.contents.keys() - outside if (copy / name).is_file()]
        return replace(self, contents=outside | {name: (copy / name).read_bytes() for name in inside})

    def were_saved(self) -> bool:
        return _stamps(self.stamps) != self.stamps

    def may_have_changed(self) -> bool:
        """A file that appears in one of the folders may be a module that was missing."""
        return self.were_saved() or _stamps(self.folder_stamps) != self.folder_stamps

    def changed_since(self, earlier: "Sources | None") -> list[str]:
        before = earlier.contents if earlier else {}
        return sorted(
            name for name in {*before, *self.contents} if before.get(name) != self.contents.get(name)
        )

    def remove_bytecode(self, names: Iterable[str]) -> None:
        """Python trusts its bytecode if the source has the same size and the same second as before."""
        for file in (self.root / name for name in names):
            for cached in (file.parent / "__pycache__").glob("*.pyc"):
                if cached.name.startswith(f"{file.stem}."):
                    with suppress(OSError):
                        cached.unlink()


def read_sources(
    paths: Sequence[Path],
    checkout: Checkout | None,
    root: Path,
    home: Path,
    import_roots: Sequence[Path] = (),
) -> Sources:
    """``paths`` are benchmark files or folders inside ``root``."""
    named = [path.relative_to(root) for path in paths]
    files = {str(each) for each in named if each.suffix == ".py"}
    if checkout:
        files.update(export.tracked_files(root), export.untracked_files(root, home))
    # That finds the neighbours of a scratch file too, which git may ignore or not know at all.
    folders = {path if path.is_dir() else path.parent for path in paths}
    files.update(str(file.relative_to(root)) for folder in folders for file in _nearby(folder))
    benchmarks = [
        name
        for name in sorted(files)
        if Path(name) in named
        or (any(Path(name).is_relative_to(each) for each in named) and may_hold_benchmarks(root / name))
    ]
    closures = _closures(benchmarks, root, files, [str(each.resolve()) for each in (*folders, *import_roots)])
    stamps: dict[Path, Stamp] = {}
    contents: dict[str, bytes] = {}
    native = [name for name in files if name.endswith(_NATIVE)]
    for closure in closures.values():
        waiting = list(closure)
        for name in waiting:
            if root / name not in stamps:
                # The stamp is taken first, so that a save in between is noticed.
                stamps |= _stamps([root / name])
                with suppress(OSError):
                    contents[name] = (root / name).read_bytes()
            text = contents.get(name, b"")
            found = {each for each in native if PurePosixPath(each).name.encode() in text} - closure
            closure |= found
            waiting += found
    return Sources(root, closures, contents, stamps, _stamps({*folders, *(file.parent for file in stamps)}))


def _closures(benchmarks: list[str], root: Path, files: set[str], search: list[str]) -> dict[str, set[str]]:
    """Adds to ``files`` the source that is imported from elsewhere, such as from an editable install."""
    read, modules = set[str](), set(_LIBRARIES)
    while True:
        imports = ImportGraph(root, files)
        closures = {name: imports.closure(name) for name in benchmarks}
        unread = set[str]().union(*closures.values()) - read
        wanted = {module for name in unread for module in _imported_words(root / name)} - modules
        found = {os.path.relpath(file, root) for module in wanted for file in _source_of(module, search)}
        if found <= files:
            return closures
        read, modules = read | unread, modules | wanted
        files |= found


def _imported_words(file: Path) -> Iterator[str]:
    """Yields the top-level modules that a file imports. Some further words do no harm."""
    with suppress(OSError):
        for package, modules in _IMPORT.findall(file.read_bytes()):
            yield from re.findall(r"(?<![\w.])\w+", (package or modules).decode())


def _source_of(module: str, search: list[str]) -> Iterator[Path]:
    """Finds a module without importing it. One that pip has copied into the environment is left out."""
    if spec := PathFinder.find_spec(module, search) or find_spec(module):
        for place in map(Path, spec.submodule_search_locations or ([spec.origin] if spec.origin else [])):
            if _INSTALLED.isdisjoint(place.parts):
                yield from _nearby(place) if place.is_dir() else [place]


def _nearby(folder: Path, depth: int = 0) -> Iterator[Path]:
    """Looks into a folder, its subfolders and their packages. It may be a home folder, so no deeper."""
    with suppress(OSError):
        for entry in folder.iterdir():
            with suppress(OSError):
                importable = entry.name.isidentifier() and entry.is_dir() and not entry.is_symlink()
                if importable and (not depth or (entry / "__init__.py").exists()):
                    yield from _nearby(entry, depth + 1)
                elif entry.suffix in (".py", *_NATIVE) and entry.is_file():
                    yield entry


def _stamps(paths: Iterable[Path]) -> dict[Path, Stamp]:
    stamps: dict[Path, Stamp] = dict.fromkeys(paths)
    for path in stamps:
        with suppress(OSError):
            status = path.stat()
            stamps[path] = status.st_ctime_ns, status.st_size, status.st_ino
    return stamps

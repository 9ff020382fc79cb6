"""Finds the source files that some benchmarks depend on, and notices when one of them is saved."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from warpwatch.worker.ab.affected import ImportGraph, may_hold_benchmarks
from warpwatch.worker.git import export
from warpwatch.worker.git.checkout import Checkout

# Such a file counts if the Python source names it, as a call of `torch.utils.cpp_extension.load` does.
_NATIVE = (".cu", ".cuh", ".c", ".cc", ".cpp", ".h", ".hpp", ".ptx")

# What differs after a save, even if an editor replaces the file or keeps its time. None: it does not exist.
Stamp = tuple[int, int, int] | None


@dataclass(frozen=True)
class Sources:
    """The files at one moment. Names are relative to ``root``."""

    root: Path
    # The files that each benchmark file depends on, itself among them.
    closures: dict[str, set[str]]
    contents: dict[str, bytes]
    stamps: dict[Path, Stamp]
    folder_stamps: dict[Path, Stamp]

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


def read_sources(paths: Sequence[Path], checkout: Checkout | None, root: Path, home: Path) -> Sources:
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
    imports = ImportGraph(root, files)
    closures = {name: imports.closure(name) for name in benchmarks}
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

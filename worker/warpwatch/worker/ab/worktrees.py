"""Copies the two sides of a gate, a commit and the working tree, into a folder each."""

import filecmp
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Commit
from warpwatch.worker.ab.affected import affected_files, may_hold_benchmarks
from warpwatch.worker.git import export
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.git.commits import describe_commit
from warpwatch.worker.measure.request import Request

MAX_LISTED = 5


@dataclass
class Worktrees:
    """Both sides are copies, so that no build or benchmark script writes into the user's own tree."""

    root: Path
    base: Path
    head: Path
    commit: Commit
    base_files: set[str]
    head_files: set[str]
    untracked: set[str]
    notes: list[str] = field(default_factory=list)

    @classmethod
    def create(cls, checkout: Checkout, ref: str, folder: Path, home: Path, will_build: bool) -> "Worktrees":
        if not (sha := checkout.resolve(ref)) or not (commit := describe_commit(checkout.root, sha)):
            raise WarpwatchError(
                f"--against {ref!r} names no commit in {checkout.root}; a shallow clone must fetch it first"
            )
        root, base, head = checkout.root.resolve(), folder / "base", folder / "head"
        base_files = set(export.copy_commit(root, sha, base))
        # What a sparse checkout leaves out is left out of both sides, and so has not changed.
        absent = export.outside_sparse_checkout(root)
        for name in [name for name in base_files if not absent.isdisjoint(_with_folders(name))]:
            (base / name).unlink()
            base_files.remove(name)
        untracked = set(export.untracked_files(root, home))
        head_files = {*export.tracked_files(root), *untracked}
        head.mkdir()
        export.copy_files(root, sorted(head_files), head)
        trees = cls(root, base, head, commit, base_files, head_files, untracked)
        if built := [] if will_build else list(export.built_files(root)):
            for side in (base, head):
                export.copy_files(root, [name for name in built if not os.path.lexists(side / name)], side)
            trees.notes.append(
                f"Both sides use the working tree's ignored {short_list(built)}. "
                "Set the project's `build` to make them for each side."
            )
        return trees

    def link_ignored(self, will_build: bool) -> None:
        """A program may need what git ignores, such as data and weights. Both sides get links to it."""
        for name in export.ignored_data(self.root, will_build):
            for link in (self.base / name, self.head / name):
                if link.parent.is_dir() and not os.path.lexists(link):
                    link.symlink_to(self.root / name)

    def changed(self) -> list[str]:
        """Lists the files that differ. An untracked file counts only if it is a Python file."""
        added = [
            name
            for name in self.head_files - self.base_files
            if name not in self.untracked or name.endswith(".py")
        ]
        edited = [name for name in self.head_files & self.base_files if self._differs(name)]
        return sorted([*added, *edited, *(self.base_files - self.head_files)])

    def _differs(self, name: str) -> bool:
        old, new = self.base / name, self.head / name
        if old.is_symlink() and new.is_symlink():
            return old.readlink() != new.readlink()
        return not (old.is_file() and new.is_file() and filecmp.cmp(old, new, shallow=False))

    def affected_benchmarks(self, paths: list[Path]) -> tuple[list[Path], int]:
        """Returns the benchmark files that the changes can affect, and the number of all benchmark files."""
        files = sorted(self.base_files | self.head_files)
        inside = [self._relative(path) for path in paths]
        if None in inside:
            raise WarpwatchError(
                f"--changed follows imports within {self.root}, so the benchmarks must lie there"
            )
        benchmarks = [
            name
            for name in files
            if any(Path(name).is_relative_to(each) for each in inside if each)
            and (Path(name) in inside or may_hold_benchmarks(self.head / name))
        ]
        if not benchmarks:
            raise WarpwatchError(f"no benchmark was found in {', '.join(map(str, paths))}")
        affected = affected_files(self.head, files, benchmarks, self.changed())
        return [self.root / name for name in affected], len(benchmarks)

    def exists_in_base(self, path: Path) -> bool:
        return self._in_copy(path, self.base).exists()

    def requests(self, request: Request) -> tuple[Request, Request]:
        """Returns the request for the base and for the head, with paths that point into the copies."""
        inside = [each for path in request.paths if (each := self._relative(path))]
        if ignored := [str(each) for each in inside if not (self.head / each).exists()]:
            raise WarpwatchError(f"git ignores {short_list(ignored)}, so neither side has it")
        scripts = (
            self._relative(Path(word))
            for each in request.commands
            for word in each.argv
            if word.endswith(".py")
        )
        if new := [str(each) for each in scripts if each and str(each) in self.head_files - self.base_files]:
            export.copy_files(self.head, new, self.base)
            self.notes.append(f"The base has no {short_list(new)}, and took the working tree's.")
        if request.paths and not any(map(self.exists_in_base, request.paths)):
            # A project's first benchmark is not committed yet, but it can still measure the old kernels.
            suite = [
                name for name in self.head_files if any(Path(name).is_relative_to(each) for each in inside)
            ]
            export.copy_files(self.head, suite, self.base)
            self.notes.append(
                f"The base has no {short_list(list(map(str, inside)))}, and took the working tree's."
            )
        base = replace(self._request(request, self.base), commit=self.commit)
        return base, self._request(request, self.head)

    @contextmanager
    def original_paths_in_errors(self) -> Iterator[None]:
        """Makes error messages name the user's files, because the copies are gone when they are read."""
        try:
            yield
        except WarpwatchError as error:
            root = str(self.root)
            raise type(error)(
                str(error).replace(str(self.base), root).replace(str(self.head), root)
            ) from None

    def _request(self, request: Request, side: Path) -> Request:
        here = self._in_copy(request.cwd or Path.cwd(), side)
        return replace(
            request,
            paths=[moved for path in request.paths if (moved := self._in_copy(path, side)).exists()],
            import_roots=[side],
            cwd=here if here.is_dir() and here.is_relative_to(side) else side,
            copy_of=(self.root, side),
        )

    def _relative(self, path: Path) -> Path | None:
        return path.resolve().relative_to(self.root) if path.resolve().is_relative_to(self.root) else None

    def _in_copy(self, path: Path, side: Path) -> Path:
        """A path outside the repository is not copied, and is the same for both sides."""
        return side / inside if (inside := self._relative(path)) else path.resolve()


def _with_folders(name: str) -> list[str]:
    """Returns a file's name and those of its folders, any of which may be a submodule."""
    return [name, *map(str, Path(name).parents)]


def short_list(names: list[str]) -> str:
    """Joins the first few names, and counts the rest."""
    more = f" and {len(names) - MAX_LISTED} more" if len(names) > MAX_LISTED else ""
    return ", ".join(names[:MAX_LISTED]) + more

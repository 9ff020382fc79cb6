"""Copies a commit or a working tree, without writing to the tree or to its repository."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.git import command as git
from warpwatch.worker.host.credentials import redacted

_SUBMODULE = "160000"
_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
_BUILT = (".py", ".so", ".cubin", ".ptx")
# Larger files, such as checkpoints and data sets, are linked and not copied.
_LARGEST_COPY_BYTES = 2**26


def copy_commit(root: Path, sha: str, folder: Path) -> list[str]:
    """Returns the names of its files. Unlike cloning, this works for any commit of a shallow checkout."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="warpwatch-") as scratch:
        index = Path(scratch, "index")
        source = root if _has_commit(root, sha) else _fetch_elsewhere(root, sha, Path(scratch, "fetched"))
        git.entries(source, "read-tree", sha, index=index)
        git.entries(source, "checkout-index", "--all", "--force", f"--prefix={folder}/", index=index)
        entries = [
            entry.split("\t", 1) for entry in git.entries(source, "ls-files", "-z", "--stage", index=index)
        ]
    files = []
    for about, name in entries:
        mode, object_id, _ = about.split()
        if mode != _SUBMODULE:
            files.append(name)
        elif (root / name / ".git").exists():
            files += [f"{name}/{inner}" for inner in copy_commit(root / name, object_id, folder / name)]
    return files


def _has_commit(root: Path, sha: str) -> bool:
    return git.output(root, "cat-file", "-t", sha) == "commit"


def _fetch_elsewhere(root: Path, sha: str, folder: Path) -> Path:
    """Fetches a commit that a shallow submodule lacks, into a new repository."""
    url = git.output(root, "remote", "get-url", "origin")
    git.entries(folder.parent, "init", "--quiet", *["--object-format=sha256"] * (len(sha) == 64), folder.name)
    try:
        git.entries(folder, "fetch", "--quiet", "--depth=1", "--", url, sha)
    except WarpwatchError as error:
        raise WarpwatchError(redacted(f"the submodule {root} lacks the commit {sha}, and {error}")) from None
    return folder


def outside_sparse_checkout(root: Path) -> set[str]:
    """Returns the tracked files that a sparse checkout leaves out of the working tree."""
    skipped = (entry[2:] for entry in git.entries(root, "ls-files", "-z", "-t") if entry.startswith("S "))
    return {name for name in skipped if not _is_file(root / name)}


def tracked_files(root: Path) -> list[str]:
    names = dict.fromkeys(git.entries(root, "ls-files", "-z", "--recurse-submodules"))
    return [name for name in names if _is_file(root / name)]


def untracked_files(root: Path, home: Path) -> list[str]:
    """Leaves out ignored files, virtual environments and Warpwatch's data directory."""
    names = git.entries(root, "ls-files", "-z", "--others", "--exclude-standard")
    excluded = [(root / name).parent for name in names if Path(name).name == "pyvenv.cfg"] + [home.resolve()]
    inner = [each for each in excluded if not root.is_relative_to(each)]
    return [
        name
        for name in names
        if _is_file(root / name)
        and "__pycache__" not in Path(name).parts
        and not any((root / name).is_relative_to(each) for each in inner)
    ]


def built_files(root: Path) -> Iterator[str]:
    """Finds ignored code among the tracked files, such as an extension that was built in place."""
    return (name for name in git.entries(root, *_IGNORED) if name.endswith(_BUILT) and _is_file(root / name))


def ignored_data(root: Path, will_build: bool) -> Iterator[str]:
    """Finds the other ignored files and folders. What a build or Python would write to is left out."""
    for path in map(Path, git.entries(root, *_IGNORED)):
        is_build = path.name in ("build", "dist") or path.name.endswith((".egg-info", *_BUILT))
        if path.name != "__pycache__" and not (will_build and is_build):
            yield str(path)


def copy_files(root: Path, names: list[str], folder: Path) -> None:
    for name in names:
        source, target = root / name, folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.lstat().st_size > _LARGEST_COPY_BYTES and not name.endswith(_BUILT):
            target.symlink_to(source)
        else:
            shutil.copy2(source, target, follow_symlinks=False)


def _is_file(path: Path) -> bool:
    return path.is_file() or path.is_symlink()

"""The kinds of repository that a worker checks commits out from, with real git."""

import threading

import pytest
from rig import Repository

from warpwatch.schema.config.file import Project
from warpwatch.worker.ab.worktrees import Worktrees
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.git.mirror import Mirror

pytestmark = pytest.mark.slow


@pytest.fixture
def check_out(tmp_path):
    def run(source, sha):
        mirror = Mirror(Project(repository=str(source)), tmp_path / "home", threading.Event())
        mirror.fetch()
        assert mirror.check_out(sha, None, tmp_path / "checkout").sha == sha
        return tmp_path / "checkout"

    return run


def clone_of(origin, folder, *options):
    origin.git("config", "uploadpack.allowFilter", "true")
    origin.git("clone", *options, origin.folder.as_uri(), folder)
    clone = Repository.__new__(Repository)
    clone.folder = folder
    return clone


@pytest.mark.usefixtures("git_lfs")
def test_lfs_files_have_their_content_also_in_a_submodule(tmp_path, check_out):
    library, repository = Repository(tmp_path / "library"), Repository(tmp_path / "repository")
    for each in (library, repository):
        each.git("lfs", "install", "--local")
        each.git("lfs", "track", "*.bin")
    library.commit(files={"table.bin": "inner"})
    repository.git("submodule", "add", "../library", "vendor")
    old, new = (repository.commit(files={"weights.bin": text}) for text in ("old", "new"))
    assert repository.git("show", "HEAD:weights.bin").startswith("version https://git-lfs")
    for sha, text in ((new, "new"), (old, "old")):
        folder = check_out(repository.folder, sha)
        assert [(folder / name).read_text() for name in ("weights.bin", "vendor/table.bin")] == [
            text,
            "inner",
        ]


def test_a_nested_submodules_relative_url_starts_at_its_own_parent(tmp_path, check_out):
    a, decoy, b, c = (Repository(tmp_path / name) for name in ("team/a", "team/c", "other/b", "other/c"))
    decoy.commit(files={"owner": "team"})
    c.commit(files={"owner": "other"})
    b.git("submodule", "add", "../c", "c")
    b.commit()
    a.git("submodule", "add", "../../other/b", "b")
    assert (check_out(a.folder, a.commit()) / "b" / "c" / "owner").read_text() == "other"


def test_a_blobless_clone_gives_its_old_commits_and_its_unpushed_ones(tmp_path, check_out):
    origin = Repository(tmp_path / "origin")
    old, _ = (origin.commit(files={"speed": text}) for text in ("old", "new"))
    clone = clone_of(origin, tmp_path / "clone", "--filter=blob:none")
    assert "?" in clone.git("rev-list", "--objects", "--missing=print", "HEAD")
    for sha, text in ((clone.commit(files={"speed": "unpushed"}), "unpushed"), (old, "old")):
        assert (check_out(clone.folder, sha) / "speed").read_text() == text


def test_a_sha256_repository_is_mirrored(tmp_path, check_out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_DEFAULT_HASH", "sha256")
        repository = Repository(tmp_path / "repository")
    sha = repository.commit(files={"speed": "700"})
    assert (len(sha), (check_out(repository.folder, sha) / "speed").read_text()) == (64, "700")


def test_a_password_in_the_url_is_not_written_into_the_checkout(tmp_path, check_out, monkeypatch):
    repository = Repository(tmp_path / "repository")
    url = "https://me:generated-password@example.invalid/team/kernels"
    for name, value in {"COUNT": "1", "KEY_0": f"url.{repository.folder}.insteadOf", "VALUE_0": url}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    settings = (check_out(url, repository.commit()) / ".git" / "config").read_text()
    assert "url = https://example.invalid/team/kernels" in settings


def trees_of(clone, ref, tmp_path):
    return Worktrees.create(Checkout(clone.folder), ref, tmp_path / "sides", tmp_path / "home", False)


def test_the_gate_fetches_the_commit_that_a_shallow_submodule_lacks(tmp_path):
    library, origin = Repository(tmp_path / "library"), Repository(tmp_path / "origin")
    library.commit(files={"speed": "old"})
    origin.git("submodule", "add", library.folder.as_uri(), "vendor")
    origin.commit()
    library.commit(files={"speed": "new"})
    origin.git("submodule", "update", "--remote")
    origin.commit("Bump")
    clone = clone_of(origin, tmp_path / "clone", "--recurse-submodules", "--shallow-submodules")
    trees = trees_of(clone, "HEAD~1", tmp_path)
    assert [(side / "vendor" / "speed").read_text() for side in (trees.base, trees.head)] == ["old", "new"]
    assert clone.git("-C", "vendor", "rev-list", "--count", "--all") == "1"


@pytest.mark.parametrize("index", ["--sparse-index", "--no-sparse-index"])
def test_what_a_sparse_checkout_leaves_out_has_not_changed(tmp_path, index):
    repository = Repository(tmp_path / "repository")
    repository.commit(files={"kernels/a.py": "a", "kernels/b.py": "b", "data/table.bin": "rows"})
    repository.git("sparse-checkout", "set", "--cone", index, "kernels")
    (repository.folder / "kernels" / "a.py").unlink()
    assert trees_of(repository, "HEAD", tmp_path).changed() == ["kernels/a.py"]

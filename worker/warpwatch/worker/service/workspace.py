"""Checks out the commits of a job from its project's repository, with the suite that is to measure them."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from warpwatch.schema.config.file import Project
from warpwatch.schema.errors import WarpwatchError
from warpwatch.worker.ab.interleave import SideName
from warpwatch.worker.env.build import BuildError
from warpwatch.worker.env.prepare import Prepared, Preparer
from warpwatch.worker.git.mirror import Mirror
from warpwatch.worker.host.credentials import redacted
from warpwatch.worker.host.sandbox import Sandbox, why_unfit_for_strangers
from warpwatch.worker.measure.request import Request
from warpwatch.worker.record.commands import configured_commands


@dataclass
class Workspace:
    """The folder of one job. Repositories and commands come from the worker's own configuration."""

    project: Project
    preparer: Preparer
    folder: Path
    log: Path
    sandbox: Sandbox
    is_disposable: bool
    # It is resolved once, so that every run of the job has the same suite.
    _suite_commit: str | None = field(default=None, init=False)

    @property
    def mirror(self) -> Mirror:
        return Mirror(self.project, self.preparer.home, self.preparer.stop)

    def prepare(
        self, request: Request, environment: str, sha: str | None, branch: str | None, side: SideName = "head"
    ) -> Prepared:
        """Checks out and builds a commit, in place of the last one that was prepared for that side.

        A project without a repository has no commit. Its suite is in the folder where the worker started.
        """
        project = self.project
        request = replace(
            request, log=self.log, timeout_s=project.timeout_s, commands=configured_commands(project)
        )
        root = suite_root = self.folder / side / "checkout" if sha else Path.cwd()
        request = replace(request, sandbox=self._sandbox_for(sha, root))
        if sha:
            self.preparer.say(f"Checking out {sha} for {environment}")
            request = replace(request, commit=self.mirror.check_out(sha, branch, root), cwd=root)
        software: dict[str, str] = {}
        if project.suite_repository or project.suite_revision:
            suite_root, software["suite"] = self._check_out_suite(root)
        if project.suite is not None:
            request = replace(request, paths=[suite_root / project.suite], import_roots=[suite_root, root])
        prepared = self.preparer.prepare(request, environment, build_in=root if sha else None)
        # This comes after the build, which may generate the suite.
        if not all(path.exists() for path in request.paths):
            place = f"at {sha}" if sha and suite_root == root else f"in {project.suite_repository or root}"
            raise BuildError(f"the suite {project.suite} does not exist {redacted(place)}")
        return replace(prepared, software=software)

    def _sandbox_for(self, sha: str | None, checkout: Path) -> Sandbox:
        sandbox = self.sandbox.allowing([], [self.log])
        if not sha:
            return sandbox
        self.mirror.require(sha)
        if self.project.allow_forks and self.mirror.is_from_a_fork(sha):
            if (reason := why_unfit_for_strangers()) and not self.is_disposable:
                raise WarpwatchError(
                    f"commit {sha} is from a fork and cannot be confined here: {reason}. "
                    "If this worker is thrown away after the job, set WARPWATCH_DISPOSABLE=true"
                )
            # What a stranger leaves in a cache must not reach later jobs.
            sandbox = replace(sandbox, caches=self.folder / "caches")
        return sandbox.allowing([self.mirror.folder], [checkout, checkout.with_name("suite")])

    def _check_out_suite(self, checkout: Path) -> tuple[Path, str]:
        """Gets the suite from another revision or repository, and returns its top folder and its version.

        Runs record that version, so that a change of the suite is not blamed on a commit.
        """
        project, mirror = self.project, self.mirror
        assert project.suite is not None
        if project.suite_repository:
            mirror = replace(mirror, project=Project(repository=project.suite_repository))
        if self._suite_commit is None:
            if project.suite_repository:
                mirror.fetch()
            self._suite_commit = mirror.resolve(project.suite_revision or "main")
        if not project.suite_repository:
            return checkout, mirror.restore_path(self._suite_commit, project.suite, checkout)[:12]
        mirror.check_out(self._suite_commit, None, folder := checkout.with_name("suite"))
        return folder, self._suite_commit[:12]

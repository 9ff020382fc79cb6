"""The loop behind `warpwatch watch`: waits for a save, and measures what it touched."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Run
from warpwatch.worker.ab.gate import temporary_folder
from warpwatch.worker.ab.interleave import ProgressFactory, measure_completely
from warpwatch.worker.ab.worktrees import Worktrees
from warpwatch.worker.env.prepare import Prepared, Preparer
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.host.processes import StoppedError
from warpwatch.worker.measure.request import Request
from warpwatch.worker.measure.runner import NothingSelectedError, launcher_for
from warpwatch.worker.measure.standby import Standby
from warpwatch.worker.watch.attempts import AttemptLog, Judged, SavedAttempt
from warpwatch.worker.watch.sources import Sources, read_sources
from warpwatch.worker.watch.touched import touched_by

# The files are polled, which also works on network disks and in containers' mounts. A save has ended when
# one such interval passes with no further change.
SAVE_POLL_S = 0.05
# After an error, the imports are followed again this often. A missing module may appear in any folder.
MISSING_POLL_S = 2.0


class WatchReport(Protocol):
    def say(self, message: str) -> None: ...

    def base(self, run: Run) -> None: ...

    def attempt(self, attempt: SavedAttempt, run: Run, judged: Sequence[Judged]) -> None: ...

    def failed(self, attempt: SavedAttempt, message: str) -> None: ...


@dataclass(frozen=True)
class Watcher:
    request: Request
    environment: str
    preparer: Preparer
    open_progress: ProgressFactory
    report: WatchReport
    log: AttemptLog

    @cached_property
    def paths(self) -> list[Path]:
        return [path.resolve() for path in self.request.paths]

    @cached_property
    def checkout(self) -> Checkout | None:
        return Checkout.around(self.paths[0])

    @cached_property
    def root(self) -> Path:
        first = self.paths[0]
        root = self.checkout.root.resolve() if self.checkout else first if first.is_dir() else first.parent
        if not self.checkout and root.is_relative_to(Path.cwd().resolve()):
            # A run can import from the current folder too.
            root = Path.cwd().resolve()
        if outside := [path for path in self.paths if not path.is_relative_to(root)]:
            raise WarpwatchError(f"all that is watched must lie in {root}, and {outside[0]} does not")
        return root

    def watch(self, ref: str | None) -> None:
        """Measures the base, and then each save, until the preparer's ``stop`` is set."""
        prepared = self.preparer.prepare(self.request, self.environment)
        if ref:
            self._measure_base(ref, self._read(prepared))
        launcher = launcher_for(prepared.request, prepared.interpreter, prepared.home, prepared.stop)
        with Standby([launcher], self.request.device, runs=1) as standby:
            seen = None
            while not prepared.stop.is_set():
                sources = self._read(prepared)
                if not sources.changed_since(seen):
                    self._wait(sources)
                elif self._attempt(prepared, sources):
                    seen = sources
                    standby.fill()
                else:
                    seen = None

    def _wait(self, sources: Sources) -> None:
        has_failed = any(each.has_error for each in self.log.attempts[-1:])
        deadline = time.monotonic() + MISSING_POLL_S
        while not sources.may_have_changed() and not self.preparer.stop.wait(SAVE_POLL_S):
            if has_failed and time.monotonic() > deadline:
                return

    def _read(self, prepared: Prepared) -> Sources:
        """Waits until a save has ended, since an editor may first empty the file or move it away."""
        while True:
            roots = prepared.request.import_roots
            sources = read_sources(self.paths, self.checkout, self.root, self.preparer.home, roots)
            if self.preparer.stop.wait(SAVE_POLL_S) or not sources.were_saved():
                return sources

    def _measure_base(self, ref: str, sources: Sources) -> None:
        """The base is measured once. If that fails, saves are still compared with each other."""
        if not self.checkout:
            raise WarpwatchError(f"--against needs a git repository, and {self.paths[0]} is not in one")
        if not self.checkout.resolve(ref):
            raise WarpwatchError(f"--against {ref!r} names no commit in {self.checkout.root}")
        try:
            with temporary_folder() as folder, self.open_progress("the base") as progress:
                trees = Worktrees.create(self.checkout, ref, folder, self.preparer.home, will_build=False)
                with trees.original_paths_in_errors():
                    base = self.preparer.prepare(trees.requests(self.request)[0], self.environment)
                    run = measure_completely(base, progress)
                sources = sources.as_in(trees.base)
        except StoppedError:
            raise
        except WarpwatchError as error:
            self.report.say(f"There is no base, because {ref} could not be measured: {error}")
            return
        self.log.set_base(sources, run)
        run.notes += trees.notes
        self.report.base(run)

    def _attempt(self, prepared: Prepared, sources: Sources) -> bool:
        """Returns False if a further save, or the end of the watch, cut it short."""
        last = self.log.last_complete
        touched = touched_by(last.sources if last else None, sources)
        if last and not touched.files:
            failed = f" ({status.replace('_', ' ')})" if (status := self.log.failure(last)) else ""
            self.report.say(f"The code is that of attempt {last.number}{failed}, so nothing was measured.")
            return True
        sources.remove_bytecode(sources.contents)
        paths = self.request.paths if touched.is_everything else [self.root / name for name in touched.files]
        run, failure = None, WarpwatchError("nothing was measured")
        with _until_saved(sources, prepared.stop) as stop, self.open_progress("the working tree") as progress:
            try:
                run = replace(prepared, stop=stop).measure(
                    progress, paths=paths, benchmarks=touched.benchmarks
                )
            except WarpwatchError as error:
                failure = error
        # The process may have imported some files before a save and others after it.
        if stop.is_set() or sources.were_saved():
            return False
        if run:
            judged = self.log.add_run(sources, touched, run)
            self.report.attempt(self.log.attempts[-1], run, judged)
        elif touched.is_everything or not isinstance(failure, NothingSelectedError):
            self.report.failed(self.log.add(sources, "error"), str(failure))
        else:
            self.report.say("The edit touches none of the selected cases.")
        return True


@contextmanager
def _until_saved(sources: Sources, stop: threading.Event) -> Iterator[threading.Event]:
    """Yields an event that is set by the next save, so that nobody waits for code that is out of date."""
    saved, ended = threading.Event(), threading.Event()

    def poll() -> None:
        while not ended.wait(2 * SAVE_POLL_S):
            if stop.is_set() or sources.were_saved():
                saved.set()

    (thread := threading.Thread(target=poll)).start()
    try:
        yield saved
    finally:
        ended.set()
        thread.join()

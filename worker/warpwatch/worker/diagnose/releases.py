"""Bisects the releases between the two sides of an upgrade, for the first one that is slow."""

import re
import sys
from dataclasses import replace

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from warpwatch.analysis.changepoints.bisection import Bisection
from warpwatch.analysis.compare.likeness import has_change
from warpwatch.schema.answers.diagnosis import Experiment, ExperimentOutcome, Trial
from warpwatch.schema.config.file import Environment
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.values import storable_text
from warpwatch.worker.diagnose.trials import UNCHANGED, Study, TrialResult, got_worse
from warpwatch.worker.env.environments import prepare_interpreter
from warpwatch.worker.env.prepare import Prepared
from warpwatch.worker.host.credentials import redacted
from warpwatch.worker.host.processes import StoppedError, run_to_end


def bisect_releases(study: Study) -> Experiment:
    if (upgrade := _upgrade(study)) is None:
        conclusion = "This is no upgrade of Triton, or of one package that an environment installs."
        return Experiment(name="releases", outcome="skipped", conclusion=conclusion)
    package, old, new = upgrade
    between = [str(each) for each in _published(study.head.prepared, package) if old < each < new]
    search, trials = Bisection([str(old), *between, str(new)]), {}
    while version := search.next_commit():
        trials[version], is_slow = _measure(study, package, version)
        search.record(version, is_slow)
    good, bad = search.ends
    base, head = study.both_sides(f", {package} {old}", f", {package} {new}")
    listed = [base, *(trials[each] for each in between if each in trials), head]
    conclusion = f"The first {'slow' if study.is_timed else 'such'} release is {package} {bad}, after {good}."
    if unknown := [each for each in between if Version(good) < Version(each) < Version(bad)]:
        conclusion = (
            f"It got slow after {package} {good} and by {bad}. {', '.join(unknown)} could not be measured."
        )
    outcome: ExperimentOutcome = "failed" if unknown and unknown == between else "found"
    return Experiment(name="releases", outcome=outcome, conclusion=conclusion, trials=listed)


def _upgrade(study: Study) -> tuple[str, Version, Version] | None:
    """Returns the package and its two versions. torch is left out, since it needs its own dependencies."""
    if study.base.run.commit != study.head.run.commit:
        return None
    before, after = map(_versions, (study.base, study.head))
    installed = {
        name for side in (study.base, study.head) for name in side.prepared.interpreter.overlay_versions()
    }
    moved = [name for name in ("triton", *installed) if before.get(name, "") != after.get(name, "")]
    if not moved or (moved[0] != "triton" and (len(moved) > 1 or moved == ["torch"])):
        return None
    try:
        old, new = (Version(Version(side.get(moved[0], "")).public) for side in (before, after))
    except InvalidVersion:
        return None
    return (moved[0], old, new) if old < new else None


def _versions(side: TrialResult) -> dict[str, str]:
    imported = {str(canonicalize_name(name)): version for name, version in side.run.software.items()}
    return side.prepared.interpreter.overlay_versions() | imported


def _published(prepared: Prepared, package: str) -> list[Version]:
    options = ["--no-input", "--disable-pip-version-check", "--retries", "1"]
    done = run_to_end([sys.executable, "-m", "pip", "index", "versions", *options, package], prepared.stop)
    if not (listed := re.search(r"^Available versions: (.+)", done.output, re.MULTILINE)):
        raise WarpwatchError(redacted(f"pip could not list the releases of {package}: {done.last_lines(1)}"))
    return sorted(map(Version, listed[1].split(", ")))


def _measure(study: Study, package: str, version: str) -> tuple[Trial, bool | None]:
    """Returns the trial, and whether the release is slow. That is None if it could not be measured."""
    head, name = study.head.prepared, f"{package} {version}"
    environment = Environment(python=head.interpreter.python, requirements=[f"{package}=={version}"])
    try:
        with study.open_progress(name) as progress:
            interpreter = prepare_interpreter(name, environment, head.home, progress.say, head.stop)
        # The release precedes the head's own packages, which stay as they are.
        roots = [*filter(None, [interpreter.overlay]), *head.request.import_roots]
        prepared = replace(head, interpreter=interpreter, request=replace(head.request, import_roots=roots))
        seen = study.observe(prepared, name, UNCHANGED)
    except StoppedError:
        raise
    except WarpwatchError as error:
        return Trial(label=name, status="error", message=storable_text(str(error), 1000)), None
    pair, trial = seen.against(study.base), study.trial(name, seen)
    if trial.message:
        return trial, None
    if study.is_timed:
        return trial, has_change(pair, study.pair)
    # As with times, a release has the change if it is nearer to the head than to the base.
    before, after = (each.spill_bytes or 0 for each in study.both_sides())
    return trial, (trial.spill_bytes or 0) > (before + after) / 2 if after > before else got_worse(pair)

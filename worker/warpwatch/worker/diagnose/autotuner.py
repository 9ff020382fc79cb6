"""Holds the head's autotuners to the base's choices, and compares what each side was compiled for."""

from warpwatch.schema.answers.diagnosis import Experiment
from warpwatch.schema.run import FAILURES
from warpwatch.units.formatting import ARROW, percent
from warpwatch.worker.diagnose.trials import CLEARS, TOO_SMALL, Study


def hold_autotuner(study: Study) -> Experiment:
    details = _specialization_changes(study)
    if details is None:
        arguments = "No Triton kernel is on both sides, so no arguments were compared."
    elif details:
        arguments = "The kernel was compiled for other arguments."
    else:
        arguments = "The arguments are specialised alike."
    found = Experiment(
        name="autotuner", outcome="found" if details else "cleared", conclusion="", details=details or []
    )
    old, new = study.base.as_tuned, study.head.as_tuned
    if study.kernel and study.base_kernel in old["autotune"]:
        old["autotune"][study.kernel] = old["autotune"][study.base_kernel]
    shared = old["autotune"].keys() & new["autotune"].keys()
    if all(old["autotune"][name] == new["autotune"][name] for name in shared):
        tuner = (
            "The autotuner chose the same on both sides."
            if shared
            else "No kernel is autotuned on both sides."
        )
        found.conclusion = f"{tuner} {arguments}"
        return found
    held = study.observe(study.head.prepared, "the head, with the old choice", old)
    trial = study.trial("head, with the base's choice", held)
    found.trials = [*study.both_sides(), trial]
    if trial.status in FAILURES or any(
        held.as_tuned["autotune"].get(name) != old["autotune"][name] for name in shared
    ):
        found.outcome = "failed"
        tuner = f"The head could not run the base's choice{f' ({trial.message})' if trial.message else ''}."
    elif not study.is_timed:
        found.outcome, tuner = "found", "The autotuner chose differently."
    elif trial.won_back is None or CLEARS <= trial.won_back < study.noise:
        found.outcome = "found" if details else "failed"
        tuner = f"The autotuner chose differently. Its old choice may be faster, but {TOO_SMALL}."
    elif trial.won_back >= CLEARS:
        found.outcome = "found"
        tuner = f"The autotuner chose differently, and its old choice wins back {percent(trial.won_back)}."
    else:
        tuner = "The autotuner chose differently, but its old choice does not win the time back."
    found.conclusion = f"{tuner} {arguments}"
    return found


def _specialization_changes(study: Study) -> list[str] | None:
    """A constant that the autotuner chose is left out, since that is reported as its choice."""
    old, new = map(study.captured_of, (study.base, study.head))
    if not old or not new:
        return None
    tuned = {name for config in (*old["configs"], *new["configs"]) for name in config}
    return [
        f"{name}: {before} {ARROW} {after}"
        for name, before in old["specialization"].items()
        if (after := new["specialization"].get(name, before)) != before and name not in tuned
    ]

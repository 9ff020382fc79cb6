"""Names the first stage of the compiler whose code differs between the sides."""

from warpwatch.analysis.kernels.stages import diff_stages
from warpwatch.schema.answers.diagnosis import Experiment
from warpwatch.worker.diagnose.trials import Study, TrialResult

MOST_CHANGES = 4


def compare_stages(study: Study) -> Experiment:
    old, new = map(study.kernel_of, (study.base, study.head))
    if not old or not new:
        return Experiment(name="stages", outcome="skipped", conclusion="No Triton kernel is on both sides.")
    if old.binary_hash == new.binary_hash:
        conclusion = f"The machine code of {new.name} is the same on both sides."
        return Experiment(name="stages", outcome="cleared", conclusion=conclusion)
    same_triton = study.base.run.software.get("triton") == study.head.run.software.get("triton")
    # Triton gives each ptxas the newest PTX that it knows, so the code before ptxas can differ a little too.
    same_compiler = (
        same_triton and len({side.ptxas and side.ptxas[1] for side in (study.base, study.head)}) == 1
    )
    diffs = diff_stages(
        _listings(study, study.base), _listings(study, study.head), same_compiler=same_compiler
    )
    details = []
    for diff in diffs:
        details.append(f"{diff.stage}: {_listed(diff.changes) or 'the same in substance'}")
        details += [f"{diff.stage}, hot loop: {_listed(diff.in_hot_loop)}"] * bool(diff.in_hot_loop)
    if (first := next((diff for diff in diffs if diff.differs), None)) is None:
        amount = "" if same_compiler else " by a quarter"
        conclusion = (
            f"The machine code of {new.name} differs, but no count of its operations changes{amount}."
        )
        return Experiment(name="stages", outcome="cleared", conclusion=conclusion, details=details)
    conclusion = f"The code of {new.name} first differs in {first.stage}."
    # The last stage shows best what the difference costs. A loop that only shrank explains no slowdown.
    if last := next((diff for diff in reversed(diffs) if diff.hot_loop_grew), None):
        conclusion += f" The hot loop of its {last.stage} has {_listed(last.in_hot_loop)}."
    elif diffs[-1].changes:
        conclusion += f" Its {diffs[-1].stage} has {_listed(diffs[-1].changes)}."
    return Experiment(name="stages", outcome="found", conclusion=conclusion, details=details)


def _listings(study: Study, side: TrialResult) -> dict[str, str]:
    kernel, captured = study.kernel_of(side), study.captured_of(side)
    return (kernel.code if kernel else {}) | (captured["code"] if captured else {})


def _listed(changes: list[str]) -> str:
    more = [f"and {len(changes) - MOST_CHANGES} more"] * (len(changes) > MOST_CHANGES)
    return "; ".join([*changes[:MOST_CHANGES], *more])

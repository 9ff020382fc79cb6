"""Assembles each side with the other's ptxas, to tell a change in Triton from one in NVIDIA's assembler."""

from warpwatch.schema.answers.diagnosis import Experiment, Trial
from warpwatch.units.formatting import ARROW, percent
from warpwatch.worker.diagnose.trials import CLEARS, EXPLAINS, TOO_SMALL, Study, TrialResult


def swap_ptxas(study: Study) -> Experiment:
    old, new = study.base.ptxas, study.head.ptxas
    if not old or not new:
        return Experiment(
            name="ptxas", outcome="skipped", conclusion="Triton ran no ptxas on one of the sides."
        )
    if old[1] == new[1]:
        return Experiment(name="ptxas", outcome="cleared", conclusion=f"Both sides use ptxas {old[1]}.")
    base, head = study.both_sides(f", with its own ptxas {old[1]}", f", with its own ptxas {new[1]}")
    swapped_base, swapped_head = (
        _swapped(study, "base", study.base, new),
        _swapped(study, "head", study.head, old),
    )
    trials = [base, swapped_base, head, swapped_head]
    found = Experiment(name="ptxas", outcome="found", conclusion="", trials=trials)
    # Each swap gives the share of the loss that goes with the assembler.
    shares = [] if swapped_head.won_back is None else [swapped_head.won_back]
    shares += [] if swapped_base.won_back is None else [1 - swapped_base.won_back]
    change, spills = f"ptxas {old[1]} {ARROW} {new[1]}", _spill_words(swapped_head, head)
    if failed := next((each for each in (swapped_head, swapped_base) if each.message and not shares), None):
        found.outcome, found.conclusion = "failed", f"The assemblers could not be swapped: {failed.message}"
    elif not study.is_timed:
        found.outcome = "found" if spills else "skipped"
        found.conclusion = f"The sides differ in {change}, whose effect was not timed.{spills}"
    elif not shares or CLEARS <= max(shares) < study.noise:
        found.outcome, found.conclusion = "failed", f"It may be {change}, but {TOO_SMALL}.{spills}"
    elif max(shares) < CLEARS:
        found.outcome = "cleared"
        found.conclusion = f"It is not {change}: each side keeps its time with the other's ptxas."
        if min(shares) <= -CLEARS:
            found.conclusion = f"It is not {change}: the swaps only widen the gap."
        if len(shares) == 1:
            found.conclusion = f"It is not {change}, as far as the one swap that worked can tell."
    elif min(shares) >= EXPLAINS:
        found.conclusion = f"It is {change}: the time goes with the assembler.{spills}"
    else:
        amounts = " and ".join(percent(min(max(each, 0), 1)) for each in shares)
        found.conclusion = f"It is partly {change}: the swaps move {amounts} of the lost time.{spills}"
    return found


def _swapped(study: Study, name: str, side: TrialResult, ptxas: tuple[str, str]) -> Trial:
    path, version = ptxas
    label = f"{name}, with ptxas {version}"
    seen = study.observe(side.prepared, f"the {label}", side.as_tuned, path)
    if seen.result.message:
        return study.trial(label, seen)
    if not seen.ptxas or seen.ptxas[1] != version:
        ran = f"ptxas {seen.ptxas[1]}" if seen.ptxas else "no ptxas"
        return Trial(label=label, status="error", message=f"Triton ran {ran} instead")
    captured, own, usual = study.captured_of(seen), study.kernel_of(seen), study.kernel_of(side)
    if captured and not captured["takes_options"] and own and usual and own.binary_hash == usual.binary_hash:
        return Trial(
            label=label, status="error", message="torch.compile may have used the kernel in its cache"
        )
    return study.trial(label, seen)


def _spill_words(with_old: Trial, with_new: Trial) -> str:
    before, after = with_old.spill_bytes, with_new.spill_bytes
    if before is None or after is None or after <= before:
        return ""
    return f" It takes the head's spills from {before:,} to {after:,} bytes a thread."

"""Splits the change of a program's step into parts that add up to it: kernels, and idle time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

from warpwatch.analysis.compare.measurement import Reading, SeriesKey
from warpwatch.analysis.compare.verdicts import THRESHOLD_PERCENT, judge_readings, threshold_percent
from warpwatch.analysis.series.points import median_of_known
from warpwatch.schema.answers.comparison import Cause, Outcome, Pair, StepAccount, StepChange, StepChangeKind
from warpwatch.schema.config.file import Thresholds
from warpwatch.schema.profiles import PROFILERS, total_of
from warpwatch.schema.run import usual_mean
from warpwatch.schema.values import params_label
from warpwatch.units import formatting
from warpwatch.units.formatting import ARROW

ALL_KERNELS = "all kernels"
_MOST_CAUSES = 3
# Nsight Compute profiles the launches that it is told to, so their sum is not the program's time.
_WHOLE_PROGRAM = set(PROFILERS) - {"ncu"}


class JudgedPair(NamedTuple):
    """A pair with the readings of its sides, oldest first."""

    pair: Pair
    base: Sequence[Reading]
    head: Sequence[Reading]


class ProfileAccount(NamedTuple):
    """``pairs`` has the profiles' total, if that is judged."""

    account: StepAccount
    pairs: list[Pair]
    notes: list[str]


class _Load(NamedTuple):
    """What a kernel adds to a step."""

    launches: float = 0
    total_ns: float = 0

    @property
    def each_ns(self) -> float:
        return self.total_ns / self.launches

    def plus(self, other: "_Load") -> "_Load":
        return _Load(self.launches + other.launches, self.total_ns + other.total_ns)


@dataclass
class _Kernel:
    name: str
    case: str
    base: _Load
    head: _Load
    # Whether a comparison of its launches' times found more than noise.
    has_changed: bool

    def add(self, other: "_Kernel") -> None:
        self.base, self.head = self.base.plus(other.base), self.head.plus(other.head)
        self.has_changed |= other.has_changed


def excuse_negligible(judged: Sequence[JudgedPair]) -> None:
    """Keeps kernels that cannot matter from leaving a comparison without an answer.

    One that ran only while the program started was cold, so it gets no verdict either.
    """
    for each in negligible_pairs(judged):
        each.pair.inconclusive = False
        if is_outside_the_steps(each) and each.pair.verdict in ("slower", "faster"):
            each.pair.verdict = "unsure"


def step_accounts(judged: Sequence[JudgedPair]) -> list[StepAccount]:
    """Accounts for each step that both sides have. The step's own pairs get its largest parts as causes."""
    steps = defaultdict(list)
    for each in judged:
        if step := (each.head or each.base)[-1].step:
            steps[step["name"]].append((step["part"], each))
            each.pair.step_change_ns = _total_ns(each.head, each.pair.head) - _total_ns(
                each.base, each.pair.base
            )
    accounts = []
    for name, parts in steps.items():
        own = {part: each.pair for part, each in parts if part != "kernel"}
        times = {
            part: (pair.base.time_ns, pair.head.time_ns)
            for part, pair in own.items()
            if pair.base and pair.base.time_ns and pair.head and pair.head.time_ns
        }
        if "gpu" not in times or own["gpu"].ratio is None:
            continue
        middles = next([*map(middle_runs, each[1:])] for part, each in parts if part == "gpu")
        kernels = (each for part, each in parts if part == "kernel")
        changes = _changes(
            [_kernel(each.pair, "step", *map(_in_step, each[1:], middles)) for each in kernels]
        )
        changes += _overlap(middles)
        gpu_change_ns = times["gpu"][1] - times["gpu"][0]
        if abs(rest_ns := gpu_change_ns - sum(each.change_ns for each in changes)) >= 1:
            changes.append(_change("rest", rest_ns, "variation between the steps"))
        _explain(own["gpu"], changes)
        if "wall" in times:
            old, new = (max(wall - gpu, 0) for wall, gpu in zip(times["wall"], times["gpu"], strict=True))
            words = (
                f"the GPU waits for the host {formatting.duration(old)} {ARROW} {formatting.duration(new)}"
            )
            changes.append(_change("idle", times["wall"][1] - times["wall"][0] - gpu_change_ns, words))
            _explain(own["wall"], changes)
        whole = "wall" if "wall" in times else "gpu"
        accounts.append(account := _account(name, own[whole], *times[whole], changes))
        if whole == "wall":
            account.gpu_verdict, account.gpu_ratio = own["gpu"].verdict, own["gpu"].ratio
    return accounts


def middle_runs(side: Sequence[Reading]) -> list[Reading]:
    """A side's time is the median of its runs, so it is these one or two runs that the parts add up to."""
    ordered = sorted((each for each in side if each.time_ns), key=lambda each: each.time_ns or 0)
    return ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]


def _overlap(middles: Sequence[Sequence[Reading]]) -> Iterator[StepChange]:
    old, new = (median_of_known([each.step.get("overlap_ns") for each in side]) for side in middles)
    if old is not None and new is not None:
        words = f"kernels run side by side for {formatting.duration(old)} {ARROW} {formatting.duration(new)}"
        yield _change("overlap", old - new, words)


def profile_account(judged: Sequence[JudgedPair], thresholds: Thresholds | None) -> ProfileAccount | None:
    """Accounts for two profiles that have no steps, such as two summaries from Nsight Systems.

    If their launches differ in number, no kernel's own time shows that. Their total is then judged.
    """
    sides = next((each.base[-1], each.head[-1]) for each in judged if each.base and each.head)
    if any(each.run.source not in _WHOLE_PROGRAM for each in sides):
        return None
    if any((each.head or each.base)[-1].step for each in judged):
        return None
    kernels: dict[tuple[str, str], _Kernel] = {}
    for kernel in map(_in_profile, judged):
        if (first := kernels.setdefault((kernel.name, kernel.case), kernel)) is not kernel:
            first.add(kernel)
    totals = [sum(each.base.total_ns for each in kernels.values())]
    totals.append(sum(each.head.total_ns for each in kernels.values()))
    if not all(totals):
        return None
    old, new = ([_total_reading(side, total)] for side, total in zip(sides, totals, strict=True))
    pair = judge_readings(old, new, None, threshold_percent(thresholds, ALL_KERNELS))
    changes, notes = _changes(list(kernels.values())), []
    if pair.verdict in ("slower", "faster") and _is_another_length(list(kernels.values())):
        pair.verdict = "unsure"
        notes.append(
            "Nearly every kernel was launched more often on one side, as in a longer run of one program. "
            "The totals are therefore not judged."
        )
    _explain(pair, changes)
    differ = any(each.base.launches != each.head.launches for each in kernels.values())
    return ProfileAccount(_account(ALL_KERNELS, pair, totals[0], totals[1], changes), [pair] * differ, notes)


def negligible_pairs(judged: Sequence[JudgedPair]) -> Iterator[JudgedPair]:
    """Yields a program's kernels that cannot have cost a step much, even at the end of their interval.

    A very short kernel's time is never sure, and need not be.
    """
    wholes = [each.base[-1] for each in judged if each.base and each.base[-1].step.get("part") == "gpu"]
    steps_ns = {each.step["name"]: each.time_ns or 0 for each in wholes}
    all_steps_ns = sum(each.step["steps"] * (each.time_ns or 0) for each in wholes)
    for each in judged:
        if not (steps_ns and each.pair.interval and each.pair.base and each.pair.base.time_ns):
            continue
        if (step := each.base[-1].step).get("part") == "kernel" and step["name"] in steps_ns:
            total_ns, step_ns = _total_ns(each.base, each.pair.base), steps_ns[step["name"]]
        elif is_outside_the_steps(each):
            # It ran once for all the steps, so it is held against all of them.
            total_ns, step_ns = sum(each.base[-1].samples_ns), all_steps_ns
        else:
            continue
        if total_ns * (each.pair.interval[1] - 1) < step_ns * THRESHOLD_PERCENT / 100:
            yield each


def is_outside_the_steps(judged: JudgedPair) -> bool:
    reading = (judged.base or judged.head)[-1]
    return not reading.step and reading.series.method == "trace" and "step" in judged.pair.params


def _total_ns(side: Sequence[Reading], outcome: Outcome | None) -> float:
    """The time of all of a series' launches in one step."""
    if not (outcome and outcome.time_ns):
        return 0
    return outcome.time_ns * fmean(each.step.get("launches", 1) for each in side)


def _in_step(side: Sequence[Reading], wholes: Sequence[Reading]) -> _Load:
    """Averages a kernel over the very runs and steps that give the step's GPU time, which ``wholes`` hold."""
    load, by_run = _Load(), {each.run.id: each for each in side}
    for whole in wholes:
        if (own := by_run.get(whole.run.id)) and own.time_ns:
            in_every_step = len(own.samples_ns) == len(whole.samples_ns)
            time_ns = usual_mean(own.samples_ns, whole.samples_ns) if in_every_step else own.time_ns
            launches = own.step.get("launches", 1) / len(wholes)
            load = load.plus(_Load(launches, launches * time_ns))
    return load


def _in_profile(judged: JudgedPair) -> _Kernel:
    def load(reading: Reading) -> _Load:
        counters = reading.kernels[0].get("counters", {}) if reading.kernels else {}
        return _Load(*total_of(counters, reading.samples_ns))

    return _kernel(judged.pair, "launch", *(load(side[-1]) if side else _Load() for side in judged[1:]))


def _kernel(pair: Pair, without: str, base: _Load, head: _Load) -> _Kernel:
    case = params_label({axis: value for axis, value in pair.params.items() if axis != without})
    return _Kernel(pair.benchmark, case, base, head, pair.verdict in ("slower", "faster"))


def _changes(kernels: Sequence[_Kernel]) -> list[StepChange]:
    """The changes add up to that of the kernels' total time."""
    unpaired, changes, steady = defaultdict(list), list[StepChange](), list[float]()
    for each in kernels:
        if not (each.base.launches and each.head.launches):
            unpaired[each.name].append(each)
            continue
        by_time_ns = (each.head.each_ns - each.base.each_ns) * each.base.launches
        if each.has_changed:
            words = f" {ARROW} ".join(formatting.duration(side.each_ns) for side in (each.base, each.head))
            changes.append(_change("time", by_time_ns, f"takes {words} a launch", each))
        else:
            steady.append(by_time_ns)
        if more := each.head.launches - each.base.launches:
            changes.append(_change("launches", more * each.head.each_ns, _launch_words(each), each))
    changes += [change for same in unpaired.values() for change in _unpaired(same)]
    if steady:
        words = f"{formatting.count(len(steady), 'kernel')} whose times are within their noise"
        changes.append(_change("noise", sum(steady), words))
    return changes


def _unpaired(same: Sequence[_Kernel]) -> Iterator[StepChange]:
    """A kernel that has both lost and gained series ran on other shapes, or at other places."""
    together = replace(same[0], case=same[0].case if len(same) == 1 else "")
    for each in same[1:]:
        together.add(each)
    old, new = together.base, together.head
    change_ns = new.total_ns - old.total_ns
    if old.launches and new.launches:
        counts = "" if old.launches == new.launches else f", and {_launch_words(together)}"
        yield _change("shapes", change_ns, f"runs on other shapes or at other places{counts}", together)
    elif new.launches:
        yield _change("appeared", change_ns, f"is new, with {_count(new.launches)}", together)
    elif old.launches:
        yield _change("went", change_ns, f"is gone, with its {_count(old.launches)}", together)


def _count(launches: float) -> str:
    return f"{round(launches, 2):,.12g} launch{'' if launches == 1 else 'es'}"


def _launch_words(kernel: _Kernel) -> str:
    return f"has {round(kernel.base.launches, 2):,.12g} {ARROW} {_count(kernel.head.launches)}"


def _change(kind: StepChangeKind, change_ns: float, words: str, kernel: _Kernel | None = None) -> StepChange:
    if kernel is None:
        return StepChange(kind=kind, change_ns=change_ns, text=words)
    text = f"{formatting.shortened(kernel.name, 60)} {words}"
    text += f" ({formatting.shortened(kernel.case, 120)})" * bool(kernel.case)
    return StepChange(kind=kind, change_ns=change_ns, text=text, kernel=kernel.name)


def _account(name: str, pair: Pair, base_ns: float, head_ns: float, changes: list[StepChange]) -> StepAccount:
    ordered = sorted((each for each in changes if each.change_ns), key=lambda each: -abs(each.change_ns))
    return StepAccount(step=name, verdict=pair.verdict, base_ns=base_ns, head_ns=head_ns, changes=ordered)


def _explain(pair: Pair, changes: Sequence[StepChange]) -> None:
    """A cause points the same way as the pair's change, and is at least a tenth of it."""
    if not (pair.base and pair.base.time_ns and pair.head and pair.head.time_ns):
        return
    whole_ns = pair.head.time_ns - pair.base.time_ns
    large = [each for each in changes if whole_ns and each.change_ns / whole_ns >= 0.1]
    large.sort(key=lambda each: -abs(each.change_ns))
    if pair.verdict != "same" or abs((pair.ratio or 1) - 1) >= pair.threshold_percent / 100:
        pair.causes[:0] = [
            Cause(
                kind="step",
                name=each.kind,
                kernel=each.kernel,
                text=f"{formatting.duration_change(each.change_ns)}: {each.text}",
            )
            for each in large[:_MOST_CAUSES]
            if each.kind not in ("noise", "rest")
        ]


def _total_reading(like: Reading, total_ns: float) -> Reading:
    series = SeriesKey.of(ALL_KERNELS, {}, "gpu", None, None, None)
    return Reading(like.run, None, series, "ok", [total_ns], {}, total_ns, None, None, None, None)


def _is_another_length(kernels: Sequence[_Kernel]) -> bool:
    """Whether most kernels, with nearly all of the time, had their launches change in one direction."""
    paired = [each for each in kernels if each.base.launches and each.head.launches]
    whole_ns = sum(each.base.total_ns for each in paired)
    for sign in (1, -1):
        moved = [each for each in paired if sign * (each.head.launches - each.base.launches) > 0]
        if 2 * len(moved) > len(paired) and sum(each.base.total_ns for each in moved) >= 0.9 * whole_ns:
            return True
    return False

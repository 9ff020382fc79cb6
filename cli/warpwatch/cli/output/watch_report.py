"""Prints what `warpwatch watch` finds after each save, and its list of attempts at the end."""

from collections.abc import Sequence

from rich import box
from rich.table import Column, Table
from rich.text import Text

from warpwatch.analysis.compare.report import phrases
from warpwatch.cli.output import short_report as short
from warpwatch.cli.output.terminal import console, printable
from warpwatch.schema.answers.comparison import REGRESSIONS
from warpwatch.schema.run import Run
from warpwatch.units import formatting
from warpwatch.worker.ab.worktrees import short_list
from warpwatch.worker.watch.attempts import AttemptLog, Judged, SavedAttempt

WAITING = "Waiting for a save."
OTHER_TASK = "The inputs, the reference or the tolerance of a case differ from those of {}."


class TerminalWatchReport:
    def __init__(self, ref: str | None) -> None:
        self._ref, self._out = ref, console()
        self._noted: set[str] = set()

    def _print(self, text: str, style: str = "", indent: int = 0) -> None:
        self._out.print(" " * indent + short.short_line(text), style=style, soft_wrap=True)

    def say(self, message: str) -> None:
        self._print(message, "dim")

    def base(self, run: Run) -> None:
        commit = f" ({run.commit.sha[:7]})" if run.commit else ""
        self._print(f"The base is {self._ref}{commit}, on {run.machine.device}.", "bold")
        for line in short.failure_lines(run.results):
            self._print(line, "yellow", 2)
        self._print_new_notes(run)

    def attempt(self, attempt: SavedAttempt, run: Run, judged: Sequence[Judged]) -> None:
        self._print_title(attempt)
        # A failure that this edit did not touch is still a failure of this attempt.
        for line in short.failure_lines(attempt.results.values()):
            self._print(line, "bold red", 2)
        for line in short.failure_lines((each.result for each in judged), ["skipped"]):
            self._print(line, "dim", 2)
        passed = [each for each in judged if each.result.status in ("ok", "compiled")]
        shown = passed if len(passed) <= short.MOST_LINES else list(filter(_is_notable, passed))
        wrong = {
            (each.benchmark, each.provider) for each in attempt.results.values() if each.status == "wrong"
        }
        for each in shown:
            self._print_judged(each, (each.result.benchmark, each.result.provider) in wrong)
        if len(passed) > len(shown):
            self._print(f"{len(passed) - len(shown):,} more results show no change.", "dim", 2)
        if any(each.last and each.last.is_other_task for each in judged):
            self._print(OTHER_TASK.format("the last save"), "yellow", 2)
        if any(each.base and each.base.is_other_task for each in judged):
            self._print(OTHER_TASK.format(self._ref), "yellow", 2)
        self._print_new_notes(run)
        self.say(WAITING)

    def failed(self, attempt: SavedAttempt, message: str) -> None:
        self._print_title(attempt)
        self._print(f"error: {message}", "bold red", 2)
        self.say(WAITING)

    def _print_title(self, attempt: SavedAttempt) -> None:
        self._out.print()
        self._print(f"Attempt {attempt.number}: {_edit_words(attempt)}", "bold")

    def _print_judged(self, judged: Judged, is_wrong_elsewhere: bool) -> None:
        result, last, base = judged
        figure = f"{short.subject(result)}: {short.result_figure(result)}{short.cautions(result.flags)}"
        sides = {lead: each for lead, each in (("", last), (f"against {self._ref}: ", base)) if each}
        words = [
            short.change_words(each.pair, each.is_other_task or is_wrong_elsewhere) for each in sides.values()
        ]
        is_worse = (first := last or base) and first.pair.verdict in REGRESSIONS
        style = "red" if is_worse else "green" * any(each.startswith("faster") for each in words[:1])
        self._print(
            "; ".join([figure, *(lead + each for lead, each in zip(sides, words, strict=True))]), style, 2
        )
        for lead, (pair, _) in sides.items():
            if phrases.is_notable(pair) and (cause := short.first_cause(pair)):
                self._print(lead + cause, "dim", 6)
                break

    def _print_new_notes(self, run: Run) -> None:
        for note in [*run.notes, *short.result_notes(run)]:
            if note not in self._noted:
                self._noted.add(note)
                self._print(note, "dim", 2)


def _is_notable(judged: Judged) -> bool:
    return not judged.last or any(
        each and phrases.is_notable(each.pair) for each in (judged.last, judged.base)
    )


def _edit_words(attempt: SavedAttempt) -> str:
    return short_list(attempt.changed) or "the code as it was"


def print_attempts(log: AttemptLog) -> None:
    times, best = log.times_ns(), log.best()
    first_ns = next(iter(times.values()), None)
    figures = (Column(label, justify="right", no_wrap=True) for label in ("Time", "Change"))
    table = Table("Attempt", "Saved", "Edit", *figures, "", box=box.SIMPLE_HEAD, pad_edge=False)
    for attempt in log.attempts:
        time_ns, failure = times.get(attempt.number), log.failure(attempt)
        remarks = ["best"] * (attempt is best) + ["unchecked"] * (not attempt.is_checked)
        remarks += ["not comparable"] * bool(times and not time_ns)
        table.add_row(
            str(attempt.number),
            f"{attempt.saved_at.astimezone():%H:%M:%S}",
            Text(printable(_edit_words(attempt))),
            formatting.duration(time_ns),
            formatting.change(time_ns / first_ns if time_ns and first_ns else None),
            Text(failure.replace("_", " "), "red") if failure else ", ".join(remarks),
        )
    console().print(table)

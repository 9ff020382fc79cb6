"""Prints a diagnosis: each case's causes, and then what each experiment showed, with its times."""

from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from warpwatch.analysis.compare.report import phrases
from warpwatch.analysis.compare.report.diagnosis import MOST_CAUSES, TRIAL_COLUMNS, case_title, trial_cells
from warpwatch.cli.output.compare_table import print_sides
from warpwatch.cli.output.terminal import console, one_line
from warpwatch.schema.answers.diagnosis import TITLES, Diagnosis, Experiment, ExperimentOutcome

_STYLES: dict[ExperimentOutcome, str] = {
    "found": "bold",
    "cleared": "green",
    "skipped": "dim",
    "failed": "yellow",
}


def print_diagnosis(diagnosis: Diagnosis) -> None:
    out = console()
    print_sides(out, diagnosis.base, diagnosis.head, diagnosis.notes)
    for case in diagnosis.cases:
        out.print(f"\n{one_line(case_title(case))}", style="bold red", soft_wrap=True)
        for cause in phrases.cause_words(case.pair, MOST_CAUSES):
            out.print(f"  {one_line(cause)}", soft_wrap=True)
        for experiment in case.experiments:
            title = (f"{TITLES[experiment.name]}: {experiment.outcome}.", _STYLES[experiment.outcome])
            out.print(Text.assemble("\n  ", title, " ", one_line(experiment.conclusion)), soft_wrap=True)
            for detail in experiment.details:
                out.print(f"    {one_line(detail)}", style="dim", soft_wrap=True)
            if experiment.trials:
                out.print(Padding(_trials(experiment), (0, 0, 0, 4), expand=False))


def _trials(experiment: Experiment) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for label in TRIAL_COLUMNS:
        is_text = label in (TRIAL_COLUMNS[0], TRIAL_COLUMNS[-1])
        table.add_column(label, justify="left" if is_text else "right", no_wrap=not is_text, overflow="fold")
    for trial in experiment.trials:
        table.add_row(*(Text(one_line(cell)) for cell in trial_cells(trial)))
    return table

"""`warpwatch status`: says whether anything is slower or broken now."""

from collections.abc import Iterator
from typing import Annotated

import typer

from warpwatch.cli.output.terminal import print_line
from warpwatch.cli.support.options import AsJson, checked_name
from warpwatch.cli.support.wiring import configured_client
from warpwatch.schema.alerts import Change
from warpwatch.schema.answers.status import ProjectStatus, StatusVerdict

EXIT_STATUS: dict[StatusVerdict, int] = {"ok": 0, "regressed": 1, "incomplete": 2, "no_data": 2}
_MAX_LINES = 20


def status(
    project: Annotated[
        str | None, typer.Option(callback=checked_name, help="Default: all but the recorded example.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say whether anything is slower or broken. Exits with 1 if so, and with 2 if it cannot tell."""
    with configured_client() as client:
        answer = client.status(project)
    if as_json:
        typer.echo(answer.model_dump_json())
    else:
        for line in status_lines(answer):
            print_line(line.replace("\n", " "))
    raise typer.Exit(EXIT_STATUS[answer.verdict])


def status_lines(answer: ProjectStatus) -> Iterator[str]:
    from warpwatch.analysis.changepoints.blame import change_words, series_words

    yield answer.headline
    yield from answer.notes
    yield from (each.text for each in answer.slow_runs)
    broken = {each.series_id for each in answer.regressions if each.kind == "broke"}
    failures = [each for each in answer.failures if each.series_id not in broken]
    for listed, total, label in (
        (answer.regressions, len(answer.regressions), ""),
        (failures, len(failures), "failed"),
        (answer.unmeasured, answer.counts.unmeasured, "not measured"),
    ):
        for each in listed[:_MAX_LINES]:
            place = f"[{each.project}, {each.environment} on {each.device}]"
            if isinstance(each, Change):
                doubt = "" if each.confirmed else ", not yet confirmed"
                yield f"  alert {each.alert_id}: {change_words(each)}{doubt} {place}"
            else:
                yield f"  {label}: {series_words(each)} {place}"
        if total > _MAX_LINES:
            yield f"  and {total - _MAX_LINES:,} more"

"""`warpwatch alerts`: lists, shows, triages and confirms the alerts of a project's history."""

import json
from typing import Annotated

import typer

from warpwatch.analysis.compare.report.phrases import cause_label
from warpwatch.cli.output.terminal import print_line
from warpwatch.cli.support.options import AsJson, OnlyProject
from warpwatch.cli.support.wiring import configured_client
from warpwatch.schema.alerts import RETRACTED, UNDECIDED, Alert, Decision

app = typer.Typer(help="List, show, triage and confirm alerts.", no_args_is_help=True)

AlertId = Annotated[int, typer.Argument(metavar="ID", min=1)]


@app.command("list")
def list_(
    project: OnlyProject = None,
    everything: Annotated[bool, typer.Option("--all", help="Include speed-ups and closed alerts.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the regressions that are open or acknowledged, the latest first."""
    with configured_client() as client:
        found = list(client.alerts(project))
        if everything:
            found += [each for state in RETRACTED for each in client.alerts(project, state)]
            found.sort(key=lambda each: each.id, reverse=True)
        elif found:
            current = {each.alert_id for each in client.status(project).regressions}
            found = [each for each in found if each.id in current]
    if as_json:
        typer.echo(f"[{','.join(alert.model_dump_json() for alert in found)}]")
        return
    for alert in found:
        print_line(_line(alert))
    if not found:
        typer.echo("There is no alert." if everything else "No regression is open.", err=True)


@app.command()
def show(alert_id: AlertId, as_json: AsJson = False) -> None:
    """Show an alert's changes, each with its causes."""
    from warpwatch.analysis.changepoints.blame import change_line, place_words

    with configured_client() as client:
        alert = client.alert(alert_id)
        changes = list(client.changes(alert.project, alert=alert_id))
    if as_json:
        listed = [each.model_dump(mode="json") for each in changes]
        typer.echo(json.dumps({"alert": alert.model_dump(mode="json"), "changes": listed}))
        return
    for line in filter(None, (_line(alert), alert.lead.subject, alert.lead.reason, alert.conclusion)):
        print_line(line)
    for each in alert.decisions:
        words = f"{each.decided_at:%Y-%m-%d} {each.decided_by or 'Somebody'} marked it {each.state}"
        print_line(f"{words}: {each.note}" if each.note else words)
    for change in reversed(changes):
        typer.echo()
        print_line(f"{change_line(change, 0)} {place_words(change)}")
        for cause in change.causes:
            print_line(f"    {cause_label(cause)}")


@app.command()
def triage(
    alert_id: AlertId,
    state: Annotated[
        Decision, typer.Argument(metavar="STATE", help="open, acknowledged, expected, fixed or noise.")
    ],
    note: Annotated[str | None, typer.Option(help="The reason for the decision.")] = None,
    as_json: AsJson = False,
) -> None:
    """Decide on an alert. The decision covers the changes that it has now."""
    with configured_client() as client:
        alert = client.triage(alert_id, state, note)
    print_line(alert.model_dump_json() if as_json else _line(alert))
    if alert.lead.reason and not as_json:
        print_line(alert.lead.reason)


@app.command()
def confirm(alert_id: AlertId, as_json: AsJson = False) -> None:
    """Ask for the job that measures both sides again and bisects."""
    with configured_client() as client:
        alert = client.confirm(alert_id)
    print_line(
        alert.model_dump_json()
        if as_json
        else f"Job {alert.job_id} will confirm it; `warpwatch jobs wait {alert.job_id}` follows it."
    )


def _line(alert: Alert) -> str:
    checked = f" [{alert.verification.replace('_', ' ')}]" if alert.verification else ""
    if not checked and alert.state in UNDECIDED and not alert.lead.confirmed:
        checked = " [not yet confirmed]"
    return f"{alert.id:>4}  {alert.state:12}  {alert.project}: {alert.title}{checked}"

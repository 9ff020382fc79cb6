"""`warpwatch token`: makes, lists and revokes API tokens, in the database itself."""

import json
from dataclasses import asdict
from difflib import get_close_matches
from typing import Annotated

import typer

from warpwatch.cli.output.terminal import print_message
from warpwatch.cli.support.options import AsJson, checked_name
from warpwatch.cli.support.wiring import open_database
from warpwatch.schema.api import Scope
from warpwatch.schema.config.file import load_config
from warpwatch.schema.config.settings import Settings

app = typer.Typer(help="Make, list and revoke API tokens.", no_args_is_help=True)


TokenName = Annotated[str, typer.Argument(callback=checked_name, help="Who holds the token, such as ci.")]


@app.command()
def create(
    name: TokenName,
    scope: Annotated[Scope, typer.Option(help="write is for CI and people, worker for workers.")],
    project: Annotated[str | None, typer.Option(callback=checked_name, help="Limit it to one.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print a new token. Only its hash is stored, so it cannot be shown again."""
    from warpwatch.store.runs.search import list_choices
    from warpwatch.store.tokens import create_token

    settings = Settings()
    configured = load_config(settings.config).projects if project else {}
    with open_database(settings) as database, database.write() as connection:
        known = sorted({*configured, *list_choices(connection, None, "project", limit=10_000)})
        secret = create_token(connection, name, scope, project)
    if project and project not in known:
        near = "".join(f" Did you mean {each}?" for each in get_close_matches(project, known, n=1))
        print_message(f"warpwatch: the token is limited to {project}, but no project has that name.{near}")
    described = {"name": name, "scope": scope, "project": project, "token": secret}
    typer.echo(json.dumps(described) if as_json else secret)


@app.command("list")
def list_(as_json: AsJson = False) -> None:
    """List the tokens' names and scopes."""
    from warpwatch.store.tokens import list_tokens

    with open_database(Settings()) as database, database.read() as connection:
        tokens = list_tokens(connection)
    if as_json:
        rows = [{**asdict(token), "created_at": token.created_at.isoformat()} for token in tokens]
        typer.echo(json.dumps(rows))
    elif not tokens:
        print_message("There are no tokens. Make one with `warpwatch token create NAME --scope write`.")
    else:
        width = max(len(token.name) for token in tokens)
        for token in tokens:
            made = f"{token.created_at:%Y-%m-%d %H:%M} UTC"
            typer.echo(f"{token.name:{width}}  {token.scope:6}  {made}  {token.project or 'all projects'}")


@app.command()
def revoke(name: TokenName) -> None:
    """Revoke a token. Running servers refuse it from their next request."""
    from warpwatch.store.tokens import revoke_token

    with open_database(Settings()) as database, database.write() as connection:
        revoke_token(connection, name)
    typer.echo(f"Revoked {name}.", err=True)

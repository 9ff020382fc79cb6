"""Builds the command that repeats a measurement, at its commit and for only its cases."""

import contextlib
import shlex
from collections.abc import Mapping, Sequence

from warpwatch.schema.run import Run, Selection
from warpwatch.schema.values import Scalar, params_key


def measuring_command(
    run: Run,
    benchmark: str | None = None,
    params: Mapping[str, Scalar] | None = None,
    providers: Sequence[str] = (),
    environments: Sequence[str] = (),
) -> str | None:
    """What is not given is narrowed as the run itself was.

    Gives None for an imported run, and if a name contains a control character that a terminal would act on.
    """
    selection = run.selection or Selection()
    words = ["warpwatch", "record" if selection.command else "run", f"--project={run.project}"]
    words += [f"--env={name}" for name in dict.fromkeys(environments or [run.environment])]
    if selection.command:
        # The command is one text, as a shell would take it. A document from elsewhere may hold anything.
        with contextlib.suppress(ValueError):
            words += [
                *(f"--name={name}" for name in selection.benchmarks),
                "--",
                *shlex.split(selection.command),
            ]
        return _at_commit(run, words)
    words += [f"--benchmark={name}" for name in ([benchmark] if benchmark else selection.benchmarks)]
    if benchmark and params:
        words += [f"--case={params_key(params)}"]
    else:
        words += ["-k", selection.expression] if selection.expression else []
        words += ["--quick"] * selection.quick
    words += [f"--provider={name}" for name in dict.fromkeys(providers or selection.providers)]
    if paths := [path for path in selection.paths if not path.startswith("/")]:
        words += ["--", *paths]
    return _at_commit(run, words)


def _at_commit(run: Run, words: Sequence[str]) -> str | None:
    if run.source != "warpwatch" or not "".join(words).isprintable():
        return None
    checkout = f"git switch --detach {run.commit.sha[:12]} && " if run.commit and not run.commit.dirty else ""
    return checkout + shlex.join(words)

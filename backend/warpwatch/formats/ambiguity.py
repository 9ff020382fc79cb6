"""Finds the whole commands that would settle an ambiguous file, by trying each on the file."""

import shlex
from collections.abc import Callable

from pydantic import BaseModel

from warpwatch.formats.base.errors import FormatError, Interpretation
from warpwatch.formats.base.options import Options

_MOST_QUESTIONS = 12


class Remedy(BaseModel):
    """A command that imports the file. ``options`` are those that it adds, as the route names them."""

    meaning: str
    options: list[tuple[str, str]]
    command: str


class AmbiguousFileError(FormatError):
    def __init__(self, error: FormatError, remedies: list[Remedy]) -> None:
        commands = "".join(f"\nIf {each.meaning}:\n  {each.command}" for each in remedies)
        super().__init__(error.file, error.line, error.cause + commands)
        self.problem, self.remedies = str(error), remedies


def with_remedies(
    error: FormatError, name: str, options: Options, read: Callable[[Options], object]
) -> FormatError:
    """Return the error to show. It offers only commands with which ``read`` was seen to succeed."""
    remedies, failures = [], []
    for choice in error.choices:
        try:
            steps = _settled(choice, options, read)
        except FormatError as failure:
            failures.append(failure)
            continue
        added = [pair for step in steps for pair in step.options]
        flags = [word for option, value in added for word in (f"--{option.replace('_', '-')}", value)]
        file = f"./{name}" if name.startswith("-") and name != "-" else name
        command = shlex.join(["warpwatch", "import", file, *options.arguments, *flags])
        meaning = ", and ".join(step.meaning for step in steps)
        remedies.append(Remedy(meaning=meaning, options=added, command=command))
    # If no choice works, the file has another error, which must be fixed first.
    return AmbiguousFileError(error, remedies) if remedies else (failures or [error])[0]


def _settled(
    first: Interpretation, options: Options, read: Callable[[Options], object]
) -> list[Interpretation]:
    """One answer can raise the next question. Each of those gets its likeliest answer, which is its first."""
    steps = [first]
    while True:
        options = options.extended(steps[-1].options)
        try:
            read(options)
        except FormatError as error:
            if not error.choices or error.choices[0] in steps or len(steps) == _MOST_QUESTIONS:
                raise
            steps.append(error.choices[0])
        else:
            return steps

"""Defines the error that is raised for a file that cannot be imported."""

from collections.abc import Sequence
from typing import NamedTuple

from warpwatch.schema.errors import WarpwatchError


class Interpretation(NamedTuple):
    """One way to settle an ambiguous file: what the file would then mean, and the options that say so."""

    meaning: str
    options: tuple[tuple[str, str], ...]


class FormatError(WarpwatchError):
    """The message names the file, the line if it is known, and the cause.

    An error about an ambiguous file also has the ``choices`` that would settle it.
    """

    def __init__(
        self, file: str, line: int | None, cause: str, choices: Sequence[Interpretation] = ()
    ) -> None:
        super().__init__(f"{file}, line {line}: {cause}" if line else f"{file}: {cause}")
        self.file, self.line, self.cause, self.choices = file, line, cause, list(choices)


def option_choices(option: str, meanings: dict[str, str]) -> list[Interpretation]:
    """Return a choice for each value of one option. ``meanings`` says what each value means."""
    return [Interpretation(meaning, ((option, value),)) for value, meaning in meanings.items()]


def unit_choices(names: Sequence[str] = ("ms", "us", "ns")) -> list[Interpretation]:
    return option_choices("unit", {name: f"the figures are in {name}" for name in names})


def quoted(text: object) -> str:
    """Quote a piece of the file for a message, shortened and with its control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")

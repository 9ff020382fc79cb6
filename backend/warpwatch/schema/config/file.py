"""warpwatch.toml: projects and environments."""

import difflib
import re
import tomllib
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    Field,
    StrictBool,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from warpwatch.schema.config.cron import known_zone, next_tick
from warpwatch.schema.config.notify import Notify
from warpwatch.schema.errors import WarpwatchError, field_path
from warpwatch.schema.levels import Cost
from warpwatch.schema.text import decode_text
from warpwatch.schema.values import Document, Name, Number, Text, expand_home

DEFAULT_FILE = Path("warpwatch.toml")
NEWEST_TRITON = "triton-latest"
_NEEDS = {
    "build": ["repository"],
    "command": ["repository", "results"],
    "results": ["command"],
    "unit": ["command"],
    "suite_repository": ["repository", "suite"],
    "suite_revision": ["repository", "suite"],
}


def _trimmed(text: str) -> str:
    if text != text.strip():
        raise ValueError(f"{text!r} starts or ends with white space")
    return text


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; give a value, or leave it out")
    return text


def _inside(pattern: str) -> str:
    if (path := Path(pattern)).is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError(f"{pattern!r} must name files inside the checkout")
    return pattern


def _shell_line(line: str) -> str:
    if "\xa0" in line:
        raise ValueError("holds U+00A0, a no-break space, which a shell does not take for a space")
    return line


def _cron_line(line: str) -> str:
    next_tick(line, "UTC", datetime.now(UTC))
    return line


Seconds = Annotated[Number, Field(gt=0, le=30 * 86_400)]
Percent = Annotated[Number, Field(ge=0, le=1000)]
Word = Annotated[Name, AfterValidator(_trimmed)]
Phrase = Annotated[Text, AfterValidator(_filled)]


class Thresholds(Document):
    """The smallest change that matters."""

    threshold_percent: Percent | None = None
    thresholds: Annotated[dict[Word, Percent], Field(description="In percent, by benchmark.")] = {}
    cost_thresholds: Annotated[
        dict[Cost, Percent], Field(description="The growth, in percent, at which a cost fails a gate.")
    ] = {}


class Project(Thresholds):
    repository: Phrase | None = None
    branch: Word = "main"
    suite: Phrase | None = None
    suite_repository: Phrase | None = None
    suite_revision: Word | None = None
    command: Phrase | None = None
    record: Annotated[
        dict[Word, Annotated[Phrase, AfterValidator(_shell_line)]],
        Field(description="Shell commands to record, by name."),
    ] = {}
    results: list[Annotated[Phrase, AfterValidator(_inside)]] = []
    unit: Word | None = None
    environments: Annotated[list[Word], Field(min_length=1)] = ["default"]
    packages: Annotated[list[Word], Field(max_length=200)] = []
    build: Phrase | None = None
    schedule: Annotated[Word, AfterValidator(_cron_line)] | None = None
    timezone: Annotated[Word, AfterValidator(known_zone)] = "UTC"
    devices: list[Word] = []
    counters: StrictBool = True
    sanitize: StrictBool = True
    allow_forks: StrictBool = False
    pass_variables: list[Word] = []
    readable: list[Phrase] = []
    writable: list[Phrase] = []
    timeout_s: Seconds = 300
    job_timeout_s: Seconds = 4 * 3600
    confirm_minutes: Annotated[Number, Field(ge=0, le=1e6, description="Of GPU time, a day.")] = 30
    notify: Notify = Notify()

    @field_validator("repository", "suite_repository")
    @classmethod
    def _beside_the_file(cls, repository: str, info: ValidationInfo) -> str:
        is_url = re.match(r"[^/]+:", repository)
        return repository if is_url else _beside(info, repository)

    @field_validator("readable", "writable")
    @classmethod
    def _folders_beside_the_file(cls, paths: list[str], info: ValidationInfo) -> list[str]:
        return [_beside(info, path) for path in paths]

    @model_validator(mode="after")
    def _required_keys_are_present(self) -> Self:
        for key, others in _NEEDS.items():
            for other in others if getattr(self, key) else ():
                if not getattr(self, other):
                    raise ValueError(f"{key} needs {other}")
        if self.command and (self.suite or self.record):
            other = "suite" if self.suite else "record"
            raise ValueError(f"command takes the place of {other}; give one of them")
        return self

    @property
    def confirms(self) -> bool:
        return bool(self.repository and self.confirm_minutes)

    def can_measure(self, source: str) -> bool:
        """Whether a job could measure again what that tool measured."""
        return bool(self.command) or source == "warpwatch"

    @property
    def folder(self) -> Path | None:
        """The repository, where it is a path on this machine."""
        return Path(self.repository) if self.repository and self.repository.startswith("/") else None


class Environment(Document):
    requirements: list[Phrase] = []
    python: Phrase | None = None

    @field_validator("python")
    @classmethod
    def _beside_the_file(cls, python: str, info: ValidationInfo) -> str:
        return _beside(info, python) if "/" in python else python

    @field_validator("requirements")
    @classmethod
    def _local_ones_beside_the_file(cls, lines: list[str], info: ValidationInfo) -> list[str]:
        return [_beside(info, line) if line.startswith(("./", "../", "~/")) else line for line in lines]


def _beside(info: ValidationInfo, path: str) -> str:
    # Links stay unresolved: a virtual environment's python is a link that must be called by its own name.
    return str((info.context or Path.cwd()) / expand_home(Path(path)))


Days = Annotated[Number, Field(ge=2, le=36_500)]


class Retention(Document):
    code_days: Days | None = None
    log_days: Days | None = None


class Config(Document):
    retention: Retention = Retention()
    projects: dict[Word, Project] = {}
    environments: dict[Word, Environment] = {}

    @model_validator(mode="after")
    def _environments_exist(self) -> Self:
        for name, project in self.projects.items():
            for environment in project.environments:
                try:
                    self.environment(environment)
                except WarpwatchError as error:
                    raise ValueError(f"projects.{name}.environments: {error}") from None
        return self

    def environment(self, name: str) -> Environment:
        """A configured environment, or one of those whose name says what it is."""
        if name in self.environments:
            return self.environments[name]
        if name == "default":
            return Environment()
        if name == NEWEST_TRITON:
            return Environment(requirements=["triton"])
        if release := re.fullmatch(r"triton-(\d+\.\d+)(\.\d+)?", name):
            return Environment(requirements=[f"triton=={release[1]}{release[2] or '.*'}"])
        known = ", ".join(dict.fromkeys(["default", *self.environments, NEWEST_TRITON]))
        raise WarpwatchError(f"no environment is named {name!r}; there are {known}, and triton-X.Y[.Z]")

    def project(self, name: str) -> Project:
        if name not in self.projects:
            raise WarpwatchError(
                f"no project named {name!r} is configured; add [projects.NAME] to warpwatch.toml"
            )
        return self.projects[name]

    @property
    def branches(self) -> dict[str, str]:
        return {name: project.branch for name, project in self.projects.items()}


def load_config(path: Path | None) -> Config:
    """Read the file. Only the default one may be absent."""
    if path is None and not DEFAULT_FILE.exists():
        return Config()
    path = path or DEFAULT_FILE
    try:
        text = decode_text(path.read_bytes())
        return Config.model_validate(tomllib.loads(text), context=path.absolute().parent)
    except OSError as error:
        raise WarpwatchError(f"{path}: {error.strerror}") from None
    except tomllib.TOMLDecodeError as error:
        raise WarpwatchError(f"{path}: not valid TOML: {error}{_quote_line(text, error)}") from None
    except ValidationError as error:
        raise WarpwatchError(f"{path}: {_explain(error)}") from None


def _quote_line(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The line at fault. A pasted character may look just like the right one, so it is named."""
    if not (place := re.search(r"at line (\d+), column (\d+)\)$", str(error))):
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    character = line[int(place[2]) - 1 :][:1]
    if character.isascii() and character.isprintable():
        return f"\n  {line}"
    name = unicodedata.name(character, "a control character").lower()
    return f"\n  {line}\nthat character is U+{ord(character):04X}, {name}"


def _dotted_name(location: Sequence[str | int], table: object) -> str:
    """TOML reads [environments.triton-3.9] as a table 9 inside triton-3."""
    section, *parts = map(str, location)
    while isinstance(table, dict) and len(table) == 1 and isinstance(next(iter(table.values())), dict):
        ((part, table),) = table.items()
        parts.append(part)
    return f'a name with a dot needs quotes: [{section}."{".".join(parts)}"]'


def _explain(error: ValidationError) -> str:
    keys = [
        *Config.model_fields,
        *Project.model_fields,
        *Environment.model_fields,
        *Notify.model_fields,
        *Retention.model_fields,
    ]
    lines = []
    for problem in error.errors():
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            key = str(problem["loc"][-1])
            near = difflib.get_close_matches(key.lower(), [known for known in keys if known != key], n=1)
            cause = "unknown key" + (f"; did you mean {near[0]}?" if near else "")
            if (
                not near
                and key not in keys
                and len(problem["loc"]) > 1
                and isinstance(problem["input"], dict)
            ):
                cause += f"; {_dotted_name(problem['loc'], problem['input'])}"
        lines.append(": ".join(filter(None, [field_path(problem["loc"]), cause])))
    return "\n".join(lines)

"""Names the commands to record, and works out which of them a narrowed request needs."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from warpwatch.formats.base.builder import short_name
from warpwatch.schema.config.file import Project
from warpwatch.schema.profiles import is_from_command, is_recorded_test
from warpwatch.schema.values import storable_text
from warpwatch.worker.host.credentials import is_secret, redacted
from warpwatch.worker.measure.request import Command, Request

_PYTHON = re.compile(r"python[\d.]*")


def configured_commands(project: Project) -> list[Command]:
    """Unlike some versions of sh, bash replaces itself with a line's last program, as counters need."""
    return [Command(name, ("bash", "-c", line)) for name, line in project.record.items()]


def command_line(argv: Sequence[str], root: Path) -> str:
    """Writes a command so that it reads the same in any checkout, and holds no secret.

    Paths of the checkout, whose top folder is ``root``, are written from there.
    """
    words, after_secret = [], False
    for word in argv:
        option, equals, _ = word.partition("=")
        # An option such as --max-tokens takes no secret, and is_secret knows that.
        names_secret = is_secret(option) and bool(re.fullmatch(r"-[\w-]+|\w+", option))
        if after_secret and not word.startswith("-"):
            word = "***"
        elif names_secret and equals:
            word = f"{option}=***"
        elif word.endswith((".py", ".sh")) and (file := Path(word).absolute()).is_relative_to(root):
            word = (
                file.resolve().relative_to(root).as_posix() if file.resolve().is_relative_to(root) else word
            )
        words.append(word.replace(f"{root}/", ""))
        after_secret = names_secret and not equals and option.startswith("-")
    return storable_text(redacted(shlex.join(words)))


def default_name(line: str) -> str:
    """A program's arguments are part of its name, because other arguments are other work."""
    words = shlex.split(line)
    if _PYTHON.fullmatch(PurePosixPath(words[0]).name) and len(words) > 1:
        words = words[1:]
        while len(words) > 1 and words[0] in ("-u", "-B", "-m"):
            words = words[1:]
        # Without the interpreter, `-c CODE` or `-O train.py` would not read as a program.
        words = ["python", *words] if words[0].startswith("-") else words
    return short_name(" ".join(" ".join(words).split()) or line)


def selected_commands(request: Request) -> tuple[list[Command], bool]:
    """Returns the commands that the request needs, and whether it needs its suite too.

    A command cannot run in part, so it gives all of its results when any one is asked for.
    """
    if not request.commands:
        return [], True
    has_suite = bool(request.paths)
    wanted = request.cases or [(name, {}) for name in request.benchmarks]
    if not wanted:
        is_narrowed = has_suite and bool(request.expression or request.providers or request.quick)
        return [] if is_narrowed else request.commands, has_suite
    owners = [{each for each in request.commands if is_from_command(each.name, *case)} for case in wanted]
    # A test's cases do not say which command ran the test.
    unowned = [benchmark for (benchmark, _), found in zip(wanted, owners, strict=True) if not found]
    is_test = [is_recorded_test(benchmark) or not has_suite for benchmark in unowned]
    chosen = [each for each in request.commands if any(is_test) or any(each in found for found in owners)]
    return chosen, not all(is_test)

"""`warpwatch init`: writes a first configuration for a repository."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from warpwatch.cli.output.terminal import print_line
from warpwatch.cli.support.options import AsJson, checked_name
from warpwatch.schema.config.file import DEFAULT_FILE
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.values import storable_text
from warpwatch.worker.ab.worktrees import short_list
from warpwatch.worker.git.checkout import Checkout
from warpwatch.worker.repo_scan import RepositoryScan, scan_repository


def init(
    project: Annotated[
        str | None, typer.Option(callback=checked_name, help="Default: the repository's name.")
    ] = None,
    suite: Annotated[
        Path | None, typer.Option(help="The benchmarks' folder or file. Default: detected.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the file, and write nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Look at this repository, write its warpwatch.toml, and say what to run next."""
    if (checkout := Checkout.around(Path.cwd())) is None:
        raise WarpwatchError(f"{Path.cwd()} is not in a git repository; run this in your kernels' checkout")
    file, name = checkout.root / DEFAULT_FILE, (project or checkout.name).strip()
    found = scan_repository(checkout, Settings().home, _from_root(suite, checkout.root) if suite else None)
    text = "".join(f"{line}\n" for line in _configuration(name, found))
    if not dry_run:
        try:
            with file.open("x", encoding="utf-8") as stream:
                stream.write(text)
        except FileExistsError:
            raise WarpwatchError(f"{file} exists already; --dry-run prints what would be written") from None
    if as_json:
        about = {"project": name, "file": str(file), "written": not dry_run, "configuration": text}
        typer.echo(json.dumps(about | asdict(found)))
    elif dry_run:
        typer.echo(text, nl=False)
    else:
        for line in (f"Wrote {file}.", *_findings(found), "", "Next:", *_next_steps(checkout, found)):
            print_line(storable_text(line))


def _from_root(path: Path, root: Path) -> str:
    if not path.exists():
        raise WarpwatchError(f"--suite {path}: no such file or folder")
    if not path.resolve().is_relative_to(root.resolve()):
        raise WarpwatchError(f"--suite {path} lies outside the repository, {root}")
    return path.resolve().relative_to(root.resolve()).as_posix()


def _toml(value: str | list[str]) -> str:
    """JSON strings and lists are valid TOML, except that TOML needs the DEL character escaped."""
    return storable_text(json.dumps(value, ensure_ascii=False)).replace("\x7f", "\\u007f")


def _configuration(name: str, found: RepositoryScan) -> Iterator[str]:
    yield f"[projects.{_toml(name)}]"
    yield 'repository = "."  # a worker on another machine needs its URL'
    yield f"branch = {_toml(found.branch)}"
    # A suite with no benchmark in it would fail every run of a project that only records commands.
    is_unused = found.commands and not found.benchmarks
    yield "# " * bool(is_unused) + f"suite = {_toml(found.suite or 'benchmarks')}"
    if found.packages:
        yield f"packages = {_toml(found.packages)}  # their versions are recorded with each run"
    if found.has_native_code:
        yield '# build = "pip install --no-deps --no-build-isolation ."  # run for each commit'
    yield '# environments = ["default", "triton-latest"]'
    yield '# schedule = "0 2 * * *"'
    if found.commands:
        yield ""
        yield f"[projects.{_toml(name)}.record]  # uncomment those to track, and give them their arguments"
        yield from (f"# {_toml(each)} = {_toml(line)}" for each, line in found.commands.items())


def _findings(found: RepositoryScan) -> Iterator[str]:
    if found.benchmarks:
        yield f"Benchmark files in {found.suite}: {len(found.benchmarks)}."
    else:
        yield f"No file{f' in {found.suite}' if found.suite else ''} uses perf_report or warpwatch.bench."
    if found.elsewhere:
        yield f"Outside the suite, and measured when named: {short_list(found.elsewhere)}."
    if found.commands:
        yield f"Commands that can be recorded as they are: {short_list(list(found.commands.values()))}."
    if found.has_native_code:
        yield "There are CUDA sources: set `build`, or a change to them is not measured."


def _next_steps(checkout: Checkout, found: RepositoryScan) -> Iterator[str]:
    ref = next(filter(checkout.resolve, (found.branch, f"origin/{found.branch}")), found.branch)
    steps = {
        "warpwatch run --quick": "measure, and store the run",
        f"warpwatch run --against {shlex.quote(ref)} --changed": "is the working tree slower?",
        "warpwatch serve": "see the charts",
    }
    if found.commands:
        first = next(iter(found.commands.values()))
        recording = {
            f"warpwatch record -- {first}": "run it, and store its times",
            f"warpwatch record --against {shlex.quote(ref)} -- {first}": "is the working tree slower?",
        }
        steps = {**recording, **(steps if found.benchmarks else {"warpwatch serve": "see the charts"})}
    elif not found.benchmarks:
        yield f"  write a benchmark in {found.suite or 'benchmarks'}; Warpwatch's examples/ has some to copy"
    if Path.cwd().resolve() != checkout.root.resolve():
        yield f"  cd {shlex.quote(str(checkout.root))}"
    for command, purpose in steps.items():
        yield f"  {command:{max(map(len, steps))}}  # {purpose}"

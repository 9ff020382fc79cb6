"""Chooses the fastest right candidate of each case, and keeps the choices in the data folder."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import FAILURES, Result, Run
from warpwatch.schema.values import params_label
from warpwatch.suite.tables import Choice, Tables, file_name, look_up, release_of, tables_in, with_rows
from warpwatch.worker.tune.files import configuration_files, kept_folder, tables_of, write_tables

# A new configuration shows as a change in every history, so it must be this much faster than the old one.
MARGIN = 1.002
# Releases are best compared in one configuration, so an exception for one release must gain more.
RELEASE_MARGIN = 1.01


def keep_winners(home: Path, run: Run, say: Callable[[str], None]) -> Path | None:
    """Returns the file that it wrote, if any. A case without a right candidate keeps its configuration.

    A model's file belongs to the Triton release that it was first tuned under. Another release gets a file of
    only the cases that it needs configured differently.
    """
    files, device, triton = configuration_files(home), run.machine.device, run.software["triton"]
    name, present = file_name(device), tables_of(run, files)
    first = json.loads(files[name])["triton"] if name in files else None
    is_exception = first is not None and release_of(first) != release_of(triton)
    winners = _winners(run, present, RELEASE_MARGIN if is_exception else MARGIN, say)
    if is_exception:
        name = file_name(device, triton)
        changed = {key: [row for row in rows if row not in present[key]] for key, rows in winners.items()}
        if not (winners := {key: rows for key, rows in changed.items() if rows}):
            return None
        tables = tables_in(files, name)
    else:
        tables = tables_in(files, name) | {key: present[key] for key in winners}
    write_tables(file := kept_folder(home) / name, run, with_rows(tables, winners))
    return file


def _winners(run: Run, present: Tables, margin: float, say: Callable[[str], None]) -> Tables:
    cases: dict[tuple[str, str], list[Result]] = {}
    for result in run.results:
        label = params_label(result.params)
        if result.status == "ok":
            cases.setdefault((result.benchmark, label), []).append(result)
        elif result.status in FAILURES:
            cause = (result.message or "").partition("\n")[0]
            say(f"{result.benchmark} {label}, {result.provider}: {result.status}: {cause}")
    winners: Tables = {}
    for (kernel, label), results in cases.items():
        if not (candidates := [each for each in results if choice_of(each)]):
            continue
        case: dict[str, Any] = dict(results[0].params)
        before = look_up(present, kernel, **case)
        winner = min(
            candidates, key=lambda each: _time_ns(each) * (1 if choice_of(each) == before else margin)
        )
        say(f"{kernel} {label}: {winner.provider} ({_speeds(winner, results, before)})")
        winners.setdefault(kernel, []).append({"case": case, "choice": choice_of(winner)})
    if not winners:
        cause = next((each.message for each in run.results if each.message), "the run ended before the first")
        raise WarpwatchError(f"no candidate could be timed: {cause}")
    return winners


def _speeds(winner: Result, results: list[Result], before: Choice) -> str:
    words = ["kept"] if choice_of(winner) == before else []
    for other in results:
        if other is not winner and choice_of(other) in (before, {}):
            name = "the previous choice" if choice_of(other) else other.provider
            words.append(f"{_time_ns(other) / _time_ns(winner):.3f} times as fast as {name}")
    return ", ".join(words) or "new"


def _time_ns(result: Result) -> float:
    assert result.time_ns
    return result.time_ns


def choice_of(result: Result) -> Choice:
    """A candidate is named after its settings. The peer's name holds none."""
    words = (word.split("=") for word in result.provider.split() if "=" in word)
    return {key: int(value) for key, value in words}

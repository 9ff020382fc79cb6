"""The tools that read what a server or the local database has stored. Their docstrings go to the agent."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from warpwatch.analysis.changepoints.blame import change_words, series_words
from warpwatch.cli.agent import answers
from warpwatch.cli.commands.status import status_lines
from warpwatch.cli.output import short_report as short
from warpwatch.cli.support.run_source import stored_name
from warpwatch.cli.support.wiring import connect
from warpwatch.schema.alerts import RETRACTED, WORSE, Change
from warpwatch.schema.answers.comparison import Question
from warpwatch.schema.api import Point, Series
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.settings import Settings
from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.run import Result, Run
from warpwatch.schema.values import Name, params_label
from warpwatch.units import formatting

MOST_SERIES, MOST_SEARCHED = 5, 20

ProjectName = Annotated[Name | None, Field(description="Needed only if there are several projects.")]
Provider = Annotated[Name | None, Field(description="Only this provider, such as triton.")]
CaseWords = Annotated[str | None, Field(description="Only cases with these params, such as 'N=4096'.")]
SideWords = "A commit, a branch, a run's id, an environment or a package's version."


@dataclass(frozen=True)
class StoredTools:
    settings: Settings
    config: Config

    def status(self, project: ProjectName = None) -> str:
        """Say whether anything on the main branch is slower or broken now, at which commit, and why."""
        with connect(self.settings, self.config) as client:
            answer = client.status(project)
        headline, *rest = status_lines(answer)
        causes = [cause for each in answer.regressions[:1] for cause in each.causes if cause.explains]
        place = answers.place_of(answer.regressions)
        why = [f"The first cause of the worst: {cause.text}" for cause in causes[:1]]
        verdict = answer.verdict.replace("_", " ").upper()
        return answers.as_text([f"{verdict}{place}: {headline}", *why, *short.at_most(rest)])

    def history(
        self,
        benchmark: Name,
        case: CaseWords = None,
        provider: Provider = None,
        project: ProjectName = None,
        commits: Annotated[int, Field(ge=1, le=30, description="How many of the latest to list.")] = 6,
    ) -> str:
        """Give a benchmark's latest times on the main branch, and the commits at which they changed."""
        with connect(self.settings, self.config) as client:
            found = [each for each in client.series(project, benchmark, provider) if each.successor is None]
            if not (found := [each for each in found if _has_params(params_label(each.params), case)]):
                raise WarpwatchError(
                    f"no stored series matches; {_choices(client.series(project), benchmark)}"
                )
            ids = {each.id for each in found}
            changes = [
                each
                for each in client.changes(project, benchmark)
                if each.series_id in ids and each.state not in RETRACTED and not each.explanation
            ]
            changes.sort(
                key=lambda each: (each.kind in WORSE, each.measured_at, each.ratio or 0), reverse=True
            )
            changed = [each.series_id for each in changes]
            found.sort(key=lambda each: changed.index(each.id) if each.id in changed else len(changed))
            lines = [_history_lead(changes, len(found)), *short.at_most([*map(_change_line, changes)])]
            for series in found[:MOST_SERIES]:
                points = ", ".join(map(_point_words, list(client.points(series.id))[-commits:]))
                where = f"{series.project}, {series.environment} on {series.device}"
                lines += [f"{series_words(series)} [{where}], oldest first:", f"  {points}"]
        if len(found) > MOST_SERIES:
            lines.append(f"{len(found) - MOST_SERIES:,} more series match. Narrow them by case or provider.")
        return answers.as_text(lines)

    def compare(
        self,
        head: Annotated[Name, Field(description=SideWords)],
        base: Annotated[
            Name | None, Field(description=f"{SideWords} Default: the head's fork point.")
        ] = None,
        project: ProjectName = None,
        environment: Name | None = None,
        device: Name | None = None,
    ) -> str:
        """Compare two stored sides: say what got slower, faster or wrong, and why. It measures nothing."""
        filters = {"project": project, "environment": environment, "device": device}
        with connect(self.settings, self.config) as client:
            named = {"head": head, "base": base}
            sides = {side: stored_name(name, client, filters) for side, name in named.items() if name}
            comparison = client.ask(Question.model_validate(filters | sides))
        runs = f"The head's latest run is {comparison.head.run_ids[-1]}."
        return answers.as_text([*answers.comparison_lines(comparison), runs])

    def explain(
        self,
        benchmark: Name | None = None,
        case: CaseWords = None,
        provider: Provider = None,
        project: ProjectName = None,
        run: Annotated[
            str | None, Field(description="A run's id. Default: the latest that has them.")
        ] = None,
    ) -> str:
        """Say what bounds the kernels of a stored run, which lines lose time, and what to try."""

        def matching(document: Run) -> list[int]:
            return [
                position
                for position, each in enumerate(document.results)
                if benchmark in (None, each.benchmark) and provider in (None, each.provider)
                if _has_params(params_label(each.params), case)
            ]

        with connect(self.settings, self.config) as client:
            latest = (each.id for each in client.runs(project) if not each.is_confirmation)
            if not (run_id := run or next(latest, None)):
                raise WarpwatchError("no run is stored yet")
            document = client.run(run_id)
            if benchmark and not run and not matching(document):
                # The latest run may be of another benchmark, so the histories of this one are asked.
                series = client.series(project, benchmark, provider)
                found = [each for each in series if _has_params(params_label(each.params), case)]
                points = [point for each in found[-MOST_SEARCHED:] for point in client.points(each.id)]
                if points:
                    document = client.run(max(points, key=lambda each: each.started_at).run_id)
        if not (positions := matching(document)):
            raise WarpwatchError(
                f"no result of run {run_id} matches; {_choices(document.results, benchmark)}"
            )
        commit = f", commit {document.commit.sha[:7]}" if document.commit else ""
        source = f"This is run {document.id} of {document.project}{commit}{short.cautions(document.labels)}."
        return answers.as_text([*answers.run_lines(document, positions), source])

    def diagnosis(
        self,
        alert: Annotated[
            int | None, Field(ge=0, description="An alert's number, as `status` gives it.")
        ] = None,
        project: ProjectName = None,
    ) -> str:
        """Give the latest stored diagnosis: what experiments found behind a slowdown, and its cure."""
        with connect(self.settings, self.config) as client:
            found = next(client.diagnoses(project, alert), None)
        if found is None:
            return "NO DIAGNOSIS is stored for that. `warpwatch diagnose BASE HEAD --store` makes one."
        return answers.as_text(answers.diagnosis_lines(found))


def _has_params(label: str, wanted: str | None) -> bool:
    return set((wanted or "").split()) <= set(label.split())


def _choices(known: Iterable[Series | Result], benchmark: str | None) -> str:
    """Lists the benchmarks if the name is at fault, and otherwise the cases and providers."""
    everything = list(known)
    if own := [each for each in everything if benchmark in (None, each.benchmark)]:
        cases = dict.fromkeys(f"{params_label(each.params)} {each.provider}".strip() for each in own)
        return f"the cases and providers are: {', '.join(short.at_most(list(cases)))}"
    names = sorted({each.benchmark for each in everything})
    return f"the benchmarks are: {', '.join(short.at_most(names)) or 'none'}"


def _history_lead(changes: list[Change], series: int) -> str:
    if not changes:
        return f"NO CHANGE DETECTED in {series:,} series."
    place = answers.place_of(changes)
    verdict = changes[0].kind.replace("_", " ").upper()
    return f"{verdict}{place}: {formatting.count(len(changes), 'change')} in {series:,} series."


def _change_line(change: Change) -> str:
    cause = next((f": {each.text}" for each in change.causes if each.explains), "")
    return f"{change_words(change)} ({change.environment}, alert {change.alert_id}, {change.state}){cause}"


def _point_words(point: Point) -> str:
    figure = formatting.duration(point.time_ns) if point.time_ns else point.status.replace("_", " ")
    if point.value and not point.time_ns:
        figure = f"{formatting.number(point.value)} {point.unit}"
    return f"{point.commit[:7] if point.commit else f'{point.started_at:%Y-%m-%d}'} {figure}"

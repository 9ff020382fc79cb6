"""Reports a pull request's job to GitHub, by comparing each of its runs with the fork point."""

from dataclasses import dataclass

import sqlalchemy as sa

from warpwatch.analysis.compare.report import phrases
from warpwatch.analysis.compare.report.markdown import LONGEST_BYTES, as_markdown, plain
from warpwatch.notify.github import CommitState, GitHubRepository
from warpwatch.schema.answers.comparison import Comparison, Question
from warpwatch.schema.config.file import Config
from warpwatch.schema.config.notify import Notify
from warpwatch.schema.jobs import Job
from warpwatch.store.comparisons import compare_or_explain


@dataclass(frozen=True)
class GateReport:
    job: Job
    state: CommitState
    headline: str
    markdown: str
    url: str | None


def report_on(connection: sa.Connection, config: Config, job: Job, site: str | None) -> GateReport:
    """Builds the report. A missing baseline or a failed job is reported as an error, never as a pass."""
    outcomes: list[tuple[CommitState, str, str]] = []
    for run_id in job.run_ids:
        if isinstance(comparison := compare_or_explain(connection, config, Question(head=str(run_id))), str):
            outcomes.append(("error", comparison, f"### Warpwatch: no verdict\n\n{plain(comparison)}\n"))
            continue
        url = site and f"{site}/compare?head={run_id}"
        text = as_markdown(comparison, url, LONGEST_BYTES // len(job.run_ids))
        outcomes.append((_status_of(comparison), phrases.headline(comparison), text))
    if job.state != "done":
        words = f"Job {job.id} failed: {job.message}"
        outcomes.append(("error", words, f"### Warpwatch: no verdict\n\n{plain(words, 1000)}\n"))
    outcomes.sort(key=lambda each: ("failure", "error", "success").index(each[0]))
    state, headline, _ = outcomes[0]
    return GateReport(
        job, state, headline, "\n".join(each[2] for each in outcomes), site and f"{site}/jobs/{job.id}"
    )


def _status_of(comparison: Comparison) -> CommitState:
    return "failure" if comparison.regressed else "error" if comparison.inconclusive else "success"


def post_report(notify: Notify, report: GateReport) -> None:
    job, repository = report.job, GitHubRepository(notify)
    assert job.commit is not None
    # Each device has its own status context, so one GPU's verdict does not overwrite another's.
    context = "/".join(filter(None, ["warpwatch", job.project, job.device]))
    repository.set_status(job.commit, context, report.state, " ".join(report.headline.split()), report.url)
    for number in repository.open_pulls_at(job.commit):
        repository.comment(number, context, report.markdown)

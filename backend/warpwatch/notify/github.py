"""Sets a commit's status on GitHub, and keeps one comment on its pull request up to date."""

import hmac
from collections.abc import Iterator
from itertools import count
from typing import Any, Literal

from warpwatch.analysis.changepoints.blame import change_line
from warpwatch.analysis.compare.report.markdown import plain
from warpwatch.notify.http import UndeliveredError, send
from warpwatch.notify.webhooks import AlertMessage
from warpwatch.schema.config.notify import Notify, reveal

CommitState = Literal["success", "failure", "error"]

_PAGE_SIZE = 100
_LONGEST_DESCRIPTION = 140
_LISTED_CHANGES = 20


class GitHubRepository:
    def __init__(self, notify: Notify) -> None:
        self._token = reveal(notify.github_token)
        self._url = f"{reveal(notify.github_api).rstrip('/')}/repos/{notify.github}"

    def set_status(self, sha: str, context: str, state: CommitState, words: str, url: str | None) -> None:
        # GitHub refuses a description that contains a four-byte UTF-8 character.
        words = "".join(each if ord(each) < 0x10000 else "?" for each in words)
        if len(words) > _LONGEST_DESCRIPTION:
            words = words[: _LONGEST_DESCRIPTION - 3] + "..."
        self._call(
            "POST",
            f"/statuses/{sha}",
            json={"state": state, "context": context, "description": words, "target_url": url},
        )

    def open_pulls_at(self, sha: str) -> list[int]:
        """Lists the open pull requests whose head is this commit.

        GitHub's own list for a commit omits pull requests from forks, and includes those that have moved on
        to a later head.
        """
        return [
            each["number"] for each in self._list_all("/pulls", state="open") if each["head"]["sha"] == sha
        ]

    def pulls_that_merged(self, sha: str) -> list[int]:
        return [each["number"] for each in self._list_all(f"/commits/{sha}/pulls") if each.get("merged_at")]

    def comment(self, number: int, subject: str, text: str) -> None:
        """Creates or updates Warpwatch's comment on this subject.

        The comment is recognised by a marker that is signed with the token, so nobody can forge it first and
        have their own comment overwritten.
        """
        digest = hmac.digest(self._token.encode(), f"{number} {subject}".encode(), "sha256")
        marker = f"<!-- warpwatch {digest.hex()[:24]} -->"
        listed = self._list_all(f"/issues/{number}/comments")
        ours = next((each["id"] for each in listed if (each.get("body") or "").startswith(marker)), None)
        body = {"body": f"{marker}\n{text}"}
        if ours is None:
            self._call("POST", f"/issues/{number}/comments", json=body)
        else:
            self._call("PATCH", f"/issues/comments/{ours}", json=body)

    def _list_all(self, path: str, **query: str) -> Iterator[Any]:
        for page in count(1):
            items = self._call("GET", path, params={**query, "per_page": _PAGE_SIZE, "page": page})
            yield from items
            if len(items) < _PAGE_SIZE:
                return

    def _call(self, method: str, path: str, **options: Any) -> Any:
        headers = {
            "Authorization": f"Bearer {self._token}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        try:
            return send(method, self._url + path, headers=headers, **options).json()
        except ValueError:
            raise UndeliveredError("github_api did not answer with JSON") from None


def post_alert(notify: Notify, message: AlertMessage) -> None:
    """Marks the commit that caused an alert. Nothing is posted unless the alert is narrowed to one commit."""
    if message.culprit is None:
        raise UndeliveredError("no single commit is to blame, so there is none to mark", final=True)
    alert, repository = message.alert, GitHubRepository(notify)
    repository.set_status(
        message.culprit, f"warpwatch/{alert.project}/history", "failure", alert.title, message.url
    )
    parts = [
        f"### Warpwatch: {plain(alert.title)}",
        *([plain(alert.conclusion)] if alert.conclusion else []),
        "\n".join(f"- {plain(change_line(change))}" for change in message.changes[:_LISTED_CHANGES]),
        *([f"[Alert {alert.id}](<{message.url}>)"] if message.url else []),
    ]
    for number in repository.pulls_that_merged(message.culprit):
        repository.comment(number, f"alert {alert.id}", "\n\n".join(parts))

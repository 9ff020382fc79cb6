"""Sends an alert as a signed webhook or as a Slack message."""

import base64
import binascii
import hmac
import html
import json
import time
from dataclasses import dataclass
from uuid import UUID

from warpwatch.analysis.changepoints.blame import change_line
from warpwatch.notify.http import send
from warpwatch.schema.alerts import Alert, Change
from warpwatch.schema.answers.status import ProjectStatus
from warpwatch.schema.config.notify import Notify, reveal
from warpwatch.schema.errors import WarpwatchError

_SLACK_CHANGES = 8
_SLACK_TEXT = 3000


@dataclass(frozen=True)
class AlertMessage:
    """An alert to send. ``id`` is the same on every retry, so that a receiver can drop duplicates."""

    id: UUID
    alert: Alert
    changes: list[Change]
    status: ProjectStatus
    url: str | None

    @property
    def culprit(self) -> str | None:
        """The commit that caused the alert, or None if other commits or an upgrade could have caused it."""
        lead = self.alert.lead
        return lead.commit if lead.commits == 1 and not lead.upgrades else None

    @property
    def remarks(self) -> list[str]:
        lead = self.alert.lead
        return [each for each in (self.culprit and lead.subject, lead.reason, self.alert.conclusion) if each]


def post_webhook(notify: Notify, message: AlertMessage) -> None:
    """Signs the message as the Standard Webhooks specification says, so that its libraries can verify it."""
    changes = [change.model_dump(mode="json") for change in message.changes]
    status = message.status.model_dump(include={"verdict", "headline"})
    data = {
        "alert": message.alert.model_dump(mode="json"),
        "changes": changes,
        "status": status,
        "url": message.url,
    }
    body = json.dumps({"type": "alert.opened", "timestamp": message.alert.found_at.isoformat(), "data": data})
    message_id, now = f"msg_{message.id.hex}", str(int(time.time()))
    digest = hmac.digest(_key(reveal(notify.webhook_secret)), f"{message_id}.{now}.{body}".encode(), "sha256")
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
    }
    send("POST", reveal(notify.webhook), content=body, headers=headers)


def _key(secret: str) -> bytes:
    if not secret.startswith("whsec_"):
        return secret.encode()
    try:
        return base64.b64decode(secret.removeprefix("whsec_").encode() + b"==")
    except binascii.Error:
        raise WarpwatchError("webhook_secret starts with whsec_, and the rest is not base64") from None


def post_slack(notify: Notify, message: AlertMessage) -> None:
    title = f"{message.alert.project}: {message.alert.title}"
    lines = [f"\N{BULLET} {change_line(change)}"[:350] for change in message.changes[:_SLACK_CHANGES]]
    if (more := sum(message.alert.counts.values()) - len(lines)) > 0:
        lines.append(f"and {more:,} more")
    # Users' text goes only into plain_text blocks, where Slack interprets no mention, link or emoji.
    blocks: list[dict[str, object]] = [
        {"type": "section", "text": {"type": "plain_text", "emoji": False, "text": text[:_SLACK_TEXT]}}
        for text in (title, "\n".join(message.remarks), "\n".join(lines), message.status.headline)
        if text
    ]
    if message.url:
        link = f"<{html.escape(message.url, quote=False)}|Open alert {message.alert.id}>"
        blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link}})
    fallback = html.escape(title[:500], quote=False)
    send("POST", reveal(notify.slack), json={"text": fallback, "mrkdwn": False, "blocks": blocks})

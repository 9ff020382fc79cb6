"""Where a project's notifications go. A value such as "$WARPWATCH_SLACK" is read from that variable."""

import os
import re
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from warpwatch.schema.errors import WarpwatchError
from warpwatch.schema.values import Document


def _expanded(value: SecretStr) -> SecretStr:
    """Reads the variable. An unset one is no error here, since workers read this file and do not need it."""
    text = value.get_secret_value()
    if not text.startswith("$"):
        return value
    if not re.fullmatch(r"\$WARPWATCH_\w+", text, re.ASCII):
        raise ValueError("a variable's name must start with WARPWATCH_, which keeps it from benchmark code")
    return SecretStr(os.environ.get(text[1:], "").strip() or text)


def _address(value: SecretStr) -> SecretStr:
    text = value.get_secret_value()
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not text.startswith("$") and not (usable and text.isprintable()):
        raise ValueError("is no http or https URL")
    return value


Secret = Annotated[SecretStr, Field(min_length=1), AfterValidator(_expanded)]
Address = Annotated[Secret, AfterValidator(_address)]


def reveal(value: SecretStr | None) -> str:
    if value is None:
        raise WarpwatchError("this channel is no longer configured")
    if (text := value.get_secret_value()).startswith("$WARPWATCH_"):
        raise WarpwatchError(f"the variable {text[1:]} is not set for the server")
    return text


class Notify(Document):
    webhook: Address | None = None
    webhook_secret: Secret | None = None
    slack: Address | None = None
    github: Annotated[str, Field(pattern=r"^[A-Za-z0-9][\w-]*/\.?[\w-][\w.-]*$")] | None = None
    github_token: Secret | None = None
    github_api: Address = SecretStr("https://api.github.com")

    @model_validator(mode="after")
    def _in_pairs(self) -> Self:
        for one, other in (("webhook", "webhook_secret"), ("github", "github_token")):
            if (getattr(self, one) is None) != (getattr(self, other) is None):
                raise ValueError(f"{one} and {other} go together")
        return self

    @property
    def secrets(self) -> list[str]:
        values = (self.webhook, self.webhook_secret, self.slack, self.github_token)
        return [text for each in values if each and not (text := each.get_secret_value()).startswith("$")]

    @property
    def channels(self) -> list[str]:
        return [name for name in ("webhook", "slack", "github") if getattr(self, name) is not None]

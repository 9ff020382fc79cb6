"""The scalar types of a run document, each with the limits that both databases can hold."""

import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
)

LARGEST_INTEGER = 2**63 - 1
LONGEST_NAME = 256
LONGEST_TEXT = 16_384
_SORTED = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, check_circular=False)


def _storable(text: str) -> str:
    if "\x00" in text:
        raise ValueError("text cannot hold a NUL character")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise ValueError("text cannot hold a lone surrogate") from None
    return text


def storable_text(text: str, limit: int = LONGEST_TEXT) -> str:
    """Make another program's output fit a text field. The middle goes first: errors end with their cause."""
    text = text.replace("\x00", "\ufffd").encode(errors="replace").decode()
    if len(text) <= limit:
        return text
    half = (limit - 3) // 2
    return f"{text[:half]}...{text[-half:]}"


def expand_home(path: Path) -> Path:
    try:
        return path.expanduser()
    except RuntimeError:
        raise ValueError(f"{path}: that user has no home folder here") from None


def _scalar(value: object) -> bool | int | float | str | None:
    if isinstance(value, str):
        if len(value) > 1024:
            raise ValueError("a value has at most 1024 characters")
        return _storable(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("a number must be finite")
        return int(value) if value.is_integer() and abs(value) <= 2**64 else value
    if isinstance(value, int) and abs(value) > 2**64:
        raise ValueError("an integer is at most 2^64; write a larger one as a string")
    if value is None or isinstance(value, int):
        return value
    raise ValueError("must be a number, a string, a boolean or null")


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number, not a boolean")
    return value


def _within_calendar(moment: datetime) -> datetime:
    if not 1 < moment.year < 9999:
        raise ValueError("the year is out of range")
    return moment


Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME), AfterValidator(_storable)]
Text = Annotated[str, Field(max_length=LONGEST_TEXT), AfterValidator(_storable)]
Listing = Annotated[str, Field(max_length=2**24), AfterValidator(_storable)]
FULL_SHA = r"^([0-9a-fA-F]{40}|[0-9a-fA-F]{64})$"
Sha = Annotated[str, Field(pattern=FULL_SHA), AfterValidator(str.lower)]
Count = Annotated[int, Field(ge=0, le=LARGEST_INTEGER), BeforeValidator(_no_boolean)]
Number = Annotated[float, Field(allow_inf_nan=False, strict=True)]
Amount = Annotated[Number, Field(ge=0)]
# Bounded on both sides, so that no rate or ratio derived from one overflows.
Positive = Annotated[Number, Field(ge=1e-12, le=1e24)]
Moment = Annotated[AwareDatetime, AfterValidator(_within_calendar)]
UtcMoment = Annotated[Moment, AfterValidator(lambda moment: moment.astimezone(UTC))]
Scalar = Annotated[
    bool | int | float | str | None,
    PlainValidator(_scalar),
    WithJsonSchema({"type": ["boolean", "number", "string", "null"]}),
]
Params = Annotated[dict[Name, Scalar], Field(max_length=64)]


def params_key(params: Mapping[str, Scalar]) -> str:
    """Returns a string that is the same for equal params, whatever their order."""
    return _SORTED.encode(params)


def params_label(params: Mapping[str, Scalar]) -> str:
    """Params as people read them, and as ``-k`` selects them: ``M=4096 N=1024``."""
    return " ".join(f"{axis}={value}" for axis, value in params.items())


class Document(BaseModel):
    """An unknown field is refused: a misspelt one would otherwise be lost in silence."""

    model_config = ConfigDict(extra="forbid", serialize_by_alias=True)

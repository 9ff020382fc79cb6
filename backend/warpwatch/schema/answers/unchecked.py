"""Builds an answer's model from values that are known to be valid, for answers that hold thousands."""

from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)

_set = object.__setattr__


def unchecked(model: type[Model], fields: dict[str, Any]) -> Model:
    """``fields`` must have every field, in the declared order and of the declared type. It is not copied.

    This takes a third of the time of validation. pydantic's own ``model_construct`` is slower than either.
    """
    built = object.__new__(model)
    _set(built, "__dict__", fields)
    _set(built, "__pydantic_fields_set__", _names(model))
    _set(built, "__pydantic_extra__", None)
    _set(built, "__pydantic_private__", None)
    return built


@cache
def _names(model: type[BaseModel]) -> set[str]:
    """All instances can share this set, because an assignment only adds a name that it already has."""
    return set(model.model_fields)

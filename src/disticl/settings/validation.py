"""Build a settings model, turning pydantic's report into one line that names the key."""

from collections.abc import Mapping
from datetime import date
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from disticl.errors import DisticlError, unknown
from disticl.settings.llms import LLM

M = TypeVar("M", bound=BaseModel)


def validate(model: type[M], values: Mapping[str, Any], where: str = "") -> M:
    try:
        return model.model_validate(values)
    except ValidationError as report:
        error = report.errors()[0]
    path = [str(part) for part in error["loc"] if part != "[key]"]
    if error["type"] == "extra_forbidden":
        key = path.pop()
        message = unknown(
            "key", key, (LLM if {"llms", "paraphraser"} & {*path} else model).model_fields
        )
    elif error["type"] == "value_error":
        message = error["msg"].removeprefix("Value error, ")
    elif error["type"] == "string_type" and isinstance(error["input"], bool | date | None):
        message = (
            f"expected a text, and YAML reads this one as {error['input']}; put quotes around "
            "dates and words such as yes, no, on, off and null"
        )
    elif error["type"] == "missing":
        message = "this key is required"
    else:
        message = f"{error['msg'][0].lower()}{error['msg'][1:]}, got {error['input']!r}"
    place = ".".join(filter(None, [where, *path]))
    raise DisticlError(f"{place}: {message}" if place else message)

"""Read what an OpenAI-compatible server sends back. Keys that are not needed are ignored."""

import json
import math
import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Self

from pydantic import BaseModel, Field, NonNegativeInt, model_validator


class _Alternative(BaseModel):
    token: str
    logprob: float | None  # JSON has no minus infinity


class _Position(BaseModel):
    top_logprobs: list[_Alternative] | None = None


class _Logprobs(BaseModel):
    content: list[_Position] | None = None  # the chat shape, which llama.cpp uses on both routes
    top_logprobs: list[dict[str, float | None] | None] | None = None  # the older shape


class _Message(BaseModel):
    content: str | None = None  # null when the model refuses


class _Choice(BaseModel):
    text: str | None = None
    message: _Message | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.text is None and self.message is None) or self.finish_reason in ("abort", "error"):
            raise ValueError("no whole answer")
        return self


class Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None


class Reply(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: Usage | None = None

    @property
    def text(self) -> str:
        choice = self.choices[0]
        return (choice.message.content if choice.message else choice.text) or ""

    @property
    def alternatives(self) -> list[tuple[str, float]]:
        """The likeliest first tokens with their log-probabilities, if the server gave any."""
        logprobs = self.choices[0].logprobs or _Logprobs()
        if logprobs.content:
            pairs = [(one.token, one.logprob) for one in logprobs.content[0].top_logprobs or []]
        else:
            pairs = list(((logprobs.top_logprobs or [None])[0] or {}).items())
        return [(token, p) for token, p in pairs if p is not None and math.isfinite(p)]


def complaint(content: bytes) -> tuple[str, set[str]]:
    """An error's message, and its type, code and parameter. A body that is not JSON has neither."""
    with suppress(ValueError, AttributeError, RecursionError):
        body = json.loads(content)
        error = body.get("error") or body
        if isinstance(error, str):
            return error, set()
        message = error.get("message") or error.get("detail")
        codes = {str(error.get(key)) for key in ("type", "code", "param")}
        return message if isinstance(message, str) else "", codes
    return "", set()


def retry_after(header: str) -> float:
    """The seconds that a Retry-After header asks for, as a number or a date; else 0."""
    with suppress(ValueError):
        return max(0.0, float(header))
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(header)
        return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    return 0.0

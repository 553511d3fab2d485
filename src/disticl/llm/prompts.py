"""Turn examples and a query into a prompt."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, Self

from pydantic import Field, model_validator

from disticl.errors import DisticlError
from disticl.settings.fields import Model

Shot = tuple[str, int]

# Braces around anything but a name, as in JSON, are plain text.
_FIELD = re.compile(r"\{( *\w[\w .!-]*)\}")
_FILLED = ("text", "label")
_ESCAPED = re.compile(r"\{\{(?!text\}|label\})( *\w[\w .!-]*)\}\}")


class Prompt(Model):
    """How examples and a query become text. `labels` are the words for classes 0, 1, ..."""

    instruction: str = ""
    template: str = "{text}\nLabel: {label}"
    labels: tuple[str, ...] = ()
    separator: str = Field(default="\n", min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        before, found, after = self.template.partition("{label}")
        if not found or before.count("{text}") != 1 or "{text}" in after or "{label}" in after:
            raise ValueError("template needs {text} once and then {label} once")
        if stray := [
            n for n in _FIELD.findall(_ESCAPED.sub("", self.template)) if n not in _FILLED
        ]:
            raise ValueError(
                f"template: only {{text}} and {{label}} are filled in, not {{{stray[0]}}}; to keep "
                f"the braces as they are, write {{{{{stray[0]}}}}}"
            )
        if len(set(self.labels)) < len(self.labels) or not all(map(str.strip, self.labels)):
            raise ValueError("labels must differ from each other, and none may be empty")
        if len(self.labels) == 1:
            raise ValueError("labels must name at least two classes")
        return self

    @property
    def settings(self) -> dict[str, Any]:
        """As a job is named by it. The usual separator is left out, as in older stores."""
        usual = self.separator == "\n"
        return self.model_dump(mode="json", exclude={"separator"} if usual else None)

    @property
    def escapes(self) -> bool:
        return bool(_ESCAPED.search(self.template))


def build_prompt(prompt: Prompt, examples: Sequence[Shot], query: str) -> str:
    """Join instruction, examples and query, ending where the query's label would begin."""
    # The template is cut up before any text goes in, so braces in a text stay text.
    before, after = prompt.template.split("{label}")
    head, tail, after = (_ESCAPED.sub(r"{\1}", part) for part in (*before.split("{text}"), after))
    parts = [prompt.instruction] if prompt.instruction else []
    parts += [f"{head}{text}{tail}{prompt.labels[label]}{after}" for text, label in examples]
    return prompt.separator.join([*parts, f"{head}{query}{tail}"])


def fit_examples(
    prompt: Prompt,
    examples: Sequence[Shot],
    distances: Sequence[float],
    query: str,
    fits: Callable[[str], bool],
) -> list[Shot]:
    """Drop whole examples, farthest first, until the prompt fits."""
    nearest = sorted(range(len(examples)), key=distances.__getitem__)

    def kept(count: int) -> list[Shot]:
        return [examples[i] for i in sorted(nearest[:count])]

    def too_long(count: int) -> bool:
        return not fits(build_prompt(prompt, kept(count), query))

    if too_many := bisect_left(range(len(examples) + 1), True, key=too_long):
        return kept(too_many - 1)
    raise DisticlError(
        f"a query of {len(query.split())} words is too long for the model even without "
        "examples; set `max_words` to cut the texts"
    )


def after_a_space(labels: Sequence[str]) -> bool:
    """Whether a model may write the space before one of these as a token of its own."""
    return not all(re.match(r"\s*[A-Za-z]", label) for label in labels)

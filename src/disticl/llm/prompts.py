"""Turn examples and a query into a prompt."""

import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self

from pydantic import Field, model_validator

from disticl.errors import TextError
from disticl.settings.fields import Model
from disticl.settings.names import BETWEEN_COLUMNS

Shot = tuple[str, int]

# Braces around anything but a name, as in JSON, are plain text.
_FIELD = re.compile(r"\{( *\w[\w .!-]*)\}")
_FILLED = ("text", "label")
_ESCAPED = re.compile(r"\{\{(?!text\}|label\})( *\w[\w .!-]*)\}\}")
_COLUMN = re.compile(r"\{text\.([1-9]\d?)\}")  # one of a text's several columns, from 1
_SLOT = re.compile(r"(\{text\}|(?<!\{)\{text\.[1-9]\d?\}|\{text\.[1-9]\d?\}(?!\}))")


class Prompt(Model):
    """How examples and a query become text. `labels` are the words for classes 0, 1, ..."""

    instruction: str = ""
    template: str = "{text}\nLabel: {label}"
    labels: tuple[str, ...] = ()
    separator: str = Field(default="\n", min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        template = self.numbered_template
        before, found, after = template.partition("{label}")
        slots = _SLOT.findall(before)
        whole = slots == ["{text}"] or (slots and "{text}" not in slots)
        if not found or not whole or _SLOT.search(after) or "{label}" in after:
            raise ValueError("template needs {text} once and then {label} once")
        others = _FIELD.findall(_COLUMN.sub("", _ESCAPED.sub("", template)))
        if stray := [name for name in others if name not in _FILLED]:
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
    def numbered_template(self) -> str:
        """With {text.1}, {text.2} and so on for a text's columns."""
        return self.template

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
    fill, after = _filler(before), _ESCAPED.sub(r"{\1}", after)
    parts = [prompt.instruction] if prompt.instruction else []
    parts += [f"{fill(text)}{prompt.labels[label]}{after}" for text, label in examples]
    return prompt.separator.join([*parts, fill(query)])


@lru_cache(64)
def _filler(template: str) -> Callable[[str], str]:
    """Puts a text into the part of a template that precedes the label."""
    pieces = _SLOT.split(template)
    head, *tails = (_ESCAPED.sub(r"{\1}", piece) for piece in pieces[::2])
    if pieces[1] == "{text}":
        return lambda text: f"{head}{text}{tails[0]}"
    places = [int(number) - 1 for number in _COLUMN.findall("".join(pieces[1::2]))]

    def fill(text: str) -> str:
        columns = text.split(BETWEEN_COLUMNS)
        if len(columns) != max(places) + 1:
            raise TextError(
                f"the template has {max(places) + 1} text columns and a text has {len(columns)}; "
                "put a tab between them"
            )
        return head + "".join(columns[n] + tail for n, tail in zip(places, tails, strict=True))

    return fill


def in_every_column(template: str, text: str) -> str:
    """A text that has this one in each of the template's columns."""
    numbers = _COLUMN.findall("".join(_SLOT.findall(template)))
    return BETWEEN_COLUMNS.join([text] * max(map(int, numbers), default=1))


def number_columns(template: str, names: Sequence[str]) -> str:
    """Write {text.1} for the first of these names in braces, and so on."""
    slots = {name: f"{{text.{number}}}" for number, name in enumerate(names, 1)}
    named = re.compile(rf"\{{\{{[^{{}}]*\}}\}}|\{{({'|'.join(map(re.escape, names))})\}}")
    used = set(named.findall(template)) - {""}
    if (used or "{text}" not in template) and (unused := [n for n in names if n not in used]):
        raise ValueError(f"template: it lacks {{{unused[0]}}}, which `text_column` names")
    return named.sub(lambda found: slots.get(found[1], found[0]), template)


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
    raise TextError(
        f"a query of {len(query.split())} words is too long for the model even without "
        "examples; set `max_words` to cut the texts"
    )


def after_a_space(labels: Sequence[str]) -> bool:
    """Whether a model may write the space before one of these as a token of its own."""
    return not all(re.match(r"\s*[A-Za-z]", label) for label in labels)

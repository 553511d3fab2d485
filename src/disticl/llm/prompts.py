"""Turn examples and a query into a prompt."""

from collections.abc import Callable, Sequence
from typing import Self

from pydantic import model_validator

from disticl.errors import DisticlError
from disticl.settings.fields import Model

Shot = tuple[str, int]


class Prompt(Model):
    """How examples and a query become text. `labels` are the words for classes 0, 1, ..."""

    instruction: str = ""
    template: str = "{text}\nLabel: {label}"
    labels: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        before, found, after = self.template.partition("{label}")
        if not found or before.count("{text}") != 1 or "{text}" in after or "{label}" in after:
            raise ValueError("template needs {text} once and then {label} once")
        if len(set(self.labels)) < len(self.labels) or not all(map(str.strip, self.labels)):
            raise ValueError("labels must differ from each other, and none may be empty")
        if len(self.labels) == 1:
            raise ValueError("labels must name at least two classes")
        return self


def build_prompt(prompt: Prompt, examples: Sequence[Shot], query: str) -> str:
    """Join instruction, examples and query, ending where the query's label would begin."""
    # The template is cut up before any text goes in, so braces in a text stay text.
    before, after = prompt.template.split("{label}")
    head, tail = before.split("{text}")
    parts = [prompt.instruction] if prompt.instruction else []
    parts += [f"{head}{text}{tail}{prompt.labels[label]}{after}" for text, label in examples]
    return "\n".join([*parts, f"{head}{query}{tail}"])


def fit_examples(
    prompt: Prompt,
    examples: Sequence[Shot],
    distances: Sequence[float],
    query: str,
    fits: Callable[[str], bool],
) -> list[Shot]:
    """Drop whole examples, farthest first, until the prompt fits."""
    nearest = sorted(range(len(examples)), key=distances.__getitem__)
    for keep in range(len(examples), -1, -1):
        kept = [examples[i] for i in sorted(nearest[:keep])]
        if fits(build_prompt(prompt, kept, query)):
            return kept
    raise DisticlError(
        f"a query of {len(query.split())} words is too long for the model even without "
        "examples; set `max_words` to cut the texts"
    )

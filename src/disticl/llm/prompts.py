"""Turn examples and a query into a prompt."""

from collections.abc import Callable, Sequence

from disticl.config.tasks import Prompt
from disticl.errors import DisticlError

Shot = tuple[str, int]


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

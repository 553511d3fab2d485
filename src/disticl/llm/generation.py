"""Complete prompts with one line of text each, and keep the lines."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from disticl.cache import Cache
from disticl.errors import DisticlError
from disticl.llm.base import LanguageModel


def generate(
    llm: LanguageModel, prompts: Sequence[str], max_tokens: int, cache_dir: Path | None
) -> list[str]:
    """Each prompt's greedy continuation to the end of its line, stripped. It may be empty."""
    if max_tokens < 1:
        raise DisticlError(f"max_tokens must be at least 1, got {max_tokens}")
    cache = Cache(cache_dir and cache_dir / "generated", [llm.identity, max_tokens])
    complete = partial(llm.complete, max_tokens=max_tokens)
    return cache.texts(prompts, complete, "generating", "prompts")

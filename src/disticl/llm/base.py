"""What the rest of the library needs from a language model."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from disticl.config.names import Rule

Scores = NDArray[np.float64]


class LanguageModel(Protocol):
    @property
    def identity(self) -> str:
        """Everything about the model that can change a score: name, revision, precision."""

    def fits(self, prompt: str, labels: Sequence[str]) -> bool:
        """Whether the prompt and any one of the labels fit into the model's context."""

    def stream(
        self, prompts: Sequence[str], labels: Sequence[str], rule: Rule
    ) -> Iterator[tuple[int, Scores]]:
        """Yield each prompt's position and one score per label, in any order. Highest wins."""

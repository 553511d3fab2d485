"""Test rows for a task without a test file."""

import unicodedata
from collections.abc import Sequence

import numpy as np

from disticl.arrays import Ints


def text_key(text: str) -> str:
    """Equal for texts that are copies of each other but for case and spacing."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def hold_out(texts: Sequence[str], labels: Ints, share: float) -> tuple[Ints, Ints]:
    """The training rows and the test rows. Copies of a test text are in neither.

    The draw is the same every time, and takes `share` of each class's distinct texts but never
    its last one.
    """
    firsts: dict[str, int] = {}
    original = np.array([firsts.setdefault(text_key(text), n) for n, text in enumerate(texts)])
    distinct, rng = np.unique(original), np.random.default_rng(0)
    held = np.zeros(len(texts), bool)
    for label in np.unique(labels[distinct]):
        rows = rng.permutation(distinct[labels[distinct] == label])
        held[rows[: min(int(len(rows) * share + 0.5), len(rows) - 1)]] = True
    return np.flatnonzero(~held[original]), np.flatnonzero(held)

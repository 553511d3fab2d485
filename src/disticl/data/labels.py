"""Turn labels as they are written, words or numbers, into class numbers."""

import re
from collections.abc import Sequence

import numpy as np

from disticl.arrays import Ints
from disticl.errors import DisticlError, unknown


def spell(value: object) -> str:
    """One spelling for `3`, `3.0` and ` 3 `; `007` and `NA` stay as they are."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(str(value).split()))


def number_labels(
    labels: Sequence[str], places: Sequence[str], n_train: int, names: Sequence[str]
) -> tuple[Ints, tuple[str, ...]]:
    """A label is one of `names` or a position in them. By default the training rows name them."""
    keys = [label.casefold() for label in labels]
    if names:
        numbers = {spell(name).casefold(): number for number, name in enumerate(names)}
        positions = {str(number): number for number in range(len(names))}
        choices = list(names)
        if sum(key in positions for key in keys) > sum(key in numbers for key in keys):
            numbers, choices = positions, list(positions)
    else:
        spellings: dict[str, str] = {}
        for key, label in zip(keys[:n_train], labels, strict=False):
            spellings.setdefault(key, label)
        ordered = sorted(spellings, key=lambda key: (len(key) if key.isdecimal() else 0, key))
        numbers = {key: number for number, key in enumerate(ordered)}
        names = choices = [spellings[key] for key in ordered]
    for key, label, place in zip(keys, labels, places, strict=True):
        if key not in numbers:
            raise DisticlError(f"{place}: {unknown('label', label[:80], choices[:100])}")
    return np.array([numbers[key] for key in keys], np.int64), tuple(names)

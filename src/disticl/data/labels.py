"""Turn labels as they are written, words or numbers, into class numbers."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from disticl.arrays import Ints
from disticl.errors import DisticlError, unknown

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u2060\u00ad"))


def spell(value: object) -> str:
    """One spelling for `3`, `3.0` and ` 3 `; `007` and `NA` stay as they are."""
    words = unicodedata.normalize("NFC", str(value).translate(_INVISIBLE)).split()
    # `1.000` may be a thousand, so exactly three zeros stay.
    return re.sub(r"^(-?\d+)\.(?!000$)0+$", r"\1", " ".join(words))


def without_decimal_comma(label: str) -> str:
    """`3,0` is how many spreadsheets write 3."""
    return re.sub(r"^(-?\d+),(?!000$)0+$", r"\1", label)


def lists_among(labels: Collection[str]) -> list[str]:
    """Those that are made of other labels of the same file, such as `2,7` beside `2` and `7`."""
    known = set(map(label_key, labels))
    parts = {label: re.split(r" *[,;|] *", label_key(label).strip("[]")) for label in labels}
    return [label for label, own in parts.items() if len(own) > 1 and known.issuperset(own)]


def label_key(label: str) -> str:
    """Equal for labels that differ only in case, spaces, Unicode form or a trailing `.0`."""
    folded = unicodedata.normalize("NFKC", label).casefold()
    return spell(unicodedata.normalize("NFKC", folded))


def row_label_key(label: str) -> str:
    """Like `label_key`, and `3,0` is 3 whatever else its file holds."""
    return without_decimal_comma(label_key(label))


def class_names(labels: Iterable[str]) -> list[str]:
    """Each class in its first spelling: words in alphabetical order, then numbers by size."""
    spellings: dict[str, str] = {}
    for label in dict.fromkeys(labels):
        spellings.setdefault(label_key(label), label)
    ordered = sorted(spellings, key=lambda key: (len(key) if key.isdecimal() else 0, key))
    return [spellings[key] for key in ordered]


def are_positions(keys: Sequence[str], names: Collection[str], classes: int) -> bool:
    """Whether more of the labels are a class's number than its name. Both are `label_key`s."""
    positions = set(map(str, range(classes)))
    return sum(key in positions for key in keys) > sum(key in names for key in keys)


def number_labels(
    labels: Sequence[str], places: Sequence[str], n_train: int, names: Sequence[str]
) -> tuple[Ints, tuple[str, ...]]:
    """A label is one of `names` or a position in them. By default the training rows name them."""
    key_of = {label: label_key(label) for label in set(labels)}
    keys = [key_of[label] for label in labels]
    choices = list(names) or class_names(labels[:n_train])
    classes = tuple(choices)
    numbers = {label_key(name): number for number, name in enumerate(classes)}
    if len(numbers) < len(classes):
        raise DisticlError("two of the task's `labels` differ only in case or spaces")
    numbers = {without_decimal_comma(key): number for key, number in numbers.items()} | numbers
    if are_positions(keys, numbers, len(names)):
        numbers = {str(number): number for number in range(len(names))}
        choices = list(numbers)
    for key, label, place in zip(keys, labels, places, strict=True):
        if key not in numbers:
            raise DisticlError(f"{place}: {unknown('label', label[:80], choices[:100])}")
    return np.array([numbers[key] for key in keys], np.int64), classes

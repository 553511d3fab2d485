"""A labelled data set as the workflow stores it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from disticl.arrays import Ints, Texts
from disticl.storage import read_table, write_table


@dataclass(frozen=True)
class Dataset:
    """The training rows and then the test rows. An example's id is its position."""

    texts: Texts
    labels: Ints
    n_train: int
    classes: tuple[str, ...]

    @property
    def train_labels(self) -> Ints:
        return self.labels[: self.n_train]

    @property
    def test_labels(self) -> Ints:
        return self.labels[self.n_train :]

    def save(self, path: Path) -> None:
        columns = {"text": self.texts, "label": self.labels}
        write_table(path, "dataset", columns, n_train=self.n_train, classes=self.classes)

    @classmethod
    def load(cls, path: Path) -> Self:
        columns, notes = read_table(path, "dataset")
        return cls(columns["text"], columns["label"], notes["n_train"], tuple(notes["classes"]))

"""A site's labelled rows, and the hashes by which its state knows them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from disticl.data.columns import Dialect, TextColumn
from disticl.data.files import LabelledFile, read_examples
from disticl.data.loading import columns_for
from disticl.errors import print_warning
from disticl.icl.settings.tasks import Task
from disticl.live.ledger import fingerprint


@dataclass(frozen=True)
class Rows:
    name: str  # of the site
    texts: Sequence[str]
    labels: Sequence[str]
    places: Sequence[str] = ()

    @cached_property
    def content(self) -> str:
        """The same for the same rows in any order."""
        return fingerprint(json.dumps(sorted(zip(self.texts, self.labels, strict=True))))

    @cached_property
    def keys(self) -> list[str]:
        return row_keys(self.texts)


def row_keys(texts: Sequence[str]) -> list[str]:
    """A row stays the same row when it is moved or relabelled. Copies of a text are numbered."""
    copies, keys = Counter[str](), []
    for text in texts:
        keys.append(fingerprint(text, str(copies[text])))
        copies[text] += 1
    return keys


@dataclass(frozen=True)
class Reading:
    """How a site's file is read."""

    text_column: TextColumn = None
    label_column: str | None = None
    encoding: str | None = None
    header: bool = True

    def as_in(self, task: Task, path: Path) -> "Reading":
        """What is not set here is as the task has it for a file of that name."""
        if not task.own_files:
            return self

        def own(given: Any, usual: object) -> Any:
            if not isinstance(given, dict):
                return given
            return next((v for name, v in given.items() if Path(name).name == path.name), usual)

        dialect = Dialect(
            self.encoding or own(task.encoding, None), self.header and own(task.header, True)
        )
        text, label = columns_for(
            [task.text_column, task.label_column], dialect, isinstance(task.header, dict)
        )
        return Reading(self.text_column or text, self.label_column or label, **vars(dialect))

    def file(self, path: Path) -> LabelledFile:
        dialect = Dialect(self.encoding, self.header)
        return read_examples(path, self.text_column, self.label_column, dialect=dialect)

    def rows(self, path: Path) -> Rows:
        file = self.file(path)
        for note in file.notes:
            print_warning(note)
        return Rows(path.stem, file.texts, file.labels, file.places)

"""Load a task's data from the hub or from files, check them, and cut them to size."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from disticl.config.sources import Source
from disticl.data.dataset import Dataset
from disticl.data.files import Record, column_key, read_records, read_text
from disticl.data.labels import number_labels, spell
from disticl.data.splits import stratified_order
from disticl.errors import DisticlError, first_line

_TEXT_COLUMNS = ("text", "sentence")


def load_dataset(
    source: Source,
    text_column: str | None = None,
    label_column: str = "label",
    n_classes: int | None = None,
    words: Sequence[str] = (),
    max_train: int | None = None,
    max_words: int | None = None,
) -> Dataset:
    """`words` are the labels as the files may spell them, `n_classes` how many to expect."""
    if source.hub:
        train, test = _from_hub(source.hub)
    else:
        train, test = (
            read_records(Path(str(p)), label_column) for p in (source.train, source.test)
        )
    for records, name in ((train, source.train), (test, source.test)):
        if not records:
            raise DisticlError(f"{name or source.hub}: no rows")

    records = train + test
    text_columns = (text_column,) if text_column else _TEXT_COLUMNS
    texts = [_cut(_field(record, text_columns, "text"), max_words) for record in records]
    spelled = [spell(_field(record, (label_column,), "label")) for record in records]
    names = words or _class_names(source, n_classes)
    labels, classes = number_labels(spelled, [where for where, _ in records], len(train), names)
    if len(classes) < 2:
        raise DisticlError(f"{source.train or source.hub}: every row has the label {classes[0]!r}")

    kept = np.sort(stratified_order(labels[: len(train)])[:max_train])
    rows = np.concatenate([kept, np.arange(len(train), len(records))])
    return Dataset(np.array(texts, dtype=object)[rows], labels[rows], len(kept), classes)


def _from_hub(name: str) -> tuple[list[Record], list[Record]]:
    import datasets  # slow to import, and files do not need it

    datasets.disable_progress_bars()
    try:
        splits = datasets.load_dataset(name)
    except Exception as error:  # the hub's clients raise many unrelated kinds
        raise DisticlError(
            f"cannot load {name} from the Hugging Face hub, which is unreachable or lacks it "
            f"({first_line(error)}); set `data_dir` to a folder with a copy of the data"
        ) from None
    if not {"train", "test"} <= set(splits):
        raise DisticlError(f"{name} needs the splits train and test, and has: {', '.join(splits)}")
    train, test = (
        [(f"{name}, {split} row {n}", row) for n, row in enumerate(splits[split].to_list(), 1)]
        for split in ("train", "test")
    )
    return train, test


def _field(record: Record, columns: Sequence[str], kind: str) -> str:
    where, fields = record
    by_key = {column_key(name): value for name, value in fields.items()}
    for column in columns:
        if column_key(column) in by_key:
            value = by_key[column_key(column)]
            if isinstance(value, list | dict | bytes):
                raise DisticlError(f"{where}: the {kind} is neither a text nor a number")
            if value is None or value != value or not str(value).strip():
                raise DisticlError(f"{where}: the {kind} is empty")
            return str(value).strip().encode(errors="replace").decode()  # half an emoji is not text
    raise DisticlError(
        f"{where}: no column {' or '.join(map(repr, columns))}; "
        f"set the task's `{kind}_column` to one of: {', '.join(map(str, fields))}"
    )


def _cut(text: str, max_words: int | None) -> str:
    words = re.match(rf"(?:\s*\S++){{1,{max_words}}}", text) if max_words else None
    return words[0] if words else text


def _class_names(source: Source, n_classes: int | None) -> list[str]:
    if not source.classes:
        return [str(number) for number in range(n_classes or 0)]
    names = [line.strip() for line in read_text(Path(source.classes)).split("\n") if line.strip()]
    if n_classes not in (None, len(names)):
        raise DisticlError(
            f"{source.classes} has {len(names)} classes and the task's `labels` has {n_classes}"
        )
    return names

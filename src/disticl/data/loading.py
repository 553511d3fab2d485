"""Load a task's data from the hub or from files, check them, and cut them to size."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from disticl.arrays import Ints
from disticl.data import limits, targets
from disticl.data.cautions import cautions
from disticl.data.columns import Dialect, Wanted
from disticl.data.dataset import Dataset
from disticl.data.files import LabelledFile, collect, count, example_columns, read_examples
from disticl.data.formats.decoding import read_list
from disticl.data.formats.records import as_table
from disticl.data.holdout import hold_out
from disticl.data.hub import fetch_dataset
from disticl.data.labels import class_names, label_key, number_labels
from disticl.data.sources import Source
from disticl.data.splits import stratified_order
from disticl.errors import DisticlError


def load_dataset(
    source: Source,
    text_column: str | None = None,
    label_column: str | None = None,
    n_classes: int | None = None,
    words: Sequence[str] = (),
    max_train: int | None = None,
    max_words: int | None = None,
    client_column: str | None = None,
    target_column: str | None = None,
    max_per_word: int | None = None,
    test_share: float = 0.3,
    max_test: int | None = None,
    warn: Callable[[str], None] = lambda _: None,
    encoding: str | list[str | None] | None = None,
    header: bool | list[bool] = True,
) -> Dataset:
    """`words` are the labels as the files may spell them, `n_classes` how many to expect.

    `encoding` and `header` hold for all files, or are lists with an entry for each.
    """
    columns = text_column, label_column, client_column, target_column
    named: list[str] = []
    test: LabelledFile | None
    if source.hub:
        (*sites, test), named = _from_hub(
            source.hub, example_columns(text_column, label_column, None, target_column)
        )
    else:
        sites, test = _from_files(source, *columns, map(Dialect, _each(encoding), _each(header)))
    for file in [] if source.own else [*sites, *filter(None, [test])]:
        # A published data set with gaps is damaged, and would no longer give the published results.
        for cause, numbers in file.skipped.items():
            raise DisticlError(f"{file.name}, {file.cite(numbers[:1])}: {cause}")
        for note in file.table.notes:
            warn(note)
    files = [*sites, *filter(None, [test])]
    if source.own:
        for note in [n for f in files for n in f.notes] if target_column else cautions(sites, test):
            warn(note)
    origin, n_sites = ", ".join(s.name for s in sites), sum(len(s.texts) for s in sites)
    if not n_sites or (test and not test.texts):
        raise DisticlError(f"{test.name if test and n_sites else origin}: no rows")

    texts = [text for file in files for text in file.texts]
    written = [label for file in files for label in file.labels]
    train, held = np.arange(n_sites), np.arange(n_sites, len(texts))
    if target_column:
        labels, classes = targets.number(written)
        strata = np.zeros_like(labels)
        train = targets.cap_first_words(written[:n_sites], max_per_word)
    else:
        places = [place for file in files for place in file.places]
        names = words or _class_names(source, n_classes, warn)
        if named and not names:  # the labels are positions, even where the names are numbers
            labels, classes = (
                number_labels(written, places, 0, [*map(str, range(len(named)))])[0],
                tuple(named),
            )
        else:
            labels, classes = number_labels(written, places, n_sites, names)
        strata = labels
        if len(classes) > limits.MAX_NAMES:
            raise DisticlError(
                f"{origin}: more than the limit of {limits.MAX_NAMES:,} labels in all"
            )
    if len(classes) < 2:
        raise DisticlError(f"{origin}: every row has the label {classes[0][:200]!r}")

    if not test:
        rows, divide = train, targets.hold_out if target_column else hold_out
        train, held = (
            rows[at] for at in divide([texts[n] for n in rows], labels[rows], test_share)
        )
        if len(held) < 2:
            raise DisticlError(f"{origin}: too few different texts to hold out test rows")
        if copies := len(rows) - len(train) - len(held):
            warn(f"left out {count(copies, 'row')} with the same text as a held-out test row")
    train, held = _sample(train, strata, max_train), _sample(held, strata, max_test)
    rows = np.concatenate([train, held])
    kept = np.array([_cut(texts[row], max_words) for row in rows], dtype=object)
    data = Dataset(kept, labels[rows], len(train), classes, generation=bool(target_column))
    if not (client_column or source.client_files):
        return data
    owners, clients = _owners(sites, bool(client_column))
    return replace(data, owners=owners[train], clients=clients)


def _each(value: Any) -> Iterable[Any]:
    return value if isinstance(value, list) else repeat(value)


def _from_files(
    source: Source,
    text: str | None,
    label: str | None,
    client: str | None,
    target: str | None,
    dialects: Iterator[Dialect],
) -> tuple[list[LabelledFile], LabelledFile | None]:
    names = source.client_files or [str(source.train)]
    each = list(islice(dialects, len(names) + bool(source.test)))
    mixed = len({dialect.header for dialect in each}) > 1

    def read(name: str, dialect: Dialect, client: str | None) -> LabelledFile:
        columns = [text, label, client]
        if dialect.header and mixed:  # the numbers are for the files without one
            columns = [None if own and own.isdecimal() else own for own in columns]
        return read_examples(Path(name), columns[0], columns[1], columns[2], target, dialect)

    sites = [read(name, own, client) for name, own in zip(names, each, strict=False)]
    return sites, read(source.test, each[-1], None) if source.test else None


def _from_hub(name: str, wanted: Wanted) -> tuple[list[LabelledFile], list[str]]:
    """The training and the test rows, and the classes' names if the data set has them."""
    splits = fetch_dataset(name)
    if not {"train", "test"} <= set(splits):
        raise DisticlError(f"{name} needs the splits train and test, and has: {', '.join(splits)}")
    tables = [
        as_table(name, "hub", f"{split} row", list(enumerate(splits[split].to_list(), 1)), wanted)
        for split in ("train", "test")
    ]
    columns = tables[0].columns
    if "label" not in columns.positions:
        return [collect(name, table, limited=False) for table in tables], []
    column = columns.header[columns.positions["label"]]
    train, test = ({*map(str, splits[split][column])} for split in ("train", "test"))
    if test in ({"-1"}, {"None"}, {""}) and not test <= train:
        others = ", ".join(split for split in splits if split != "test")
        raise DisticlError(
            f"{name}: the labels of its test split are withheld (all {test.pop()!r}); save two of "
            f"its other splits ({others}) as the task's `train` and `test` files"
        )
    feature = splits["train"].features[column]
    names = getattr(getattr(feature, "feature", feature), "names", [])  # perhaps in a list
    return [collect(name, table, limited=False) for table in tables], list(names)


def _owners(sites: Sequence[LabelledFile], by_column: bool) -> tuple[Ints, int]:
    """The client of every row, and how many clients there are."""
    if not by_column:
        return np.repeat(np.arange(len(sites)), [len(site.texts) for site in sites]), len(sites)
    names = [name for site in sites for name in site.clients]
    numbers = {label_key(name): number for number, name in enumerate(class_names(names))}
    by_name = {name: numbers[label_key(name)] for name in set(names)}
    return np.array([by_name[name] for name in names], np.int64), len(numbers)


def _sample(rows: Ints, labels: Ints, most: int | None) -> Ints:
    return rows[np.sort(stratified_order(labels[rows])[:most])]


def _cut(text: str, max_words: int | None) -> str:
    words = re.match(rf"(?:\s*\S++){{1,{max_words}}}", text) if max_words else None
    return words[0] if words else text


def _class_names(source: Source, n_classes: int | None, warn: Callable[[str], None]) -> list[str]:
    if not source.classes:
        return [str(number) for number in range(n_classes or 0)]
    names, notes = read_list(Path(source.classes))
    for note in notes:
        warn(note)
    if n_classes not in (None, len(names)):
        raise DisticlError(
            f"{source.classes} has {len(names)} classes and the task's `labels` has {n_classes}"
        )
    return names

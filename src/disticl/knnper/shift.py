"""A client's datastore over time, while the distribution of its data changes."""

from collections.abc import Iterator

import numpy as np

from disticl.knnper.datastore import Datastore
from disticl.knnper.representations import Represented
from disticl.knnper.settings.names import LAST_STEP, SHIFT_STEP, Policy


def first_store(own: Represented, policy: Policy) -> Datastore:
    """Holds the first half of the client's training data, and under `fifo` never more."""
    half = -(-len(own) // 2)
    store = Datastore(own.features.shape[1], half if policy == "fifo" else None)
    store.add(own.features[:half], own.labels[:half])
    return store


def steps(store: Datastore, own: Represented, other: Represented, policy: Policy) -> Iterator[int]:
    """Yields each step once its examples are in the store.

    The rest of the client's `own` data arrive evenly before the shift, and the `other` from it on.
    """
    before = _evenly(len(store), len(own), SHIFT_STEP - 1)
    after = _evenly(0, len(other), LAST_STEP - SHIFT_STEP + 1)
    arrivals = [(own, rows) for rows in before] + [(other, rows) for rows in after]
    yield 0
    for step, (source, rows) in enumerate(arrivals, 1):
        if policy != "fixed":
            store.add(source.features[rows], source.labels[rows])
        yield step


def _evenly(start: int, stop: int, count: int) -> list[slice]:
    cuts = np.linspace(start, stop, count + 1).round().astype(int)
    return list(map(slice, cuts[:-1], cuts[1:]))

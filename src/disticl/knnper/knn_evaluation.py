"""Test kNN-Per with plain datastores, at rest and through a distribution shift."""

from functools import cache, partial
from pathlib import Path

import numpy as np

from disticl.knnper.datastore import Datastore
from disticl.knnper.evaluation import Clients, write_scores
from disticl.knnper.personalisation import Memory, Personalised, plain_bytes
from disticl.knnper.settings.names import SHIFT_STEP, Policy
from disticl.knnper.shift import first_store, steps


def evaluate_knn(
    out: Path, datastore: Path, k: int, capacity: float, candidates: list[float]
) -> None:
    """Each datastore holds a random share of its client's training data."""
    clients = Clients(datastore)

    @cache
    def store(client: int) -> Datastore:
        own = clients.train[client]
        kept = np.random.default_rng(client).permutation(len(own))[: round(capacity * len(own))]
        filled = Datastore(own.features.shape[1])
        filled.add(own.features[kept], own.labels[kept])
        return filled

    clients.evaluate(out, lambda n, scale: memory(store(n), clients.classes, k, scale), candidates)


def evaluate_shift(
    out: Path, datastore: Path, k: int, shift: Policy, candidates: list[float]
) -> None:
    """At each step of the shift. The scale and λ stay as chosen at step 0."""
    clients = Clients(datastore)
    stores = [first_store(own, shift) for own in clients.train]
    tested, notes = clients.personalise(
        lambda n, scale: memory(stores[n], clients.classes, k, scale), candidates
    )
    rows = []
    for client, store in enumerate(stores):
        other = (client + 1) % len(stores)  # clients are numbered at random
        for step in steps(store, clients.train[client], clients.train[other], shift):
            now = memory(store, clients.classes, k, notes["chosen"])
            test = clients.test[client if step < SHIFT_STEP else other]
            score = Personalised(now, tested[client].weight).score(test)
            rows.append(clients.describe(client) | {"step": step} | score)
    write_scores(out, rows, notes)


def memory(store: Datastore, classes: int, k: int, scale: float) -> Memory:
    return Memory(partial(store.vote, classes=classes, k=k, scale=scale), plain_bytes(store.keys))

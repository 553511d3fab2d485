"""Test kNN-Per with plain datastores, at rest and through a distribution shift."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from disticl.knnper.datastore import Datastore
from disticl.knnper.evaluation import Clients, write_scores
from disticl.knnper.personalisation import Memory, Personalised, plain_bytes
from disticl.knnper.settings.names import KERNELS, SHIFT_STEP, Kernel, Policy
from disticl.knnper.shift import first_store, steps

Choice = Literal[Kernel, "auto"]


def evaluate_knn(
    out: Path,
    datastore: Path,
    k: int,
    capacity: float,
    candidates: list[float],
    kernel: Choice = "exponential",
) -> None:
    """Each datastore holds a random share of its client's training data."""
    clients, stores = Clients(datastore), []
    for client, own in enumerate(clients.train):
        kept = np.random.default_rng(client).permutation(len(own))[: round(capacity * len(own))]
        stores.append(Datastore(own.features.shape[1]))
        stores[-1].add(own.features[kept], own.labels[kept])
    clients.evaluate(out, *_personalise(clients, stores, k, candidates, kernel))


def evaluate_shift(
    out: Path,
    datastore: Path,
    k: int,
    shift: Policy,
    candidates: list[float],
    kernel: Choice = "exponential",
) -> None:
    """At each step of the shift. The kernel, its scale and λ stay as chosen at step 0."""
    clients = Clients(datastore)
    stores = [first_store(own, shift) for own in clients.train]
    tested, notes = _personalise(clients, stores, k, candidates, kernel)
    rows = []
    for client, store in enumerate(stores):
        other = (client + 1) % len(stores)  # clients are numbered at random
        for step in steps(store, clients.train[client], clients.train[other], shift):
            now = memory(store, clients.classes, k, notes["chosen"], notes["kernel"])
            test = clients.test[client if step < SHIFT_STEP else other]
            score = Personalised(now, tested[client].weight).score(test)
            rows.append(clients.describe(client) | {"step": step} | score)
    write_scores(out, rows, notes)


def _personalise(
    clients: Clients, stores: Sequence[Datastore], k: int, scales: list[float], choice: Choice
) -> tuple[dict[int, Personalised], dict[str, Any]]:
    """With `auto`, each kernel tries every scale, and the best pair on validation data is kept."""

    def under(kernel: Kernel) -> tuple[dict[int, Personalised], dict[str, Any]]:
        return clients.personalise(
            lambda n, scale: memory(stores[n], clients.classes, k, scale, kernel), scales
        )

    tried = {kernel: under(kernel) for kernel in (KERNELS if choice == "auto" else [choice])}
    accuracies = {kernel: notes["accuracies"] for kernel, (_, notes) in tried.items()}
    best = max(tried, key=lambda kernel: max(accuracies[kernel]))
    tested, notes = tried[best]
    return tested, notes | {"kernel": best, "kernels": accuracies}


def memory(
    store: Datastore, classes: int, k: int, scale: float, kernel: Kernel = "exponential"
) -> Memory:
    voting = partial(store.vote, classes=classes, k=k, scale=scale, kernel=kernel)
    return Memory(voting, plain_bytes(store.keys))

"""Run one method on all queries and seeds. The result holds ids and costs, never texts."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from disticl.arrays import Floats, Ints
from disticl.clients.local import LocalClient, load_clients
from disticl.clients.network import Ledger, Network
from disticl.config.names import METHODS
from disticl.data.dataset import Dataset
from disticl.data.splits import proxy_rows
from disticl.methods.allocator import Allocator
from disticl.methods.base import Context, Gathered, get_method
from disticl.progress import batches
from disticl.retrieval.index import Index
from disticl.stages.embed import read_vectors
from disticl.storage import read_arrays, write_table


def run(
    out: Path,
    dataset: Path,
    vectors: Path,
    pooled: Path,
    method: str,
    k: int,
    seeds: Sequence[int],
    clients: Sequence[Path] = (),
    allocators: Sequence[Path] = (),
    proxy_size: int = 0,
    buffer: int = 0,
) -> None:
    """`clients` and `allocators` have one entry per seed, if the method needs them."""
    data, test = Dataset.load(dataset), read_vectors(vectors, "test")
    yardstick, _ = read_arrays(pooled, "pooled")
    rows, top = yardstick["queries"], yardstick["top"]
    gather, load = get_method(method), lru_cache(1)(load_clients)
    columns: dict[str, list[Any]] = defaultdict(list)
    bills = []
    for n, seed in enumerate(seeds):
        everyone = load(clients[n]) if clients else []
        proxy = _proxy(data, test, proxy_size, seed) if proxy_size else None
        allocator = Allocator.load(allocators[n]) if allocators else None
        groups = [[client] for client in everyone] if METHODS[method].each_client else [everyone]
        for variant, group in enumerate(groups):
            rng = np.random.default_rng(seed)
            context = Context(Network(group), k, rng, proxy, allocator, buffer)
            for part in batches(method, len(rows), "queries"):
                _record(columns, gather(context, test[rows[part]]), top[part])
            columns["seed"] += [seed] * len(rows)
            columns["variant"] += [variant] * len(rows)
            columns["query"] += rows.tolist()
            setup = allocator.setup if allocator else Ledger()
            bills.append(
                {"seed": seed, "queries": vars(context.network.ledger), "setup": vars(setup)}
            )
    write_table(out, "retrieved", columns, bills=bills)


def _proxy(data: Dataset, test: Floats, size: int, seed: int) -> LocalClient:
    rows = proxy_rows(data.test_labels, size, seed)
    ids = data.n_train + rows
    return LocalClient(Index.build(test[rows]), ids, data.labels[ids], data.texts[ids])


def _record(columns: dict[str, list[Any]], gathered: Gathered, top: Ints) -> None:
    chosen, received = gathered.chosen, gathered.received
    columns["received"] += received.present.sum(axis=1).tolist()
    for n, present in enumerate(chosen.present):
        columns["ids"].append(chosen.ids[n, present])
        columns["distances"].append(chosen.distances[n, present])
        columns["recall"].append(np.isin(top[n], received.ids[n]).mean())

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
from disticl.clients.summary import Summary, load_summaries
from disticl.clients.tariff import Tariff
from disticl.config.names import METHODS
from disticl.data.dataset import Dataset
from disticl.data.splits import proxy_rows, tuning_rows
from disticl.methods.base import Context, Gathered, get_method
from disticl.methods.trained import load_allocator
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
    summaries: Sequence[Path] = (),
    allocators: Sequence[Path] = (),
    pools: Sequence[Path] = (),
    proxy_size: int = 0,
    proxy_class: int | None = None,
    buffer: int = 0,
    budget: int | None = None,
    prices: Sequence[float] = (),
    spending_cap: float | None = None,
    tuning: int = 0,
) -> None:
    """The lists of files have one entry per seed, if the method needs them.

    With `tuning`, that many proxy texts are the queries, and only the others serve as examples.
    """
    data, test = Dataset.load(dataset), read_vectors(vectors, "test")
    yardstick, _ = read_arrays(pooled, "pooled")
    rows, top = yardstick["queries"], yardstick["top"]
    info, gather, load = METHODS[method], get_method(method), lru_cache(1)(load_clients)
    columns: dict[str, list[Any]] = defaultdict(list)
    bills = []
    for n, seed in enumerate(seeds):
        proxy, setup, allocator = None, Ledger(), None
        published: list[Summary] = []
        if proxy_size:
            own = proxy_rows(data.test_strata, proxy_size, seed, proxy_class)
            if tuning:
                rows = tuning_rows(data.test_strata, own, tuning)
                own, top = np.setdiff1d(own, rows), np.zeros((len(rows), 0), np.int64)
            proxy = _holding(data, data.n_train + own, test[own])
        if pools:
            arrays, notes = read_arrays(pools[n], "oracle", ["collected"])
            ids, setup = arrays["collected"], Ledger(**notes["setup"])
            proxy = _holding(data, ids, read_vectors(vectors, "train")[ids])
        if summaries:
            published, notes = load_summaries(summaries[n])
            setup += Ledger(**notes["setup"])
        if allocators:
            allocator = load_allocator(allocators[n])
            setup += allocator.setup
        everyone = load(clients[n]) if clients else []
        tariff = Tariff.of(len(everyone), prices, spending_cap)
        places = [slice(c, c + 1) for c in range(len(everyone))]
        for variant, place in enumerate(places if info.each_client else [slice(None)]):
            network = Network(everyone[place], Tariff(tariff.prices[place], tariff.cap))
            rng = np.random.default_rng(seed)
            context = Context(network, k, rng, proxy, allocator, buffer, published, budget)
            for part in batches(method, len(rows), "queries"):
                _record(columns, gather(context, test[rows[part]]), top[part], network)
            columns["seed"] += [seed] * len(rows)
            columns["variant"] += [variant] * len(rows)
            columns["query"] += rows.tolist()
            bills.append({"seed": seed, "queries": vars(network.ledger), "setup": vars(setup)})
    write_table(out, "retrieved", columns, bills=bills)


def _holding(data: Dataset, ids: Ints, vectors: Floats) -> LocalClient:
    return LocalClient(Index.build(vectors), ids, data.labels[ids], data.texts[ids])


def _record(columns: dict[str, list[Any]], gathered: Gathered, top: Ints, network: Network) -> None:
    chosen, received = gathered.chosen, gathered.received
    sent = network.tally(len(top)).examples
    columns["received"] += sent.sum(axis=1).tolist()
    columns["spent"] += network.tariff.cost(sent).tolist()
    for n, present in enumerate(chosen.present):
        columns["ids"].append(chosen.ids[n, present])
        columns["distances"].append(chosen.distances[n, present])
        columns["recall"].append(np.isin(top[n], received.ids[n]).mean() if top.size else np.nan)

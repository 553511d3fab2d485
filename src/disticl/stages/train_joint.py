"""Train the joint allocator on the distances that a seed's proxy set gets from the clients."""

from pathlib import Path

import numpy as np

from disticl.clients.local import load_clients
from disticl.clients.network import Network
from disticl.clients.summary import load_summaries
from disticl.data.dataset import Dataset
from disticl.data.splits import proxy_rows
from disticl.methods.joint_allocator import train_joint
from disticl.methods.two_phase import winners
from disticl.progress import batches
from disticl.stages.embed import read_vectors


def run(
    out: Path,
    dataset: Path,
    vectors: Path,
    clients: Path,
    summaries: Path,
    k: int,
    proxy_size: int,
    proxy_class: int | None,
    seed: int,
) -> None:
    rows = proxy_rows(Dataset.load(dataset).test_strata, proxy_size, seed, proxy_class)
    proxy, network = read_vectors(vectors, "test")[rows], Network(load_clients(clients))
    counts = [winners(network, proxy[part], k) for part in batches("asking", len(rows), "queries")]
    train_joint(load_summaries(summaries)[0], proxy, np.vstack(counts), k, network.ledger).save(out)

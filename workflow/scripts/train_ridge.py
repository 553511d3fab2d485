"""Collect each client's statistics once, and solve for the ridge model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from _job import run

from disticl.clients.local import LocalClient, load_clients
from disticl.clients.network import Network
from disticl.data.dataset import Dataset
from disticl.data.splits import proxy_rows
from disticl.errors import print_warning
from disticl.icl.features import Features
from disticl.models.privacy import Privacy, Whitening, private_statistics
from disticl.models.ridge import fit_total
from disticl.models.statistics import Statistics, plain_statistics


def main(
    out: Path,
    dataset: Path,
    vectors: Path,
    clients: Path,
    states: Sequence[Path] = (),
    min_group: int = 1,
    epsilon: float | None = None,
    privacy_delta: float = 0.0,
    proxy_size: int = 0,
    proxy_class: int | None = None,
    seed: int = 0,
) -> None:
    """With `epsilon`, the seed draws the proxy set that whitens, and each client's noise."""
    data, features, privacy = Dataset.load(dataset), Features(vectors, states), None
    if epsilon:
        public = data.n_train + proxy_rows(data.test_strata, proxy_size, seed, proxy_class)
        rng = np.random.default_rng([seed, 1])
        privacy = Privacy(epsilon, privacy_delta, Whitening(features[public]), rng)
    everyone, classes = load_clients(clients), len(data.classes)

    def sent(client: LocalClient) -> Statistics:
        if privacy:
            return private_statistics(features[client.ids], client.labels, classes, privacy)
        return plain_statistics(features[client.ids], client.labels, classes, min_group)

    network = Network(everyone)
    total = network.total(map(sent, everyone))
    model = fit_total(total, privacy.whitening if privacy else None)
    withheld = 0 if privacy else data.n_train - model.facts["rows"]
    if withheld:
        print_warning(
            f"{dataset.stem.rpartition('-')[0]}: ridge lacks {withheld:,} of {data.n_train:,} "
            f"rows, whose client has fewer than {min_group} of their class; see `min_group`"
        )
    facts = {"setup": vars(network.ledger), "withheld": withheld}
    replace(model, facts=model.facts | facts).save(out)


if __name__ == "__main__":
    run(main)

"""The server's line to its clients, with a ledger of what really crossed it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from disticl.arrays import Floats, Ints
from disticl.clients.base import Client, Examples

_ID, _DISTANCE, _LABEL = 8, 4, 4  # bytes


@dataclass
class Ledger:
    """Totals over all queries. `distances` are those sent without their example."""

    examples: int = 0
    distances: int = 0
    rounds: int = 0
    bytes: int = 0


class Network:
    def __init__(self, clients: Sequence[Client]) -> None:
        self._clients = clients
        self.ledger = Ledger()

    def __len__(self) -> int:
        return len(self._clients)

    def ask(
        self, queries: Floats, budgets: Ints | int, distances_only: bool = False
    ) -> list[Examples]:
        """One round, with each client's reply. `budgets` is [queries, clients], or one for all."""
        table = np.broadcast_to(budgets, (len(queries), len(self)))
        replies = self._replies(queries, table, distances_only)
        ledger = self.ledger
        ledger.rounds += int(table.any(axis=1).sum())
        ledger.bytes += int(np.count_nonzero(table)) * queries.shape[1] * queries.itemsize
        for reply in replies:
            texts = reply.texts[reply.present]
            ledger.bytes += len(texts) * (_ID + _DISTANCE)
            if distances_only:
                ledger.distances += len(texts)
            else:
                ledger.examples += len(texts)
                ledger.bytes += len(texts) * _LABEL + len("".join(texts).encode())
        return replies

    def _replies(self, queries: Floats, budgets: Ints, distances_only: bool) -> list[Examples]:
        return [
            (client.distances if distances_only else client.examples)(queries, column)
            for client, column in zip(self._clients, budgets.T, strict=True)
        ]

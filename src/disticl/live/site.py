"""A site's examples, and the answers that it gives from them within its own limits."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disticl.arrays import Floats, Ints
from disticl.clients.local import LocalClient
from disticl.live import wire
from disticl.live.ledger import fingerprint
from disticl.live.rows import Rows
from disticl.live.statistics_site import describe, plain_sums
from disticl.live.sums import Featuriser
from disticl.live.wire import MOST_QUERIES, Found, Kind, Share
from disticl.retrieval.encoder import Encoder
from disticl.retrieval.index import Index
from disticl.settings.names import MIN_GROUP


@dataclass(frozen=True)
class Limits:
    examples_per_query: int = 2**62
    distances_per_query: int = 2**62
    request_bytes: int = 4_000_000
    min_group: int = MIN_GROUP


class Site:
    """It never changes. A site whose file has changed makes another."""

    def __init__(
        self,
        rows: Rows,
        encoder: Encoder,
        cache_dir: Path,
        share: Share = "text",
        limits: Limits | None = None,
        passages: bool = True,
    ) -> None:
        """The proxy set has no `passages`: it is embedded like the queries that it stands for."""
        texts = rows.texts or ["one text, to learn the width"]
        places = rows.places or [f"{rows.name}, text {n + 1}" for n in range(len(texts))]
        vectors = encoder.embed(texts, cache_dir, places.__getitem__, passages)
        self._names, labels = np.unique(np.array(rows.labels, object), return_inverse=True)
        self.size, self.width = len(rows.texts), vectors.shape[1]
        self.limits = limits or Limits()
        self._client = LocalClient(
            Index.build(vectors[: self.size]),
            np.arange(self.size),
            labels,
            np.array(rows.texts, object),
            self.limits.min_group,
        )
        self.rows, self._cache_dir = rows, cache_dir
        self._longest = float(np.linalg.norm(vectors, axis=1).max())
        self.version = fingerprint(share, repr(self.limits), *rows.texts, *rows.labels)
        self.terms = fingerprint(
            encoder.signature, str([self.limits.min_group, share == "paraphrases"])
        )
        per_query = 16 * self.width // 3 + 12  # bytes: the vector in base64, and its budget
        most = max(1, min(MOST_QUERIES, (self.limits.request_bytes - 200) // per_query))
        self.info = describe(rows.name, encoder, self._names.tolist(), share, most)

    def as_client(self, numbers: Mapping[str, int]) -> LocalClient:
        """For the server's own examples, with its numbers for the labels."""
        renumbered = np.array([numbers[name] for name in self._names], np.int64)
        return replace(self._client, labels=renumbered[self._client.labels])

    @cached_property
    def published(self) -> wire.Published:
        summary = self._client.summary()
        clusters = [
            wire.Cluster.model_validate(
                vars(g) | {"rows": len(g.axes), "axes": wire.encode_vectors(g.axes)}
            )
            for g in summary.groups
        ]
        counts = {self._names[label]: count for label, count in summary.class_counts.items()}
        return wire.Published(size=summary.size, clusters=clusters, label_counts=counts)

    def sums(self, featuriser: Featuriser) -> wire.Sums:
        """For a file that the server reads itself."""
        return plain_sums(self.rows, featuriser, self._cache_dir, self.limits.min_group)

    def accepts(self, queries: Floats) -> bool:
        """Far outside the encoder's range all examples tie, which would search the whole index."""
        largest = 10 * self._longest
        if queries.shape[1] != self.width or not (abs(queries) <= largest).all():
            return False
        return bool((np.linalg.norm(queries, axis=1) <= largest).all())

    def search(self, kind: Kind, queries: Floats, budgets: Ints) -> Found:
        return self.find(kind, queries, budgets)[0]

    def find(self, kind: Kind, queries: Floats, budgets: Ints) -> tuple[Found, list[int]]:
        """The reply, and the positions of the rows that leave with it."""
        most = getattr(self.limits, f"{kind}_per_query")
        found = self._client.examples(queries, np.minimum(budgets, most))
        counts = found.present.sum(axis=1).tolist()

        def rows(table: NDArray[Any]) -> list[list[Any]]:
            return [row[:count] for row, count in zip(table.tolist(), counts, strict=True)]

        if kind == "distances":
            return Found(distances=rows(found.distances)), []
        reply = Found(
            distances=rows(found.distances),
            labels=rows(self._names[found.labels]),
            texts=None if self.info.share == "labels" else rows(found.texts),
        )
        return reply, found.ids[found.present].tolist()

"""A site's examples, and the answers that it gives from them within its own limits."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from disticl.arrays import Floats, Ints
from disticl.clients.local import LocalClient
from disticl.data.columns import Dialect
from disticl.data.files import read_examples
from disticl.errors import print_warning
from disticl.live import wire
from disticl.live.ledger import fingerprint
from disticl.live.statistics_site import Rows, plain_sums
from disticl.live.sums import Featuriser
from disticl.live.wire import MOST_QUERIES, PROTOCOL, Found, Info, Kind, Share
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
    def __init__(
        self,
        path: Path,
        encoder: Encoder,
        cache_dir: Path,
        share: Share = "text",
        limits: Limits | None = None,
        text_column: str | None = None,
        label_column: str | None = None,
        dialect: Dialect | None = None,
    ) -> None:
        # Only the paraphrases are read and embedded, so not even a distance tells of an original.
        column = text_column or ("paraphrase" if share == "paraphrases" else None)
        rows = read_examples(path, column, label_column, dialect=dialect)
        for note in rows.notes:
            print_warning(note)
        texts = rows.texts or ["one text, to learn the width"]
        vectors = encoder.embed(texts, cache_dir, lambda n: rows.places[n])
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
        self._rows, self._cache_dir = Rows(rows.texts, rows.labels), cache_dir
        self._longest = float(np.linalg.norm(vectors, axis=1).max())
        self.version = fingerprint(share, repr(self.limits), *rows.texts, *rows.labels)
        per_query = 16 * self.width // 3 + 12  # bytes: the vector in base64, and its budget
        self.info = Info(
            protocol=PROTOCOL,
            name=path.stem,
            encoder=Path(encoder.name).name,
            revision=encoder.revision,
            labels=self._names.tolist(),
            share=share,
            most_queries=max(1, min(MOST_QUERIES, (self.limits.request_bytes - 200) // per_query)),
        )

    @cached_property
    def published(self) -> wire.Published:
        """The same for every request: several different summaries would narrow the groups down."""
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
        return plain_sums(self._rows, featuriser, self._cache_dir, self.limits.min_group)

    def accepts(self, queries: Floats) -> bool:
        """Far outside the encoder's range all examples tie, which would search the whole index."""
        largest = 10 * self._longest
        if queries.shape[1] != self.width or not (abs(queries) <= largest).all():
            return False
        return bool((np.linalg.norm(queries, axis=1) <= largest).all())

    def search(self, kind: Kind, queries: Floats, budgets: Ints) -> Found:
        most = getattr(self.limits, f"{kind}_per_query")
        found = self._client.examples(queries, np.minimum(budgets, most))
        counts = found.present.sum(axis=1).tolist()

        def rows(table: NDArray[Any]) -> list[list[Any]]:
            return [row[:count] for row, count in zip(table.tolist(), counts, strict=True)]

        if kind == "distances":
            return Found(distances=rows(found.distances))
        return Found(
            distances=rows(found.distances),
            labels=rows(self._names[found.labels]),
            texts=None if self.info.share == "labels" else rows(found.texts),
        )

"""Embed texts with a sentence-transformers model."""

import os
import threading
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from disticl.arrays import Floats
from disticl.cache import Cache
from disticl.data.hub import fetch_model, model_errors
from disticl.errors import DisticlError

_CHUNK = 256


class Encoder:
    def __init__(
        self, name: str, normalize: bool = False, revision: str | None = None, offline: bool = False
    ) -> None:
        self.name = name
        self._files = fetch_model(name, revision, offline)
        self.revision = self._files.revision
        self._normalize = normalize
        self._lock = threading.Lock()

    @classmethod
    def nearest_copy(cls, name: str) -> Self:
        """The copy on this machine if there is one, so that a site needs no hub after its first
        start and keeps its revision. `name@revision` asks for another."""
        model, _, revision = (name, "", "") if Path(name).is_dir() else name.partition("@")
        try:
            return cls(model, revision=revision or None, offline=True)
        except DisticlError:
            return cls(model, revision=revision or None)

    def embed(self, texts: Sequence[str], cache_dir: Path | None = None) -> Floats:
        """Equal texts get exactly equal vectors, and no text is embedded twice."""
        cache = Cache(cache_dir and cache_dir / "vectors", [self.name, self.revision])
        with self._lock:  # a tokenizer serves one thread at a time
            vectors = np.stack(cache.rows(texts, self._stream, "embedding", "texts"))
        if self._normalize:
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return vectors

    def _stream(self, texts: list[str]) -> Iterator[tuple[int, Floats]]:
        """Batch by length in tokens, so that little of the work is padding."""
        model = self._model
        lengths = [
            len(ids)
            for start in range(0, len(texts), _CHUNK)
            for ids in model.tokenizer(texts[start : start + _CHUNK], verbose=False)["input_ids"]
        ]
        order = sorted(range(len(texts)), key=lambda i: -lengths[i])
        budget = 768 if model.device.type == "cpu" else 32768  # tokens; few stay in a CPU's cache
        start = 0
        while start < len(order):
            size = max(1, budget // max(1, min(lengths[order[start]], model.max_seq_length)))
            batch = order[start : start + size]
            vectors = model.encode(
                [texts[i] for i in batch], batch_size=size, show_progress_bar=False
            )
            yield from zip(batch, vectors.astype(np.float32), strict=True)
            start += size

    @cached_property
    def _model(self) -> Any:
        # By default torch's idle threads spin for some 15 ms after each query is embedded, which
        # takes a core from asking the sites. OpenMP reads this when torch is first imported.
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
        from sentence_transformers import SentenceTransformer  # takes seconds to import

        with model_errors(self.name):
            return SentenceTransformer(str(self._files.folder))

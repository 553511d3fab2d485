"""A study's features for `ridge`, from its stored embeddings and hidden states."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from disticl.arrays import Floats, Ints
from disticl.data.dataset import read_vectors
from disticl.models.features import joined
from disticl.storage import read_arrays


class Features:
    """Indexed by examples' ids. `states` are the shards from `extract_features`, if any."""

    def __init__(self, vectors: Path, states: Sequence[Path]) -> None:
        self._vectors = np.vstack([read_vectors(vectors, split) for split in ("train", "test")])
        shards = [own for path in states if len((own := read_arrays(path, "states")[0])["ids"])]
        self._states = np.vstack([own["states"] for own in shards]) if shards else None
        ids = np.concatenate([np.zeros(0, np.int64), *(own["ids"] for own in shards)])
        self._places = np.full(len(self._vectors), len(ids))  # out of range, if it has none
        self._places[ids] = np.arange(len(ids))

    def __getitem__(self, ids: Ints) -> Floats:
        states = None if self._states is None else self._states[self._places[ids]]
        return joined(self._vectors[ids], states)

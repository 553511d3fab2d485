"""Embed a whole data set, once for all its partitions."""

from pathlib import Path

from disticl.arrays import Floats
from disticl.data.dataset import Dataset
from disticl.retrieval.encoder import Encoder
from disticl.stages.download_model import pinned_revision
from disticl.storage import read_arrays, write_arrays


def run(
    out: Path, dataset: Path, model: Path, encoder: str, normalize: bool, cache_dir: str
) -> None:
    data = Dataset.load(dataset)
    embedder = Encoder(encoder, normalize, pinned_revision(model), offline=True)
    vectors = embedder.embed(data.texts.tolist(), Path(cache_dir))
    splits = {"train": vectors[: data.n_train], "test": vectors[data.n_train :]}
    write_arrays(out, "vectors", splits, model=f"{encoder}@{embedder.revision}")


def read_vectors(path: Path, split: str) -> Floats:
    return read_arrays(path, "vectors", [split])[0][split]

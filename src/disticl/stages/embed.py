"""Embed a whole data set, once for all its partitions."""

from pathlib import Path

from disticl.arrays import Floats
from disticl.data.dataset import Dataset
from disticl.retrieval.encoder import Encoder
from disticl.storage import read_arrays, write_arrays


def run(out: Path, dataset: Path, encoder: str, normalize: bool, cache_dir: str) -> None:
    data, model = Dataset.load(dataset), Encoder(encoder, normalize)
    vectors = model.embed(data.texts.tolist(), Path(cache_dir))
    splits = {"train": vectors[: data.n_train], "test": vectors[data.n_train :]}
    write_arrays(out, "vectors", splits, model=f"{model.name}@{model.revision}")


def read_vectors(path: Path, split: str) -> Floats:
    return read_arrays(path, "vectors", [split])[0][split]

"""Embed a whole data set, once for all its partitions."""

from pathlib import Path

from _job import run

from disticl.data.dataset import Dataset
from disticl.data.hub import pinned_revision
from disticl.progress import portion
from disticl.retrieval.encoder import Encoder
from disticl.storage import write_arrays


def main(
    out: Path, dataset: Path, model: Path, encoder: str, normalize: bool, cache_dir: str
) -> None:
    data = Dataset.load(dataset)
    embedder = Encoder(encoder, normalize, pinned_revision(model), offline=True)

    def place(row: int) -> str:
        kind, number = ("training", row) if row < data.n_train else ("test", row - data.n_train)
        return f"{kind} row {number + 1} of {dataset.stem.rpartition('-')[0]}"

    with portion():
        vectors = embedder.embed(data.texts.tolist(), Path(cache_dir), place)
    splits = {"train": vectors[: data.n_train], "test": vectors[data.n_train :]}
    write_arrays(out, "vectors", splits, model=f"{encoder}@{embedder.revision}")


if __name__ == "__main__":
    run(main)

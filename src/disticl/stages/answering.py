"""What `infer` and `vote` share: retrieved examples in, predictions out."""

from pathlib import Path

import numpy as np

from disticl.data.dataset import Dataset
from disticl.federation.answers import Answers, Question
from disticl.report.manifest import describe_hardware
from disticl.storage import read_table, write_table


class Questions:
    def __init__(self, dataset: Path, retrieved: Path, shard: int = 0, shards: int = 1) -> None:
        data = Dataset.load(dataset)
        columns, _ = read_table(retrieved, "retrieved")
        # A query's seeds stay in one shard, where their prompts share prefixes or are equal.
        mine = np.unique(columns["query"], return_inverse=True)[1] % shards == shard
        queries = data.n_train + columns["query"][mine]
        examples = zip(queries, columns["ids"][mine], columns["distances"][mine], strict=True)
        self.classes = data.classes
        self.items = [
            Question(data.texts[query], data.texts[ids], data.labels[ids], distances)
            for query, ids, distances in examples
        ]
        self._keys = {name: columns[name][mine] for name in ("seed", "variant", "query")}
        self._labels = data.labels[queries]

    def save(self, out: Path, answers: Answers, model: str = "", precision: str = "") -> None:
        columns = self._keys | {
            "label": self._labels,
            "prediction": answers.probabilities.argmax(axis=1),
            "probabilities": list(answers.probabilities),
            "dropped": answers.dropped,
        }
        notes = {"model": model, "precision": precision, "hardware": describe_hardware()}
        write_table(out, "predictions", columns, **notes)

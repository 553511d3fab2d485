"""What the rules that answer queries share: retrieved examples in, predictions out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from disticl.arrays import Doubles, Ints
from disticl.data.dataset import Dataset
from disticl.federation.answers import Answers, Question
from disticl.report.manifest import describe_hardware
from disticl.storage import read_table, write_table


class Questions:
    def __init__(self, dataset: Path, retrieved: Path, shard: int = 0, shards: int = 1) -> None:
        data = Dataset.load(dataset)
        columns, notes = read_table(retrieved, "retrieved")
        # A query's seeds stay in one shard, where their prompts share prefixes or are equal.
        mine = np.unique(columns["query"], return_inverse=True)[1] % shards == shard
        queries = data.n_train + columns["query"][mine]
        examples = zip(queries, columns["ids"][mine], columns["distances"][mine], strict=True)
        self.classes, self.generation, self.bills = data.classes, data.generation, notes["bills"]
        self.items = [
            Question(data.texts[query], data.texts[ids], data.labels[ids], distances)
            for query, ids, distances in examples
        ]
        self.keys = {name: columns[name][mine] for name in ("seed", "variant", "query")}
        self.labels = data.labels[queries]

    def save(self, out: Path, answers: Answers, **notes: Any) -> None:
        save_predictions(out, self._columns(answers.dropped) | judge(answers.probabilities), notes)

    def save_written(self, out: Path, lines: Sequence[str], dropped: Ints, **notes: Any) -> None:
        """Lines are compared with their targets as strings, and are never run."""
        from sacrebleu.metrics.chrf import CHRF

        pairs = [(line, self.classes[n]) for line, n in zip(lines, self.labels, strict=True)]
        exact = np.array([line.split() == target.split() for line, target in pairs], bool)
        metric = CHRF()
        columns = {
            "prediction": np.where(exact, self.labels, -1),
            "unmatched": np.zeros(len(lines), bool),
            "chrf": [metric.sentence_score(line, [target]).score / 100 for line, target in pairs],
            "written": lines,
        }
        save_predictions(out, self._columns(dropped) | columns, notes)

    def _columns(self, dropped: Ints) -> dict[str, Any]:
        return self.keys | {"label": self.labels, "dropped": dropped}


def judge(probabilities: Doubles) -> dict[str, Any]:
    unmatched = ~probabilities.any(axis=1)
    return {
        "prediction": np.where(unmatched, -1, probabilities.argmax(axis=1)),
        "unmatched": unmatched,
        "probabilities": list(probabilities),
    }


def save_predictions(out: Path, columns: dict[str, Any], notes: dict[str, Any]) -> None:
    defaults = {"model": "", "precision": "", "usage": {}, "hardware": describe_hardware()}
    write_table(out, "predictions", columns, **defaults | notes)

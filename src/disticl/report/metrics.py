"""From each run's stored predictions and bills to its row of metrics.csv."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from disticl.storage import read_table

KEYS = ["experiment", "setting", "dataset", "llm", "method", "seed"]
_ROW = ["seed", "variant", "query"]


def collect(runs: Sequence[dict[str, Any]]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The metrics, one row per run, and the predictions, one row per run and query."""
    read = lru_cache(1)(_read)
    metrics, predictions = [], []
    for run in runs:
        table, bills, precision = read(run["retrieved"], tuple(run["predictions"]))
        rows = table[table["seed"] == run["run_seed"]]
        costs = pd.json_normalize([b for b in bills if b["seed"] == run["run_seed"]]).sum()
        keys = {key: run[key] for key in KEYS}
        metrics.append(
            keys
            | {
                "k": run["k"],
                "n_queries": rows["query"].nunique(),
                "accuracy": (rows["prediction"] == rows["label"]).mean(),
                "recall": rows["recall"].mean(),
                "examples_sent": costs["queries.examples"] / len(rows),
                "setup_examples": costs["setup.examples"],
                "distances_sent": costs["queries.distances"] / len(rows),
                "setup_distances": costs["setup.distances"],
                "rounds": costs["queries.rounds"] / len(rows),
                "bytes_sent": costs["queries.bytes"] / len(rows),
                "examples_dropped": rows["dropped"].mean(),
            }
            | {key: run[key] for key in ("partition_seed", "order", "encoder")}
            | {"precision": precision}
        )
        predictions.append(rows.assign(**keys)[[*KEYS, *rows.columns.drop("seed")]])
    return pd.DataFrame(metrics), pd.concat(predictions, ignore_index=True)


def _read(
    retrieved: str, shards: tuple[str, ...]
) -> tuple[pd.DataFrame, list[dict[str, Any]], str]:
    columns, notes = read_table(Path(retrieved), "retrieved")
    gathered = pd.DataFrame(columns)[[*_ROW, "received", "recall"]]
    parts = [read_table(Path(shard), "predictions") for shard in shards]
    answered = pd.concat([pd.DataFrame(part) for part, _ in parts if len(part["query"])])
    # `auto` can come out differently on a cluster with several kinds of GPU.
    precision = " and ".join(sorted({facts["precision"] for _, facts in parts}))
    return gathered.merge(answered, on=_ROW, validate="one_to_one"), notes["bills"], precision
